import re

import pytest

from curate.cli import main
from curate.workspace.status import workspace_status
from curate.workspace.targets import (
    TargetReport,
    add_target,
    list_targets,
    move_target,
    remove_target,
)
from db.support.errors import UserError
from tests.curate.web.workspaces import label_candidates
from tests.pictures import grid, run, workspace_with

SHOWER = grid((101, 301, 1, 4))


def test_a_target_queues_earlier_and_later_frames_of_every_product(tmp_path):
    workspace_with(tmp_path, {0: SHOWER, 10: grid()})
    workspace_with(tmp_path, {0: SHOWER}, product="DPQPE_RAIN")
    for _ in range(2):
        added = run(
            main, "target", "add", "farm", "--site", "xft", "--pixel", "100, 300", "-w", tmp_path
        )
        assert added["candidates"] == 2
    assert workspace_status(workspace_with(tmp_path, {20: SHOWER})).candidates == 3


def test_a_target_takes_the_name_of_a_real_place(tmp_path):
    workspace = workspace_with(tmp_path, {0: SHOWER})
    for name in ("Île d\u2019Orléans", "'s-Hertogenbosch", "Saguenay\u2013Lac-Saint-Jean", "दिल्ली"):
        assert add_target(workspace, name, pixel=(100, 300)).name == name
    assert remove_target(workspace, "i\u0302le d'orléans").name == "Île d\u2019Orléans"
    for name in ("", "=1+1", "a/b", "two\nlines"):
        with pytest.raises(UserError, match="cannot name a target"):
            add_target(workspace, name, pixel=(100, 300))


def test_a_name_keeps_its_place(tmp_path):
    with pytest.raises(UserError, match="already has a target 'ottawa', at pixel 204,264"):
        add_target(workspace_with(tmp_path, {0: SHOWER}), "Ottawa", pixel=(100, 300))


@pytest.mark.parametrize(("pixel", "size"), [((239, 320), 1), ((5, 5), 2), ((200, 500), 2)])
def test_a_hidden_target_is_refused_with_a_place_that_works(tmp_path, pixel, size):
    workspace = workspace_with(tmp_path, {0: SHOWER}, archive=True)
    with pytest.raises(UserError, match="wholly hidden") as refusal:
        add_target(workspace, "farm", pixel=pixel, size=size)
    nearest = tuple(map(int, re.search(r"is pixel (\d+),(\d+)", str(refusal.value)).groups()))
    assert add_target(workspace, "farm", pixel=nearest, size=size).name == "farm"
    assert size > 1 or abs(nearest[0] - pixel[0]) + abs(nearest[1] - pixel[1]) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pixel", "900,3"], "outside the map"),
        (["--pixel", "-1,3"], "outside the map"),
        (["--pixel", "north"], "row and a column"),
        (["--lat", "45"], "--lat and --lon"),
        (["--pixel", "100,300", "--site", "CASGO"], "CASFT/CAPPI_RAIN"),
    ],
)
def test_a_mistake_gets_a_plain_message(tmp_path, options, cause):
    workspace_with(tmp_path, {0: SHOWER})
    assert cause in run(main, "target", "add", "farm", *options, "-w", tmp_path, fails=True)


def test_moving_and_removing_take_the_candidates_along_and_keep_the_labels(tmp_path):
    workspace = workspace_with(tmp_path, {0: SHOWER, 10: grid((101, 301, 2, 1), (50, 250, 1, 1))})
    add_target(workspace, "farm", pixel=(100, 300))
    with workspace.write() as connection:
        label_candidates(connection, "ann", {1: "y"}, "page")

    def counts():
        status = workspace_status(workspace)
        return status.candidates, status.labelled

    moved = run(main, "target", "move", "FARM", "--pixel", "50,250", "-w", tmp_path)
    assert (moved["was"], moved["candidates"], counts()) == ([100, 300, 2], 1, (2, 1))
    listed = run(main, "target", "list", "-w", tmp_path)["targets"]
    assert [(one["name"], one["row"]) for one in listed] == [("farm", 50), ("ottawa", 204)]
    run(main, "target", "remove", "farm", "-w", tmp_path)
    assert counts() == (1, 1)
    assert "ottawa" in run(main, "target", "remove", "farm", "-w", tmp_path, fails=True)
    add_target(workspace, "farm", pixel=(100, 300))
    assert counts() == (2, 1)


def test_a_refused_move_changes_nothing_and_a_shared_place_keeps_its_candidates(tmp_path):
    workspace = workspace_with(tmp_path, {0: SHOWER})
    for name in ("farm", "barn"):
        add_target(workspace, name, pixel=(100, 300))
    with pytest.raises(UserError, match="wholly hidden"):
        move_target(workspace, "farm", pixel=(5, 5))
    remove_target(workspace, "barn")
    assert list_targets(workspace)[0] == TargetReport("farm", "CASFT", 100, 300, 2, 1)
