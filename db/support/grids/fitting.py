"""Finding the projection of a grid that gives only the latitude and longitude of its cells."""

from functools import lru_cache

import numpy as np
from pyproj import Proj

from db.support.arrays import Array
from db.support.grids.geometry import EARTH_RADIUS_M, LAT_LON, Grid

SAMPLES_A_SIDE = 24
# Coordinates that are rounded to 0.01 degrees scatter by about 0.4 of a 1 km cell.
EXACT_CELLS, MOST_SCATTER_CELLS = 0.02, 0.5

# `lat` and `lon` are found by least squares. `middle` is the grid's latitude, and `pole` its pole.
_FAMILIES = (
    "+proj=stere +lat_0={pole} +lat_ts={middle} +lon_0={lon}",
    "+proj=merc +lat_ts={middle} +lon_0={lon}",
    "+proj=lcc +lat_1={lat} +lat_0={lat} +lon_0={lon}",
    "+proj=tmerc +lat_0={middle} +lon_0={lon}",
    "+proj=laea +lat_0={lat} +lon_0={lon}",
    "+proj=aeqd +lat_0={lat} +lon_0={lon}",
    "+proj=stere +lat_0={lat} +lon_0={lon}",
)


def _sample(lat: Array, lon: Array) -> Array:
    """(4, points): the row, column, latitude and longitude of some cells all over the map."""
    rows, cols = (np.unique(np.linspace(0, n - 1, SAMPLES_A_SIDE).astype(int)) for n in lat.shape)
    row, col = np.meshgrid(rows, cols, indexing="ij")
    points = np.array([row, col, lat[row, col], lon[row, col]], float).reshape(4, -1)
    return points[:, np.isfinite(points).all(axis=0)]


def agrees(grid: Grid, lat: Array, lon: Array) -> bool:
    """Whether the grid's cell centres are at these (rows, cols) degrees, as nearly as a fit's."""
    row, col, *position = _sample(lat, lon)
    errors = np.subtract(grid.cells_from_corner(*position), (row + 0.5, col + 0.5))
    return not len(row) or bool(np.sqrt(2 * np.mean(errors**2)) < MOST_SCATTER_CELLS)


def fitted_grid(lat: Array, lon: Array) -> Grid | None:
    """The regular grid whose cell centres are these (rows, cols) degrees, north up.

    None if no usual projection gives them, with a root mean square error under half a cell.
    """
    points = _sample(lat, lon)
    if points.shape[1] < 4 or not np.ptp(points, axis=1).all():
        return None
    return _best_fit(points.tobytes(), *lat.shape)


@lru_cache(maxsize=8)
def _best_fit(packed_points: bytes, rows: int, cols: int) -> Grid | None:
    from scipy.optimize import least_squares

    row, col, lat, lon = np.frombuffer(packed_points).reshape(4, -1)
    lon = lon[0] + (lon - lon[0] + 180) % 360 - 180
    middle, pole = round(lat.mean()), np.copysign(90, lat.mean())

    def fit(projection: str) -> tuple[Grid, Array]:
        """The best grid in that projection, and how many cells each point is off by."""
        x, y = (lon, lat) if projection == LAT_LON else Proj(projection)(lon, lat)
        (width, west), (step, north) = np.polyfit(col + 0.5, x, 1), np.polyfit(row + 0.5, y, 1)
        errors = np.append((x - west) / width - col, (y - north) / step - row) - 0.5
        west, north, width, height = map(float, (west, north, width, -step))
        return Grid(projection, west, north, width, height, rows, cols), errors

    def best_of(family: str) -> tuple[Grid, Array]:
        def fit_at(origin: Array) -> tuple[Grid, Array]:
            terms = family.format(lat=origin[0], lon=origin[1], middle=middle, pole=pole)
            return fit(f"{terms} +R={EARTH_RADIUS_M} +units=m")

        start = np.array([np.clip(lat.mean(), -85, 85) + 0.01, lon.mean()])
        limits = [-89.9, start[1] - 90], [89.9, start[1] + 90]
        found = least_squares(lambda at: fit_at(at)[1], start, bounds=limits, max_nfev=40)
        return fit_at(found.x.round(5))

    def scatter(fitted: tuple[Grid, Array]) -> float:
        grid, errors = fitted
        north_up = min(grid.cell_width, grid.cell_height) > 0
        return float(np.sqrt(2 * np.mean(errors**2))) if north_up else np.inf

    best = fit(LAT_LON)
    for family in _FAMILIES:
        if scatter(best) < EXACT_CELLS:
            break
        try:
            best = min(best, best_of(family), key=scatter)
        except (ValueError, RuntimeError):  # Some points lie where this projection shows nothing.
            continue
    return best[0] if scatter(best) < MOST_SCATTER_CELLS else None
