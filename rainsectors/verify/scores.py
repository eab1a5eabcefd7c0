"""Verification: counts by day first, scores last, intervals by drawing days with replacement.

Windows ten minutes apart are nearly the same window, so the day is the unit that is resampled.
A forecast says yes from a probability of 0.5. A score with nothing to count is NaN.

    Brier      = mean (p - y)^2            skill    = 1 - Brier / Brier of the reference
    CSI        = hits / (hits + misses + false alarms)
    accuracy   = (hits + correct negatives) / count
    reliability = sum over ten bins of n (mean p - mean y)^2 / count; 0 is perfect
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

YES = 0.5
BINS = 10
DRAWS = 2000
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Counts:
    """Weighted sums; the first axis is days, or draws of days, and the second outputs.

    `table` is (days, outputs, raining now, said yes, happened). `bins` is (days, outputs, 10, 3):
    by tenth of probability, the windows, the sum of their probabilities and of their y-values.
    """

    squared_error: Array
    table: Array
    bins: Array

    def mixed(self, weights: Array) -> Self:
        """The sums when each day counts as often as a row of `weights` (draws, days) says."""
        return type(self)(*(np.tensordot(weights, sums, 1) for sums in vars(self).values()))

    def total(self) -> Self:
        return self.mixed(np.ones((1, len(self.table))))

    def _outcomes(self) -> Array:
        """Correct negatives, misses, false alarms and hits."""
        return np.moveaxis(self.table.sum(axis=2).reshape(*self.table.shape[:2], 4), -1, 0)

    def brier(self) -> Array:
        return _ratio(self.squared_error, self._outcomes().sum(axis=0))

    def skill(self, reference: Self) -> Array:
        return 1 - _ratio(self.squared_error, reference.squared_error)

    def csi(self) -> Array:
        _, misses, false_alarms, hits = self._outcomes()
        return _ratio(hits, hits + misses + false_alarms)

    def accuracy(self) -> Array:
        negatives, misses, false_alarms, hits = self._outcomes()
        return _ratio(hits + negatives, hits + negatives + misses + false_alarms)

    def reliability(self) -> Array:
        windows, said, happened = np.moveaxis(self.bins, -1, 0)
        gaps = np.nan_to_num(_ratio((said - happened) ** 2, windows))
        return _ratio(gaps.sum(axis=-1), windows.sum(axis=-1))

    def changes(self, *, starting: bool) -> tuple[Array, Array, Array]:
        """Of rain starting (dry now, wet in that hour) or stopping (the reverse): how often it
        happened, the share of that which was foretold, and the share of warnings that were false.
        """
        table = self.table[:, :, 0] if starting else self.table[:, :, 1, ::-1, ::-1]
        misses, false_alarms, hits = table[..., 0, 1], table[..., 1, 0], table[..., 1, 1]
        return hits + misses, _ratio(hits, hits + misses), _ratio(false_alarms, hits + false_alarms)


def count(
    probability: NDArray[Any],
    y: NDArray[Any],
    *,
    day: NDArray[Any],
    now: NDArray[Any] | None = None,
    weight: NDArray[Any] | None = None,
) -> Counts:
    """`probability`, `y` and `now` (whether it is so at issue time) are (N, outputs).

    `day` and `weight` are (N,). The days of the result are the distinct ones, in order.
    """
    days, index = np.unique(day, return_inverse=True)
    p, happened = np.asarray(probability, float), np.asarray(y) > 0
    shape = len(days), p.shape[1]
    cell = index[:, None] * shape[1] + np.arange(shape[1])
    weights = np.ones(p.shape) * (1 if weight is None else weight[:, None])

    def add(values: Array, classes: Any = 0, kinds: int = 1) -> Array:
        sums = np.bincount((cell * kinds + classes).ravel(), values.ravel(), np.prod(shape) * kinds)
        return sums.astype(float).reshape(*shape, kinds)

    case = 4 * (0 if now is None else np.asarray(now) > 0) + 2 * (p >= YES) + happened
    tenth = np.minimum(p * BINS, BINS - 1).astype(int)
    return Counts(
        add(weights * (p - happened) ** 2)[..., 0],
        add(weights, case, 8).reshape(*shape, 2, 2, 2),
        np.stack([add(weights * values, tenth, BINS) for values in (1, p, happened)], axis=-1),
    )


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval. None where there is nothing to count, or only one day."""

    value: float | None
    low: float | None
    high: float | None


def estimate(score: Callable[..., Array], *counts: Counts, seed: int = 0) -> list[Estimate]:
    """`score(*counts)`, one for each of its columns. All `counts` get the same draws of days."""
    days = len(counts[0].table)
    draws = np.random.default_rng(seed).multinomial(days, np.full(days, 1 / days), DRAWS)
    values = score(*(one.total() for one in counts))[0]
    drawn = score(*(one.mixed(draws.astype(float)) for one in counts))
    tail = (1 - CONFIDENCE) / 2
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All-NaN columns.
        ends = np.nanquantile(drawn if days > 1 else drawn * np.nan, [tail, 1 - tail], axis=0)
    return [Estimate(*map(plain, three)) for three in zip(values, *ends, strict=True)]


def plain(value: float) -> float | None:
    """A number that JSON can hold."""
    return float(value) if np.isfinite(value) else None


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
