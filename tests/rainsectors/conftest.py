"""One simulated workspace and one trained model, shared by the tests that only read them."""

import shutil

import pytest

import rainsectors
from curate.demo.weather import Weather
from curate.workspace.targets import add_target
from db.store.models import ModelStore
from db.workspace import Workspace
from tests.pictures import START, workspace_with

MINUTES = range(0, 36 * 60, 10)
RANGES = {
    "train": "2024-07-01T00:00..2024-07-01T17:59",
    "validation": "2024-07-01T18:00..2024-07-02T04:59",
    "holdout": "2024-07-02T05:00..2024-07-03",
}


@pytest.fixture(scope="session")
def rainy(tmp_path_factory):
    """A day and a half of drifting rain on a filtered series, with targets ottawa and perth."""
    weather = Weather(seed=1)
    frames = {}
    for minute in MINUTES:
        levels, phantom = weather.at(START + 60 * minute)
        frames[minute] = levels * ~phantom
    workspace = workspace_with(tmp_path_factory.mktemp("rainy"), frames, product="DPQPE_RAIN")
    add_target(workspace, "perth", pixel=(280, 200))
    return workspace


@pytest.fixture(scope="session")
def borrowed_set(rainy):
    out = rainy.root / "borrowed"
    rainsectors.build_dataset(rainy, out, targets=["ottawa"], recipe="nowcast", borrow=20, **RANGES)
    return out


@pytest.fixture(scope="session")
def trained(rainy, borrowed_set):
    """The default network, kept in the workspace and current there."""
    done = rainsectors.train(borrowed_set, workspace=rainy)
    ModelStore.nowcast(rainy).make_current(done.id)
    return done


@pytest.fixture(scope="session")
def classic_set(rainy):
    rainsectors.build_dataset(rainy, rainy.root / "classic", targets=["ottawa"], **RANGES)
    return rainy.root / "classic"


@pytest.fixture(scope="session")
def classic(classic_set, tmp_path_factory):
    """The classic network, kept outside the workspace."""
    out = tmp_path_factory.mktemp("classic") / "classic.model"
    return rainsectors.train(classic_set, arch="classic", epochs=3, out=out)


@pytest.fixture
def own_copy(rainy, trained, tmp_path):
    """The workspace with its model, to change at will."""
    ignored = shutil.ignore_patterns("pictures", "cache", "borrowed", "classic")
    return Workspace(shutil.copytree(rainy.root, tmp_path / "copy", ignore=ignored))
