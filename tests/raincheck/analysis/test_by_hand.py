import numpy as np
import pytest

from db.support.intervals import interval
from raincheck import RaincheckError
from raincheck.analysis import curves, distribution, geometry
from raincheck.analysis.sampling import resampled_days
from raincheck.data.dataset import Sample

VALUES = np.linspace(0, 1, 5)


@pytest.mark.parametrize(
    ("curve", "shape", "baseline"),
    [
        ([0, 0, 0.1, 1, 5], "rising", 0.02),
        ([1, 0.9, 2, 3, 3], "rising", 0.02),
        ([3, 1, 0.5, 0.4, 0.4], "falling", 0.9),
        ([2, 0.5, 1, 2, 3], "convex", 0.25),
        ([1, 2, 3, 2, 0.5], "concave", 1.0),
        ([1.02, 1, 0.97, 1, 1.05], "flat", 0.5),
    ],
)
def test_shapes_and_their_baselines(curve, shape, baseline):
    assert curves.shape_of(np.array(curve), usual_rain=1.0) == shape
    found = curves.Curve(np.array(curve), [], shape, settled=True, samples=1)
    assert curves.baseline_of(found, VALUES, (0.02, 0.9), is_rain=False)[0] == baseline
    assert curves.baseline_of(found, VALUES, (0.02, 0.9), is_rain=True) == (0, "dry")


def test_built_in_expectations():
    table = curves.Expectations(curves.BUILT_IN_EXPECTATIONS)
    names = ["refd-1000", "r", "LTNG", "rain_rate", "mslp", "ct-pres", "gflux"]
    assert [table.shape_for(name) for name in names] == [*["rising"] * 4, *["falling"] * 2, None]


def test_expectations_as_people_save_them(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes('"*" = "more"\r\n\r\nTemp = " Less"\r\nq = "any"'.encode("utf-8-sig"))
    table = curves.Expectations(path)
    assert [table.shape_for(name) for name in ("temp", "q", "r")] == ["falling", None, "rising"]
    path.write_text('temp = "up"')
    with pytest.raises(RaincheckError, match="temp is 'up'"):
        curves.Expectations(path)


def test_what_the_data_show_leaves_out_missing_cells():
    x = np.repeat([0.0, 1.0, 0.5], [600, 200, 200]).reshape(10, 100, 1)
    sample = Sample(x, missing=x == 0.5, rain=1 + 2 * x[..., 0])
    cells = distribution.some_cells(sample, 5000, np.random.default_rng(0))
    assert distribution.describe(*cells.T, points=5, even=True) == {
        "values": VALUES.tolist(),
        "commonest": 0,
        "percentiles": [0, 1],
        "sparsity": 0.75,
        "missing": 0.2,
        "share_of_cells": [0.75, 0, 0, 0, 0.25],
        "observed_rain": [1, None, None, None, 3],
    }


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (np.arange(1000), [10, 255, 500, 744, 989]),
        (np.r_[np.zeros(99_000), np.arange(1, 1001)], [0, 158, 405, 653, 900]),
        (np.r_[np.full(99_000, 1000), np.arange(1000)], [100, 347, 595, 842, 1000]),
        (np.r_[np.zeros(999), 1000], [0, 250, 500, 750, 1000]),
        (np.full(9, 7), [7] * 5),
    ],
)
def test_a_sweep_goes_where_the_cells_are(cells, values):
    assert distribution.sweep_values(cells, 5) == pytest.approx(values, abs=1)


@pytest.mark.parametrize(
    ("pixel", "direction", "beyond"),
    [
        ((23, 10), "west", 6),
        ((2, 24), "north", 14),
        ((35, 34), "south-east", 5),
        ((24, 24), None, 0),
    ],
)
def test_direction_and_reach_of_influence(pixel, direction, beyond):
    influence = np.zeros((64, 48))
    influence[pixel] = 1
    reach = geometry.reach(geometry.centred(influence, (1, 1)))
    assert (reach["direction"], reach["half_within_px"]) == (direction, beyond)


def test_width_of_the_weak_border():
    error = np.full((32, 32), 0.2)
    error[:, :5] = error[-2:] = 0.9
    widths = geometry.weak_border(error, np.ones((32, 32)))["width_px"]
    assert widths == {"north": 0, "east": 0, "south": 2, "west": 5}


def test_more_samples_of_the_same_days_do_not_narrow_an_interval():
    days, sums = np.datetime64("2021-01-01", "s") + 86400 * np.arange(8), np.arange(8.0)
    hours = np.repeat(days, 10) + np.tile(3600 * np.arange(10), 8)
    many = interval(resampled_days(np.repeat(sums, 10) / 10, hours))
    assert many == pytest.approx(interval(resampled_days(sums, days)))
    assert many[0] < sums.sum() < many[1]
