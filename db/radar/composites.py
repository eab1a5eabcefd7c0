"""What a composite of neighbouring radars can show, when it stands in for a radar that is down."""

import numpy as np
from pyproj import Proj

from db.radar.geography import pixel_centres, projection
from db.radar.levels import HIDDEN, Levels
from db.radar.series import Series
from db.support.arrays import Bools


def hide_unseen(levels: Levels, series: Series, time: int) -> Levels:
    """The composite's grid, hidden where it shows dry ground that no neighbour's range reaches.

    Echo is kept everywhere, since some radar must have seen it. If the profile does not give the
    radars' positions and range, no neighbour is known to reach anywhere.
    """
    moves = series.profile.moves
    closed: frozenset[str] = frozenset()
    if moves:
        # While the radars were moving, it is not known which of a pair was at work.
        old, new = frozenset(moves.sites), frozenset(moves.sites.values())
        closed = old | new if moves.under_way(time) else new if moves.is_old(time) else old
    return np.where((levels == 0) & ~_reached(series, closed), np.uint8(HIDDEN), levels)


def _reached(series: Series, closed: frozenset[str]) -> Bools:
    """(rows, cols): the map's pixels within range of another site that is not `closed`."""
    picture, crs = series.picture, projection(series)
    reached = np.zeros(picture.shape, bool)
    if crs is None or picture.range_km is None:
        return reached
    (x, y), project, metres = pixel_centres(series), Proj(crs), 1000 * picture.range_km
    for code, site in series.profile.sites.items():
        if code != series.site and code not in closed and None not in (site.lat, site.lon):
            east, north = project(site.lon, site.lat)
            if abs(x - east).min() <= metres and abs(y - north).min() <= metres:
                reached[picture.area.slices] |= np.hypot(x - east, y[:, None] - north) <= metres
    return reached
