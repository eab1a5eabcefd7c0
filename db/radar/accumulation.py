"""From rates to amounts: what a level is worth, and how much of a period each frame stands for."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from db.radar.cadence import Times
from db.radar.levels import rate_table
from db.radar.series import Series
from db.support.arrays import Floats
from db.support.times import MINUTE

# A step of up to this many cadences is a late frame. A longer one has a frame missing.
LATEST_STEP = 1.5
# So many equal steps in a row, of up to this length, are a slower cadence and not lost frames.
STEADY_STEPS, SLOWEST_STEADY_STEP = 3, 30 * MINUTE


def class_estimates(lowest_rates: Sequence[float] | Floats) -> Floats:
    """The mean rate to expect in each class of a legend, given the rates at which they begin.

    It is the geometric mean of the class's two ends. Weak rain is commoner than strong, so the
    midpoint would be too high; docs/methods/totals.md compares the choices. The top class has no
    upper end, and is taken to span the same factor as the one before it.
    """
    low = np.asarray(lowest_rates, float)
    top_factor = low[-1] / low[-2] if len(low) > 1 and low[-2] > 0 else 2
    high = np.append(low[1:], low[-1] * top_factor)
    return np.sqrt(np.where(low > 0, low, high / 10) * high)


@lru_cache(64)
def best_rates(series: Series, colours: int = 0) -> Floats:
    """(256,): the best estimate of each level's rate. Dry is 0 and hidden is NaN.

    `colours` is the size of a picture's legend. One with fewer colours has wider classes.
    """
    lowest = rate_table(series.scale.rates)
    if series.estimates:
        return lowest
    table = rate_table(class_estimates(series.scale.rates).tolist())
    for legend in series.profile.legends:
        if len(legend.colours) == colours:
            levels = sorted(set(legend.level_of.values()))
            table[levels] = class_estimates(lowest[levels])
    return table


def nearest_minute(seconds: Times) -> Times:
    return (seconds + MINUTE // 2) // MINUTE * MINUTE


def frame_intervals(
    times: Times, cadence: Times, period_minutes: int | None
) -> tuple[Times, Times]:
    """The start and end of the time that each frame stands for, to the nearest minute.

    A mean over `period_minutes` stands for that period, which ends at its time. A rate holds until
    the next frame, but never across a missing one: `cadence` is the step expected after each.
    """
    times = nearest_minute(times)
    if period_minutes:
        return times - period_minutes * MINUTE, times
    steps = np.diff(times, append=np.iinfo(np.int64).max)
    run = np.cumsum(np.diff(steps, prepend=-1) != 0)
    steady = (np.bincount(run)[run] >= STEADY_STEPS) & (steps <= SLOWEST_STEADY_STEP)
    # A frame that ends a steady run, before a gap or as the last of all, keeps the run's step.
    cadence = np.where(np.roll(steady, 1), np.roll(steps, 1), cadence)
    return times, times + np.where(steady | (steps <= LATEST_STEP * cadence), steps, cadence)


def seconds_in_periods(frames: tuple[Times, Times], periods: tuple[Times, Times]) -> csr_array:
    """(periods, frames): the seconds of each period that each frame stands for.

    Both are given as starts and ends, and the frames are in order. No second counts twice. Where
    frames overlap, as hourly amounts that come every ten minutes do, a period takes only one chain
    of frames that follow each other: the chain with the most time in frames that lie wholly in it.
    """
    (frame_start, frame_end), (start, end) = frames, periods
    first = np.searchsorted(frame_end, start, "right")
    counts = np.maximum(np.searchsorted(frame_start, end) - first, 0)
    rows = np.append(0, np.cumsum(counts))
    period = np.repeat(np.arange(len(start)), counts)
    frame = np.arange(rows[-1]) - rows[period] + first[period]
    begins, ends = frame_start[frame], frame_end[frame]
    seconds = np.minimum(ends, end[period]) - np.maximum(begins, start[period])
    if (frame_start[1:] < frame_end[:-1]).any():
        for own in (slice(*two) for two in pairwise(rows.tolist()) if two[1] > two[0]):
            length = ends[own] - begins[own]
            chain = np.unique(ends[own] % length, return_inverse=True)[1]
            whole = np.bincount(chain, seconds[own] * (seconds[own] == length))
            seconds[own] *= chain == np.lexsort((np.bincount(chain, seconds[own]), whole))[-1]
    weights = csr_array((seconds, frame, rows), shape=(len(start), len(frame_start)))
    weights.eliminate_zeros()
    return weights
