import json

import numpy as np
import pytest
from click.testing import CliRunner

import raincheck
from raincheck.cli import main
from tests.raincheck import toys


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """What `raincheck demo --quick --json` prints. One run serves every test that needs a model."""
    folder = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(
        main, ["demo", str(folder), "--quick", "--json"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """Both results for 56 features: pressure, which weakens rain, 54 of noise, and the rain."""
    rng = np.random.default_rng(0)
    pressure = rng.uniform(98000, 104000, (24, 32, 32)).astype("float32")
    fields = {"mslp": (pressure, {"units": "Pa", "long_name": "Sea-level <i>pressure"})}
    fields |= {f"noise-{n}": (rng.random(pressure.shape, "float32"), {}) for n in range(54)}
    rain = np.roll(104000 - pressure, 1, 0) / 3000
    rain[:, 0, :2] = 0, 140
    folder = tmp_path_factory.mktemp("wide")
    dataset = toys.dataset_of(folder, fields, rain, attribution="Source: <A> & B")
    toys.linear_model([-2, *[0.001] * 54, 1], 2, path=dataset / "unet.keras")
    swept = raincheck.sensitivity(dataset, samples=2, points=3)
    return dataset, swept, raincheck.attribute_samples(dataset, samples=3, steps=4)
