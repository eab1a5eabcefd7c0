"""How well radar totals agree with gauges. Sums come first, so that they can be resampled."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from db.store.gauges import Readings, Station
from db.support.arrays import Array, Floats, Ints
from db.support.grids.geometry import EARTH_RADIUS_M
from db.support.intervals import Estimate, estimates, resampled
from db.support.scores import ratio

# Dew puts up to 0.2 mm in a gauge, so a period is wet only from a little more.
WET_MM = 0.25
KEYS_AT_A_TIME = 64

NEIGHBOURS, NEIGHBOURS_WITHIN_KM = 5, 50
# A station is judged only with this many readings, and this much rain at it or around it.
FEWEST_READINGS, LEAST_RAIN_MM = 5, 20
# It disagrees if its sum is this many times too high or low, or its correlation is below the first
# of these while its neighbours and the radar reach the second with each other.
FAR_OFF, POOR_CORRELATION, GOOD_CORRELATION = 3, 0.3, 0.6


@dataclass(frozen=True)
class Agreement:
    """Radar against gauges in `pairs` readings, with 95% intervals.

    `bias` is the radar's sum over the gauges'. `correlation` is Pearson's. `wet_or_dry` is the
    share of pairs in which both have 0.25 mm or more, or both have less.
    """

    pairs: int
    gauge_mm: float
    radar_mm: float
    bias: Estimate
    correlation: Estimate
    wet_or_dry: Estimate


def terms(gauge: Floats, radar: Floats) -> Floats:
    """(pairs, 7): what is added up for the scores."""
    same = (gauge >= WET_MM) == (radar >= WET_MM)
    return np.column_stack([gauge * 0 + 1, gauge, radar, gauge**2, radar**2, gauge * radar, same])


def correlation(sums: Floats) -> Floats:
    """From (..., 7) sums of `terms`. It is NaN where either side never changes."""
    n, g, r, gg, rr, gr, _ = np.moveaxis(sums, -1, 0)
    spreads = [
        np.where(n * two > one**2 * (1 + 1e-9), n * two - one**2, 0)
        for one, two in ((g, gg), (r, rr))
    ]
    return ratio(n * gr - g * r, np.sqrt(spreads[0] * spreads[1]))


def _scores(sums: Floats) -> list[Floats]:
    return [ratio(sums[..., 2], sums[..., 1]), correlation(sums), ratio(sums[..., 6], sums[..., 0])]


def agreements(gauge: Floats, radar: Floats, keys: Array, groups: Ints) -> dict[int, Agreement]:
    """The scores of the pairs of each key. Whole `groups`, numbered from 0, are resampled."""
    (distinct, key), values, found = np.unique(keys, return_inverse=True), terms(gauge, radar), {}
    for first in range(0, len(distinct), KEYS_AT_A_TIME):
        some = distinct[first : first + KEYS_AT_A_TIME]
        own, sums = (
            (key >= first) & (key < first + len(some)),
            np.zeros((groups.max() + 1, len(some), 7)),
        )
        np.add.at(sums, (groups[own], key[own] - first), values[own])
        total, drawn = sums.sum(axis=0), resampled(sums)
        drawn[:, np.count_nonzero(sums[..., 0], axis=0) < 2] = (
            np.nan
        )  # One group gives no interval.
        scores = map(estimates, _scores(total), _scores(drawn))
        for name, (n, g, r), *three in zip(
            some.tolist(), total[:, :3].tolist(), *scores, strict=True
        ):
            found[name] = Agreement(round(n), round(g, 3), round(r, 3), *three)
    return found


def suspect_stations(stations: list[Station], pairs: Readings, radar: Floats) -> dict[int, str]:
    """The stations that disagree both with their neighbours and with the radar, and how.

    The radar is first scaled to the gauges as a whole, as it may itself be far off.
    """
    order = np.lexsort((pairs.end, pairs.station))
    present, firsts = np.unique(pairs.station[order], return_index=True)
    rows = np.split(order, firsts[1:])
    lat, lon = np.radians([stations[at][1:] for at in present]).T
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    reach = 1000 * NEIGHBOURS_WITHIN_KM / EARTH_RADIUS_M
    nearest = KDTree(points).query(points, NEIGHBOURS + 1, distance_upper_bound=reach)[1]
    scaled, found = radar * np.nan_to_num(ratio(pairs.rain_mm.sum(), radar.sum())), {}
    for at, own in enumerate(rows):
        others = [rows[one] for one in nearest[at] if one != at and one < len(rows)]
        around = np.full((len(others), len(own)), np.nan)
        for amounts, other in zip(around, others, strict=True):
            theirs = other[
                np.searchsorted(pairs.end[other], pairs.end[own]).clip(max=len(other) - 1)
            ]
            same = (pairs.end[theirs] == pairs.end[own]) & (pairs.start[theirs] == pairs.start[own])
            amounts[same] = pairs.rain_mm[theirs[same]]
        shared = np.isfinite(around).sum(axis=0) >= 2
        if shared.sum() >= FEWEST_READINGS:
            neighbours = np.nanmedian(around[:, shared], axis=0)
            if how := _disagreement(pairs.rain_mm[own[shared]], neighbours, scaled[own[shared]]):
                found[int(present[at])] = how
    return found


def _disagreement(gauge: Floats, neighbours: Floats, radar: Floats) -> str | None:
    own, (low, high) = gauge.sum(), sorted([neighbours.sum(), radar.sum()])
    if own > max(FAR_OFF * high, LEAST_RAIN_MM) or low > max(FAR_OFF * own, LEAST_RAIN_MM):
        return (
            f"it has {own:,.0f} mm, where its neighbours have {neighbours.sum():,.0f} mm and the "
            f"adjusted radar {radar.sum():,.0f} mm"
        )
    two_each = (gauge, neighbours), (gauge, radar), (neighbours, radar)
    *ours, theirs = (float(correlation(terms(*two).sum(axis=0))) for two in two_each)
    if low > LEAST_RAIN_MM and max(ours) < POOR_CORRELATION and theirs > GOOD_CORRELATION:
        return (
            f"its rain comes at other times: it correlates at {ours[0]:.2f} with its neighbours "
            f"and at {ours[1]:.2f} with the radar"
        )
    return None
