"""Keras and TensorFlow. They take seconds to load, so import this only where they are needed."""

from db.support.process import loading_tensorflow

with loading_tensorflow():
    import keras
    import tensorflow as tf
    from keras import layers, ops

    DEVICE = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"

__all__ = ["DEVICE", "keras", "layers", "make_repeatable", "ops", "tf"]


def make_repeatable(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()
