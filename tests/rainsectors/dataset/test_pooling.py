from itertools import pairwise

import numpy as np
import pytest

import rainsectors
from curate.cli import main
from curate.workspace.targets import add_target
from db.support.errors import UserError
from tests.pictures import grid, run, workspace_with

BOTH = ["CASGO/DPQPE", "CASFT/DPQPE"]


def drifting(minute, level):
    return grid((150, 100 + minute % 400 // 2, 120, level))


@pytest.fixture(scope="module")
def two_radars(tmp_path_factory):
    """Gore's frames start four hours after Franktown's, and its rain is heavy."""
    folder = tmp_path_factory.mktemp("two")
    for site, start, level in [("CASFT", 0, 1), ("CASGO", 240, 5)]:
        frames = {minute: drifting(minute, level) for minute in range(start, start + 1500, 10)}
        workspace = workspace_with(folder, frames, site=site, product="DPQPE_RAIN")
    add_target(workspace, "truro", site="CASGO", pixel=(200, 280))
    return workspace


@pytest.mark.parametrize("recipe", ["nowcast", "mean-max"])
def test_pooled_series_give_the_windows_that_each_gives_alone(two_radars, tmp_path, recipe):
    options = {"recipe": recipe, "borrow": 1, "train": "2024-07-01T03:00..2024-07-01T11:00"}
    rainsectors.build_dataset(two_radars, tmp_path / "both", series=BOTH, **options)
    both = rainsectors.load(tmp_path / "both")
    assert [one["name"] for one in both.places] == ["ottawa", "truro", "borrowed 1", "borrowed 2"]
    for number, series in enumerate(sorted(BOTH)):
        rainsectors.build_dataset(two_radars, tmp_path / str(number), series=series, **options)
        alone, pooled = rainsectors.load(tmp_path / str(number)), both[both.target % 2 == number]
        assert alone.y[:, 1].any() == bool(number)
        assert np.array_equal(alone.x, pooled.x)
        assert np.array_equal(alone.y, pooled.y)


def test_a_repeated_series_option_splits_by_time_across_all_of_them(two_radars, tmp_path):
    options = "--series", BOTH[0], "--series", BOTH[1], "-w", two_radars.root
    manifest = run(main, "build-dataset", tmp_path / "set", *options)
    assert [one["series"] for one in manifest["sources"]] == [
        "CASFT/DPQPE_RAIN",
        "CASGO/DPQPE_RAIN",
    ]
    splits = [rainsectors.load(tmp_path / "set", name) for name in manifest["windows"]]
    assert set(splits[1].target) == {0, 1}
    for earlier, later in pairwise(splits):
        assert later.time.min() - earlier.time.max() > np.timedelta64(350, "m")


def test_only_physical_features_pool_series_of_other_scales(tmp_path):
    frames = {minute: drifting(minute, 5) for minute in range(0, 400, 10)}
    for product in ("DPQPE_RAIN", "DPQPE_SNOW"):
        workspace = workspace_with(tmp_path, frames, product=product)
    options = {"series": ["DPQPE_RAIN", "DPQPE_SNOW"], "train": "2024"}
    with pytest.raises(UserError, match="differ in rates, unit, heavy level"):
        rainsectors.build_dataset(workspace, tmp_path / "set", **options)
    manifest = rainsectors.build_dataset(workspace, tmp_path / "set", recipe="nowcast", **options)
    assert manifest["windows"]["train"] == 2 * 10


def test_the_nowcast_recipe_bridges_gaps_and_keeps_the_hours_that_are_known(tmp_path):
    """Frames are missing from 02:10 to 02:50, and rain is everywhere."""
    minutes = [*range(0, 130, 10), *range(180, 600, 10)]
    workspace = workspace_with(tmp_path, dict.fromkeys(minutes, grid((0, 0, 480, 5))))
    for recipe in ("nowcast", "mean-max"):
        rainsectors.build_dataset(workspace, tmp_path / recipe, recipe=recipe, train="2024")
    classic = rainsectors.load(tmp_path / "mean-max", partial=True)
    whole, every = (rainsectors.load(tmp_path / "nowcast", partial=p) for p in (False, True))

    def clock(windows):
        return [str(time)[11:16] for time in windows.time]

    assert (clock(classic)[0], clock(whole)[0], clock(every)[0]) == ("03:50", "03:10", "00:10")
    assert whole.y.all()
    assert classic.y.all()
    assert clock(every)[11:14] == ["02:00", "02:10", "03:10"]
    one_oclock = every.y[clock(every).index("01:00"), ::2]
    assert np.array_equal(one_oclock, [1, np.nan, 1, 1, 1], equal_nan=True)
    assert every.manifest["partial_windows"]["train"] == len(every) - len(whole)
