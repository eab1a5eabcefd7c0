"""Strong echo that may be clutter: it stands alone, or keeps returning to one place.

These rules only choose candidates to ask a person about. They erase nothing.
"""

import numpy as np

from db.radar.levels import HIDDEN, Levels, highest_level
from db.radar.places import Place
from db.support.arrays import Bools, Ints
from db.support.times import DAY

REACH = 10
MOST_STRONG_NEIGHBOURS = 10
MOST_WET_SHARE = 0.1
SPIKE_LEVELS = 3

PERIOD = 30 * DAY
LEAST_DAYS, DAY_SHARE = 4, 0.6
LEAST_FRAMES, FRAME_SHARE = 100, 0.3
EPISODES_A_DAY = 12


def is_isolated(levels: Levels, place: Place, *, weak_level: int) -> bool:
    """Whether the echo at `place` stands alone.

    That takes hardly any echo above `weak_level` within REACH pixels. The area must also be nearly
    dry, or else the place must be SPIKE_LEVELS stronger than weak echo.
    """
    top, left = max(place.row - REACH, 0), max(place.col - REACH, 0)
    reach = place.size + REACH
    around = levels[top : place.row + reach, left : place.col + reach].copy()
    around[Place(place.row - top, place.col - left, place.size).slices] = HIDDEN
    seen = around[around != HIDDEN]
    if np.count_nonzero(seen > weak_level) > MOST_STRONG_NEIGHBOURS:
        return False
    spike = highest_level(levels[place.slices].tobytes()) >= weak_level + SPIKE_LEVELS
    return spike or bool(np.count_nonzero(seen) <= MOST_WET_SHARE * len(seen))


def keeps_returning(place: Ints, episode: Ints, time: Ints, frame_times: Ints) -> Bools:
    """Which strong candidates of one series lie where strong echo is more frequent than rain is.

    That is, within a 30-day period, on most days or in 30% of the frames; or in twelve separate
    episodes of one day. `frame_times` are the sorted times of all the series' frames.
    """
    day, period = time // DAY, time // PERIOD
    in_period, in_day = _pairs(place, period), _pairs(place, day)
    frames = _count_of(frame_times // PERIOD, period)
    days = _count_of(np.unique(frame_times // DAY) * DAY // PERIOD, period)
    return (
        (_distinct(in_period, day) >= np.maximum(LEAST_DAYS, DAY_SHARE * days))
        | ((frames >= LEAST_FRAMES) & (np.bincount(in_period)[in_period] >= FRAME_SHARE * frames))
        | (_distinct(in_day, episode) >= EPISODES_A_DAY)
    )


def _pairs(first: Ints, second: Ints) -> Ints:
    """A number from 0 for each distinct pair."""
    return np.unique((first << 32) + second, return_inverse=True)[1]


def _distinct(group: Ints, value: Ints) -> Ints:
    """For each entry, how many different values its group has."""
    firsts = np.unique((group << 32) + value, return_index=True)[1]
    return np.bincount(group[firsts])[group]


def _count_of(ordered: Ints, wanted: Ints) -> Ints:
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")
