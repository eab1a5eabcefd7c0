"""Each feature's Integrated Gradients for every output segment at once, by forward passes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from db.support.errors import UserError
from raincheck.gradients.linearised import (
    LinearOp,
    NoForwardMode,
    linearise,
    linearise_head,
    needed,
    push,
)
from raincheck.gradients.network import Line, along, as_rain, run
from raincheck.gradients.objectives import (
    Attribution,
    Objectives,
    check_count,
    checked_ends,
    checked_map,
)
from raincheck.gradients.saliency import attribute
from raincheck.gradients.steps import Steps, completeness_gaps, walk
from raincheck.gradients.tail import Tail, choose_tail

#: Running the last layers backward saves time once there are this many features per objective.
TAIL_PAYS_FROM = 6


def segment_totals(
    model: Any,
    x: ArrayLike,
    baseline: ArrayLike,
    *,
    label: ArrayLike | None = None,
    segment: int = 16,
    steps: int | None = None,
) -> Attribution:
    """What each feature, over the whole input, adds to each segment of the output.

    `.prediction` and `.error` are (rows / segment, cols / segment, features). Entry [i, j, f]
    equals `attribute(..., region=segment i, j)` summed over feature f's map, and the other
    arguments are as there. A negative error attribution means that the feature reduced the
    error. A gap is that of the worst segment, as a share of its own change or, for a
    faint segment, of the average segment's. `attribute` resolves a faint one on its own scale.

    One forward-mode pass per feature and step gives that feature's effect on every output
    pixel, and the error's attribution is the same effect weighted by 2 (F - L).
    """
    check_count(steps, name="steps")
    check_count(segment, name="segment")
    line = Line(model, *checked_ends(model, x, baseline))
    rows, cols = shape = line.rain_at_ends.shape[1:]
    if rows % segment or cols % segment:
        raise UserError(
            f"The model's output is {rows}x{cols}, which segments of {segment} do not tile. "
            "Choose a segment that divides both."
        )
    truth = None if label is None else checked_map(label, shape, name="label")
    segments = _Segments(line, Objectives(truth), segment)
    try:
        totals, gaps, taken = segments.integrate(steps)
    except NoForwardMode:
        return _by_backward_passes(model, line, truth, segment, steps)
    by_place = totals.reshape(len(totals), rows // segment, cols // segment, -1)
    return Attribution.of(by_place.astype(np.float32), gaps, len(taken))


class _Segments:
    def __init__(self, line: Line, objectives: Objectives, size: int) -> None:
        self.line, self.objectives, self.size = line, objectives, size
        self.head = linearise_head(line)

    def integrate(self, steps: int | None) -> tuple[np.ndarray, np.ndarray, Steps]:
        ends = self.summed(self.objectives.values(self.line.rain_at_ends))
        if steps:
            totals = self.totals(Steps.even(steps))
            gaps = completeness_gaps(totals.sum(-1)[None], ends)
            return totals, gaps.max(-1), Steps.even(steps)
        # One pass with all features together finds where steps are needed. Only then does each
        # feature get its own pass.
        taken, gaps = walk(self.slopes, self.values, ends, steps=None)
        return self.totals(taken), gaps, taken

    def summed(self, pixels: np.ndarray) -> np.ndarray:
        """(..., rows, cols) -> (..., segments)."""
        *lead, rows, cols = pixels.shape
        bands = pixels.reshape(*lead, rows // self.size, self.size, cols).sum(-2)
        return bands.reshape(*lead, -1, self.size).sum(-1)

    def values(self, alphas: np.ndarray) -> np.ndarray:
        found = []
        for batch in self.line.batches(len(alphas)):
            tensors = run(self.line.body, along(self.line.frontier, alphas[batch]))
            found.append(self.summed(self.objectives.values(as_rain(tensors[self.line.output]))))
        return np.concatenate(found)

    def slopes(self, alphas: np.ndarray, _weights: np.ndarray) -> np.ndarray:
        found, change = [], tf.constant(self.line.change[None])
        for batch in self.line.batches(len(alphas)):
            linear_ops, weights = self._linearised(alphas[batch])
            (effect,) = push(linear_ops, change, [self.line.output])
            found.append(self.summed(weights * as_rain(effect)[:, None]))
        return np.concatenate(found)

    def totals(self, steps: Steps) -> np.ndarray:
        """(objectives, segments, features)."""
        change = self.line.change
        moved = {
            int(feature): tf.constant(change[None, :, :, feature, None])
            for feature in np.flatnonzero(change.any((0, 1)))
        }
        count = self.line.rain_at_ends[0].size // self.size**2
        totals = np.zeros((len(self.objectives), count, change.shape[2]))
        for batch in self.line.batches(len(steps) if moved else 0):
            linear_ops, weights = self._linearised(steps.alphas[batch])
            weights *= steps.widths[batch, None, None, None]
            totals[..., list(moved)] += self._by_feature(linear_ops, weights, moved)
        return totals

    def _linearised(self, alphas: np.ndarray) -> tuple[list[LinearOp], np.ndarray]:
        """The derivative of the rain at these steps, and of the objectives by the rain."""
        line = self.line
        body, (output,) = linearise(line.body, along(line.frontier, alphas), [line.output])
        return self.head + body, self.objectives.slopes(as_rain(output))

    def _by_feature(
        self, linear_ops: list[LinearOp], weights: np.ndarray, moved: dict[int, tf.Tensor]
    ) -> np.ndarray:
        """One batch's share of the totals: (objectives, segments, features moved)."""

        def changes(wanted: list[int]) -> Iterator[list[tf.Tensor]]:
            before, channels = needed(linear_ops, wanted), self.line.change.shape[2]
            for feature, field in moved.items():
                yield push(before, field, wanted, channel=(feature, channels))

        worthwhile = len(moved) > TAIL_PAYS_FROM * len(self.objectives)
        if worthwhile and (last := choose_tail(linear_ops, self.line.shapes, self.size)):
            tail = Tail(last, weights, self.size)
            return tail.totals(changes(tail.inputs)) if tail.inputs else np.zeros(1)
        effects = (as_rain(effect)[:, None] for (effect,) in changes([self.line.output]))
        return np.stack([self.summed(weights * effect).sum(0) for effect in effects], axis=-1)


def _by_backward_passes(
    model: Any, line: Line, label: np.ndarray | None, segment: int, steps: int | None
) -> Attribution:
    rows, cols = np.indices(line.rain_at_ends.shape[1:]) // segment
    x = line.start + line.change
    objectives = 1 if label is None else 2
    totals = np.zeros((objectives, rows.max() + 1, cols.max() + 1, x.shape[2]), np.float32)
    gaps, most_steps = np.zeros(2), 0
    for row, col in np.ndindex(totals.shape[1:3]):
        region = (rows == row) & (cols == col)
        found = attribute(model, x, line.start, label=label, region=region, steps=steps)
        maps = [found.prediction, found.error][:objectives]
        totals[:, row, col] = np.array(maps).sum((1, 2))
        gaps = np.maximum(gaps, [found.prediction_gap, found.error_gap or 0.0])
        most_steps = max(most_steps, found.steps)
    return Attribution.of(totals, gaps, most_steps)
