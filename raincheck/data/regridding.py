"""Moving values from one grid to another without reading a gap as a number."""

import math
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from db.support.grids.geometry import Grid


def regrid(values: np.ndarray, source: Grid, target: Grid, *, smooth: bool = False) -> np.ndarray:
    """`values` on `target`, as float32 means over each cell's area, so that totals are kept.

    With `smooth`, a coarser source in the same projection is interpolated bilinearly instead,
    which leaves no blocks. NaN is missing: it joins no mean, and a cell that is over half
    missing or outside the source is NaN.
    """
    if source.projection == target.projection:
        total, share = _by_axis(values, source, target, smooth)
    else:
        total, share = _by_points(values, source, target)
    known = share > 0.499
    return np.where(known, total / np.where(known, share, 1), np.nan).astype(np.float32)


def _by_axis(
    values: np.ndarray, source: Grid, target: Grid, smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    top = (source.north - target.north) / source.cell_height
    left = (target.west - source.west) / source.cell_width
    height, width = target.cell_height / source.cell_height, target.cell_width / source.cell_width
    rows, down = _weights(top, height, target.rows, source.rows, smooth)
    cols, across = _weights(left, width, target.cols, source.cols, smooth)
    block = values[rows, cols]
    known = np.isfinite(block)
    total = (across @ (down @ np.where(known, block, 0).astype(float)).T).T
    if known.all():
        return total, np.outer(down.sum(1), across.sum(1))
    return total, (across @ (down @ known.astype(float)).T).T


@lru_cache(maxsize=256)
def _weights(
    start: float, step: float, count: int, limit: int, smooth: bool
) -> tuple[slice, csr_array]:
    """The source cells that `count` cells of size `step` draw on, and the weight of each."""
    edges = np.round(start + step * np.arange(count + 1), 6)[:, None]
    first, last = np.clip([edges[0, 0] - 1, edges[-1, 0] + 2], 0, limit).astype(int)
    cells = np.arange(first, last)
    if smooth and step < 1:
        centres = (edges[:-1] + edges[1:]) / 2
        inside = (centres > 0) & (centres < limit)
        weights = inside * (1 - np.abs(np.clip(centres - 0.5, 0, limit - 1) - cells))
    else:
        weights = (np.minimum(edges[1:], cells + 1) - np.maximum(edges[:-1], cells)) / step
    return slice(first, last), csr_array(np.maximum(weights, 0))


def _by_points(values: np.ndarray, source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    index = _sample_points(source, target)
    points = np.where(index >= 0, values.ravel()[index], np.nan)
    return np.nan_to_num(points).mean((1, 3)), np.isfinite(points).mean((1, 3))


@lru_cache(maxsize=16)
def _sample_points(source: Grid, target: Grid) -> np.ndarray:
    """The source cell under points a third of a kilometre apart, or -1: (rows, n, cols, n)."""
    n = min(max(3, math.ceil(3 * target.cell_width / 1000)), 12)
    rows, cols = ((np.arange(count * n) + 0.5) / n - 0.5 for count in (target.rows, target.cols))
    row, col = source.row_col(*target.lat_lon(rows[:, None], cols[None]))
    index = np.where(source.holds(row, col), row * source.cols + col, -1)
    return index.astype(np.int32).reshape(target.rows, n, target.cols, n)
