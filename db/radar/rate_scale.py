"""The one scale of levels on which all numeric radar is stored.

A level's rate is the best estimate of the values that it stands for, not their lower bound. From
0.1 to 300 mm/h it is within 3% of each. The rates are round numbers, so that the values which
agencies store most often, such as 0.1 mm/h or 0.01 mm in five minutes, are kept exactly.

Each usual threshold has a level to itself, so a value is below, at or above a threshold just as it
was in its file.
"""

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Floats

THRESHOLDS_MM_H = (0.1, 0.5, 1, 2, 5, 10)
PRECISION = (
    "Each rate is a best estimate, within 3% of the source from 0.1 to 300 mm/h. None has crossed "
    "0.1, 0.5, 1, 2, 5 or 10 mm/h."
)
# Less is dry: it is about -30 dBZ, where the scales of reflectivity begin.
WEAKEST_ECHO_MM_H = 0.0005
# Rounding leaves tiny negative rates. Lower ones, and absurdly high ones, are codes for no data.
LOWEST_MM_H, HIGHEST_MM_H = -0.01, 1e6
# A float32 that was meant to be 0.1 may be this much off, as a share.
_ROUNDING = 1e-6

# fmt: off
_DECADE = (
    1, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.35, 1.4, 1.45, 1.5, 1.55, 1.6, 1.65, 1.7, 1.75, 1.8, 1.9,
    2, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6, 2.7, 2.8, 2.9, 3, 3.15, 3.3, 3.45, 3.6, 3.8,
    4, 4.2, 4.35, 4.5, 4.65, 4.8, 5, 5.25, 5.5, 5.75, 6, 6.3, 6.6, 7, 7.2, 7.5, 7.75,
    8, 8.4, 8.7, 9, 9.3, 9.6,
)
_WEAK = (
    0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.012, 0.015, 0.02, 0.024, 0.027, 0.03,
    0.036, 0.04, 0.045, 0.05, 0.055, 0.06, 0.065, 0.07, 0.075, 0.08, 0.085, 0.09, 0.094,
)
_EXTREME = (315, 360, 400, 450, 500, 570, 650, 750, 870, 1000, 1200, 1500, 2000, 3000, 10_000)
# fmt: on

RATES = tuple(
    sorted(
        float(f"{rate:.4g}")
        for rate in (
            *_WEAK,
            *(step * ten for ten in (0.1, 1, 10, 100) for step in _DECADE if step * ten <= 300),
            *(threshold * beside for threshold in THRESHOLDS_MM_H for beside in (0.985, 1.015)),
            *_EXTREME,
        )
    )
)


def _lowest_rates() -> Floats:
    """Where each level begins: halfway from the one below, but closely around each threshold."""
    rates = np.array(RATES)
    lowest = np.append(WEAKEST_ECHO_MM_H, (rates[:-1] + rates[1:]) / 2)
    for threshold in THRESHOLDS_MM_H:
        at = RATES.index(threshold)
        lowest[at : at + 2] = threshold * (1 - _ROUNDING), threshold * (1 + _ROUNDING)
    return lowest


_LOWEST_RATES = _lowest_rates()


def levels_of_rates(rates: Floats) -> Levels:
    """The level of each rate in mm/h. NaN and impossible rates are hidden."""
    levels = np.searchsorted(_LOWEST_RATES, rates, "right").astype(np.uint8)
    levels[~((rates >= LOWEST_MM_H) & (rates < HIGHEST_MM_H))] = HIDDEN
    return levels
