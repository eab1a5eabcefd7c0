from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, mean_absolute_error

import raincheck
from raincheck import Dataset, RaincheckError
from raincheck.analysis import attribution
from raincheck.errors import FailedRun
from raincheck.gradients.sweeps import Sweeper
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
    swept = Sweeper(model).mean_rain(x, np.array([0, 0.3, 1]))
    x[..., 1] = 0.3
    assert swept[1, 1] == pytest.approx(model(x[None]).numpy().mean(), rel=1e-3)


def test_curves_flags_and_baselines_of_two_models(dataset, tmp_path):
    models = [toys.linear_model([4, -1, 0], 1, path=tmp_path / "sound.keras")]
    models += [toys.linear_model([0, 2, 0], 1, path=tmp_path / "odd.keras")]
    found = raincheck.sensitivity(dataset, models, points=3)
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

    def explain(number, *, store, real=attribution._explain):
        explained.append(number)
        real(number, store=store)

    monkeypatch.setattr(attribution, "_explain", explain)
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
