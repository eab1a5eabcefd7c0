"""What the reports say: totals that equal their parts, periods, and which model is meant."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import raincheck
from raincheck import BuildSettings, Dataset
from raincheck.reports import figures, terminal
from tests.raincheck import toys
from tests.shared import DATA, needs_data


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return toys.dataset(tmp_path_factory.mktemp("toy"))


def column_of(page, part, column):
    """The leading number of each row's cell, in the first table's body or foot."""
    rows = re.search(rf"<{part}>(.*?)</{part}>", page, re.DOTALL)[1].split("<tr>")[1:]
    return [float(re.findall(r'class="number[^>]*>([^<]*)', row)[column]) for row in rows]


def test_every_total_of_the_attribution_report_equals_its_parts(dataset):
    model = toys.linear_model([0.3, 0, 0.1], 0.02)
    found = raincheck.attribute_samples(dataset, model, samples=2)
    page = Path(found["report"]).read_text()
    for column in (-2, -1):
        added, at_baseline, rest, whole = column_of(page, "tfoot", column)
        assert sum(column_of(page, "tbody", column)) == pytest.approx(added, rel=0.01)
        assert added + at_baseline == pytest.approx(whole, rel=0.01)
        assert abs(rest) < 1e-4

    samples = [Dataset(dataset).sample(number) for number in found["sample_numbers"]]
    true = np.array([sample.rain for sample in samples])
    predicted = np.array([sample.x @ [0.3, 0, 0.1] + 0.02 for sample in samples])
    assert found["mean_error"] == pytest.approx(np.nanmean((predicted - true) ** 2), rel=1e-4)
    rain = column_of(page, "tfoot", -2)[-1]
    assert rain == pytest.approx(predicted.mean(), rel=0.01)
    assert f"against {rain} mm in 1 h on real samples" in page
    assert re.search(rf"predicts {rain} mm in 1 h where .* fell: 1[01]\.?\d?% of the true", page)
    assert "The model's rain, and its error" in "\n".join(terminal.attributed(found))


def test_each_finding_names_its_model_and_a_miss_is_drawn_as_one(dataset, tmp_path):
    weights = {"weak": [0.04, 0, 0], "sound": [4, 0, 0]}
    models = [toys.linear_model(w, path=tmp_path / f"{name}.keras") for name, w in weights.items()]
    found = raincheck.sensitivity(dataset, models, points=3)
    lines = repr(found).split("\nKeys:")[0].splitlines()
    assert {line.partition(": ")[0] for line in lines} == {"weak", "sound"}
    shares = [line.rpartition(": ")[2] for line in lines if "On average" in line]
    assert shares == ["1% of the true rain.", "100% of the true rain."]

    features = Dataset(dataset).features
    figure = figures.curves(features, found["models"][:1], beside_true_rain=True)
    assert len(figure.axes) == len(features)
    curve, _, truth = figure.axes[0].lines
    assert max(truth.get_ydata()) > 50 * max(curve.get_ydata())
    assert figure.axes[0].get_ylim()[1] > max(truth.get_ydata())


def test_a_square_root_axis_says_so(tmp_path):
    rain = np.random.default_rng(0).random((24, 32, 32)) ** 8
    dataset = toys.dataset_of(tmp_path, {}, rain)
    found = raincheck.sensitivity(dataset, toys.linear_model([1]))
    (axes,) = figures.curves(Dataset(dataset).features, found["models"]).axes
    assert (axes.get_xscale(), axes.get_xlabel()) == ("function", "mm/h (square-root scale)")


def ten_minute_amounts(folder, *, bounds_minutes=None):
    """About 2.4 mm in each ten minutes, which is 14 mm/h."""
    times = np.datetime64("2021-01-01", "s") + np.arange(16) * np.timedelta64(10, "m")
    rain = np.random.default_rng(0).uniform(2.35, 2.45, (16, 32, 32))
    data = xr.Dataset({"rain": (("time", "y", "x"), rain, {"units": "mm"})}, {"time": times})
    if bounds_minutes:
        starts = times - np.timedelta64(bounds_minutes, "m")
        data["time_bounds"] = ("time", "end"), np.column_stack([starts, times])
        data["time"].attrs["bounds"] = "time_bounds"
        data["time"].encoding["units"] = "minutes since 2020-01-01"
    data.to_netcdf(folder / "rain.nc")
    return folder / "rain.nc"


def test_amounts_are_classed_by_their_rate(tmp_path):
    dataset, model = tmp_path / "set", toys.linear_model([0.1], 0.5)
    built = raincheck.build(ten_minute_amounts(tmp_path), dataset, BuildSettings(lead="10min"))
    assert "in mm in 10 min." in repr(built)
    found = raincheck.attribute_samples(dataset, model)
    assert (found["left_out_too_wet"], found["features"][0]["units"]) == (0, "mm in 10 min")
    assert list(found["by_intensity"]) == ["heavy"]
    # The model gives 0.55 mm, or 3.3 mm/h, so it reaches every threshold too.
    assert list(raincheck.evaluate(dataset, model)["scores"]["model"]["csi"].values()) == [1, 1, 1]


def test_the_period_is_the_stated_one_or_the_files_own(tmp_path):
    source, dataset = ten_minute_amounts(tmp_path, bounds_minutes=60), tmp_path / "set"
    assert raincheck.build(source, dataset, BuildSettings(lead="10min"))["period_minutes"] == 60
    raincheck.build(source, dataset, BuildSettings(lead="10min", period="30min"))
    assert Dataset(dataset).period_minutes == 30


def test_a_released_dataset_gains_its_period_as_advised(tmp_path):
    source, dataset = ten_minute_amounts(tmp_path), tmp_path / "set"
    manifest = raincheck.build(source, dataset, BuildSettings(lead="10min"))
    del manifest["period_minutes"]
    (dataset / "manifest.json").write_text(json.dumps(manifest))
    advice = "Run the same `raincheck build` again"
    assert advice in repr(raincheck.evaluate(dataset, toys.linear_model([1])))
    raincheck.build(source, dataset, BuildSettings(lead="10min"))
    assert advice not in repr(raincheck.evaluate(dataset, toys.linear_model([1])))


@needs_data
def test_the_bureaus_amounts_are_of_ten_minutes(tmp_path):
    settings = BuildSettings(lead="10min", tile=32, spacing_km=4)
    built = raincheck.build(DATA / "grids/bom-2020", tmp_path / "set", settings)
    assert (built["units"], built["period_minutes"]) == ("mm", 10)
