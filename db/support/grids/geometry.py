"""Regular grids, north up, and where on the Earth their cells lie."""

import math
import re
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Proj
from pyproj.exceptions import CRSError

from db.support.arrays import Array
from db.support.grids.errors import UnusableGrid

LAT_LON = "+proj=longlat +datum=WGS84"
#: Stand-ins for a projection: a grid in metres that lies nobody knows where, and one in cells.
UNPLACED, UNMEASURED = "unplaced", "unmeasured"
EARTH_RADIUS_M = 6_371_000
METRES_PER_DEGREE = math.radians(EARTH_RADIUS_M)

#: The rows and the columns of a part of a grid.
Window = tuple[slice, slice]
#: Degrees: west, south, east and north.
BoundingBox = tuple[float, float, float, float]

_WGS84 = Geod(ellps="WGS84")
_DATUM_FILES = re.compile(r"\+?(nadgrids|geoidgrids)\s*=\s*[^\s\"]+")
_OTHER_FILES = re.compile(r"\binit\s*=\s*(?!epsg:)|\b(file|grids|model)\s*=|PARAMETERFILE", re.I)


@dataclass(frozen=True)
class Grid:
    """`west` and `north` are the outer edges, in metres or, for LAT_LON, degrees.

    Row 0 is the northernmost. A projection's metres need not be metres on the ground: `cell_km`
    gives those.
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
        """A cell's width in the projection, if that is in metres."""
        return None if self.projection in (LAT_LON, UNMEASURED) else self.cell_width / 1000

    @property
    def whole(self) -> Window:
        return slice(0, self.rows), slice(0, self.cols)

    def lat_lon(self, row: ArrayLike, col: ArrayLike) -> tuple[Array, Array]:
        """Degrees north and east (-180 to 180) of cell centres."""
        x = self.west + (np.asarray(col) + 0.5) * self.cell_width
        y = self.north - (np.asarray(row) + 0.5) * self.cell_height
        if self.projection != LAT_LON:
            x, y = np.broadcast_arrays(x, y)
            x, y = projector(self.projection)(x, y, inverse=True)
        return np.asarray(y), (np.asarray(x) + 180) % 360 - 180

    def row_col(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Array, Array]:
        """The cells that hold these points; they may lie outside the grid."""
        row, col = self.cells_from_corner(lat, lon)
        return np.floor(row).astype(int), np.floor(col).astype(int)

    def cells_from_corner(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Array, Array]:
        """The rows and columns of these points, with fractions, from the grid's outer corner."""
        if self.projection == LAT_LON:
            x, y = self.west + (np.asarray(lon) - self.west) % 360, np.asarray(lat)
        else:
            x, y = projector(self.projection)(lon, lat)
        return (self.north - y) / self.cell_height, (x - self.west) / self.cell_width

    def holds(self, row: Array, col: Array) -> Array:
        return (row >= 0) & (row < self.rows) & (col >= 0) & (col < self.cols)

    def centre(self) -> tuple[Array, Array]:
        return self.lat_lon((self.rows - 1) / 2, (self.cols - 1) / 2)

    def cell_km(self, row: float, col: float) -> tuple[float, float]:
        """The height and width on the ground of the cell at that place."""
        if not self.placed:
            return self.cell_height / 1000, self.cell_width / 1000
        lat, lon = self.lat_lon([row - 0.5, row, row + 0.5, row], [col, col - 0.5, col, col + 0.5])
        height, width = _WGS84.inv(lon[:2], lat[:2], lon[2:], lat[2:])[2] / 1000
        return float(height), float(width)

    def in_metres(self) -> Self:
        """The same cells in a projection. Degrees become the equirectangular one, exactly."""
        if self.projection != LAT_LON:
            return self
        lat, lon = (round(float(degrees)) for degrees in self.centre())
        across = METRES_PER_DEGREE * math.cos(math.radians(lat))
        return replace(
            self,
            projection=f"+proj=eqc +lat_ts={lat} +lon_0={lon} +R={EARTH_RADIUS_M} +units=m",
            west=-((lon - self.west) % 360) * across,
            north=self.north * METRES_PER_DEGREE,
            cell_width=self.cell_width * across,
            cell_height=self.cell_height * METRES_PER_DEGREE,
        )

    def window(self, box: BoundingBox) -> Window:
        """The smallest block of cells that has every cell whose centre is in the box."""
        if not self.placed:
            raise UnusableGrid("it does not say where its grid lies, so no region can be cut out")
        west, south, east, north = box
        lon, lat = np.meshgrid(
            np.linspace(west, east if east > west else east + 360, 65),
            np.linspace(south, north, 65),
        )
        row, col = self.in_metres().cells_from_corner(lat, lon)
        shown = np.isfinite(row) & np.isfinite(col)
        rows, cols = _centres_among(row[shown], self.rows), _centres_among(col[shown], self.cols)
        if min(rows.stop - rows.start, cols.stop - cols.start) < 2:
            raise UnusableGrid(
                "the region is off its grid, whose middle is at longitude {1:.1f} and latitude "
                "{0:.1f}; give west, south, east and north in that order".format(*self.centre())
            )
        return rows, cols

    def cut(self, window: Window) -> Self:
        rows, cols = window
        return replace(
            self,
            west=self.west + cols.start * self.cell_width,
            north=self.north - rows.start * self.cell_height,
            rows=rows.stop - rows.start,
            cols=cols.stop - cols.start,
        )

    def tile(self, corner: tuple[int, int], size: int) -> Self:
        row, col = corner
        return self.cut((slice(row, row + size), slice(col, col + size)))

    def respaced(self, spacing_km: float) -> Self:
        """As many whole cells of that size as fit, from the north-west corner."""
        cell = spacing_km * 1000
        rows = int(self.rows * self.cell_height / cell + 1e-6)
        cols = int(self.cols * self.cell_width / cell + 1e-6)
        return replace(self, cell_width=cell, cell_height=cell, rows=rows, cols=cols)

    def coincides_with(self, other: "Grid") -> bool:
        """Whether each cell lies within a quarter of a cell of the other grid's."""
        if self == other:
            return True
        if (self.rows, self.cols, self.placed) != (other.rows, other.cols, other.placed):
            return False
        row, col = np.meshgrid(np.linspace(0, self.rows - 1, 3), np.linspace(0, self.cols - 1, 3))
        if self.placed:
            there = other.cells_from_corner(*self.lat_lon(row, col))
        else:
            height, width = self.cell_height / other.cell_height, self.cell_width / other.cell_width
            there = (row + 0.5) * height, (col + 0.5) * width
        return bool(np.abs(np.subtract(there, (row + 0.5, col + 0.5))).max() < 0.25)


def _centres_among(positions: Array, count: int) -> slice:
    if not len(positions):
        return slice(0, 0)
    first, last = math.ceil(positions.min() - 0.5), math.floor(positions.max() - 0.5)
    return slice(max(first, 0), min(last + 1, count))


@lru_cache(maxsize=16)
def projector(projection: str) -> Proj:
    return Proj(projection)


@lru_cache(maxsize=16)
def read_projection(text: str) -> tuple[str, float]:
    """A file's PROJ string or WKT as LAT_LON or a projection in metres.

    The number turns the file's coordinates into those of the result: 1,000 if they are in km.
    """
    text = _DATUM_FILES.sub("", text.strip())  # Datum shifts are far smaller than a radar's cell.
    if _OTHER_FILES.search(text):
        raise UnusableGrid("its projection refers to another file, which is never opened")
    try:
        crs = CRS(text)
    except CRSError:
        raise UnusableGrid(f"its projection, {text[:80]!r}, cannot be understood") from None
    crs = crs.source_crs if crs.is_bound and crs.source_crs else crs
    if crs.is_geographic and not crs.is_derived:
        return LAT_LON, 1.0
    if crs.ellipsoid is None or not (crs.is_projected or crs.is_geographic):
        raise UnusableGrid(f"its projection, {text[:80]!r}, places nothing on the Earth")
    metres, radius = crs.axis_info[0].unit_conversion_factor, crs.ellipsoid.semi_major_metre
    if crs.is_projected and metres == 1 and radius > 10_000:
        return (text if text.startswith("+") else crs.to_wkt()), 1.0
    with warnings.catch_warnings(action="ignore"):  # PROJ strings lose names, which is no matter.
        terms = crs.to_dict()
    terms.pop("to_meter", None)
    if crs.is_geographic:  # Degrees about a rotated pole.
        terms["o_proj"], metres = "eqc", math.radians(radius)
    elif radius < 10_000:  # KNMI gives the Earth's size in km, which puts all lengths in km.
        lengths = terms.keys() & {"a", "b", "R", "x_0", "y_0"}
        terms, metres = terms | {name: terms[name] * 1000 for name in lengths}, 1000
    return CRS(terms | {"units": "m"}).srs, float(metres)
