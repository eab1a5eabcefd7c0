"""Verification: counts by day first, scores last, intervals by drawing days with replacement.

Windows ten minutes apart are nearly the same window, so the day is the unit that is resampled.
A forecast says yes from a probability of 0.5. A score with nothing to count is NaN.

    Brier      = mean (p - y)^2            skill    = 1 - Brier / Brier of the reference
    CSI        = hits / (hits + misses + false alarms)
    accuracy   = (hits + correct negatives) / count
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from db.support import scores
from db.support.arrays import Array, Floats
from db.support.intervals import Estimate, estimates, resampled
from db.support.scores import ratio

YES = 0.5


@dataclass(frozen=True)
class ForecastCounts:
    """Weighted sums; the first axis is days, or draws of days, and the second outputs.

    `table` is (days, outputs, raining now, said yes, happened), and `bins` (days, outputs, 10, 4)
    are `bin_sums`.
    """

    table: Floats
    bins: Floats

    def total(self) -> Self:
        return type(self)(*(sums.sum(axis=0, keepdims=True) for sums in (self.table, self.bins)))

    @cached_property
    def drawn(self) -> Self:
        return type(self)(resampled(self.table), resampled(self.bins))

    @property
    def squared_error(self) -> Floats:
        return np.asarray(self.bins[..., 3].sum(axis=-1))

    def _outcomes(self) -> Floats:
        """The counts of correct negatives, misses, false alarms and hits."""
        return np.moveaxis(self.table.sum(axis=2).reshape(*self.table.shape[:2], 4), -1, 0)

    def brier(self) -> Floats:
        return scores.brier(self.bins)

    def skill(self, reference: Self) -> Floats:
        return 1 - ratio(self.squared_error, reference.squared_error)

    def csi(self) -> Floats:
        _, misses, false_alarms, hits = self._outcomes()
        return ratio(hits, hits + misses + false_alarms)

    def accuracy(self) -> Floats:
        negatives, misses, false_alarms, hits = self._outcomes()
        return ratio(hits + negatives, hits + negatives + misses + false_alarms)

    def reliability(self) -> Floats:
        return scores.reliability(self.bins)

    def changes(self, *, starting: bool) -> tuple[Floats, Floats, Floats]:
        """Of rain starting (dry now, wet in that hour) or stopping (the reverse): how often it
        happened, the share of that which was foretold, and the share of warnings that were false.
        """
        table = self.table[:, :, 0] if starting else self.table[:, :, 1, ::-1, ::-1]
        misses, false_alarms, hits = table[..., 0, 1], table[..., 1, 0], table[..., 1, 1]
        return hits + misses, ratio(hits, hits + misses), ratio(false_alarms, hits + false_alarms)


def count(
    probability: Array,
    y: Array,
    *,
    day: Array,
    now: Array | None = None,
    weight: Array | None = None,
) -> ForecastCounts:
    """`probability`, `y` and `now` (whether it is so at issue time) are (N, outputs).

    A `y` of NaN is not counted. `day` and `weight` are (N,). The days of the result are the
    distinct ones, in order.
    """
    days, index = np.unique(day, return_inverse=True)
    shape = len(days), y.shape[1]
    cell = index[:, None] * shape[1] + np.arange(shape[1])
    weights = ~np.isnan(y) * (1.0 if weight is None else weight[:, None])
    case = 4 * (0 if now is None else now > 0) + 2 * (probability >= YES) + (y > 0)
    table = np.bincount((8 * cell + case).ravel(), weights.ravel(), 8 * shape[0] * shape[1])
    bins = scores.bin_sums(probability, y, weight=weights, group=cell)
    return ForecastCounts(
        table.astype(float).reshape(*shape, 2, 2, 2), bins.reshape(*shape, scores.BINS, -1)
    )


def by_output(score: Callable[..., Floats], *counts: ForecastCounts) -> list[Estimate]:
    """`score(*counts)`, one for each of its columns. All `counts` get the same draws of days."""
    return estimates(score(*(c.total() for c in counts))[0], score(*(c.drawn for c in counts)))
