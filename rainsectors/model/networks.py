"""The networks in Keras, and their loss. Importing this module loads TensorFlow."""

import random
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from db.support.arrays import Array, Floats
from db.support.process import loading_tensorflow
from rainsectors.features import boards
from rainsectors.features.windows import HOURS, SLOTS
from rainsectors.model import pooling
from rainsectors.model.architectures import DEFAULT_ARCH, OUTPUT_WEIGHTS, NetworkDesign

with loading_tensorflow():
    import keras
    from keras import layers, ops

Tensor = Any
Layers = Callable[[NetworkDesign, Tensor, Tensor], tuple[Tensor, Tensor]]

PENALTY = 2e-5
BLEND_PENALTY = 1e-5

# The blend's inputs are scaled up, so that its few weights converge as fast as the correction's.
BLEND_GAIN = 4.0
CHANGE_GAIN = 3.0

# A correction is multiplied by d / (d + HALF_TRUST_DAYS), where d is the number of training days
# on which the whole picture was about as wet as it is now.
HALF_TRUST_DAYS = 3
WETNESS_STEPS = 12

# The blend's first weights, for each hour: the log-odds of rain when none is approaching, and what
# a neighbourhood full of rain adds. The second of each pair is for heavy rain, given that it rains.
START_DRY = ((-5.0, -2.0), (-4.0, -1.5), (-3.5, -1.5), (-3.0, -1.0), (-3.0, -1.0))
START_GAIN = ((8.0, 4.0), (6.0, 2.5), (4.5, 2.0), (4.0, 1.0), (3.5, 1.0))


@keras.saving.register_keras_serializable("rainsectors")
class WeightedCrossEntropy(keras.losses.Loss):
    """The mean over outputs of weight x binary cross-entropy. A y-value of NaN costs nothing.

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
        weights = ops.where(ops.isnan(y_true), 0.0, np.array(self.output_weights, np.float32))
        return ops.mean(ops.binary_crossentropy(ops.nan_to_num(y_true), y_pred) * weights, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"output_weights": self.output_weights}


def build(
    design: NetworkDesign, *, seed: int = 0, table: Mapping[str, Layers] | None = None
) -> tuple[keras.Model, keras.Model]:
    """Two untrained models of the same layers, both from `[x, season]`.

    The first gives the ten probabilities. The second gives (N, members, 10) and is the one to
    train, so that each member learns on its own. A `table` stands in for LAYERS.
    """
    x, season = keras.Input((SLOTS, prod(design.shape)), name="x"), keras.Input((1,), name="season")
    # Keras draws each layer's seed from Python's own generator, which is then put back as it was.
    state = random.getstate()
    random.seed(seed)
    try:
        outputs = (table or LAYERS)[design.arch](design, x, season)
    finally:
        random.setstate(state)
    forecasts, learners = (layers.Reshape((-1, 2 * HOURS))(one) for one in outputs)
    network = keras.Model([x, season], ops.mean(forecasts, axis=1), name=design.arch)
    return network, keras.Model([x, season], learners)


def compile_learner(model: keras.Model, design: NetworkDesign, *, steps: int) -> None:
    rate = design.architecture.learning_rate
    if design.architecture.decays:
        rate = keras.optimizers.schedules.CosineDecay(rate, steps)
    # Clipping keeps the classic LSTM's ReLU from running away.
    optimizer = keras.optimizers.Adam(rate, global_clipnorm=1.0)
    model.compile(optimizer, WeightedCrossEntropy(), jit_compile=False)


def set_trust(network: keras.Model, design: NetworkDesign, x: Floats, day: Array) -> None:
    """Set the `trust` layer, if any, from how many training days had each degree of wetness."""
    for trust in (layer for layer in network.layers if layer.name == "trust"):
        wetness = x[:, -1].reshape(-1, *design.shape)[:, 0, _widest(design), 0]
        step = np.rint(wetness * WETNESS_STEPS)
        days = np.array([[len(np.unique(day[step == one]))] for one in range(WETNESS_STEPS + 1)])
        trust.set_weights([days / (days + HALF_TRUST_DAYS)])


def classic_lstm(design: NetworkDesign, x: Tensor, season: Tensor) -> tuple[Tensor, Tensor]:
    def regularised(values: Tensor) -> Tensor:
        values = layers.BatchNormalization()(values) if design.batch_norm else values
        return layers.Dropout(design.dropout)(values)

    steps = regularised(layers.Dense(design.dense, "relu")(x))
    state = regularised(layers.LSTM(design.recurrent, activation="relu", unroll=True)(steps))
    joined = layers.Dense(design.joined, "relu")(layers.Concatenate()([state, season]))
    output = layers.Dense(2 * HOURS, "sigmoid")(joined)
    return output, output


def corrected_extrapolation(
    design: NetworkDesign, x: Tensor, season: Tensor
) -> tuple[Tensor, Tensor]:
    """Extrapolation (the `_blend`), plus a correction that counts less in unfamiliar weather."""
    frames, latest, change, correction = correction_layers(design, x, season)
    # The blend learns as a member of its own, so that it is a good forecast with no correction.
    blend = ops.expand_dims(_blend(design, latest, change[:, :, 0]), 1)
    learners = ops.concatenate([blend, ops.stop_gradient(blend) + correction], axis=1)
    wetness = frames[:, 0, -1, _widest(design) * design.shape[-1], None] * float(WETNESS_STEPS)
    near = ops.relu(1 - ops.abs(wetness - np.arange(WETNESS_STEPS + 1, dtype=np.float32)))
    trust = layers.Dense(1, use_bias=False, trainable=False, name="trust")(near)
    return chances(blend + ops.reshape(trust, (-1, 1, 1, 1)) * correction), chances(learners)


LAYERS: dict[str, Layers] = {DEFAULT_ARCH: corrected_extrapolation, "classic": classic_lstm}


def correction_layers(design: NetworkDesign, x: Tensor, season: Tensor) -> tuple[Tensor, ...]:
    """One GRU reads each hour's board in turn, and each member corrects the log-odds from that.

    Returns the inputs by board, each hour's latest board, its changes, and the corrections.
    """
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
    return frames, latest, change, correction


def chances(log_odds: Tensor) -> Tensor:
    """Rain and heavy rain, from the log-odds of rain and of its being heavy."""
    rain, heavy_if_rain = ops.split(ops.sigmoid(log_odds), 2, axis=-1)
    return layers.Concatenate()([rain, rain * heavy_if_rain])


def _widest(design: NetworkDesign) -> int:
    """The sector that stands for the whole picture."""
    return boards.WHOLE_PICTURE if design.shape[0] > 1 else pooling.WHOLE_DARTBOARD


def _blend(design: NetworkDesign, latest: Tensor, change: Tensor) -> Tensor:
    """(N, hours, 2) log-odds: a weighted sum of each sector's rain, and of how that has changed.

    Where the air comes from off the picture, the whole picture's mean rain is used instead.
    """
    _, sectors, channels = design.shape
    now, trend = (ops.reshape(one, (-1, HOURS, sectors, channels)) for one in (latest, change))
    unseen = 1 - now[:, :, boards.GROWING[3], None, -1:]
    guess = unseen * now[:, :, _widest(design), None, :2]
    terms = ops.concatenate([now[..., :2], trend[..., :2] / CHANGE_GAIN, guess], axis=2)
    penalty = keras.regularizers.L2(BLEND_PENALTY * BLEND_GAIN**2)
    line = layers.EinsumDense(
        "nhsk,hsk->nhk", (HOURS, 2), bias_axes="hk", kernel_regularizer=penalty
    )
    log_odds = line(BLEND_GAIN * terms)
    gains = np.zeros((HOURS, terms.shape[2], 2))
    for hour, sector in enumerate(boards.GROWING):
        gains[hour, sector - 1 : sector + 2] = np.divide(START_GAIN[hour], 3 * BLEND_GAIN)
    line.set_weights([gains, np.array(START_DRY)])
    return log_odds
