"""Between pixels and latitude and longitude."""

from pyproj import CRS, Proj

from db.radar.series import Series
from db.support.errors import UserError


def projection(series: Series) -> CRS | None:
    """Metres east and north of the radar, by range and bearing; None if its place is unknown."""
    site = series.site_facts
    if site.lat is None or site.lon is None or series.picture.centre is None:
        return None
    return CRS(proj="aeqd", lat_0=site.lat, lon_0=site.lon, datum="WGS84", units="m")


def pixel_of(series: Series, lat: float, lon: float) -> tuple[float, float]:
    """Row and column of a position; whole numbers are the middles of pixels."""
    crs, centre = projection(series), series.picture.centre
    if crs is None or centre is None:
        raise UserError(
            f"Profile '{series.profile.name}' does not give the position of {series.site}. "
            "Use --pixel ROW,COL instead."
        )
    if not (-90 <= lat <= 90 and -180 <= lon <= 360):
        raise UserError(f"{lat}, {lon} is no latitude and longitude. Give degrees, west negative.")
    east, north = Proj(crs)(lon, lat)
    metres = 1000 * series.picture.km_per_pixel
    row, col = centre[0] - north / metres, centre[1] + east / metres
    if not (0 <= row < series.picture.height and 0 <= col < series.picture.width):
        raise UserError(
            f"{lat}, {lon} is {abs(complex(east, north)) / 1000:,.0f} km from {series.site}, off "
            "its map. Give degrees, with longitudes west of Greenwich negative."
        )
    return row, col
