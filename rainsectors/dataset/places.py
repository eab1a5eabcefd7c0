"""The first half of a build: the places to learn from, and what every frame shows of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Target
from db.radar.series import Series
from db.settings import Settings
from db.store.frames import coverage, good_frames
from db.store.masks import Mask, require_visible, usually_hidden
from db.support.errors import UserError
from db.workspace import Workspace
from rainsectors.dataset.borrowing import Loan, borrow_places, lent_windows
from rainsectors.dataset.layout import Centre, frame_measures
from rainsectors.dataset.outcomes import Readings, expected_times
from rainsectors.dataset.readings import place_readings
from rainsectors.dataset.splits import Ranges
from rainsectors.dataset.windows import issue_times
from rainsectors.features import dartboards as boards
from rainsectors.features.cache import Measure, Measurements, place_levels, place_measure
from rainsectors.features.extraction import Viewpoints
from rainsectors.features.timeline import Timeline


@dataclass(frozen=True)
class Survey:
    """`views` has the targets, then the borrowed places. `measures` are ready in the `store`.

    `expected` are the times at which the cadence expects a frame. `levels` is (frames that give
    y-values, targets).
    """

    series: Series
    targets: Sequence[Target]
    timeline: Timeline
    expected: Times
    views: Viewpoints
    store: Measurements
    measures: dict[Centre, Measure]
    levels: Levels
    loan: Loan

    def readings(self, connection: Connection, settings: Settings) -> list[Readings]:
        """One for each target."""
        own = self.timeline.frames[~self.timeline.frames.composite]
        return [
            place_readings(connection, settings, self.series, target.place, frames=own, levels=seen)
            for target, seen in zip(self.targets, self.levels.T, strict=True)
        ]


def survey(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    *,
    targets: Sequence[Target],
    mask: Mask,
    recipe: str,
    borrow: int,
    ranges: Ranges,
) -> Survey:
    """Reads each frame within `ranges` once, unless the cache has its day."""
    timeline, expected = _timeline(connection, series, ranges)
    places = [target.place for target in targets]
    if borrow:
        hidden = usually_hidden(connection, series)
        places += borrow_places(borrow, picture=series.picture, hidden=hidden, targets=places)
    on_radar = bool(series.picture.centre) and not borrow and recipe != boards.RECIPE
    views = Viewpoints(series, mask, places, recipe=recipe, on_radar=on_radar)
    lent = lent_windows(timeline.issued, timeline.whole, borrow)

    measures = frame_measures(views, timeline, lent)
    pixels = place_measure(places, mask, ~timeline.frames.composite)
    store = Measurements(workspace, connection, series, timeline.frames)
    store.fill([*measures.values(), pixels])
    levels = place_levels(np.concatenate([*store.by_day(pixels)]), places, mask)
    own, borrowed = np.hsplit(levels, [len(targets)])
    for target, seen in zip(targets, own.T, strict=True):
        if (seen == HIDDEN).all():
            require_visible(target, usually_hidden(connection, series))
    loan = Loan(series, timeline, places[len(targets) :], borrowed, lent)
    return Survey(series, targets, timeline, expected, views, store, measures, own, loan)


def _timeline(connection: Connection, series: Series, ranges: Ranges) -> tuple[Timeline, Times]:
    edges = [edge for spans in ranges.values() for span in spans for edge in span]
    start, end = min(edges, default=None), max(edges, default=None)
    frames = good_frames(connection, series, start=start, end=end)
    if not len(frames):
        where = " in the ranges given" if ranges else ""
        raise UserError(f"{series.name} has no good frame{where}. `curate status` shows its dates.")
    times = coverage(connection, series)
    timeline = Timeline.of(frames, issue_times(frames.time), times)
    return timeline, expected_times(times.known, times.cadence)
