"""The y-values of windows: rain and heavy rain at a place in each of the next five hours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from db.radar.cadence import LONG_GAP, Times, missing_times
from db.radar.levels import Levels
from db.support.arrays import Bools
from db.support.times import HOUR
from rainsectors.features.windows import HORIZON, HOURS

OUTPUTS = tuple(f"{kind}_{hour}h" for hour in range(1, HOURS + 1) for kind in ("rain", "heavy"))


@dataclass(frozen=True)
class Readings:
    """What a place showed in the frames in which it could be seen, in time order.

    `raw` is its highest visible level, and `cleaned` the same once phantom echo is removed. `sure`
    also leaves out the weak echo that neither a label nor the model has judged.
    """

    time: Times
    raw: Levels
    cleaned: Levels
    sure: Levels

    @property
    def unresolved(self) -> Times:
        """The times at which the place's level rests on echo that nothing has judged."""
        return self.time[self.cleaned > self.sure]


class Outcomes(NamedTuple):
    """For n windows. The (n, 10) arrays are in the order of OUTPUTS.

    `y` counts only echo known to be rain, `y_at_most` unresolved echo too, and `y_uncorrected`
    all echo. `known` says that the hour has at least 5/6 of its expected frames.
    """

    y: Bools
    y_at_most: Bools
    y_uncorrected: Bools
    known: Bools


def expected_times(times: Times, cadence: Times) -> Times:
    """Sorted: `times`, those missing between them, and five hours past the end of each stretch."""
    ends = np.flatnonzero(np.diff(times, append=np.iinfo(np.int64).max) > LONG_GAP)
    beyond = [times[end] + np.arange(cadence[end], HORIZON + 1, cadence[end]) for end in ends]
    return np.sort(np.concatenate([times, missing_times(times, cadence), *beyond]))


def outcomes(issued: Times, readings: Readings, *, expected: Times, heavy_level: int) -> Outcomes:
    """The hours are (t, t+60], ... (t+240, t+300] for each time t of `issued`."""
    edges = issued[:, None] + HOUR * np.arange(HOURS + 1)
    reached = np.searchsorted(readings.time, edges, side="right")

    def any_per_hour(frames: Bools) -> Bools:
        return np.diff(np.concatenate([[0], np.cumsum(frames)])[reached]) > 0

    def values(levels: Levels) -> Bools:
        kinds = [any_per_hour(levels >= low) for low in (1, heavy_level)]
        return np.stack(kinds, axis=2).reshape(len(issued), len(OUTPUTS))

    seen, due = np.diff(reached), np.diff(np.searchsorted(expected, edges, side="right"))
    return Outcomes(
        y=values(readings.sure),
        y_at_most=values(readings.cleaned),
        y_uncorrected=values(readings.raw),
        known=np.repeat((6 * seen >= 5 * due) & (seen > 0), 2, axis=1),
    )


def raining(readings: Readings, times: Times, *, heavy_level: int) -> Bools:
    """(n, 2): whether the last cleaned reading up to each time shows rain, and heavy rain."""
    level = np.concatenate([[0], readings.cleaned])
    return level[np.searchsorted(readings.time, times, side="right"), None] >= [1, heavy_level]


def in_hours_after(times: Times, issued: Times) -> Bools:
    """Which of `times` lie in the five hours after any of the sorted `issued`."""
    return np.searchsorted(issued, times) > np.searchsorted(issued, times - HORIZON)
