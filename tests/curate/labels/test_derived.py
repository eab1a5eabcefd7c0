import csv

import numpy as np
import pytest

from curate.cli import main
from curate.labels.derived import autolabel
from curate.labels.importing import import_labels
from curate.workspace.importing import import_pictures
from db.radar.twins import twin_answers
from db.store.candidate_view import Basis, load_candidates
from db.store.grids import read_grids
from db.workspace import Workspace
from tests.curate.web.workspaces import label_candidates
from tests.phantomnet.scenes import rows
from tests.pictures import grid, run, workspace_with, write_frames
from tests.shared import RADAR, needs_data

SHOWER = ((260, 260, 60, 1), (275, 275, 30, 3))
FLOCK = (170, 230, 50, 1)  # It covers the built-in target.


def with_twins(folder, frames, twins, **options):
    workspace_with(folder, frames)
    return workspace_with(folder, twins, product="DPQPE_RAIN", **options)


def labelled(workspace):
    with workspace.read() as connection:
        return load_candidates(connection, workspace.settings, labelled=True)


def test_labels_are_derived_for_pixels_and_targets_and_only_once(tmp_path):
    raw, twin = grid(*SHOWER, FLOCK), grid(*SHOWER)
    workspace = with_twins(tmp_path, {0: raw, 6: raw, 12: raw}, {0: twin, 6: twin})
    result = run(main, "autolabel", "-w", tmp_path)
    assert (result["pairs"], result["left_out"]) == (2, {"no twin of the same time": 1})

    found = labelled(workspace)
    assert len(found) == result["phantom"] + result["rain"] > 100
    assert (found.rain == (found.row >= 260)).all() and (found.basis == Basis.DERIVED).all()
    assert set(zip(found.level, found.size, strict=True)) == {(1, 1), (3, 1), (1, 2)}
    again = autolabel(workspace)
    assert (again.phantom, again.rain, again.withdrawn) == (0, 0, 0)


def test_peoples_answers_stay_on_top(tmp_path):
    workspace = with_twins(tmp_path, {0: grid(FLOCK)}, {0: grid()})
    with workspace.write() as connection:
        label_candidates(connection, "ann", {1: "n"}, "page")
    assert autolabel(workspace, per_day=0).phantom == 1
    assert labelled(workspace).rain.item()


def test_a_better_twin_withdraws_a_label_that_no_longer_holds(tmp_path):
    workspace = with_twins(tmp_path / "w", {0: grid((204, 264, 2, 1))}, {0: grid()}, archive=True)
    assert autolabel(workspace, per_day=0).phantom == 1
    live = write_frames(tmp_path / "live", {0: grid((207, 267, 2, 1))}, product="DPQPE_RAIN")
    import_pictures(workspace, live)
    assert autolabel(workspace, per_day=0).withdrawn == 1
    assert not len(labelled(workspace))


def test_contingency_frames_and_a_missing_product_are_explained(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid(FLOCK)})
    assert "only CASFT/CAPPI_RAIN" in run(main, "autolabel", "-w", tmp_path, fails=True)
    [twin] = write_frames(tmp_path / "twins", {0: grid()}, product="DPQPE_RAIN")
    import_pictures(workspace, [twin.rename(twin.with_stem(f"{twin.stem}-Contingency"))])
    assert "Contingency" in run(main, "autolabel", "-w", tmp_path, fails=True)
    assert rows(workspace, "SELECT * FROM labels") == []


@needs_data
@pytest.mark.parametrize("site", ["CASCL", "CASSF"])
def test_the_rule_never_contradicts_the_published_labels(tmp_path, site):
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, [RADAR / "canada-2025" / site])
    with (RADAR / "phantom-train.csv").open() as file:
        lines = [[RADAR / name, *rest] for name, *rest in csv.reader(file) if site in name]
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "row", "col", "label"], *lines])
    import_labels(workspace, tmp_path / "labels.csv", derived=True)
    twins = dict(rows(workspace, "SELECT a.id, b.id FROM frames a JOIN frames b "
                      "ON a.time = b.time AND a.id != b.id"))  # fmt: skip
    answers = []
    with workspace.read() as connection:
        found = labelled(workspace)
        for at, frame_id in enumerate(found.frame_id.tolist()):
            grids = read_grids(connection, [frame_id, twins[frame_id]], (480, 580))
            phantom, rain = (sure[found.row[at], found.col[at]] for sure in twin_answers(*grids))
            answers.append((phantom, rain) if found.phantom[at] else (rain, phantom))
    agrees, contradicts = np.mean(answers, 0)
    assert agrees > 0.9 and contradicts == 0
