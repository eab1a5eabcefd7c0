import pytest

import phantomnet
from tests.phantomnet.scenes import copy_of, simulated, speckle
from tests.pictures import grid, workspace_with


@pytest.fixture(scope="session")
def first_training(tmp_path_factory):
    """A workspace with six simulated nights of labels, and the result of training on them."""
    workspace = simulated(tmp_path_factory.mktemp("trained"), range(6))
    return workspace, phantomnet.train(workspace, epochs=1, start_from=None, make_current=True)


@pytest.fixture
def trained(first_training, tmp_path):
    return copy_of(first_training[0], tmp_path / "trained")


@pytest.fixture
def model_file(first_training):
    return first_training[1].path


@pytest.fixture
def model(model_file):
    return phantomnet.load_model(model_file)


@pytest.fixture
def ottawa(tmp_path):
    """Speckle, then the level-1 rim of a shower, on the built-in target."""
    birds = grid()
    birds[124:285, 184:345] = speckle()
    rain = grid((195, 255, 40, 1), (210, 270, 20, 2), (214, 274, 10, 3))
    return workspace_with(tmp_path / "ottawa", {0: birds, 6: rain})
