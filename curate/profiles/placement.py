"""A map's scale and projection, from places on it whose positions are known."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyproj import Geod, Proj

from db.radar.profile import Box
from db.support.errors import UserError

EARTH_RADIUS_METRES = 6_371_000
FEWEST_PIXELS_APART = 10

_OWN_PROJECTION = re.compile(
    r"\+proj=(?:aeqd|(?P<in_degrees>eqc \+lat_ts=\S+)) \+lat_0=(?P<lat>[-.\de]+) "
    rf"\+lon_0=(?P<lon>[-.\de]+) \+(?:datum=WGS84|R={EARTH_RADIUS_METRES}) \+units=m"
)


class Known(NamedTuple):
    """A pixel whose position is known."""

    row: int
    col: int
    lat: float
    lon: float


class Placement(NamedTuple):
    """A map's scale. `turn` is how many degrees the second place lies off its true bearing.

    `degrees_per_pixel` is set for a map that is drawn in degrees, whose pixels are not square.
    """

    km_per_pixel: float
    turn: float = 0
    degrees_per_pixel: float | None = None


class Grid(NamedTuple):
    """The `x` and `y` of the pixel at `row` and `col`, and a pixel's size, all in metres."""

    row: float
    col: float
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def of(cls, picture: Mapping[str, Any]) -> "Grid":
        """The grid of a profile's [picture] table that has a `corner`."""
        top, left = (picture["map"][key][0] if "map" in picture else 0 for key in ("rows", "cols"))
        size = picture.get("pixel_metres") or [1000 * picture["km_per_pixel"]] * 2
        return cls(top - 0.5, left - 0.5, *picture["corner"], *size)

    def at(self, row: float, col: float) -> "Grid":
        """The same grid, given by another pixel."""
        x, y = self.x + (col - self.col) * self.width, self.y - (row - self.row) * self.height
        return self._replace(row=row, col=col, x=x, y=y)

    def corner(self, area: Box | None) -> list[int]:
        """x and y of the outer corner of the top-left pixel of the map `area`."""
        top, left = (area.rows[0], area.cols[0]) if area else (0, 0)
        corner = self.at(top - 0.5, left - 0.5)
        return [round(corner.x), round(corner.y)]


def measure(first: Known, second: Known) -> Placement:
    """The scale of a map drawn by range and bearing, unless a grid of degrees fits far better."""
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
        size = _sides(step, first.lat)
    else:
        projection = f"+proj=aeqd {origin} +datum=WGS84"
        size = (1000 * placement.km_per_pixel,) * 2
    return {
        "projection": f"{projection} +units=m",
        "corner": Grid(first.row, first.col, 0, 0, *size).corner(area),
        "pixel_metres": list(size) if step else None,
    }


def read_projection_keys(picture: Mapping[str, Any]) -> tuple[Known, Placement] | None:
    """The place and the scale from which `projection_keys` made a [picture] table's keys.

    None if it has no projection, or one that a person gave, which must not be replaced.
    """
    match = _OWN_PROJECTION.fullmatch(picture.get("projection", ""))
    if not match or isinstance(picture["km_per_pixel"], str):
        return None
    grid = Grid.of(picture)
    row, col = grid.row + grid.y / grid.height, grid.col - grid.x / grid.width
    first = Known(round(row), round(col), float(match["lat"]), float(match["lon"]))
    on_a_pixel = math.hypot(row - first.row, col - first.col) < 0.05
    if not (
        on_a_pixel and 0 <= first.row < picture["height"] and 0 <= first.col < picture["width"]
    ):
        return None
    if picture.get("centre", [first.row, first.col]) != [first.row, first.col]:
        return None
    step = math.degrees(grid.height / EARTH_RADIUS_METRES) if match["in_degrees"] else None
    return first, Placement(picture["km_per_pixel"], 0, step)


def fit_grid(grid: Grid, projection: str, first: Known, second: Known | None) -> Grid:
    """`grid` moved so that `first` lies on its pixel, and scaled so that `second` does too."""
    project = Proj(projection)
    x, y = project(first.lon, first.lat)
    factor = 1.0
    if second:
        metres = math.dist((x, y), project(second.lon, second.lat))
        sides = (second.col - first.col) * grid.width, (second.row - first.row) * grid.height
        factor = metres / math.hypot(*sides)
    if not math.isfinite(x + y + factor):
        raise UserError("That position lies outside the profile's projection.")
    size = _rounded(factor * grid.width), _rounded(factor * grid.height)
    return Grid(first.row, first.col, x, y, *size)


def _sides(degrees: float, lat: float) -> tuple[float, float]:
    """The width and height in metres of a pixel that spans `degrees` each way."""
    height = math.radians(degrees) * EARTH_RADIUS_METRES
    return _rounded(height * math.cos(math.radians(lat))), _rounded(height)


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
