import numpy as np
import pytest
from click.testing import CliRunner

import phantomnet
from db.support.errors import UserError
from phantomnet.cli import main
from phantomnet.data.folds import UNSEEN
from phantomnet.model.classifier import blind_scores
from tests.phantomnet.scenes import rows, simulated
from tests.pictures import run


def test_training_points_are_no_test_in_any_workspace(trained, model_file, tmp_path):
    assert "fair test" in run(main, "evaluate", "-w", trained.root, fails=True)
    elsewhere = simulated(tmp_path / "other", range(6), site="XFT")
    with pytest.raises(UserError, match="trained on"):
        phantomnet.evaluate(elsewhere, model=model_file)


def test_only_new_labels_are_scored(trained, model):
    simulated(trained.root, range(8, 11))
    [(labels,)] = rows(trained, "SELECT count(*) FROM labels")
    result = run(main, "evaluate", "-w", trained.root)
    assert result["left_out"] == {"trained on": len(model.trained_on)}
    assert result["count"] == labels - len(model.trained_on)
    assert result["accuracy"] > 0.95 and result["calibration"]["error"] < 0.15
    assert (result["resampled"], result["groups"], result["on_training_days"]) == ("days", 3, 0)
    low, high = result["intervals"]["accuracy"]
    assert low <= result["accuracy"] <= high
    assert [rule["count"] for rule in result["rules"].values()] == [result["count"]] * 2
    assert run(main, "evaluate", "-w", trained.root, "--from", "2024-07-11")["groups"] == 1
    assert "rule: lit share" in CliRunner().invoke(main, ["evaluate", "-w", trained.root]).stdout


def test_the_network_is_scored_not_the_labels_that_outrank_it(model_file, tmp_path):
    workspace = simulated(tmp_path / "other", [9], site="CASGO", flip=True)
    result = phantomnet.evaluate(workspace, model=model_file)
    assert result.accuracy < 0.2 and result.rain_called_phantom > 0.8
    assert rows(workspace, "SELECT * FROM models") == []


def test_new_labels_on_a_training_day_are_judged_by_members_blind_to_it(trained, model):
    simulated(trained.root, [2], seed=1)
    result = phantomnet.evaluate(trained)
    assert result.on_training_days == result.count > 0
    members = np.tile(np.arange(5.0), (3, 1))
    scores = blind_scores(model.design, members, np.array([3, UNSEEN, -1]))
    assert scores == pytest.approx([3, 2, np.nan], nan_ok=True)


def test_a_missing_model_is_explained(trained):
    options = ("evaluate", "-w", trained.root, "--model")
    assert "Choose from: 1, built-in" in run(main, *options, "7", fails=True)
    assert "none.keras" in run(main, *options, "none.keras", fails=True)
    next(trained.root.glob("models/*")).unlink()
    assert "missing or has changed" in run(main, *options, "1", fails=True)
