import re

import pytest

from curate.cli import main
from curate.workspace.status import workspace_status
from curate.workspace.targets import add_target
from db.support.errors import UserError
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


def test_a_name_keeps_its_place(tmp_path):
    with pytest.raises(UserError, match="already has a target 'ottawa', at pixel 204,264"):
        add_target(workspace_with(tmp_path, {0: SHOWER}), "Ottawa", pixel=(100, 300))


@pytest.mark.parametrize(("pixel", "size"), [((239, 320), 1), ((5, 5), 2), ((200, 500), 2)])
def test_a_hidden_target_is_refused_with_a_place_that_works(tmp_path, pixel, size):
    workspace = workspace_with(tmp_path, {0: SHOWER}, archive=True)
    with pytest.raises(UserError, match="wholly hidden") as refusal:
        add_target(workspace, "farm", pixel=pixel, size=size)
    nearest = tuple(map(int, re.search(r"pixel=\((\d+), (\d+)\)", str(refusal.value)).groups()))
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
