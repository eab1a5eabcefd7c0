"""The networks in Keras, and their loss. Importing this module loads TensorFlow."""

import random
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from db.support.arrays import Floats
from db.support.imports import loading_tensorflow
from rainsectors.features import boards
from rainsectors.features.windows import HOURS, SLOTS
from rainsectors.model.architectures import OUTPUT_WEIGHTS, NetworkDesign

with loading_tensorflow():
    import keras
    from keras import layers, ops

Tensor = Any

PENALTY = 2e-5
CHANGE_GAIN = 3.0

# Where learning starts: the log-odds of rain in each hour with nothing on its way, and what a
# neighbourhood full of rain adds. For heavy rain they are the odds given that it rains.
START_DRY = ((-5.0, -2.0), (-4.0, -1.5), (-3.5, -1.5), (-3.0, -1.0), (-3.0, -1.0))
START_GAIN = ((8.0, 4.0), (6.0, 2.5), (4.5, 2.0), (4.0, 1.0), (3.5, 1.0))


@keras.saving.register_keras_serializable("rainsectors")
class WeightedCrossEntropy(keras.losses.Loss):
    """The mean over outputs of weight x binary cross-entropy.

    Keras's `class_weight` would weigh whole windows by their largest output instead.
    """

    def __init__(
        self,
        output_weights: Sequence[float] = OUTPUT_WEIGHTS,
        name: str = "weighted_cross_entropy",
        reduction: str = "sum_over_batch_size",
    ) -> None:
        super().__init__(name=name, reduction=reduction)
        self.output_weights = list(output_weights)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        weights = np.array(self.output_weights, np.float32)
        return ops.mean(ops.binary_crossentropy(y_true, y_pred) * weights, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"output_weights": self.output_weights}


def build(design: NetworkDesign, *, seed: int = 0) -> keras.Model:
    """An untrained network from `[x, season]` to ten probabilities, the mean of its members'."""
    x, season = keras.Input((SLOTS, prod(design.shape)), name="x"), keras.Input((1,), name="season")
    # Keras draws each layer's seed from Python's own generator, which is then put back as it was.
    state = random.getstate()
    random.seed(seed)
    try:
        members = globals()[design.architecture.layers](design, x, season)
    finally:
        random.setstate(state)
    members = layers.Reshape((design.members, 2 * HOURS), name="members")(members)
    return keras.Model([x, season], ops.mean(members, axis=1), name=design.arch)


def run(network: keras.Model, x: Floats, season: Floats) -> Floats:
    """The output for one batch. Run step by step, which is done before a graph would be traced."""
    return np.asarray(network([x, season], training=False))


def learner(network: keras.Model, design: NetworkDesign, *, steps: int) -> keras.Model:
    """The same layers compiled to train, with one output a member, so each learns on its own."""
    model = keras.Model(network.inputs, network.get_layer("members").output)
    rate = design.architecture.learning_rate
    if design.architecture.decays:
        rate = keras.optimizers.schedules.CosineDecay(rate, steps)
    # Clipping keeps the classic LSTM's ReLU from running away.
    optimizer = keras.optimizers.Adam(rate, global_clipnorm=1.0)
    model.compile(optimizer, WeightedCrossEntropy(), jit_compile=False)
    return model


def classic_lstm(design: NetworkDesign, x: Tensor, season: Tensor) -> Tensor:
    def steadied(values: Tensor) -> Tensor:
        values = layers.BatchNormalization()(values) if design.batch_norm else values
        return layers.Dropout(design.dropout)(values)

    steps = steadied(layers.Dense(design.dense, "relu")(x))
    state = steadied(layers.LSTM(design.recurrent, activation="relu", unroll=True)(steps))
    joined = layers.Dense(design.joined, "relu")(layers.Concatenate()([state, season]))
    return layers.Dense(2 * HOURS, "sigmoid")(joined)


def corrected_extrapolation(design: NetworkDesign, x: Tensor, season: Tensor) -> Tensor:
    """Extrapolation, plus a correction from one GRU that reads each hour's board in turn."""
    count, sectors, channels = design.shape
    width, penalty = sectors * channels, keras.regularizers.L2(PENALTY)
    frames = ops.transpose(ops.reshape(x, (-1, SLOTS, count, width)), (0, 2, 1, 3))
    # The other recipes have only the board on the target, which then serves every hour.
    hours = frames[:, 1:] if count > 1 else ops.repeat(frames, HOURS, axis=1)
    latest = hours[:, :, -1]

    change = CHANGE_GAIN * (hours - hours[:, :, -1:])
    steps = layers.Dense(design.dense, kernel_regularizer=penalty)(change)
    steps = layers.BatchNormalization()(steps) if design.batch_norm else steps
    steps = ops.reshape(steps, (-1, SLOTS, design.dense))
    state = layers.GRU(design.recurrent, unroll=True)(steps)
    parts = [
        latest,
        # Cubing undoes most of the features' compression, to tell a wet sector from a full one.
        latest * latest * latest,
        ops.reshape(state, (-1, HOURS, design.recurrent)),
        change[:, :, 0],
        ops.repeat(frames[:, :1, -1], HOURS, axis=1),
        layers.RepeatVector(HOURS)(season * float(design.season)),
        ops.ones_like(latest[:, :, :1]) * np.eye(HOURS, dtype=np.float32),
    ]
    joined, nodes = layers.Concatenate()(parts), design.members * design.joined
    start = keras.initializers.RandomNormal(stddev=joined.shape[-1] ** -0.5)
    hidden = layers.Dense(nodes, "relu", kernel_initializer=start, kernel_regularizer=penalty)(
        joined
    )
    hidden = ops.reshape(hidden, (-1, HOURS, design.members, design.joined))
    correction = layers.EinsumDense(
        "nhmu,hmuk->nmhk", (design.members, HOURS, 2), kernel_initializer="zeros"
    )(layers.Dropout(design.dropout)(hidden))

    log_odds = correction + ops.expand_dims(_extrapolation(latest, sectors, channels), 1)
    rain, heavy_if_rain = ops.split(ops.sigmoid(log_odds), 2, axis=-1)
    return layers.Concatenate()([rain, rain * heavy_if_rain])


def _extrapolation(latest: Tensor, sectors: int, channels: int) -> Tensor:
    """(N, hours, 2) log-odds, from the rain in a neighbourhood that grows with the lead."""
    by_sector = ops.reshape(latest, (-1, HOURS, sectors, channels))
    coming = ops.stack([by_sector[:, hour, s, :2] for hour, s in enumerate(boards.GROWING)], axis=1)
    line = layers.EinsumDense("nhk,hk->nhk", (HOURS, 2), bias_axes="hk")
    log_odds = line(coming)
    line.set_weights([np.array(START_GAIN), np.array(START_DRY)])
    return log_odds
