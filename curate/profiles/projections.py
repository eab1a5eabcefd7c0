"""Checking that a profile's projection, corner and scale put its map somewhere on the Earth."""

import math

from pyproj import CRS
from pyproj.exceptions import CRSError

from db.radar.geography import distance_km, position_of
from db.radar.profile import Profile
from db.radar.series import Series

EARTH_RADII_METRES = 6_300_000, 6_450_000
# A projection may stretch the ground this many times, as Mercator's does at 75 degrees.
MOST_STRETCH = 4
# The projection may put the radar this share of the map's width from the site's own position.
MOST_RADAR_OFFSET = 0.05


def check_projection(profile: Profile) -> None:
    """Raise a ValueError that names the key in the wrong unit, or the keys that disagree."""
    picture = profile.picture
    assert picture.projection
    assert picture.corner
    _check_units(picture.projection)
    x, y = picture.corner
    # With an origin of its own, the projection may well have a corner a few metres from it.
    if x and y and abs(x) <= 180 and abs(y) <= 90 and "+lon_0" not in picture.projection:
        raise ValueError(
            "`corner` seems to be in degrees. Give x and y in the projection's metres."
        )

    series = Series(0, next(iter(profile.sites), "RADAR"), next(iter(profile.products)), profile)
    row, col = picture.centre or (sum(picture.area.rows) / 2, sum(picture.area.cols) / 2)
    here = position_of(series, row, col)
    if not math.isfinite(sum(here)):
        raise ValueError("the map lies off the Earth. Check `corner` and the size of a pixel.")
    km = distance_km(here, position_of(series, row + 1, col))
    if not 1 / MOST_STRETCH < km / picture.km_per_pixel < MOST_STRETCH:
        raise ValueError(
            f"by the projection a pixel is {km:.3g} km, but `km_per_pixel` is "
            f"{picture.km_per_pixel:g}. Check that `corner` and `pixel_metres` are in metres."
        )
    site = series.site_facts
    if len(profile.sites) == 1 and site.lat is not None and site.lon is not None:
        offset = distance_km(here, (site.lat, site.lon))
        if offset > (MOST_RADAR_OFFSET if picture.centre else 1) * max(picture.shape) * km:
            raise ValueError(
                f"the projection puts the {'radar' if picture.centre else 'map'} at {here[0]:.2f}, "
                f"{here[1]:.2f}, which is {offset:,.0f} km from the site's position. Check both."
            )


def _check_units(projection: str) -> None:
    try:
        crs = CRS(projection)
    except CRSError:
        crs = None
    if not (crs and crs.is_projected and crs.axis_info[0].unit_name == "metre" and crs.ellipsoid):
        raise ValueError(
            f"'{projection}' is not a projection in metres, such as EPSG:3857. For a map drawn in "
            "degrees of latitude and longitude, give +proj=eqc and `pixel_metres`."
        )
    least, most = EARTH_RADII_METRES
    for radius in (crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre):
        if not least < radius < most:
            raise ValueError(
                f"the projection gives the Earth a radius of {radius:,.0f} m. If its +a, +b or +R "
                "is in km, multiply those, any +x_0 and +y_0, and `corner` by 1000."
            )
