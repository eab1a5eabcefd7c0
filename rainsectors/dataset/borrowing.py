"""Borrowed targets: other places of the picture whose rain also teaches the nowcaster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.profile import Picture
from db.radar.series import Series
from db.settings import Settings
from db.store.candidates import ensure_candidates
from db.store.frames import Frames
from db.store.truth import may_be_phantom
from db.support.errors import UserError
from db.support.times import HOUR
from db.support.workers import chunks
from db.workspace import Workspace
from rainsectors.dataset.files import WINDOW
from rainsectors.dataset.outcomes import in_hours_after, outcomes, raining
from rainsectors.dataset.readings import label_state, place_readings
from rainsectors.dataset.selection import Unresolved, select_windows
from rainsectors.dataset.splits import Ranges
from rainsectors.features.timeline import Timeline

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
    count: int, *, picture: Picture, hidden: NDArray[np.bool_], targets: Sequence[Place]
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
        f"{APART_KM} km apart. Give --borrow a smaller number."
    )


def lent_windows(issued: Times, whole: NDArray[np.bool_], places: int) -> NDArray[np.bool_]:
    """(issue times, places): all that are `whole`, or if that is too many, the places in turns."""
    every = max(-(-int(whole.sum()) * places // MOST_WINDOWS), 1)
    # An odd turn never falls in step with the eight runs of a day, so each place sees all hours.
    every |= 1
    turns = (np.arange(places) * every // max(places, 1)).astype(np.int32)
    return ((issued // RUN_SECONDS % every).astype(np.int32)[:, None] == turns) & whole[:, None]


class Borrowed(NamedTuple):
    """`records` number the places from 0. The counts are as in a `Selection`."""

    records: NDArray[np.void]
    corrected: int
    unresolved: int


@dataclass(frozen=True)
class Loan:
    """Borrowed `places`, their `levels` (frames that give y-values, places) and `lent_windows`."""

    series: Series
    timeline: Timeline
    places: Sequence[Place]
    levels: Levels
    lent: NDArray[np.bool_]

    @cached_property
    def _frames(self) -> Frames:
        return self.timeline.frames[~self.timeline.frames.composite]

    def ask_model(
        self, workspace: Workspace, relabel: Callable[[Workspace], object] | None
    ) -> None:
        """Make candidates of the echo that could be phantom, and have `relabel` judge them.

        With no phantom model none are made, as they would only swamp people's labelling queue.
        """
        doubtful = may_be_phantom(self.levels, self.series, workspace.settings)
        if not doubtful.any():
            return
        with workspace.read() as connection:
            if label_state(connection, workspace.settings)["model"] is None:
                return
        frames = self._frames
        for column, lent in zip(doubtful.T, self.lent.T, strict=True):
            column &= in_hours_after(frames.time, self.timeline.issued[lent])
        wanted = [(int(frames.id[f]), self.places[p]) for f, p in np.argwhere(doubtful)]
        for some in chunks(wanted, 2000):
            with workspace.write() as connection:
                ensure_candidates(connection, self.series, some)
        if wanted and relabel:
            relabel(workspace)

    def windows(
        self,
        connection: Connection,
        settings: Settings,
        *,
        expected: Times,
        ranges: Ranges,
        unresolved: Unresolved,
        keep_dry: float,
        random: np.random.Generator,
    ) -> Borrowed:
        """Each place's usable windows within `ranges`, by the same rules as a target's."""
        records, corrected, still_open = [np.zeros(0, WINDOW)], 0, 0
        timeline, heavy = self.timeline, self.series.heavy_level
        for index, place in enumerate(self.places):
            lent = self.lent[:, index]
            own = Timeline(timeline.frames, timeline.issued[lent], timeline.inputs[lent])
            levels = self.levels[:, index]
            seen = place_readings(
                connection, settings, self.series, place, frames=self._frames, levels=levels
            )
            # Echo that cannot be phantom has no candidate here, and needs none.
            doubtful = may_be_phantom(seen.level, self.series, settings)
            seen = replace(seen, unresolved=seen.unresolved & doubtful)
            selection = select_windows(
                own.issued,
                own.first_input,
                [seen],
                [outcomes(own.issued, seen, expected=expected, heavy_level=heavy)],
                ranges=ranges,
                unresolved="rain" if unresolved == "stop" else unresolved,
                keep_dry=keep_dry,
                random=random,
                may_be_empty=True,
            )
            now = raining(seen, own.last_input, heavy_level=heavy)
            records.append(selection.records(own.issued, now=now[:, None]))
            records[-1]["target"] = index
            corrected += selection.corrected
            still_open += selection.unresolved
        if still_open and unresolved == "stop":
            raise UserError(
                f"{still_open:,} weak echoes at the borrowed places are unresolved: nothing says "
                "whether they are rain or phantom. Run `phantomnet train` if there is no model, "
                "else `phantomnet relabel`, and build again; or give --unresolved rain or "
                "--unresolved drop."
            )
        return Borrowed(np.concatenate(records), corrected, still_open)
