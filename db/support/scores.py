"""Scores of probabilities. Sums come first, so that they add up across days and can be resampled.

    Brier score        mean (p - y)^2
    reliability        sum over ten bins of n (mean p - mean y)^2 / N   (Murphy, 1973)
    calibration error  sum over ten bins of n |mean p - mean y| / N

For each, 0 is perfect. A score with nothing to count is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from db.support.arrays import Array, Floats

BINS = 10


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """NaN where `whole` is zero."""
    return np.asarray(np.divide(part, np.where(np.equal(whole, 0), np.nan, whole)))


def plain(values: ArrayLike) -> Any:
    """A number or nested lists that JSON can hold, with None for NaN."""
    return np.ma.masked_invalid(np.asarray(values, float)).tolist()


def bin_sums(
    probability: Array, happened: Array, *, weight: Array | float = 1, group: ArrayLike = 0
) -> Floats:
    """(groups, 10, 4): by tenth of probability, the sums of 1, p, y and (p - y)^2, weighted.

    `weight` and `group`, which numbers the groups from 0, broadcast against `probability`.
    """
    p, y = np.asarray(probability, float), np.asarray(happened) > 0
    cell = (np.multiply(group, BINS) + np.minimum(p * BINS, BINS - 1).astype(int)).ravel()
    cells, weights = (np.max(group, initial=0) + 1) * BINS, np.ones(p.shape) * weight
    sums = [np.bincount(cell, (weights * one).ravel(), cells) for one in (1, p, y, (p - y) ** 2)]
    return np.stack(sums, axis=-1, dtype=float).reshape(-1, BINS, 4)


def brier(sums: Floats) -> Floats:
    """From (..., 10, 4) `bin_sums`, as are the scores below."""
    return ratio(sums[..., 3].sum(axis=-1), sums[..., 0].sum(axis=-1))


def reliability(sums: Floats) -> Floats:
    count, said, happened, _ = np.moveaxis(sums, -1, 0)
    return ratio(np.nansum(ratio((said - happened) ** 2, count), axis=-1), count.sum(axis=-1))


def calibration_error(sums: Floats) -> Floats:
    count, said, happened, _ = np.moveaxis(sums, -1, 0)
    return ratio(np.abs(said - happened).sum(axis=-1), count.sum(axis=-1))


def reliability_curve(sums: Floats) -> dict[int, tuple[float, float, float]]:
    """From (10, 4), for each tenth in use: count, mean probability and share that happened."""
    return {tenth: (n, p / n, y / n) for tenth, (n, p, y, _) in enumerate(sums.tolist()) if n}
