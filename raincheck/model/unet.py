"""The residual U-Net of Agrawal et al. (2019), arXiv 1912.12132, with a final ReLU."""

from typing import Any

import keras
from keras import layers

from db.support.errors import UserError, argument


def unet(
    shape: tuple[int, int, int],
    *,
    widths: tuple[int, ...],
    l2: float = 0.0,
    first_guess: float = 0.1,
) -> keras.Model:
    """An untrained model from (rows, cols, features) to (rows, cols, 1), never negative.

    `widths` is the channels at full resolution and after each halving.
    It starts out predicting close to `first_guess` everywhere, so that its final ReLU is on.
    """
    halvings = len(widths) - 1
    if shape[0] % 2**halvings or shape[1] % 2**halvings:
        raise UserError(
            f"This U-Net halves its tiles {halvings} times, which {shape[0]}x{shape[1]} does not "
            f"allow. Build with a {argument('tile')} that {2**halvings} divides, or train a "
            f"smaller {argument('size')}."
        )
    blocks = _Blocks(keras.regularizers.L2(l2) if l2 else None)
    features = keras.Input(shape, name="features")
    x = blocks.basic(features, widths[0])
    long_skips = []
    for width in widths[1:]:
        long_skips.append(x)
        x = blocks.down(x, width)
    x = blocks.basic(x, widths[-1])
    for width in reversed(widths[:-1]):
        x = blocks.up(x, long_skips.pop(), width)
    x = layers.Conv2D(
        1,
        1,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01 * first_guess),
        bias_initializer=keras.initializers.Constant(first_guess),
    )(x)
    return keras.Model(features, layers.ReLU(name="rain")(x), name="unet")


class _Blocks:
    def __init__(self, penalty: Any) -> None:
        self.penalty = penalty

    def basic(self, x: Any, width: int) -> Any:
        return self._residual(x, self._conv(_activated(self._conv(x, width)), width))

    def down(self, x: Any, width: int) -> Any:
        pooled = layers.MaxPooling2D(2)(_activated(x))
        return self._residual(pooled, self._conv(_activated(pooled), width))

    def up(self, x: Any, long_skip: Any, width: int) -> Any:
        joined = layers.Concatenate()([layers.UpSampling2D(2)(x), long_skip])
        inner = self._conv(_activated(joined), width)
        return self._residual(joined, self._conv(_activated(inner), width))

    def _residual(self, x: Any, result: Any) -> Any:
        width = result.shape[-1]
        return layers.Add()([x if x.shape[-1] == width else self._conv(x, width, size=1), result])

    def _conv(self, x: Any, width: int, *, size: int = 3) -> Any:
        return layers.Conv2D(width, size, padding="same", kernel_regularizer=self.penalty)(x)


def _activated(x: Any) -> Any:
    # Keras's own momentum, 0.99, leaves stale statistics after a run of a few hundred batches.
    return layers.LeakyReLU(0.2)(layers.BatchNormalization(momentum=0.9)(x))
