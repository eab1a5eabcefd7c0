"""What is known about each kind of Keras layer: its derivative, and how far it looks.

A layer that is not listed here is still handled, as an opaque function that TensorFlow
differentiates and that is assumed to look everywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any

import keras
import tensorflow as tf
from keras import layers

Function = Callable[..., tf.Tensor]
Pair = tuple[int, int]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Reach:
    """Output cell o reads input cells within `halo` of o * down / up, along (rows, cols)."""

    halo: Pair = (0, 0)
    down: Pair = (1, 1)
    up: Pair = (1, 1)

    def fits(self, inputs: list[Shape], output: Shape) -> bool:
        """Whether these are grids of channels whose sizes are in just that ratio."""
        return all(len(shape) == 3 for shape in [*inputs, output]) and all(
            shape[axis] * self.up[axis] == output[axis] * self.down[axis]
            for shape in inputs
            for axis in (0, 1)
        )


@dataclass(frozen=True)
class Rule:
    """A function of batched tensors, and the structure of its derivative.

    A *gate* is the elementwise derivative, d sum(output) / d input: for a ReLU it is 1 where the
    input is positive and 0 elsewhere. A change of the input is first multiplied by the gate if the
    rule is `gated`, and then goes through `linear` if there is one. A rule with neither is opaque:
    only TensorFlow can differentiate it. An affine rule's gate is the constant `scale`.
    """

    apply: Function
    linear: Function | None = None
    gated: bool = False
    affine: bool = False
    scale: tf.Tensor | None = None
    reach: Reach | None = None
    #: `linear` for a change of one input channel alone: (change, channel) -> change.
    linear_of_channel: Function | None = None
    #: The transpose of `linear`: (gradient, *input shapes) -> one gradient for each input.
    transpose: Callable[..., list[tf.Tensor]] | None = None


def rules_for(layer: Any) -> list[Rule] | None:
    """The rules that, one after another, equal a layer at inference; None if it is opaque."""
    make = _MAKERS.get(type(layer))
    if (
        make is None
        or layer.compute_dtype != "float32"
        or getattr(layer, "data_format", "channels_last") != "channels_last"
    ):
        return None
    return make(layer)


def _pointwise(apply: Function, *, scale: tf.Tensor | None = None) -> Rule:
    return Rule(apply, gated=True, affine=scale is not None, scale=scale, reach=Reach())


def linear_rule(
    apply: Function, reach: Reach | None, transpose: Callable[..., list[tf.Tensor]] | None = None
) -> Rule:
    return Rule(apply, linear=apply, affine=True, reach=reach, transpose=transpose)


def transposed(linear: Function, gradient: tf.Tensor, *shapes: Shape) -> list[tf.Tensor]:
    """The transpose of any linear function of inputs with these shapes, found by TensorFlow."""
    inputs = [tf.zeros((len(gradient), *shape)) for shape in shapes]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        result = linear(*inputs)
    return tape.gradient(result, inputs, gradient)


_POINTWISE_ACTIVATIONS = {
    keras.activations.get(name)
    for name in (
        *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish"),
        *("sigmoid", "hard_sigmoid", "tanh", "softplus", "softsign", "exponential"),
    )
}


def _activation(layer: Any) -> list[Rule]:
    function = layer.activation
    if function is keras.activations.linear:
        return []
    return [_pointwise(function) if function in _POINTWISE_ACTIVATIONS else Rule(function)]


def _with_bias(layer: Any, rule: Rule) -> list[Rule]:
    if layer.use_bias:
        bias, linear = tf.convert_to_tensor(layer.bias), rule.apply
        rule = replace(rule, apply=lambda x: tf.nn.bias_add(linear(x), bias))
    return [rule, *_activation(layer)]


def _halo(layer: Any) -> Pair:
    (rows, cols), (row_gap, col_gap) = layer.kernel_size, layer.dilation_rate
    return (rows // 2 * row_gap, cols // 2 * col_gap)


def _convolution(layer: Any) -> list[Rule] | None:
    if layer.groups != 1:
        return None
    kernel = tf.convert_to_tensor(layer.kernel)
    undilated = layer.dilation_rate == (1, 1)
    # Without oneDNN, a processor cannot differentiate a dilated `conv2d`. `convolution` rearranges
    # the grid so that no dilation is needed.
    convolve = partial(
        tf.nn.conv2d if undilated else tf.nn.convolution,
        strides=layer.strides,
        padding=layer.padding.upper(),
        dilations=layer.dilation_rate,
    )
    reach = Reach(_halo(layer), down=layer.strides) if layer.padding == "same" else None
    if layer.kernel_size == (1, 1):
        reach = Reach(down=layer.strides)

    def transpose(gradient: tf.Tensor, shape: Shape) -> list[tf.Tensor]:
        sizes = (len(gradient), *shape)
        return [tf.nn.conv2d_transpose(gradient, kernel, sizes, **convolve.keywords)]

    kernel_of = cache(lambda channel: kernel[:, :, channel : channel + 1])
    rule = replace(
        linear_rule(lambda x: convolve(x, kernel), reach, transpose if undilated else None),
        linear_of_channel=lambda x, channel: convolve(x, kernel_of(channel)),
    )
    return _with_bias(layer, rule)


def _transposed_convolution(layer: Any) -> list[Rule]:
    convolve = partial(
        keras.ops.conv_transpose,
        kernel=tf.convert_to_tensor(layer.kernel),
        strides=layer.strides,
        padding=layer.padding,
        output_padding=layer.output_padding,
        data_format="channels_last",
        dilation_rate=layer.dilation_rate,
    )
    local = layer.padding == "same" or layer.kernel_size == layer.strides
    reach = Reach(_halo(layer), up=layer.strides) if local else None
    return _with_bias(layer, linear_rule(convolve, reach))


def _dense(layer: Any) -> list[Rule]:
    kernel = tf.convert_to_tensor(layer.kernel)
    return _with_bias(layer, linear_rule(lambda x: tf.matmul(x, kernel), Reach()))


def _batch_normalisation(layer: Any) -> list[Rule] | None:
    if layer.axis not in (-1, 3):
        return None
    scale = tf.math.rsqrt(tf.convert_to_tensor(layer.moving_variance) + layer.epsilon)
    if layer.scale:
        scale *= tf.convert_to_tensor(layer.gamma)
    shift = -scale * tf.convert_to_tensor(layer.moving_mean)
    if layer.center:
        shift += tf.convert_to_tensor(layer.beta)
    return [_pointwise(lambda x: tf.nn.bias_add(x * scale, shift), scale=scale)]


def _tiles_exactly(pool: Any) -> bool:
    return bool(pool.pool_size == pool.strides)


def _repeat(x: tf.Tensor, times: Pair) -> tf.Tensor:
    size = tf.constant([x.shape[1] * times[0], x.shape[2] * times[1]])
    return tf.raw_ops.ResizeNearestNeighbor(images=x, size=size, half_pixel_centers=True)


def _window_sum(x: tf.Tensor, size: Pair) -> tf.Tensor:
    return tf.nn.avg_pool2d(x, size, size, "VALID") * float(size[0] * size[1])


def _max_pool(layer: Any) -> list[Rule] | None:
    """The gate is 1 at each window's maximum, so the window's sum carries that cell's change."""
    if not _tiles_exactly(layer):
        return None
    size, padding = layer.pool_size, layer.padding.upper()

    def ragged(shape: Shape) -> bool:
        return bool(shape[0] % size[0] or shape[1] % size[1])

    def window_sum(x: tf.Tensor) -> tf.Tensor:
        if ragged(x.shape[1:]):
            ones = tf.ones((*size, x.shape[-1], 1))
            return tf.nn.depthwise_conv2d(x, ones, (1, *size, 1), padding)
        return _window_sum(x, size)

    def transpose(gradient: tf.Tensor, shape: Shape) -> list[tf.Tensor]:
        return (
            transposed(window_sum, gradient, shape) if ragged(shape) else [_repeat(gradient, size)]
        )

    pool = partial(tf.nn.max_pool2d, ksize=size, strides=size, padding=padding)
    return [Rule(pool, window_sum, gated=True, reach=Reach(down=size), transpose=transpose)]


def _upsampling(layer: Any) -> list[Rule]:
    size = layer.size
    if layer.interpolation != "nearest":
        reach = Reach((1, 1), up=size) if layer.interpolation == "bilinear" else None
        return [linear_rule(layer.call, reach)]
    repeat = partial(_repeat, times=size)
    return [linear_rule(repeat, Reach(up=size), lambda g, _: [_window_sum(g, size)])]


def _concatenation(layer: Any) -> list[Rule] | None:
    if layer.axis not in (-1, 3):
        return None

    def join(*parts: tf.Tensor) -> tf.Tensor:
        # A change that has passed no gate is the same at every step, so it comes as a batch of one.
        batch = max(part.shape[0] for part in parts)
        return tf.concat([p if p.shape[0] == batch else tf.repeat(p, batch, 0) for p in parts], -1)

    def split(gradient: tf.Tensor, *shapes: Shape) -> list[tf.Tensor]:
        return tf.split(gradient, [shape[-1] for shape in shapes], -1)

    return [linear_rule(join, Reach(), split)]


def _addition(layer: Any) -> list[Rule] | None:
    if len({tuple(shape[1:]) for shape in layer.get_build_config()["input_shape"]}) > 1:
        return None

    def add(*parts: tf.Tensor) -> tf.Tensor:
        return reduce(tf.add, parts)

    return [linear_rule(add, Reach(), lambda gradient, *shapes: [gradient] * len(shapes))]


def _rescaling(layer: Any) -> list[Rule] | None:
    if tf.rank(layer.scale) > 1 or tf.rank(layer.offset) > 1:
        return None
    return [_pointwise(layer.call, scale=tf.cast(layer.scale, tf.float32))]


_MAKERS: dict[type, Callable[[Any], list[Rule] | None]] = {
    layers.Conv2D: _convolution,
    layers.Conv2DTranspose: _transposed_convolution,
    layers.Dense: _dense,
    layers.BatchNormalization: _batch_normalisation,
    layers.Rescaling: _rescaling,
    layers.Activation: _activation,
    layers.ReLU: lambda layer: [_pointwise(layer.call)],
    layers.LeakyReLU: lambda layer: [
        _pointwise(partial(tf.nn.leaky_relu, alpha=float(layer.negative_slope)))
    ],
    layers.ELU: lambda layer: [_pointwise(layer.call)],
    layers.MaxPooling2D: _max_pool,
    layers.AveragePooling2D: lambda layer: [
        linear_rule(layer.call, Reach(down=layer.pool_size) if _tiles_exactly(layer) else None)
    ],
    layers.UpSampling2D: _upsampling,
    layers.Concatenate: _concatenation,
    layers.Add: _addition,
    layers.ZeroPadding2D: lambda layer: [linear_rule(layer.call, None)],
    layers.Cropping2D: lambda layer: [linear_rule(layer.call, None)],
    layers.Reshape: lambda layer: [linear_rule(layer.call, None)],
    layers.Dropout: lambda layer: [],
    layers.SpatialDropout2D: lambda layer: [],
    layers.GaussianNoise: lambda layer: [],
    layers.Identity: lambda layer: [],
}
