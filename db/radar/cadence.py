"""When frames are expected, found from the times of those that exist."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from db.support.times import DAY, MINUTE

Times = NDArray[np.int64]

LONG_GAP = 7 * DAY
# The cadence at a gap is judged from this many gaps on either side of it.
NEIGHBOURS = 72
# A longer step between two frames is an outage, and never a cadence.
LONGEST_MINUTES = 180


def cadences(times: Times, *, usual_minutes: Sequence[int] = (10,)) -> Times:
    """The cadence in seconds that holds after each of the sorted, distinct `times`.

    Each gap takes the commonest step among its neighbours that divides it, so a change from 10 to
    6 minutes is followed at once and a few lost frames change nothing. A step must occur three
    times to count, unless it is one of the profile's `usual_minutes`. A multiple of those counts a
    quarter, as lost frames would look the same.
    """
    if len(times) < 2:
        return np.full(len(times), usual_minutes[0] * MINUTE, np.int64)
    gaps = np.maximum(np.rint(np.diff(times) / MINUTE).astype(np.int64), 1)
    values, counts = np.unique(gaps[gaps <= LONGEST_MINUTES], return_counts=True)
    steps = dict.fromkeys([*usual_minutes, *values[counts >= 3].tolist()])
    position = np.arange(len(gaps))
    low = np.maximum(position - NEIGHBOURS, 0)
    high = np.minimum(position + NEIGHBOURS + 1, len(gaps))

    best, best_score = np.zeros_like(gaps), np.full(len(gaps), -1.0)
    for step in steps:
        total = np.concatenate([[0], np.cumsum(gaps == step)])
        near = total[high] - total[low]
        discount = 4 if any(step % usual == 0 for usual in usual_minutes) else 1
        weight = near if step in usual_minutes else np.where(near >= 3, near / discount, -1)
        # A step that divides the gap, and occurs near it, beats every step that does not.
        divides = gaps % step == 0
        score = weight + np.where(weight > 0, 1e6, 0.5) * divides
        best = np.where(score > best_score, step, best)
        best_score = np.maximum(score, best_score)
    return np.append(best, best[-1]) * MINUTE


def missing_times(times: Times, cadence: Times, *, longest_gap: int = LONG_GAP) -> Times:
    """The times that the cadence expects between `times`, in gaps up to `longest_gap` seconds."""
    gaps, steps = np.diff(times), cadence[:-1]
    lacking = np.maximum((gaps + steps // 2 - 1) // steps - 1, 0) * (gaps <= longest_gap)
    number = np.arange(lacking.sum()) - np.repeat(np.cumsum(lacking) - lacking, lacking) + 1
    return np.repeat(times[:-1], lacking) + number * np.repeat(steps, lacking)


def long_gaps(times: Times) -> list[tuple[int, int]]:
    """The frames on either side of each gap of over seven days."""
    return [(int(times[i]), int(times[i + 1])) for i in np.flatnonzero(np.diff(times) > LONG_GAP)]
