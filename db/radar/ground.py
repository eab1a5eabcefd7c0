"""Bad ground: what no radar sees, and hot spots that read too high even inside rain.

Both show in counts over many frames. The counts of days add up, so each day is read only once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from db.radar.levels import HIDDEN, Levels, rate_table
from db.radar.series import Series
from db.support.arrays import Array, Bools
from db.support.times import MINUTE

# One frame in this long is counted.
SAMPLE_SECONDS = 15 * MINUTE
# Rates are counted in bytes, as whole steps of this size. That caps them, so hail decides nothing.
STEP_MM_H = 0.25
# A pixel is inside rain if a square this wide that holds it has echo all over.
RAIN_KM = 5
# A day is wet at a pixel if such a square had this rate, which birds and insects seldom reach.
WET_MM_H = 1

# Ground is called blind only once this share of the map has had so many wet days.
WET_SHARE, WET_DAYS = 0.4, 6
# Blind ground holds a square this wide, and has rain on so many days within reach of its edge.
BLIND_KM, EDGE_KM, EDGE_WET_DAYS = 10, 20, 2
# A stray echo is allowed on blind ground for every so many wet days of ordinary ground.
WET_DAYS_PER_STRAY = 10

# A hot spot has this many times the rate around it in at least this number and this share of its
# frames inside rain, and also this many times the total of the ground within reach.
HOT_FACTOR, HOT_FRAMES, HOT_SHARE, HOT_REACH_KM = 3, 10, 0.25, 7


class Counts(NamedTuple):
    """For each pixel of the map: the days on which it was visible, lit and wet; its frames inside
    rain, and those of them in which it stood out; and the sum of its rates, in steps.
    """

    seen_days: Array
    lit_days: Array
    wet_days: Array
    in_rain: Array
    hot: Array
    total: Array


@dataclass(frozen=True, eq=False)
class Era:
    """The bad ground of the days `first` to `last` since 1970, as arrays of the whole picture.

    Unless it had `enough_rain`, no ground is called blind.
    """

    first: int
    last: int
    enough_rain: bool
    blind: Bools
    hot: Bools


class Ground:
    """The judge of one series' ground. Counts are passed as one array, (6, rows, cols)."""

    def __init__(self, series: Series) -> None:
        self._picture, self._area = series.picture, series.picture.area.slices
        self._observed = ~series.picture.unobserved()[self._area]
        self.counts_shape = len(Counts._fields), *self._observed.shape
        # A hidden pixel gets the top value, so that it never ends the rain around it.
        steps = np.ceil(rate_table(series.scale.rates) / STEP_MM_H).clip(max=HIDDEN - 1)
        self._steps = np.nan_to_num(steps, nan=HIDDEN).astype(np.uint8)

    def count_day(self, grids: Iterable[Levels]) -> Array:
        """The counts of one day's sample of frames, as uint16."""
        square, shape = self._square(RAIN_KM), self._observed.shape
        seen, lit, wettest, in_rain, hot = np.zeros((5, *shape), np.uint8)
        total = np.zeros(shape, np.uint16)
        for levels in grids:
            steps = cv2.LUT(levels[self._area], self._steps)
            visible = cv2.compare(steps, HIDDEN, cv2.CMP_NE)
            around = cv2.morphologyEx(steps, cv2.MORPH_OPEN, square) & visible
            steps &= visible
            raining = around > 0
            seen |= visible
            lit |= steps
            np.maximum(wettest, around, out=wettest)
            in_rain += raining.view(np.uint8)
            hot += (raining & (steps // HOT_FACTOR >= around)).view(np.uint8)
            total += steps
        wet = wettest >= WET_MM_H / STEP_MM_H
        return np.array(Counts(seen > 0, lit > 0, wet, in_rain, hot, total), np.uint16)

    def has_enough_rain(self, sums: Array) -> bool:
        return self._usual_wet_days(Counts(*sums)) >= WET_DAYS

    def judge(self, first: int, last: int, sums: Array) -> Era:
        counts, enough = Counts(*sums), self.has_enough_rain(sums)
        blind, hot = np.zeros((2, *self._picture.shape), bool)
        if enough:
            blind[self._area] = self._blind(counts)
        hot[self._area] = self._hot(counts)
        return Era(first, last, enough, blind, hot)

    def _visible(self, counts: Counts) -> Bools:
        return self._observed & (2 * counts.seen_days > counts.seen_days.max())

    def _usual_wet_days(self, counts: Counts) -> int:
        days = counts.wet_days[self._visible(counts)]
        return int(np.quantile(days, 1 - WET_SHARE)) if len(days) else 0

    def _blind(self, counts: Counts) -> Bools:
        """Wide ground with no echo, although it rained again and again just beside it.

        Ground that is only dry, as in the lee of mountains, has little rain at its edge too.
        """
        visible = self._visible(counts)
        dark = visible & (counts.lit_days <= self._usual_wet_days(counts) // WET_DAYS_PER_STRAY)
        # Thin overlays must not cut a zone into pieces.
        joined = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        joined = (dark | (joined > 0) & ~visible).view(np.uint8)
        _, zones = cv2.connectedComponents(joined, connectivity=4)
        wide = cv2.erode(joined, self._square(BLIND_KM), borderValue=0) > 0
        blind = np.zeros_like(dark)
        for number in np.unique(zones[wide]):
            zone = zones == number
            edge = (
                (cv2.dilate(zone.view(np.uint8), self._square(2 * EDGE_KM)) > 0) & visible & ~dark
            )
            if edge.any() and np.median(counts.wet_days[edge]) >= EDGE_WET_DAYS:
                blind |= zone & dark
        return blind

    def _hot(self, counts: Counts) -> Bools:
        """A storm that stands still makes a peak too, but not one that outlasts the rain's changes.

        Clutter that rain drowns out is left to the cleaning, since its pixels measure rain rightly.
        """
        often = counts.hot >= np.maximum(HOT_FRAMES, HOT_SHARE * counts.in_rain)
        lit = self._visible(counts) & (counts.lit_days > 0)
        reach, hot = len(self._square(2 * HOT_REACH_KM)) // 2, np.zeros_like(lit)
        for row, col in np.argwhere(often & lit).tolist():
            near = tuple(slice(max(at - reach, 0), at + reach + 1) for at in (row, col))
            usual = np.median(counts.total[near][lit[near]])
            hot[row, col] = counts.total[row, col] >= HOT_FACTOR * usual
        return hot

    def _square(self, km: float) -> Levels:
        side = 2 * max(1, round((km / self._picture.km_per_pixel - 1) / 2)) + 1
        return np.ones((side, side), np.uint8)
