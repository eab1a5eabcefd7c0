"""Borrowed places: places besides the targets, whose windows add to the training set."""

from collections.abc import Sequence

import numpy as np

from db.radar.cadence import Times
from db.radar.places import Place
from db.radar.profile import Picture
from db.support.arrays import Bools
from db.support.errors import UserError, argument
from db.support.times import HOUR

MOST_PLACES = 200

# The most windows that are borrowed, so that disk, memory and time stay bounded in a long archive.
MOST_WINDOWS = 200_000

# A place's windows are taken in runs of this length, as consecutive ones share most frames.
RUN_SECONDS = 3 * HOUR

USUAL_SIZE = 2
APART_KM = 5
EDGE_SHARE = 0.08

# The steps of the R2 low-discrepancy sequence, whose first N points fill a square evenly for any N.
_STRIDES = np.array([0.7548776662466927, 0.5698402909980532])


def borrow_places(
    count: int, *, picture: Picture, hidden: Bools, targets: Sequence[Place]
) -> list[Place]:
    """Places of the first target's size, spread evenly, wholly visible and away from the edge.

    A larger `count` gives the same places first, and importing more frames does not move them.
    """
    (top, bottom), (left, right) = picture.area.rows, picture.area.cols
    corner, sides = np.array([top, left]), np.array([bottom - top, right - left])
    edge, size = EDGE_SHARE * sides, targets[0].size if targets else USUAL_SIZE
    shares = (0.5 + _STRIDES * np.arange(1, 100 * count)[:, None]) % 1
    pixels = (corner + edge + shares * (sides - 2 * edge)).astype(int)
    if picture.range_km:
        reach = (1 - EDGE_SHARE) * picture.range_km
        pixels = pixels[picture.distance_km()[*pixels.T] < reach]

    apart, places = max(APART_KM / picture.km_per_pixel, size), list(targets)
    for row, col in pixels.tolist():
        place = Place(row, col, size)
        near = any(np.hypot(row - other.row, col - other.col) < apart for other in places)
        if place.fits(hidden.shape) and not near and not hidden[place.slices].any():
            places.append(place)
            if len(places) == len(targets) + count:
                return places[len(targets) :]
    raise UserError(
        f"The picture has only {len(places) - len(targets)} visible places to borrow, "
        f"{APART_KM} km apart. Give {argument('borrow')} a smaller number."
    )


def borrowed_windows(
    issued: Times, usable: Bools, places: int, *, most: int = MOST_WINDOWS
) -> Bools:
    """(issue times, places): the windows to take at borrowed places.

    These are all that are `usable`. If that is over `most`, the places take turns of RUN_SECONDS.
    """
    every = max(-(-int(usable.sum()) * places // most), 1)
    # A day has eight runs. With an odd number of turns, each place gets every time of day.
    every |= 1
    turns = (np.arange(places) * every // max(places, 1)).astype(np.int32)
    return ((issued // RUN_SECONDS % every).astype(np.int32)[:, None] == turns) & usable[:, None]
