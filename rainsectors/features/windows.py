"""Windows: when they are issued and which frames they take, for datasets and forecasts alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cadence import LONG_GAP, Times
from db.radar.places import Place
from db.radar.series import Series
from db.store.frames import Coverage, Frames, coverage
from db.store.suspects import usable_frames
from db.support.arrays import Array, Bools, Ints
from db.support.times import DAY, HOUR, MINUTE
from db.workspace import Workspace

STEP = 10 * MINUTE
SLOTS = 6
HOURS = 5
RECENT = 20 * MINUTE
HORIZON = HOURS * HOUR

# An issue time, the times of its six frames, and the places to look from.
WindowRequest = tuple[int, Sequence[int], Sequence[Place]]


def issue_times(frame_times: Times) -> Times:
    """The clock's 10-minute marks from the first frame to the last, outside gaps of over a week."""
    stretches = np.split(frame_times, np.flatnonzero(np.diff(frame_times) > LONG_GAP) + 1)
    marks = [
        np.arange(-(-run[0] // STEP) * STEP, run[-1] + 1, STEP) for run in stretches if len(run)
    ]
    return np.concatenate([np.empty(0, np.int64), *marks])


def input_frames(issued: Times, frame_times: Times, cadence: Times) -> Ints:
    """(n, 6): for the slots t-50 min to t, an index into `frame_times`, or -1 if the slot is empty.

    A slot takes the latest frame at or before it that is less than 10 minutes old, or less than
    that frame's `cadence` if that is longer.
    """
    slots = _slot_times(issued)
    if not len(frame_times):
        return np.full(slots.shape, -1)
    latest = np.searchsorted(frame_times, slots, side="right") - 1
    fresh = slots - frame_times[latest] < np.maximum(cadence[latest], STEP)
    return np.where((latest >= 0) & fresh, latest, -1)


def bridged(inputs: Ints, issued: Times, frame_times: Times) -> Ints:
    """`input_frames`, with its empty slots filled where the last hour has enough frames.

    It needs two, one of them under 20 minutes old. An empty slot repeats the hour's latest frame
    before it, else the hour's first. The frame keeps its own time, so a recipe that follows the
    wind measures the same air in it again.
    """
    if not len(frame_times):
        return inputs
    first = np.searchsorted(frame_times, issued - SLOTS * STEP, side="right")
    latest = np.searchsorted(frame_times, _slot_times(issued), side="right") - 1
    enough = (latest[:, -1] > first) & (issued - frame_times[latest[:, -1]] < RECENT)
    return np.where((inputs < 0) & enough[:, None], np.maximum(latest, first[:, None]), inputs)


def _slot_times(issued: Times) -> Times:
    return issued[:, None] + STEP * np.arange(1 - SLOTS, 1)


def months_of(times: Array) -> Ints:
    """1 for January, from seconds or datetime64."""
    return times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1


def season(times: Array) -> NDArray[np.float32]:
    """0 in February, rising by 1/6 a month to 1 in August and falling back the same way."""
    from_february = (months_of(times) - 2) % 12
    return (np.minimum(from_february, 12 - from_february) / 6).astype(np.float32)


@dataclass(frozen=True)
class Timeline:
    """For each issue time, the indices into `frames` of its six inputs; -1 for an empty slot.

    `coverage` is that of the whole series.
    """

    frames: Frames
    coverage: Coverage
    issued: Times
    inputs: Ints

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        connection: Connection,
        series: Series,
        start: int | None = None,
        end: int | None = None,
        *,
        issued: Times | None = None,
        bridge_gaps: bool = False,
    ) -> Self:
        """Of the usable frames from `start` to `end` seconds; by default, at all issue times."""
        frames = usable_frames(workspace, connection, series, start=start, end=end)
        issued = issue_times(frames.time) if issued is None else issued
        return cls.of(frames, coverage(connection, series), issued, bridge_gaps=bridge_gaps)

    @classmethod
    def of(cls, frames: Frames, times: Coverage, issued: Times, *, bridge_gaps: bool) -> Self:
        """With the inputs chosen among these `frames` only."""
        cadence = times.cadence[np.searchsorted(times.known, frames.time)]
        inputs = input_frames(issued, frames.time, cadence)
        return cls(
            frames, times, issued, bridged(inputs, issued, frames.time) if bridge_gaps else inputs
        )

    @classmethod
    def around(
        cls, workspace: Workspace, connection: Connection, series: Series, issued: Times, gaps: bool
    ) -> Self:
        """At these sorted issue times. With `gaps`, empty slots are `bridged`."""
        start, end = (issued[0] - DAY, issued[-1]) if len(issued) else (0, 0)
        return cls.read(workspace, connection, series, start, end, issued=issued, bridge_gaps=gaps)

    def __getitem__(self, which: Bools | Ints) -> Self:
        """Some of the issue times."""
        return replace(self, issued=self.issued[which], inputs=self.inputs[which])

    @property
    def usable(self) -> Bools:
        """Which issue times have their inputs."""
        return np.asarray((self.inputs >= 0).all(axis=1))

    @property
    def first_input(self) -> Times:
        return np.where(self.usable, np.append(self.frames.time, -1)[self.inputs[:, 0]], -1)

    @property
    def last_input(self) -> Times:
        return np.where(self.usable, np.append(self.frames.time, -1)[self.inputs[:, -1]], -1)

    def frames_in(self, which: Bools | Ints) -> Bools:
        """Which frames are an input at any of the issue times `which`."""
        inputs = self.inputs[which]
        return np.bincount(inputs[inputs >= 0], minlength=len(self.frames)) > 0
