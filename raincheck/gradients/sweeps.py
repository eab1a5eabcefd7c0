"""Set one feature's whole field to each of some values, and see how much rain the model gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from raincheck.gradients.linearised import linearise, push
from raincheck.gradients.network import along, as_rain, batches, divide, flatten, run


class Sweeper:
    """The head of the network runs once for a sample, and then on one feature's change alone.

    A field going from 0 to 1 is a straight line of inputs, so only the body runs for each value.
    """

    def __init__(self, model: Any) -> None:
        ops = flatten(model)
        self._head, body, self._frontier = divide(ops)

        def rain(line: dict[int, tf.Tensor], values: tf.Tensor) -> tf.Tensor:
            return run(body, along(line, values))[ops[-1].output]

        self._rain = tf.function(rain, autograph=False)

    def mean_rain(self, x: np.ndarray, values: Mapping[int, np.ndarray]) -> np.ndarray:
        """For one sample (rows, cols, features), a row of mean outputs for each of `values`.

        `values` has as many for each feature that is to be swept.
        """
        rows, cols, features = x.shape
        made = [number for number in self._frontier if number]
        moves, at_x = linearise(self._head, {0: tf.constant(x[None])}, self._frontier)
        means = []
        for feature, swept in values.items():
            # The changes that take the field to 0, and from there to 1.
            field = x[..., feature, None]
            steps = tf.constant(np.stack([-field, np.ones_like(field)]))
            changes = dict(
                zip(made, push(moves, steps, made, channel=(feature, features)), strict=True)
            )
            if 0 in self._frontier:
                changes[0] = steps * tf.one_hot(feature, features)
            line = {
                number: tf.concat([value + changes[number][:1], changes[number][1:]], 0)
                for number, value in zip(self._frontier, at_x, strict=True)
            }
            for batch in batches(len(swept), pixels=rows * cols):
                rain = self._rain(line, tf.constant(swept[batch], tf.float32))
                means.append(as_rain(rain).mean((1, 2)))
        return np.concatenate(means).reshape(len(values), -1)
