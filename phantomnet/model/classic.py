"""The classic network: two convolutions and a dense layer, on a crop around one candidate."""

from typing import TYPE_CHECKING, Any

import numpy as np

from db.radar.levels import Levels
from db.support.arrays import Floats
from phantomnet.data.crops import Crops, echo_of
from phantomnet.model.calibration import Calibration

if TYPE_CHECKING:
    from phantomnet.model.classifier import Model
    from phantomnet.model.design import Design

SIDE = 81
BATCH = 32
FILTERS = (64, 32)


def weight_shapes(design: "Design") -> list[tuple[int, ...]]:
    (first, second), nodes = FILTERS, design.nodes
    rows, cols = ((side - 2) // 2 - 2 for side in design.crop_shape)
    kernels = [(3, 3, 1, first), (3, 3, first, second), (rows * cols * second, nodes), (nodes, 1)]
    return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]


def build(design: "Design", calibration: Calibration | None = None) -> Any:
    """The Keras network. It gives one raw score for a crop, before any calibration or sigmoid."""
    from phantomnet.model.backend import keras, layers

    first, second = FILTERS
    order = "channels_last"  # Named, as a user's keras.json may say otherwise.
    stack = [
        keras.Input((*design.crop_shape, 1)),
        layers.Conv2D(first, 3, activation="relu", data_format=order),
        layers.MaxPooling2D(2, data_format=order),
        layers.Conv2D(second, 3, activation="relu", data_format=order),
        layers.Flatten(data_format=order),
        layers.Dense(design.nodes, activation="relu"),
        layers.Dense(1),
    ]
    return keras.Sequential(stack, name=design.arch)


def score(model: "Model", crops: Crops) -> Floats:
    batches = np.split(crops.levels, range(BATCH, len(crops), BATCH))
    scaled = (inputs(levels, model.card.top_level) for levels in batches)
    return np.concatenate([model.network.predict_on_batch(some) for some in scaled])


def inputs(levels: Levels, top_level: int) -> Floats:
    """Crops scaled from -1, for dry or hidden, to 1."""
    return (echo_of(levels).astype("float32") * (2 / top_level) - 1)[..., None]
