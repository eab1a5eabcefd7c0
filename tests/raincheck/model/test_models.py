import json
import zipfile
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest

import raincheck
from raincheck import RaincheckError, TrainSettings
from raincheck.errors import FailedRun
from raincheck.model import training
from raincheck.model import unet as unets
from raincheck.model.experiment import Experiment
from raincheck.model.keras_files import save_model
from tests.raincheck import toys
from tests.raincheck.gradients import networks


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return toys.dataset(tmp_path_factory.mktemp("toy"), rain_of=lambda x: 40 * x[0])


@pytest.fixture
def one_layer(monkeypatch):
    """Stands in for the U-Net, whose own skill the demo checks, and trains in no time."""
    start = {"bias": 1.0}
    monkeypatch.setattr(unets, "unet", lambda *_, **__: toys.linear_model([0.1] * 3, **start))
    return start


def test_the_full_unet_halves_seven_times_and_l2_is_optional():
    widths = (1,) * len(training.SIZES["full"])
    model = unets.unet((256, 256, 56), widths=widths, l2=0.1)
    assert min(layer.output.shape[1] for layer in model.layers) == 2
    assert isinstance(model.layers[-1], keras.layers.ReLU)
    assert sum(model.losses) > 0
    assert unets.unet((16, 16, 1), widths=(1, 1)).losses == []
    with pytest.raises(RaincheckError, match="128 divides"):
        unets.unet((64, 64, 1), widths=widths)


def test_a_model_trained_on_normalised_labels_gives_mm_and_keeps_to_its_scale(
    dataset, one_layer, tmp_path
):
    settings = TrainSettings(normalise_labels=True, epochs=25, batch_size=2, learning_rate=0.3)
    (tmp_path / "m.keras").write_text("days of work")
    (tmp_path / "m.previous.keras").write_text("weeks of work")
    found = raincheck.train(dataset, tmp_path / "m.keras", settings)
    assert (tmp_path / "m.previous.old-1.keras").read_text() == "weeks of work"
    assert (tmp_path / "m.previous.keras").read_text() == "days of work"
    scores = raincheck.evaluate(dataset, tmp_path / "m.keras", split="validation")["scores"]
    assert scores["zero rain"]["model_skill"] > 0.99
    assert scores["model"]["mse"] == pytest.approx(found["best"]["validation_mse"], rel=0.01)

    weather, shorter = dataset.parent / "weather.nc", replace(toys.SETTINGS, train="2021-01-01")
    raincheck.build(weather, tmp_path / "rescaled", shorter)
    with pytest.raises(RaincheckError, match="scale_like="):
        Experiment.of(tmp_path / "rescaled", tmp_path / "m.keras")
    leaky = replace(shorter, scale_like=dataset, validation="2021-01-05")
    raincheck.build(weather, tmp_path / "leaky", leaky)
    with pytest.raises(RaincheckError, match="within that period"):
        Experiment.of(tmp_path / "leaky", tmp_path / "m.keras")


@pytest.mark.parametrize(("bias", "message"), [(-9.0, "ReLU is dead"), (1e30, "not finite")])
def test_a_failed_run_saves_nothing(dataset, one_layer, tmp_path, bias, message):
    one_layer["bias"] = bias
    with pytest.raises(FailedRun, match=message):
        raincheck.train(dataset, tmp_path / "m.keras")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make", [networks.plain_unet, networks.with_unknown_layers])
def test_other_peoples_models_of_keras_own_layers_load(make, tmp_path):
    model, x = make((16, 16, 2)), networks.sample((16, 16, 2))[0][None]
    model.compile("adam", "mse")
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(raincheck.load_model(tmp_path / "m.keras")(x), model(x))


@pytest.mark.parametrize(
    "layer",
    [
        {"module": "keras.layers", "class_name": "Lambda", "config": {}},
        {"module": "my_package", "class_name": "MyLayer", "config": {}},
        {"module": "keras.utils", "class_name": "function", "config": "get_file"},
        {"module": "builtins", "class_name": "function", "config": "print"},
    ],
)
def test_a_model_that_names_code_is_refused(layer, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        config = {"module": "keras", "class_name": "Sequential", "config": {"layers": [layer]}}
        archive.writestr("config.json", json.dumps(config))
        archive.writestr("model.weights.h5", b"")
    with pytest.raises(RaincheckError, match="could run code"):
        raincheck.load_model(tmp_path / "m.keras")


def test_a_cut_or_newer_model_is_refused(tmp_path):
    path = toys.linear_model([1, 1, 1], path=tmp_path / "m.keras")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("raincheck.json", '{"format": 2}')
    with pytest.raises(RaincheckError, match="Upgrade"):
        raincheck.load_model(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(RaincheckError, match="is damaged"):
        raincheck.load_model(path)


@pytest.mark.parametrize("renames", [0, 1, 2, 3])
def test_an_interrupt_while_saving_loses_no_model(dataset, tmp_path, monkeypatch, renames):
    path, model, left = tmp_path / "m.keras", toys.linear_model([1, 1, 1]), [renames]
    path.write_text("days of work")

    def interrupting(move):
        def moved(*paths):
            left[0] -= 1
            if left[0] == -1:
                raise KeyboardInterrupt
            return move(*paths)

        return moved

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, interrupting(getattr(Path, name)))
    with pytest.raises(KeyboardInterrupt):
        save_model(model, path, raincheck.Dataset(dataset), {})
    assert path.read_text() == "days of work"
    assert not list(tmp_path.glob(".*"))
