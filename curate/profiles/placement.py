"""A map's scale and projection, from places on it whose positions are known."""

import math
from typing import Any, NamedTuple

from pyproj import Geod

from db.radar.profile import Box
from db.support.errors import UserError

EARTH_RADIUS_METRES = 6_371_000
FEWEST_PIXELS_APART = 10


class Known(NamedTuple):
    row: int
    col: int
    lat: float
    lon: float


class Placement(NamedTuple):
    """`turn` is how many degrees the second place lies off its true bearing from the first.

    `degrees_per_pixel` is set for a map that is drawn in degrees, whose pixels are not square.
    """

    km_per_pixel: float
    turn: float = 0
    degrees_per_pixel: float | None = None


def measure(first: Known, second: Known) -> Placement:
    """By range and bearing with north up, unless a grid of degrees fits far better."""
    east, north = second.col - first.col, first.row - second.row
    bearing, _, metres = Geod(ellps="WGS84").inv(first.lon, first.lat, second.lon, second.lat)
    if (pixels := math.hypot(east, north)) < FEWEST_PIXELS_APART or not metres:
        raise UserError("The two places are too close together to give the scale.")

    def off(true_bearing: float) -> float:
        return (math.degrees(math.atan2(east, north)) - true_bearing + 180) % 360 - 180

    across, up = (second.lon - first.lon + 180) % 360 - 180, second.lat - first.lat
    on_grid = off(math.degrees(math.atan2(across, up)))
    if abs(off(bearing)) < max(2, 3 * abs(on_grid)):
        return Placement(_rounded(metres / 1000 / pixels), off(bearing))
    step = math.hypot(across, up) / pixels
    return Placement(_rounded(math.sqrt(math.prod(_sides(step, first.lat))) / 1000), on_grid, step)


def projection_keys(first: Known, placement: Placement, area: Box | None) -> dict[str, Any]:
    """`projection`, `corner` and `pixel_metres` of a map whose origin is the place `first`."""
    origin, step = f"+lat_0={first.lat} +lon_0={first.lon}", placement.degrees_per_pixel
    if step:
        projection = f"+proj=eqc +lat_ts={first.lat} {origin} +R={EARTH_RADIUS_METRES}"
        width, height = _sides(step, first.lat)
    else:
        projection = f"+proj=aeqd {origin} +datum=WGS84"
        width = height = 1000 * placement.km_per_pixel
    top, left = (area.rows[0], area.cols[0]) if area else (0, 0)
    return {
        "projection": f"{projection} +units=m",
        "corner": [
            round((left - 0.5 - first.col) * width),
            round((first.row - top + 0.5) * height),
        ],
        "pixel_metres": [width, height] if step else None,
    }


def _sides(degrees: float, lat: float) -> tuple[float, float]:
    height = math.radians(degrees) * EARTH_RADIUS_METRES
    return _rounded(height * math.cos(math.radians(lat))), _rounded(height)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
