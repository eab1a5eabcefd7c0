"""Which frames a forecast may rest on, and whether they show the ground around its targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.levels import HIDDEN
from db.radar.places import Target
from db.store.frames import coverage, good_frames
from db.store.grids import read_grids
from db.store.repeats import repeats
from db.support.arrays import Bools
from db.support.times import DAY
from rainsectors.features.source import FrameSource
from rainsectors.features.windows import STEP, Timeline

# A target has a forecast only if the newest frame shows most of the square that reaches this far
# from it on each side.
NEAR_KM = 10


@dataclass(frozen=True)
class Inputs:
    """A `timeline` without the frames that a frozen feed repeated, whose times are `repeated`.

    An issue time takes composites of other radars only if the radar's own frames are too few.
    """

    timeline: Timeline
    repeated: Times

    @classmethod
    def read(
        cls,
        connection: Connection,
        source: FrameSource,
        issued: Times,
        *,
        bridge_gaps: bool,
        until: int | None = None,
    ) -> Self:
        """For the sorted times `issued`, from the frames up to `until`."""
        series = source.series
        start, end = (issued[0] - DAY, issued[-1]) if len(issued) else (0, 0)
        frames = good_frames(connection, series, start=start, end=min(end, until or end))
        repeated = repeats(connection, series, frames, source.mask.hidden)
        new, times = frames[~repeated], coverage(connection, series)

        timeline = Timeline.of(new, times, issued, bridge_gaps=bridge_gaps)
        own = Timeline.of(new[~new.composite], times, issued, bridge_gaps=bridge_gaps)
        inputs = timeline.inputs.copy()
        inputs[own.usable] = np.flatnonzero(~new.composite)[own.inputs[own.usable]]
        return cls(replace(timeline, inputs=inputs), frames.time[repeated])

    def latest(self, since: int) -> Timeline:
        """The issue time that stands for the present, if any has a frame from `since` on.

        It is at most the first 10-minute mark from the newest frame on, so it changes only when a
        frame comes. One that rests on the radar's own frames is preferred.
        """
        timeline, frames = self.timeline[self.timeline.last_input >= since], self.timeline.frames
        newest = frames.time.max(initial=0)
        newest_own = frames.time[~frames.composite].max(initial=0)
        own = ~from_composites(timeline) & (timeline.issued < newest_own + STEP)
        due = own if own.any() else timeline.issued < newest + STEP
        return timeline[np.flatnonzero(due)[-1:]]


def from_composites(timeline: Timeline) -> Bools:
    """Which issue times of a usable `timeline` have a composite among their inputs."""
    return np.asarray(timeline.frames.composite[timeline.inputs].any(axis=1))


def targets_seen(
    connection: Connection, source: FrameSource, timeline: Timeline, targets: Sequence[Target]
) -> Bools:
    """(times, targets): whether the newest input shows at least half the ground near the target.

    Ground under the mask is left out of the count, as the model knows that it is hidden.
    """
    picture, unmasked = source.series.picture, ~source.mask.hidden
    reach = round(NEAR_KM / picture.km_per_pixel)
    squares = [
        tuple(slice(max(side.start - reach, 0), side.stop + reach) for side in target.place.slices)
        for target in targets
    ]
    newest = timeline.frames.id[timeline.inputs[:, -1]]
    seen = [
        [(levels[square][unmasked[square]] == HIDDEN).mean() <= 0.5 for square in squares]
        for levels in read_grids(connection, newest, picture.shape)
    ]
    return np.array(seen, bool).reshape(len(newest), len(targets))
