"""Integrated Gradients for every input cell, by backward passes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from db.support.errors import UserError
from raincheck.gradients.linearised import linearise, linearise_head, pull
from raincheck.gradients.network import Line, along, as_rain, run
from raincheck.gradients.objectives import (
    Attribution,
    Objectives,
    check_count,
    checked_ends,
    checked_map,
)
from raincheck.gradients.steps import FIRST_STEPS, walk
from raincheck.gradients.windows import Cropped


def attribute(
    model: Any,
    x: ArrayLike,
    baseline: ArrayLike,
    *,
    label: ArrayLike | None = None,
    region: ArrayLike | None = None,
    steps: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Attribution:
    """How much each input cell adds to the rain in `region`, and to its squared error.

    `x` is (rows, cols, features), and so are `.prediction` and `.error`. `baseline` is a number,
    one per feature, or shaped like `x`. `label` is the true rain (NaN where unknown); without it
    `.error` is None. `region` is a boolean map of output pixels, by default all. With `steps`
    None, steps are added until the completeness gap is under 1%. `on_progress` is told the share
    done, and may raise to stop the work.

    For an objective G and baseline b,

        IG_i = (x_i - b_i) ∫ dG/dx_i (b + a (x - b)) da,  a from 0 to 1

    where G is the sum over the region of F, or of (L - F)² with L held fixed. A negative error
    attribution means that the cell reduced the error. A cell that equals its baseline gets zero,
    however much the model depends on it.
    """
    check_count(steps, name="steps")
    line = Line(model, *checked_ends(model, x, baseline))
    shape = line.rain_at_ends.shape[1:]
    truth = None if label is None else checked_map(label, shape, name="label")
    chosen = np.ones(shape) if region is None else checked_map(region, shape, name="region")
    if not np.isin(chosen, (0, 1)).all():
        raise UserError("region must be a boolean map: True on the pixels to explain.")
    if not chosen.any():
        raise UserError("region is empty. Set at least one output pixel to True.")
    integral = _Integral(line, truth, chosen, steps or FIRST_STEPS, on_progress)
    taken, gaps = walk(integral.add, integral.values, integral.ends, steps=steps)
    return Attribution.of(integral.at_input() * line.change, gaps, len(taken))


class _Integral:
    """A running sum of gradients, held at the frontier and carried to the input once."""

    def __init__(
        self,
        line: Line,
        label: np.ndarray | None,
        region: np.ndarray,
        expected_steps: int,
        on_progress: Callable[[float], None] | None,
    ) -> None:
        rows, cols = ((int(index.min()), int(index.max()) + 1) for index in np.nonzero(region))
        box = (slice(*rows), slice(*cols))
        self.line, self.cropped = line, Cropped(line, (rows, cols))
        self.region = region[box]
        # A backward pass has many small crops, and so more overhead. Its batches are doubled.
        self.share = self.cropped.share / 2
        self.objectives = Objectives(None if label is None else label[box])
        self.ends = self._summed(line.rain_at_ends[:, box[0], box[1]])
        self.sums = [
            {number: np.zeros_like(ends[:1]) for number, ends in self.cropped.frontier.items()}
            for _ in range(len(self.objectives))
        ]
        self.done, self.expected, self.on_progress = 0, expected_steps, on_progress

    def values(self, alphas: np.ndarray) -> np.ndarray:
        found = []
        for batch in self.line.batches(len(alphas), share=self.share):
            tensors = run(self.cropped.body, along(self.cropped.frontier, alphas[batch]))
            found.append(self._summed(as_rain(tensors[self.cropped.output])))
        return np.concatenate(found)

    def add(self, alphas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        slopes = []
        for batch in self.line.batches(len(alphas), share=self.share):
            slopes.append(self._add_batch(alphas[batch], weights[batch]))
            self.done += len(slopes[-1])
            if self.on_progress:
                self.on_progress(min(self.done / self.expected, 1.0))
        return np.concatenate(slopes)

    def _add_batch(self, alphas: np.ndarray, weights: np.ndarray) -> np.ndarray:
        cropped = self.cropped
        linear_ops, (output,) = linearise(
            cropped.body, along(cropped.frontier, alphas), [cropped.output]
        )
        # Keep this batch until the next exists. Otherwise its memory goes back to the system, and
        # allocating it again is slow.
        self._last_batch = linear_ops
        seeds = self.objectives.slopes(as_rain(output)) * self.region
        slopes = np.zeros((len(alphas), len(self.objectives), 1))
        for objective, sums in enumerate(self.sums):
            seed = tf.constant(seeds[:, objective].reshape(output.shape), output.dtype)
            for number, gradient in pull(linear_ops, {cropped.output: seed}).items():
                flat = np.asarray(gradient).reshape(len(alphas), -1)
                slopes[:, objective, 0] += flat @ np.asarray(cropped.frontier[number])[1].ravel()
                sums[number] += (weights.astype(np.float32) @ flat).reshape(sums[number].shape)
        return slopes

    def _summed(self, rain: np.ndarray) -> np.ndarray:
        return (self.objectives.values(rain) * self.region).sum((2, 3))[..., None]

    def at_input(self) -> np.ndarray:
        """The summed gradients with respect to the input: (objectives, rows, cols, features)."""
        line, found = self.line, []
        head = linearise_head(line)
        for sums in self.sums:
            gradients = {}
            for number, total in sums.items():
                gradients[number] = self.cropped.uncrop(number, tf.constant(total))
            found.append(pull(head, gradients).get(0, np.zeros_like(line.start[None])))
        return np.concatenate(found)
