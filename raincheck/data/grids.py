"""Regular grids, north up, and moving values between them without reading a gap as a number."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Proj
from scipy.sparse import csr_array

from db.support.errors import UserError, argument

LAT_LON = "+proj=longlat +datum=WGS84"
#: Stand-ins for a projection: a grid in metres that lies nobody knows where, and one in cells.
UNPLACED, UNMEASURED = "unplaced", "unmeasured"


@dataclass(frozen=True)
class Grid:
    """`west` and `north` are the outer edges, in metres or, for LAT_LON, degrees.

    Row 0 is the northernmost.
    """

    projection: str
    west: float
    north: float
    cell_width: float
    cell_height: float
    rows: int
    cols: int

    @property
    def placed(self) -> bool:
        """Whether it is known where on the Earth the grid lies."""
        return self.projection not in (UNPLACED, UNMEASURED)

    @property
    def spacing_km(self) -> float | None:
        return None if self.projection in (LAT_LON, UNMEASURED) else self.cell_width / 1000

    def lat_lon(self, row: ArrayLike, col: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Degrees north and east (-180 to 180) of cell centres."""
        x = self.west + (np.asarray(col) + 0.5) * self.cell_width
        y = self.north - (np.asarray(row) + 0.5) * self.cell_height
        if self.projection != LAT_LON:
            x, y = np.broadcast_arrays(x, y)
            x, y = _projector(self.projection)(x, y, inverse=True)
        return np.asarray(y), (np.asarray(x) + 180) % 360 - 180

    def row_col(self, lat: ArrayLike, lon: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The cells that hold these points; they may lie outside the grid."""
        if self.projection == LAT_LON:
            x, y = self.west + (np.asarray(lon) - self.west) % 360, np.asarray(lat)
        else:
            x, y = _projector(self.projection)(lon, lat)
        row, col = (self.north - y) / self.cell_height, (x - self.west) / self.cell_width
        return np.floor(row).astype(int), np.floor(col).astype(int)

    def holds(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        return (row >= 0) & (row < self.rows) & (col >= 0) & (col < self.cols)

    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lat_lon((self.rows - 1) / 2, (self.cols - 1) / 2)

    def respaced(self, spacing_km: float) -> "Grid":
        """As many whole cells of that size as fit, from the north-west corner."""
        cell = spacing_km * 1000
        rows = int(self.rows * self.cell_height / cell + 1e-6)
        cols = int(self.cols * self.cell_width / cell + 1e-6)
        return replace(self, cell_width=cell, cell_height=cell, rows=rows, cols=cols)

    def tile(self, corner: tuple[int, int], size: int) -> "Grid":
        row, col = corner
        west, north = self.west + col * self.cell_width, self.north - row * self.cell_height
        return replace(self, west=west, north=north, rows=size, cols=size)

    def tile_size(self, wanted: int | None) -> int:
        """`wanted`, or by default 256 or the largest multiple of 16 that fits."""
        fits = min(self.rows, self.cols) // 16 * 16
        size = min(256, fits) if wanted is None else wanted
        if not 0 < size <= fits or size % 16:
            raise UserError(
                f"The grid has {self.rows}x{self.cols} cells, and a tile must be a multiple of 16 "
                f"that fits in it. Choose another {argument('tile')}, or a finer "
                f"{argument('spacing_km')}."
            )
        return size

    def corners(self, size: int) -> list[tuple[int, int]]:
        """Where the tiles that fit side by side begin, with the remainder shared by both sides."""
        rows, cols = (range(n % size // 2, n - size + 1, size) for n in (self.rows, self.cols))
        return [(row, col) for row in rows for col in cols]


@lru_cache(maxsize=8)
def _projector(projection: str) -> Proj:
    return Proj(projection)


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
