"""What the data themselves show of each feature: where its values lie, and the rain there."""

from typing import Any

import numpy as np

from db.support.scores import plain, ratio
from raincheck.data.dataset import Sample

LEVELS = 1000
#: Mean rain at a value is given only if this many cells stand behind it.
FEWEST_CELLS = 100
CELLS, CELLS_WITH_RAIN_KNOWN, RAIN = range(3)


def histograms(sample: Sample) -> np.ndarray:
    """(3, features, LEVELS + 2) sums by value, 0 to 1 in thousandths; the last bin is missing."""
    features, bins = sample.x.shape[2], LEVELS + 2
    level = np.where(sample.missing, LEVELS + 1, np.rint(sample.x * LEVELS).astype(np.int16))
    by_feature = np.ascontiguousarray(level.reshape(-1, features).T)
    known, rain = np.isfinite(sample.rain).ravel(), np.nan_to_num(sample.rain).ravel()
    weights = (None, known.astype(float), rain.astype(float))
    return np.array([[np.bincount(row, w, bins) for row in by_feature] for w in weights], float)


def describe(sums: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """One feature's summed histograms, with the cells gathered at the nearest of `values`.

    `sparsity` is the share of its known cells at its one most common value.
    """
    cells = sums[CELLS, :-1]
    nearest = np.abs(np.arange(LEVELS + 1)[:, None] / LEVELS - values).argmin(1)
    share, counted, rain = (np.bincount(nearest, row[:-1], len(values)) for row in sums)
    total = max(cells.sum(), 1)
    first, last = np.searchsorted(np.cumsum(cells), np.array([0.01, 0.99]) * cells.sum()) / LEVELS
    return {
        "percentiles": [float(first), float(last)],
        "sparsity": float(cells.max() / total),
        "missing": float(sums[CELLS, -1] / sums[CELLS].sum()),
        "share_of_cells": (share / total).tolist(),
        "observed_rain": plain(ratio(rain, np.where(counted >= FEWEST_CELLS, counted, 0))),
    }
