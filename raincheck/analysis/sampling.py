"""Intervals over whole days, and when a run may stop before its last sample.

A run looks at its verdicts each time that its samples have doubled. It stops early only on
99.9% intervals, and uses 95% ones at its last look, so all the early looks together add under
one point to the 5% of intervals that miss (the rule of Haybittle and Peto).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from db.support.intervals import CONFIDENCE, group_sums, resampled

FEWEST_DAYS = 5
EARLY_CONFIDENCE = 0.999


def by_day(times: np.ndarray) -> bool:
    return len(np.unique(times.astype("datetime64[D]"))) >= FEWEST_DAYS


def resampled_days(sums: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(samples, ...) -> (draws, ...): totals over days drawn with replacement.

    Samples of one day share their weather, so they go in or stay out together. With under five
    days, times are drawn instead, and the intervals are then too narrow.
    """
    return resampled(group_sums(sums, _groups(times)))


def score_draws(
    score: Callable[[np.ndarray], np.ndarray], sums: np.ndarray, times: np.ndarray, *, early: bool
) -> np.ndarray:
    """`score` of each resampled total; it takes and returns a leading axis of draws.

    At an `early` look the draws are spread about the estimate until their middle 95% is a 99.9%
    interval, by Student's t on the number of days.
    """
    draws = score(resampled_days(sums, times))
    groups = len(np.unique(_groups(times)))
    if not early or groups < 2:
        return draws
    wider = stdtrit(groups - 1, (1 + EARLY_CONFIDENCE) / 2) / ndtri((1 + CONFIDENCE) / 2)
    estimate = score(sums.sum(0, keepdims=True))
    return estimate + (draws - estimate) * wider * np.sqrt(groups / (groups - 1))


def is_sure(agreeing: np.ndarray) -> bool:
    """Whether 95% of the draws give the estimate's verdict. `agreeing` says which do."""
    return bool(agreeing.mean() >= CONFIDENCE)


def how_it_ended(used: int, available: int, *, asked: bool, settled: bool) -> str:
    """Why a run took no more samples: all, asked, settled or limit."""
    return "all" if used == available else "asked" if asked else "settled" if settled else "limit"


def _groups(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[D]") if by_day(times) else times
