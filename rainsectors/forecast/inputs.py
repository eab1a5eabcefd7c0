"""Which frames a forecast may rest on, and whether they show the ground around its targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.levels import HIDDEN
from db.radar.places import Target
from db.radar.series import Series
from db.store.frames import coverage, good_frames
from db.store.grids import read_grids
from db.store.suspects import Suspect, find_suspects
from db.support.arrays import Bools, Ints
from db.support.times import DAY, NEVER
from db.workspace import Workspace
from rainsectors.features.source import FrameSource
from rainsectors.features.windows import SLOTS, STEP, Timeline

# A target has a forecast only if the newest frame shows most of the square that reaches this far
# from it on each side.
NEAR_KM = 10


@dataclass(frozen=True)
class Inputs:
    """A `timeline` in which each issue time does without the frames that were suspect by then.

    An issue time takes composites of other radars only if the radar's own frames are too few.
    `suspects` are those of the last issue time.
    """

    timeline: Timeline
    suspects: list[Suspect]

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        connection: Connection,
        series: Series,
        issued: Times,
        *,
        bridge_gaps: bool,
        until: int | None = None,
    ) -> Self:
        """For the sorted times `issued`, from the frames up to `until`."""
        start, end = (int(issued[0]) - DAY, int(issued[-1])) if len(issued) else (0, 0)
        end, times = min(end, until or end), coverage(connection, series)
        suspects = find_suspects(workspace, connection, series, start=start, end=end)
        frames = good_frames(connection, series, start=start, end=end)
        frames = frames[~np.isin(frames.time, [one.time for one in suspects if _always(one)])]
        passing = [one for one in suspects if not _always(one)]

        def choose(issued: Times, clock: int, among: Ints) -> Ints:
            suspect = [one.time for one in passing if one.holds_at(clock)]
            kept = among[~np.isin(frames.time[among], suspect)]
            inputs = np.full((len(issued), SLOTS), -1)
            for some in (kept, kept[~frames.composite[kept]]):
                found = Timeline.of(frames[some], times, issued, bridge_gaps=bridge_gaps)
                better = found.usable | (some is kept)
                inputs[better] = np.append(some, -1)[found.inputs[better]]
            return inputs

        inputs, clocks = choose(issued, end, np.arange(len(frames))), np.minimum(issued, end)
        # From a frame until the later one that settles it, less was known than is known at the end.
        for one in passing:
            settled = one.since if one.until == NEVER else one.until
            for at in range(*np.searchsorted(clocks, [one.time, settled])):
                recent = np.searchsorted(frames.time, [clocks[at] - DAY, clocks[at] + 1])
                inputs[at] = choose(issued[at : at + 1], clocks[at], np.arange(*recent))[0]
        timeline = Timeline(frames, times, issued, inputs)
        return cls(timeline, [one for one in suspects if one.holds_at(end)])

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


def _always(suspect: Suspect) -> bool:
    """Whether the frame has been suspect ever since it came."""
    return suspect.holds_at(suspect.time) and suspect.until == NEVER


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
