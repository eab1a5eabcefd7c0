"""The networks in Keras. Importing this module loads TensorFlow."""

import numpy as np

from db.radar.cells import FEATURES, SOLIDITIES, STRENGTHS
from db.support.process import loading_tensorflow
from phantomnet.model.calibration import STRONG_DOUBT, Calibration
from phantomnet.model.design import CLASSIC_FILTERS, INNER_NODES, Design

with loading_tensorflow():
    import keras
    import tensorflow as tf
    from keras import layers, ops

    DEVICE = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"

INPUT_NOISE = 0.25


def make_repeatable(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def pixel(design: Design, calibration: Calibration) -> keras.Model:
    """(frames, rows, cols, FEATURES) of `db.radar.cells` in, for a frame of any size.

    Out come, for each cell, the calibrated probability of phantom for each kind of pixel, and the
    (members, KINDS) scores behind it, as learnt. Each member is three 1 x 1 convolutions; they lie
    side by side in the same layers, so that they train in the time of one.
    """
    members = design.network.members
    cells = values = keras.Input((None, None, FEATURES), name="cells")
    values = layers.GaussianNoise(INPUT_NOISE)(layers.Rescaling(4, -1.2)(values))
    for equation, inputs, nodes, activation in (
        ("nrcf,fmh->nrcmh", FEATURES, design.nodes, "relu"),
        ("nrcmf,mfh->nrcmh", design.nodes, INNER_NODES, "relu"),
        ("nrcmf,mfh->nrcmh", INNER_NODES, STRENGTHS + SOLIDITIES, None),
    ):
        start = keras.initializers.RandomNormal(stddev=inputs**-0.5)
        shape = (None, None, members, nodes)
        values = layers.EinsumDense(equation, shape, activation, "mh", start)(values)

    # A kind's score is the sum of one for its strength and one for its solidity. Such sums, and the
    # mean, are products with fixed matrices, as those run several times faster once exported.
    by_strength = np.repeat(np.eye(STRENGTHS), SOLIDITIES, axis=1)
    by_kind = np.vstack([by_strength, np.tile(np.eye(SOLIDITIES), STRENGTHS)]).astype(np.float32)
    mean = ops.einsum("nrcmf,mfk->nrck", values, np.tile(by_kind / members, (members, 1, 1)))
    probability = ops.sigmoid(layers.Rescaling(*calibration)(mean - STRONG_DOUBT))
    return keras.Model(cells, [probability, ops.matmul(values, by_kind)], name=design.arch)


def classic(design: Design, calibration: Calibration | None = None) -> keras.Model:
    """A crop in, and one raw score out, before the calibration and the sigmoid."""
    first, second = CLASSIC_FILTERS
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
