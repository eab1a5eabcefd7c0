"""Between pixels and latitude and longitude."""

import numpy as np
from pyproj import CRS, Geod, Proj

from db.radar.series import Series
from db.support.arrays import Floats
from db.support.errors import UserError, argument
from db.support.grids.geometry import UNPLACED, Grid


def projection(series: Series) -> CRS | None:
    """The profile's own, else metres east and north of the radar by range and bearing.

    None if the profile gives neither a projection nor the radar's place.
    """
    site = series.site_facts
    if series.picture.projection:
        return CRS(series.picture.projection)
    if site.lat is None or site.lon is None or series.picture.centre is None:
        return None
    return CRS(proj="aeqd", lat_0=site.lat, lon_0=site.lon, datum="WGS84", units="m")


def pixel_centres(series: Series) -> tuple[Floats, Floats]:
    """x of each column and y of each row of the map area, in the projection's metres.

    With no projection they count from the radar, or else from the map's middle.
    """
    (row, col), (width, height) = _origin(series)
    rows, cols = (np.arange(part.start, part.stop) for part in series.picture.area.slices)
    return (cols - col) * width, (row - rows) * height


def map_grid(series: Series) -> Grid:
    """The map area as a grid, which converts many pixels or positions at once.

    Its rows and columns count from the map's corner, not from the whole picture's.
    """
    (x, y), (_, (width, height)) = pixel_centres(series), _origin(series)
    crs = projection(series)
    text = series.picture.projection or (crs.srs if crs else UNPLACED)
    west, north = series.picture.corner or (float(x[0]) - width / 2, float(y[0]) + height / 2)
    return Grid(text, west, north, width, height, len(y), len(x))


def placed_grid(series: Series) -> Grid:
    """`map_grid`, for work that needs to know where on the Earth the map lies."""
    if not projection(series):
        raise UserError(
            f"It is not known where the map of {series.name} lies. Give the radar's position, or a "
            "projection, in its profile or files, and import them again."
        )
    return map_grid(series)


def pixel_km(series: Series, row: float, col: float) -> tuple[float, float]:
    """The height and width of a pixel on the ground.

    `km_per_pixel` is one figure for the map's middle. On a wide map in Mercator's projection, or
    one in degrees, pixels elsewhere have another size, or are not square. The profile of pictures
    states their size, and models were trained by it, so there it holds everywhere.
    """
    if not (series.picture.projection and series.profile.numbers):
        return series.picture.km_per_pixel, series.picture.km_per_pixel
    area = series.picture.area
    return map_grid(series).cell_km(row - area.rows[0], col - area.cols[0])


def check_position(lat: float, lon: float) -> None:
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat}, {lon} is no latitude and longitude. Give degrees, west negative.")


def distance_km(one: tuple[float, float], other: tuple[float, float]) -> float:
    """Between two pairs of latitude and longitude."""
    return float(Geod(ellps="WGS84").inv(one[1], one[0], other[1], other[0])[2]) / 1000


def pixel_of(series: Series, lat: float, lon: float) -> tuple[float, float]:
    """Row and column of a position; whole numbers are the middles of pixels."""
    crs = projection(series)
    if crs is None:
        raise UserError(
            f"Profile '{series.profile.name}' does not give the position of {series.site}. "
            f"Give the row and column with {argument('pixel')} instead."
        )
    check_position(lat, lon)
    (row, col), (width, height) = _origin(series)
    x, y = Proj(crs)(lon, lat)
    row, col = row - y / height, col + x / width
    if not (0 <= row + 0.5 < series.picture.height and 0 <= col + 0.5 < series.picture.width):
        km = distance_km((lat, lon), position_of(series, *_middle(series)))
        raise UserError(
            f"{lat}, {lon} is {km:,.0f} km from {series.site}, off its map. "
            "Give degrees, with longitudes west of Greenwich negative."
        )
    return row, col


def position_of(series: Series, row: float, col: float) -> tuple[float, float]:
    """Latitude and longitude of a pixel's middle. The series must have a projection."""
    origin, (width, height) = _origin(series)
    x, y = (col - origin[1]) * width, (origin[0] - row) * height
    lon, lat = Proj(projection(series))(x, y, inverse=True)
    return lat, lon


def _middle(series: Series) -> tuple[float, float]:
    area = series.picture.area
    return series.picture.centre or (sum(area.rows) / 2, sum(area.cols) / 2)


def _origin(series: Series) -> tuple[tuple[float, float], tuple[float, float]]:
    """The row and column at which x and y are 0, and a pixel's width and height in metres."""
    picture = series.picture
    width, height = picture.pixel_metres or (1000 * picture.km_per_pixel,) * 2
    if not picture.corner:
        return _middle(series), (width, height)
    x, y = picture.corner
    row, col = picture.area.rows[0] - 0.5 + y / height, picture.area.cols[0] - 0.5 - x / width
    return (row, col), (width, height)
