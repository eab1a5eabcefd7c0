"""Which samples share their weather, and so are resampled together for an interval."""

import numpy as np

from db.support.intervals import group_sums, resampled

FEWEST_DAYS = 5


def resampled_days(sums: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(samples, ...) -> (draws, ...): totals over days drawn with replacement.

    With under five days, times are drawn instead, and the intervals are then too narrow.
    """
    return resampled(group_sums(sums, times.astype("datetime64[D]") if by_day(times) else times))


def by_day(times: np.ndarray) -> bool:
    return len(np.unique(times.astype("datetime64[D]"))) >= FEWEST_DAYS
