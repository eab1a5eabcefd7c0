"""Small models of many shapes, and Integrated Gradients written out plainly to check against."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from raincheck.model.unet import unet


def randomised(model, seed=0):
    """Give every weight, biases and normalisation statistics too, a value that matters."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.uniform(0.5, 1.5, weight.shape))
        elif len(weight.shape) == 1:
            weight.assign(rng.normal(0.1, 0.1, weight.shape))
        else:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))
    return model


def residual_unet(shape):
    model = randomised(unet(shape, widths=(4, 5, 6)))
    last = model.layers[-2]
    last.bias.assign([100.0])
    rain = model(sample(shape)[0][None] / 2).numpy()
    last.bias.assign([100 - np.percentile(rain, 30)])  # The final ReLU is off in places.
    return model


def plain_unet(shape):
    x = inputs = keras.Input(shape)
    x = layers.BatchNormalization()(layers.Rescaling(2.0, -1.0)(x))
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    x = layers.Conv2D(5, 3, strides=2, padding="same", activation="tanh")(skip)
    x = layers.Conv2D(5, 3, padding="same", dilation_rate=2)(layers.AveragePooling2D(2)(x))
    x = layers.UpSampling2D(2, interpolation="bilinear")(layers.Dropout(0.5)(x))
    x = layers.Conv2DTranspose(3, 3, strides=2, padding="same", activation="elu")(x)
    x = layers.Conv2D(3, 2, padding="same", activation="gelu")(layers.Concatenate()([x, skip]))
    return randomised(keras.Model(inputs, layers.Dense(1, activation="softplus")(x)))


def with_unknown_layers(shape):
    """Attention over channels, the raw input joined in late, and a nested model."""
    inputs = keras.Input(shape)
    x = layers.SeparableConv2D(4, 3, padding="same", activation="softmax")(inputs)
    gate = layers.Dense(4, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    x = layers.Concatenate()([layers.LayerNormalization()(x * gate + x * x), inputs])
    head = keras.Sequential(
        [keras.Input(x.shape[1:]), layers.Conv2D(2, 3, padding="same"), layers.PReLU()]
    )
    return randomised(keras.Model(inputs, layers.Reshape(shape[:2])(layers.Dense(1)(head(x)))))


def unpadded(shape):
    stack = [layers.ZeroPadding2D(2), layers.Conv2D(3, 4, activation="relu")]
    stack += [layers.MaxPooling2D(2), layers.UpSampling2D(2), layers.Conv2D(1, 1)]
    return randomised(keras.Sequential([keras.Input(shape), *stack]))


class Subclassed(keras.Model):
    def __init__(self, interpolation):
        super().__init__()
        self.first = layers.Conv2D(3, 3, strides=2, padding="same", activation="relu")
        self.up = layers.UpSampling2D(2, interpolation=interpolation)
        self.last = layers.Conv2D(1, 3, padding="same")

    def call(self, x):
        return self.last(self.up(self.first(x)))


def subclassed(shape, interpolation="nearest"):
    model = Subclassed(interpolation)
    model(np.zeros((1, *shape), "float32"))
    return randomised(model)


def plain_maps(model, x, baseline, label, region, steps):
    """Both maps by the midpoint rule, with TensorFlow's own gradient of the whole model."""
    alphas = ((np.arange(steps) + 0.5) / steps).reshape(-1, 1, 1, 1)
    points = tf.constant(baseline + alphas * (x - baseline), tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(points)
        rain = tf.reshape(model(points, training=False), (steps, *region.shape))
        objectives = [tf.reduce_sum(g * region) for g in (rain, (label - rain) ** 2)]
    return [tape.gradient(g, points).numpy().mean(0) * (x - baseline) for g in objectives]


def sample(shape, seed=1):
    rng = np.random.default_rng(seed)
    x, baseline = rng.random(shape, "float32"), 0.3 * rng.random(shape, "float32")
    return x, baseline, 2 * rng.random(shape[:2], "float32")


def box(shape, rows, cols):
    region = np.zeros(shape[:2], bool)
    region[slice(*rows), slice(*cols)] = True
    return region


def off_by(found, expected):
    return np.abs(found - expected).sum() / np.abs(expected).sum()
