"""Windows: when they are issued, which frames are their inputs, and the season."""

import numpy as np
from numpy.typing import NDArray

from db.radar.cadence import LONG_GAP, Times
from db.support.times import HOUR, MINUTE

STEP = 10 * MINUTE
SLOTS = 6
HOURS = 5
HORIZON = HOURS * HOUR


def issue_times(frame_times: Times) -> Times:
    """The clock's 10-minute marks from the first frame to the last, outside gaps of over a week."""
    stretches = np.split(frame_times, np.flatnonzero(np.diff(frame_times) > LONG_GAP) + 1)
    marks = [
        np.arange(-(-run[0] // STEP) * STEP, run[-1] + 1, STEP) for run in stretches if len(run)
    ]
    return np.concatenate([np.empty(0, np.int64), *marks])


def input_frames(issued: Times, frame_times: Times, cadence: Times) -> NDArray[np.int64]:
    """(n, 6): for the slots t-50 min to t, an index into `frame_times`, or -1 if the slot is empty.

    A slot takes the latest frame at or before it that is less than 10 minutes old, or less than
    that frame's `cadence` if that is longer.
    """
    slots = issued[:, None] + STEP * np.arange(1 - SLOTS, 1)
    if not len(frame_times):
        return np.full(slots.shape, -1)
    latest = np.searchsorted(frame_times, slots, side="right") - 1
    fresh = slots - frame_times[latest] < np.maximum(cadence[latest], STEP)
    return np.where((latest >= 0) & fresh, latest, -1)


def season(times: Times) -> NDArray[np.float32]:
    """0 in February, rising by 1/6 a month to 1 in August and falling back the same way."""
    from_february = (
        times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) - 1
    ) % 12
    return (np.minimum(from_february, 12 - from_february) / 6).astype(np.float32)
