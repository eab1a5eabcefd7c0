"""The two networks in Keras. Importing this module loads TensorFlow."""

from db.support.imports import loading_tensorflow
from phantomnet.model.design import CLASSIC_FILTERS, Design
from phantomnet.model.texture import FIGURES

WEIGHT_PENALTY = 2.5e-4
INPUT_NOISE = 0.3

with loading_tensorflow():
    import keras
    import tensorflow as tf

    DEVICE = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"


def make_repeatable(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def build(design: Design) -> keras.Model:
    """An untrained network from `design.inputs` to one raw score a member, before the sigmoid."""
    layers = _texture(design) if design.arch == "texture" else _classic(design)
    return keras.Sequential(layers, name=design.arch)


def _texture(design: Design) -> list[keras.layers.Layer]:
    """All members side by side in two layers, so that they train in the time of one."""
    members, nodes = design.members, design.nodes
    penalty = keras.regularizers.L2(WEIGHT_PENALTY)
    return [
        keras.Input((FIGURES,)),
        keras.layers.GaussianNoise(INPUT_NOISE),
        keras.layers.EinsumDense(
            "nf,fmh->nmh",
            (members, nodes),
            activation="relu",
            bias_axes="mh",
            kernel_initializer=keras.initializers.RandomNormal(stddev=FIGURES**-0.5),
            kernel_regularizer=penalty,
        ),
        keras.layers.EinsumDense(
            "nmh,mh->nm",
            (members,),
            bias_axes="m",
            kernel_initializer=keras.initializers.RandomNormal(stddev=nodes**-0.5),
            kernel_regularizer=penalty,
        ),
    ]


def _classic(design: Design) -> list[keras.layers.Layer]:
    first, second = CLASSIC_FILTERS
    order = "channels_last"  # Named, as a user's keras.json may say otherwise.
    return [
        keras.Input((*design.crop_shape, 1)),
        keras.layers.Conv2D(first, 3, activation="relu", data_format=order),
        keras.layers.MaxPooling2D(2, data_format=order),
        keras.layers.Conv2D(second, 3, activation="relu", data_format=order),
        keras.layers.Flatten(data_format=order),
        keras.layers.Dense(design.nodes, activation="relu"),
        keras.layers.Dense(1),
    ]
