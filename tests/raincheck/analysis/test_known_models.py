import json
from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.metrics import jaccard_score, mean_absolute_error

import raincheck
from raincheck import Dataset, RaincheckError
from raincheck.analysis import attribution
from raincheck.analysis.attribution_store import AttributionStore
from raincheck.errors import FailedRun
from raincheck.gradients.sweeps import Sweeper
from raincheck.model.experiment import Experiment
from raincheck.storage import read_arrays, write_arrays
from raincheck.viewer.samples import SampleViews
from tests.raincheck import toys
from tests.raincheck.gradients import networks


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return toys.dataset(tmp_path_factory.mktemp("toy"))


def test_scores_equal_an_independent_library_on_known_pixels(dataset):
    found, data = raincheck.evaluate(dataset, toys.linear_model([3, 0, 0])), Dataset(dataset)
    rain = np.array([data.rain(number) for number in data.split("holdout")])
    rain = rain[np.isfinite(rain)]
    model, zero, rival = found["scores"].values()
    assert found["pixels"] == 6 * (32 * 32 - 16)
    assert model["mae"] == pytest.approx(mean_absolute_error(rain, 0.75 * rain), rel=1e-4)
    assert model["csi"]["1.0"] == pytest.approx(jaccard_score(rain >= 1, 0.75 * rain >= 1), 1e-3)
    assert (model["bias"], zero["model_skill"], rival["mse"]) == pytest.approx((0.75, 15 / 16, 1))
    assert model["mse_interval"][0] < model["mse"] < model["mse_interval"][1]


def test_a_dead_model_is_a_failure_not_a_score(dataset):
    with pytest.raises(FailedRun, match="dead"):
        raincheck.evaluate(dataset, toys.linear_model([1, 0, 0], bias=-5))


@pytest.mark.parametrize("make", [networks.residual_unet, networks.subclassed])
def test_a_sweep_equals_calling_the_model(make):
    model, x = make((16, 16, 2)), networks.sample((16, 16, 2))[0]
    swept = Sweeper(model).mean_rain(x, {1: np.array([0, 0.3, 1])})
    x[..., 1] = 0.3
    assert swept[0, 1] == pytest.approx(model(x[None]).numpy().mean(), rel=1e-3)


def test_curves_flags_and_baselines_of_two_models(dataset, tmp_path):
    models = [toys.linear_model([4, -1, 0], 1, path=tmp_path / "sound.keras")]
    models += [toys.linear_model([0, 2, 0], 1, path=tmp_path / "odd.keras")]
    found = raincheck.sensitivity(dataset, models, points=3, even=True)
    sound, odd = found["models"]
    humidity, pressure, _ = sound["features"]
    assert humidity["curve"] == pytest.approx([0.5, 2.5, 4.5], abs=0.02)
    assert humidity["observed_rain"] == pytest.approx([0.5, 2, 3.5], abs=0.02)
    assert (humidity["baseline"], pressure["baseline"]) == pytest.approx((0.01, 0.99), abs=0.004)
    assert (sound["against"], sound["baseline_is_dry"]) == ([], True)
    assert (odd["against"], odd["ignored"], odd["baseline_is_dry"]) == (
        ["mslp"],
        ["humidity"],
        False,
    )
    page = Path(found["report"]).read_text()
    assert "&lt;b&gt;$odd$" in page
    assert "<b>" not in page


def test_the_edited_table_is_used(tmp_path):
    dataset, model = toys.dataset(tmp_path), toys.linear_model([4, 0, 0])
    (dataset / "expectations.toml").write_text('humidity = "less"')
    assert raincheck.sensitivity(dataset, [model], points=3)["models"][0]["against"] == ["humidity"]


def test_attribute_finds_what_helps_and_carries_on_where_it_stopped(dataset, monkeypatch):
    model, data = toys.linear_model([4, 0, 2]), Dataset(dataset)
    means = sorted(np.nanmean(data.rain(number)) for number in data.split("holdout"))
    raincheck.attribute_samples(dataset, model, samples=2, max_rain=means[3])
    explained = []

    def explain(store, number, real=AttributionStore.explain):
        explained.append(number)
        real(store, number)

    monkeypatch.setattr(AttributionStore, "explain", explain)
    found = raincheck.attribute_samples(dataset, model, max_rain=means[3])
    assert (found["samples"], found["left_out_too_wet"], len(explained)) == (4, 2, 2)
    assert found["by_prediction"] == ["humidity", "x<b>$odd$", "mslp"]
    assert found["idle"] == ["mslp"]
    # From zero, F = 4 h + 2 o and L = 4 h give h the mean of 4 h (2 o - 4 h), which is 2 - 16 / 3.
    assert found["features"][0]["error"] == pytest.approx(2 - 16 / 3, rel=0.05)
    assert found["influence"]["share_inside"] == pytest.approx(1)
    assert list(found["by_intensity"]) == ["moderate"]
    assert attribution.SIGN_NOTE in Path(found["report"]).read_text()
    with pytest.raises(RaincheckError, match="6 have mean rain over"):
        raincheck.attribute_samples(dataset, model, max_rain=0.1)


def test_a_feature_is_judged_where_its_data_lie(tmp_path):
    rng = np.random.default_rng(0)
    rain = rng.uniform(0, 5, (24, 32, 32)) * (rng.random((24, 32, 32)) < 0.1)
    rain[:, 0, 0] = 140
    dataset = toys.dataset_of(tmp_path, {}, rain)
    # It falls up to 14 mm/h, below which 99.9% of the cells lie, and then climbs steeply.
    model = keras.Sequential(
        [keras.Input((32, 32, 1)), keras.layers.Dense(2, "relu"), keras.layers.Dense(1)]
    )
    model.set_weights([np.array(w, float) for w in ([[1, 1]], [0, -0.1], [[-9], [90]], [1])])
    for even, shape, verdict, top in [
        (False, "falling", "against", 4.5),
        (True, "rising", "agrees", 140),
    ]:
        (row,) = raincheck.sensitivity(dataset, model, even=even)["models"][0]["features"]
        assert (row["shape"], row["verdict"], row["baseline_value"]) == (shape, verdict, 0)
        assert row["physical_values"][-1] == pytest.approx(top, rel=0.05)


def test_a_default_run_stops_once_settled_and_other_results_are_kept(tmp_path):
    humidity = np.random.default_rng(0).random((200, 32, 32))
    dataset = toys.dataset_of(tmp_path, {"r": (humidity, {})}, 3 * np.roll(humidity, 1, 0))
    model = toys.linear_model([3, 0])
    (swept,) = raincheck.sensitivity(dataset, model, points=3)["models"]
    found = raincheck.attribute_samples(dataset, model, steps=2)
    assert (swept["samples"], swept["ended"], swept["ignored"]) == (16, "settled", ["rain"])
    assert (found["samples"], found["ended"], found["idle"]) == (32, "settled", ["rain"])
    assert "32 of the 39 holdout samples; by then every verdict was settled" in repr(found)

    page = Path(found["report"])
    before = {suffix: page.with_suffix(suffix).read_bytes() for suffix in (".html", ".json")}
    assert raincheck.attribute_samples(dataset, model, steps=2, samples=39)["ended"] == "all"
    assert before == {s: page.with_suffix(f".old-1{s}").read_bytes() for s in before}


def test_results_of_the_first_release_still_serve(dataset, tmp_path):
    experiment = Experiment.of(dataset, toys.linear_model([4, 0, 1]), tmp_path)
    experiment.results.mkdir()
    swept = {"format": 1, "features": [{"baseline": 0.25}] * 3}
    swept |= {"rain_at_baseline": 1.25, "mean_rain": 2.5, "baseline_is_dry": False}
    (experiment.results / "sensitivity.json").write_text(json.dumps(swept))
    found = raincheck.attribute_samples(dataset, experiment.source, samples=1, results=tmp_path)
    kept = ("format", "model", "baseline", "steps_asked", "sample_numbers", "sample_rain")
    old = {key: found[key] for key in (*kept, "rain_at_baseline")}
    (experiment.results / "attribution.json").write_text(json.dumps(old))
    for path in experiment.results.glob("attributions-*/*.npz"):
        arrays = read_arrays(path)
        del arrays["at_baseline"]
        path.unlink() if path.name.startswith("means") else write_arrays(path, arrays)
    views = SampleViews(*AttributionStore.latest(experiment))
    assert np.array(views.totals("mean")["baseline_rain"]) == pytest.approx(1.25 * 16**2)
    assert [feature["baseline"] for feature in views.overview()["features"]] == [0.25] * 3
    assert np.shape(views.totals("mean")["error"]) == (2, 2, 3)


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 5000, "a = " + "9" * 5000, "a." * 20_000 + 'a = "more"', "a = more"]
)
def test_bad_toml_is_refused(dataset, tmp_path, text):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(RaincheckError, match=r"bad\.toml"):
        raincheck.sensitivity(dataset, toys.linear_model([4, 0, 0]), expectations=path)
    with pytest.raises(RaincheckError, match=r"bad\.toml"):
        raincheck.fetch(tmp_path, first="2021", last="2021", fields=path, dry_run=True)
