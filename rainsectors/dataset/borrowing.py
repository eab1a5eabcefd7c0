"""Borrowed places: other places of the picture whose rain also teaches the nowcaster."""

from collections.abc import Callable, Sequence

import numpy as np

from db.radar.cadence import Times
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.profile import Picture
from db.store.candidates import ensure_candidates
from db.store.models import current_model
from db.store.truth import may_be_phantom
from db.support.arrays import Bools
from db.support.errors import UserError, argument
from db.support.times import HOUR
from db.support.workers import chunks
from db.workspace import Workspace
from rainsectors.dataset.outcomes import in_hours_after
from rainsectors.features.views import View
from rainsectors.features.windows import Timeline

MOST_PLACES = 200

# However long the archive, so that disk, memory and the candidates to judge stay bounded.
MOST_WINDOWS = 200_000

# Windows are lent in runs, as neighbours share most of their frames.
RUN_SECONDS = 3 * HOUR

APART_KM = 5
EDGE_SHARE = 0.08

# Multiples of these fill a square evenly, however many are taken (the plastic number's inverses).
_STRIDES = np.array([0.7548776662466927, 0.5698402909980532])


def borrow_places(
    count: int, *, picture: Picture, hidden: Bools, targets: Sequence[Place]
) -> list[Place]:
    """Places of the first target's size, spread evenly, wholly visible and away from the edge.

    More of them only add to the list, and more frames do not move them.
    """
    (top, bottom), (left, right) = picture.area.rows, picture.area.cols
    corner, sides = np.array([top, left]), np.array([bottom - top, right - left])
    edge, size = EDGE_SHARE * sides, targets[0].size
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


def lent_windows(issued: Times, usable: Bools, places: int) -> Bools:
    """(issue times, places): all that are `usable`, or if that is too many, the places in turns."""
    every = max(-(-int(usable.sum()) * places // MOST_WINDOWS), 1)
    # An odd turn never falls in step with the eight runs of a day, so each place sees all hours.
    every |= 1
    turns = (np.arange(places) * every // max(places, 1)).astype(np.int32)
    return ((issued // RUN_SECONDS % every).astype(np.int32)[:, None] == turns) & usable[:, None]


def ask_model(
    workspace: Workspace,
    view: View,
    timeline: Timeline,
    wanted: Bools,
    levels: Levels,
    *,
    first: int,
    relabel: Callable[[Workspace], object] | None,
) -> None:
    """Make candidates of the doubtful echo from place `first` on, and have `relabel` judge them.

    With no phantom model none are made, as they would only swamp people's labelling queue.
    """
    doubtful = may_be_phantom(levels[:, first:], view.series, workspace.settings)
    with workspace.read() as connection:
        if not doubtful.any() or current_model(connection) is None:
            return
    frames = timeline.frames[~timeline.frames.composite]
    for column, lent in zip(doubtful.T, wanted.T[first:], strict=True):
        column &= in_hours_after(frames.time, timeline.issued[lent])
    asked = [(int(frames.id[f]), view.places[first + p]) for f, p in np.argwhere(doubtful)]
    for some in chunks(asked, 2000):
        with workspace.write() as connection:
            ensure_candidates(connection, view.series, some)
    if asked and relabel:
        relabel(workspace)
