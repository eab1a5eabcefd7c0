import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import phantomnet
from curate.workspace.targets import add_target
from db.store.masks import save_mask
from db.store.series import find_series
from db.store.truth import truth_query
from db.support.errors import UserError
from phantomnet.cli import main
from phantomnet.model.files import save_model
from phantomnet.report.audit import PER_FRAME
from tests.phantomnet.scenes import rows, simulated, speckle
from tests.pictures import grid, run, workspace_with


@pytest.fixture
def ottawa(tmp_path):
    """Speckle, then the level-1 rim of a shower, on the built-in target."""
    birds = grid()
    birds[124:285, 184:345] = speckle()
    rain = grid((195, 255, 40, 1), (210, 270, 20, 2), (214, 274, 10, 3))
    return workspace_with(tmp_path / "ottawa", {0: birds, 6: rain})


def truths(workspace):
    with workspace.read() as connection:
        found = connection.execute(truth_query(workspace.settings).order_by("time"))
        return [(row.truth, row.basis) for row in found]


def test_a_model_from_elsewhere_settles_a_targets_candidates(ottawa, model_file):
    assert truths(ottawa) == [(None, None)] * 2
    result = run(main, "relabel", "-w", ottawa.root, "--model", model_file)
    assert (result["relabelled"], result["phantom"], result["current"]) == (2, 1, True)
    assert truths(ottawa) == [("phantom", "model"), ("rain", "model")]
    assert rows(ottawa, "SELECT * FROM labels") == []


def test_only_what_is_missing_is_done(ottawa, model_file):
    phantomnet.relabel(ottawa, model=model_file)
    add_target(ottawa, "core", pixel=(216, 276), size=6)
    result = phantomnet.relabel(ottawa, model=model_file)
    assert (result.model_id, result.relabelled, result.kept) == (1, 2, 2)
    assert phantomnet.relabel(ottawa).relabelled == 0


def test_verdicts_are_given_again_under_a_new_mask(ottawa, model_file):
    phantomnet.relabel(ottawa, model=model_file)
    before = rows(ottawa, "SELECT probability FROM verdicts")
    hidden = np.zeros((480, 580), bool)
    hidden[210:] = True
    with ottawa.write() as connection:
        save_mask(connection, find_series(connection), hidden, origin="test")
    assert phantomnet.relabel(ottawa).relabelled == 2
    assert rows(ottawa, "SELECT probability FROM verdicts") != before


def test_filtered_series_get_no_verdict(tmp_path, model_file):
    workspace = workspace_with(tmp_path / "w", {0: grid((200, 260, 9, 1))}, product="DPQPE_RAIN")
    assert phantomnet.relabel(workspace, model=model_file).relabelled == 0


def test_a_model_for_another_pixel_size_is_refused_and_not_kept(ottawa, model, tmp_path):
    other = replace(model, card=model.card.model_copy(update={"km_per_pixel": 0.5}))
    save_model(other, tmp_path / "fine.keras")
    with pytest.raises(UserError, match=r"1 km pixels .* is for 0.5 km"):
        phantomnet.use_model(ottawa, tmp_path / "fine.keras")
    assert rows(ottawa, "SELECT * FROM models WHERE current") == []


def test_relabelling_with_the_default_network_does_not_load_tensorflow(trained):
    script = (
        "import sys; from phantomnet.cli import main; "
        "main(['relabel', '-w', sys.argv[1]], standalone_mode=False); "
        "assert 'tensorflow' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script, trained.root], capture_output=True)
    assert done.returncode == 0 and b"Model 1 gave" in done.stdout


def test_the_audit_counts_verdicts_and_links_the_worst_disagreements(trained):
    simulated(trained.root, [40], site="CASGO", flip=True, annotator="<b>")
    phantom = phantomnet.relabel(trained).phantom
    result = run(main, "audit", "-w", trained.root, "--review-url", 'http://localhost:9/"<i>')
    [counts] = result["models"]
    assert list(counts["by_month"]) == ["2024-07", "2024-08"]
    assert (
        sum(counts["by_month"].values()) == counts["by_hour"][4] + counts["by_hour"][7] == phantom
    )

    page = (trained.root / "audit.html").read_text()
    flipped = "SELECT candidate_id FROM labels WHERE annotator = '<b>'"
    assert sum((one,) in rows(trained, flipped) for one in result["worst"]) == 2 * PER_FRAME
    assert all(f'/review?candidate={one}"' in page for one in result["worst"])
    assert page.count('alt="Saliency map"') == len(result["worst"]) >= 4
    assert '"<i>' not in page and 'src="http' not in page


def test_the_audit_works_before_relabelling_and_overwrites_only_a_page(trained):
    result = phantomnet.audit(trained)
    assert "No model has given verdicts yet" in result.path.read_text()
    with pytest.raises(UserError, match="cannot hold the page"):
        phantomnet.audit(trained, out=trained.database)
