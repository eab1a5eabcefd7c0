import json
import math
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import rainsectors
from db.support.errors import UserError
from rainsectors.cli import main
from rainsectors.model.architectures import EpochRecord, EpochScores
from rainsectors.verify import baselines, findings
from rainsectors.verify.scores import count
from tests.pictures import run


def test_the_loss_weighs_each_output_as_worked_by_hand(tmp_path):
    from rainsectors.model.networks import WeightedCrossEntropy, keras

    y = np.array([[1, 0, 1, 1, 0, 0, 0, 0, 1, 0]], np.float32)
    p = np.array([[0.9, 0.2, 0.5, 0.1, 0.3, 0.1, 0.6, 0.2, 0.8, 0.4]], np.float32)
    ln = math.log
    rain = 1.0 * ln(0.9) + 0.9 * ln(0.5) + 0.8 * ln(0.7) + 0.7 * ln(0.4) + 0.6 * ln(0.8)
    heavy = 0.5 * ln(0.8) + 0.45 * ln(0.1) + 0.4 * ln(0.9) + 0.35 * ln(0.8) + 0.3 * ln(0.6)
    assert float(WeightedCrossEntropy()(y, p)) == pytest.approx(-(rain + heavy) / 10)
    unknown = np.where(np.arange(10) % 2, np.float32(np.nan), y)
    assert float(WeightedCrossEntropy()(unknown, p)) == pytest.approx(-rain / 10)

    compiled = keras.Sequential([keras.Input((10,)), keras.layers.Identity()])
    compiled.compile(loss=WeightedCrossEntropy())
    compiled.save(tmp_path / "compiled.keras")
    reloaded = keras.saving.load_model(tmp_path / "compiled.keras")
    assert float(reloaded.loss(y, p)) == pytest.approx(-(rain + heavy) / 10)


def test_the_classic_network_has_the_classic_layers(classic):
    network = rainsectors.load_model(classic.model).network
    found = [
        (type(layer).__name__, config.get("units", config.get("rate")), config.get("activation"))
        for layer in network.layers
        if {"units", "rate"} & (config := layer.get_config()).keys()
    ]
    assert found == [
        ("Dense", 80, "relu"),
        ("Dropout", 0.25, None),
        ("LSTM", 45, "relu"),
        ("Dropout", 0.25, None),
        ("Dense", 10, "relu"),
        ("Dense", 10, "sigmoid"),
    ]
    assert classic.parameters == 1201 * 80 + 4 * 126 * 45 + 47 * 10 + 11 * 10
    accuracy = [epoch["validation"]["accuracy"] for epoch in classic.history]
    assert accuracy[classic.best_epoch - 1] == max(accuracy)


def test_the_same_seed_gives_the_same_weights(classic, classic_set, tmp_path):
    again = rainsectors.train(classic_set, arch="classic", epochs=3, out=tmp_path / "again")
    pairs = zip(
        *(rainsectors.load_model(one.model).weights for one in (classic, again)), strict=True
    )
    assert all(np.array_equal(*pair) for pair in pairs)


def epochs(*rows):
    """Each row is training loss, validation loss and validation Brier score."""
    return [
        EpochRecord(
            train=EpochScores(loss=train, brier=0, accuracy=1),
            validation=EpochScores(loss=loss, brier=brier, accuracy=1),
        )
        for train, loss, brier in rows
    ]


def test_an_earlier_epoch_is_kept_only_if_clearly_better():
    from rainsectors.model.training_loop import best_epoch

    assert best_epoch(epochs((1, 1, 0.05), (1, 1, 0.04), (1, 1, 0.045)), monitor="brier") == 2
    assert best_epoch(epochs((1, 1, 0.0001), (1, 1, 0.0003)), monitor="brier") == 2


def test_the_default_has_skill_on_simulated_rain(trained, borrowed_set, rainy):
    result = rainsectors.evaluate(borrowed_set, workspace=rainy, borrowed=True)
    skill = {name: one.brier_skill.value for name, one in result.scores["rain_2h"].items()}
    assert skill["model"] > 0.5
    assert skill["model"] > skill["persistence"] + 0.2
    assert skill["extrapolation"] > skill["persistence"] + 0.2
    assert trained.history[-1]["train"]["loss"] < 0.8 * trained.history[0]["train"]["loss"]
    assert "rain_1h" not in result.no_skill


def test_the_default_learns_from_a_tiny_classic_dataset(classic_set, rainy, tmp_path):
    dataset = shutil.copytree(classic_set, tmp_path / "alone")
    done = run(main, "train", dataset, "--epochs", 3, "--batch-norm")
    assert done["model"] == f"{dataset}.keras"
    result = run(main, "evaluate", dataset, "--split", "train")
    assert result["scores"]["rain_1h"]["model"]["brier_skill"]["value"] > 0.1
    assert "Extrapolation is left out" in " ".join(result["findings"])


def test_the_correction_counts_only_in_weather_like_that_of_training(trained, borrowed_set):
    model, windows = rainsectors.load_model(trained.model), rainsectors.load(borrowed_set)[::50]
    uncorrected = replace(model, graph=None)
    uncorrected.network.get_layer("trust").set_weights([np.zeros((13, 1))])
    flooded = windows.x.reshape(len(windows), 6, 6, 14, 4).copy()
    flooded[:, :, :, -1, 0] = 1

    def correction(x):
        ours, plain = (one.run(x, windows.season) for one in (model, uncorrected))
        return np.abs(ours - plain).max()

    assert correction(windows.x) > 0.01
    assert correction(flooded.reshape(windows.x.shape)) < 1e-5


def test_heavy_rain_is_never_more_likely_than_rain(classic, classic_set, trained, borrowed_set):
    for done, dataset in [(classic, classic_set), (trained, borrowed_set)]:
        found = rainsectors.load_model(done.model).predict(rainsectors.load(dataset, "train"))
        assert (found[:, 1::2] <= found[:, ::2]).all()


def test_a_saved_model_reloads_in_a_new_process_and_in_plain_keras(trained, borrowed_set):
    script = """
import json, sys, rainsectors
assert not {"tensorflow", "cv2"} & sys.modules.keys()
windows = rainsectors.load(sys.argv[2], "train")
ours = rainsectors.load_model(sys.argv[1]).predict(windows)
assert "tensorflow" not in sys.modules
import keras
plain = keras.saving.load_model(sys.argv[1])([windows.x, windows.season]).numpy()
print(json.dumps([ours.tolist(), plain.tolist()]))
"""
    command = [sys.executable, "-c", script, trained.model, borrowed_set]
    ours, plain = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    here = rainsectors.load_model(trained.model).predict(rainsectors.load(borrowed_set, "train"))
    assert here.std() > 0.05
    assert np.allclose(ours, here, atol=1e-6)
    assert np.allclose(plain, here, atol=1e-6)


def test_damaged_newer_and_pickled_model_files_are_refused(trained, tmp_path):
    def changed(name, content):
        with zipfile.ZipFile(trained.model) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
            for entry in old.namelist():
                new.writestr(entry, content if entry == name else old.read(entry))
        return tmp_path / "m"

    with pytest.raises(UserError, match="newer release"):
        rainsectors.load_model(changed("rainsectors/card.json", '{"format": 99}'))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(UserError, match="damaged"):
        rainsectors.load_model(
            changed("rainsectors/mask.npy", (tmp_path / "objects.npy").read_bytes())
        )
    (tmp_path / "cut").write_bytes(trained.model.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        rainsectors.load_model(tmp_path / "cut")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arch", "unet"], "Choose from: classic, nowcast"),
        (["--dropout", "1.5"], "--dropout 1.5"),
        (["--epochs", "0"], "at least 1"),
        (["--out", "."], "cannot hold a model"),
        (["--out", "curate.db"], "cannot hold a model"),
    ],
)
def test_bad_options_are_named(classic_set, options, message):
    assert message in run(main, "train", classic_set, *options, fails=True)


def test_changed_features_are_noticed_before_training(classic_set, tmp_path):
    features = shutil.copytree(classic_set, tmp_path / "set") / "features.npy"
    features.write_bytes(features.read_bytes()[:-1] + b"\x07")
    assert "damaged" in run(main, "train", features.parent, fails=True)


def test_evaluate_reports_every_baseline_and_leaves_the_holdout_shut(
    classic, classic_set, rainy, tmp_path
):
    dataset = shutil.copytree(classic_set, tmp_path / "<b>set")
    (dataset / "holdout.npy").unlink()
    arguments = "evaluate", dataset, "--model", classic.model, "-w", rainy.root
    result = run(main, *arguments)
    assert result["split"] == "validation"
    names = ["model", "always_dry", "climatology", "persistence", "extrapolation"]
    assert list(result["scores"]["heavy_5h"]) == names
    y = rainsectors.load(dataset, "validation").y
    assert result["scores"]["rain_3h"]["always_dry"]["brier"] == pytest.approx(y[:, 4].mean())
    assert "rain_1h" in result["no_skill"]
    page = (tmp_path / "<b>set-validation.html").read_text()
    assert page.count("<img") == 3
    assert "has no skill" in page
    assert "damaged or incomplete" in run(main, *arguments, "--split", "holdout", fails=True)


def test_extrapolation_is_the_same_from_the_frames_as_from_the_recipe(
    classic_set, borrowed_set, rainy
):
    from_frames, held = (
        baselines.extrapolated(rainsectors.load(one, "validation"), dataset=one, workspace=rainy)
        for one in (classic_set, borrowed_set)
    )
    assert held.any()
    assert np.array_equal(from_frames, held[: len(from_frames)])


def test_a_model_is_not_scored_on_its_own_training_days_or_another_recipe(
    classic, borrowed_set, rainy, tmp_path
):
    rainsectors.build_dataset(
        rainy, tmp_path / "set", targets=["ottawa"], validation="2024-07-01T00:00..2024-07-01T20:00"
    )
    with pytest.raises(UserError, match="trained on all of these days"):
        rainsectors.evaluate(tmp_path / "set", model=classic.model)
    with pytest.raises(UserError, match="takes the recipe fraction-mean-rms"):
        rainsectors.evaluate(borrowed_set, model=classic.model)


def test_overfitting_is_called_by_its_name(trained, borrowed_set):
    model = rainsectors.load_model(trained.model)
    history = epochs((0.3, 0.3, 0), (0.2, 0.25, 0), (0.1, 0.4, 0))
    card = model.card.model_copy(update={"history": history, "best_epoch": 3})
    result = rainsectors.evaluate(borrowed_set, model=replace(model, card=card), borrowed=True)
    assert result.overfitting
    assert "rose from 0.250 to 0.400" in " ".join(result.findings)
    stopped_in_time = card.model_copy(update={"best_epoch": 2})
    assert not findings.overfitting(stopped_in_time, scored={}, learnt=None, rival="persistence")


def test_a_lead_that_holds_only_on_training_days_is_overfitting(trained):
    y = np.tile(np.arange(100)[:, None] % 2, 10)

    def counts(model):
        forecasts = {"model": model, "persistence": 0.3 + 0.4 * y, "climatology": 0.5 + 0 * y}
        return {name: count(p, y, day=np.zeros(100)) for name, p in forecasts.items()}

    card = rainsectors.load_model(trained.model).card.model_copy(update={"best_epoch": 1})
    by_heart, no_better = counts(y), counts(0.3 + 0.4 * y)
    assert findings.overfitting(card, scored=no_better, learnt=by_heart, rival="persistence")
    assert not findings.overfitting(card, scored=by_heart, learnt=by_heart, rival="persistence")


def test_evaluate_says_when_extrapolation_wins_and_what_to_run(classic, trained):
    y = np.tile(np.arange(100)[:, None] % 2, 10)

    def said(done, model):
        forecasts = {"model": model, "extrapolation": 0.1 + 0.8 * y, "climatology": 0.5 + 0 * y}
        counts = {name: count(p, y, day=np.zeros(100)) for name, p in forecasts.items()}
        card = rainsectors.load_model(done.model).card
        return " ".join(findings.on_rival(counts, card, rival="extrapolation"))

    assert said(classic, 0.3 + 0.4 * y) == (
        "Extrapolation wins: its Brier skill for rain is 0.32 higher. "
        "Run `rainsectors train` with no dataset, which builds the best one."
    )
    assert "`rainsectors use built-in`" in said(trained, 0.3 + 0.4 * y)
    assert not said(trained, y)
