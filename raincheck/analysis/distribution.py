"""What the data themselves show of each feature: where its values lie, and the rain there."""

from typing import Any

import numpy as np

from db.support.scores import plain, ratio
from raincheck.data.dataset import Sample

#: Mean rain at a value is given only if at least this many cells have that value.
FEWEST_CELLS = 100
#: A sweep leaves out the most extreme LEFT_OUT of the cells at each end. That would be all the
#: nonzero cells of a rare feature such as lightning, so it never leaves out more than MOST_LEFT_OUT
#: of the cells that differ from the commonest value.
LEFT_OUT, MOST_LEFT_OUT = 0.01, 0.1


def some_cells(sample: Sample, count: int, rng: np.random.Generator) -> np.ndarray:
    """(at most `count`, features + 1): cells drawn at random, the rain last; NaN where missing."""
    drawn = np.unravel_index(rng.permutation(sample.rain.size)[:count], sample.rain.shape)
    x = np.where(sample.missing[drawn], np.nan, sample.x[drawn])
    return np.column_stack([x, sample.rain[drawn]])


def sweep_values(known: np.ndarray, points: int) -> np.ndarray:
    """Values with about as many of the `known` cells between each and the next.

    One value that most cells have, such as no rain, takes only one of the points.
    """
    levels, counts = np.unique(known, return_counts=True)
    left_out = int(min(LEFT_OUT * len(known), MOST_LEFT_OUT * (len(known) - counts.max())))
    first, last = np.searchsorted(np.cumsum(counts), [left_out + 1, len(known) - left_out])
    levels, counts = levels[first : last + 1], counts[first : last + 1]
    weights = np.minimum(counts, max((counts.sum() - counts.max()) / points, 1))
    ranks = np.cumsum(weights) - weights / 2
    return np.interp(np.linspace(ranks[0], ranks[-1], points), ranks, levels)


def describe(cells: np.ndarray, rain: np.ndarray, *, points: int, even: bool) -> dict[str, Any]:
    """The values at which to sweep one feature, and its cells gathered at the nearest of them.

    `sparsity` is the share of its known cells that have the `commonest` value.
    """
    known = np.isfinite(cells)
    cells, rain = (cells[known], rain[known]) if known.any() else (np.zeros(1), np.full(1, np.nan))
    values = np.linspace(0, 1, points) if even else sweep_values(cells, points)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, cells)
    weights = (None, np.isfinite(rain), np.nan_to_num(rain))
    share, counted, total = (np.bincount(nearest, weight, points) for weight in weights)
    levels, counts = np.unique(cells, return_counts=True)
    return {
        "values": values.tolist(),
        "percentiles": np.percentile(cells, [1, 99]).tolist(),
        "commonest": float(levels[counts.argmax()]),
        "sparsity": float(counts.max() / len(cells)),
        "missing": float(np.mean(~known)),
        "share_of_cells": (share / len(cells)).tolist(),
        "observed_rain": plain(ratio(total, np.where(counted >= FEWEST_CELLS, counted, 0))),
    }
