"""Lines of latitude and longitude, for a map that has no coasts or towns to find a place by."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from db.support.arrays import Floats
from db.support.grids.geometry import Grid

STEPS_DEGREES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30)
WHITE, LINE_GREY, LABEL_GREY = 0xFF, 0xBF, 0x1F
MOST_LINES = 7
POINTS_A_LINE = 200
# Lines and letters grow with a map that is larger than this, as it is shown reduced.
SCREEN_PIXELS = 700


def graticule(grid: Grid) -> NDArray[np.uint8]:
    """(rows, cols): grey lines and their labels on white, in a few shades. The grid is placed."""
    lat, lon = grid.lat_lon(*np.ix_(np.linspace(0, grid.rows, 9), np.linspace(0, grid.cols, 9)))
    middle = float(grid.centre()[1])
    lat, lon = lat[np.isfinite(lat)], middle + (lon[np.isfinite(lon)] - middle + 180) % 360 - 180
    image = Image.new("L", (grid.cols, grid.rows), WHITE)
    pen = ImageDraw.Draw(image)
    zoom = max(max(grid.rows, grid.cols) / SCREEN_PIXELS, 0.8)
    font = ImageFont.load_default(round(13 * zoom))

    def draw(lat: Floats | float, lon: Floats | float, label: str) -> None:
        """The label stands where the line first comes into the map."""
        row, col = grid.row_col(*np.broadcast_arrays(lat, lon))
        inside = np.flatnonzero(grid.holds(row, col))
        for run in np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1):
            if len(run) > 1:
                part = slice(max(run[0] - 1, 0), run[-1] + 2)
                points = list(zip(col[part].tolist(), row[part].tolist(), strict=True))
                pen.line(points, LINE_GREY, math.ceil(zoom))
        if len(inside) > POINTS_A_LINE / 5:
            corner = int(col[inside[0]]) + 3 * zoom, int(row[inside[0]]) + zoom
            pen.text(corner, label, LABEL_GREY, font)

    # The lines reach a little past the samples, so that they meet the map's edges.
    eastward = np.linspace(*_widened(lon), POINTS_A_LINE)
    southward = np.linspace(*_widened(lat), POINTS_A_LINE)[::-1].clip(-89, 89)
    for degrees in _round_values(lat):
        draw(degrees, eastward, f"{abs(degrees):g}°{'NS'[degrees < 0]}")
    for degrees in _round_values(lon):
        east = (degrees + 180) % 360 - 180
        draw(southward, degrees, f"{abs(east):g}°{'EW'[east < 0]}")
    return np.asarray(image) | np.uint8(0x1F)


def _widened(degrees: Floats) -> tuple[float, float]:
    margin = 0.05 * np.ptp(degrees)
    return degrees.min() - margin, degrees.max() + margin


def _round_values(degrees: Floats) -> list[float]:
    step = next((one for one in STEPS_DEGREES if np.ptp(degrees) <= MOST_LINES * one), 60)
    first, last = math.ceil(degrees.min() / step), math.floor(degrees.max() / step)
    return [round(count * step, 2) for count in range(first, last + 1)]
