"""Dividing days among folds. Frames minutes apart are near copies, so a day is never split."""

import numpy as np
from numpy.random import Generator

from db.support.arrays import Array, Bools, Ints
from db.support.times import DAY
from phantomnet.data.points import dates, site_days

FOLDS = 5
# In place of a fold: a day that all members were trained on, and one that none was.
NEVER_HELD_OUT, UNSEEN = -1, -2
MANY_DAYS = 20

DayFolds = dict[str, dict[str, int]]
"""By site and then date, the fold of each day that a model learnt from."""


def deal_days(
    sites: Array, times: Ints, phantom: Bools, *, rng: Generator, held_out: int = FOLDS
) -> DayFolds:
    """Give the day of each label a fold.

    With many days, a day has the same fold at all sites, as neighbours share their weather.
    """
    days, at_site = times // DAY, site_days(sites, times)
    groups = days if len(np.unique(days)) >= MANY_DAYS else at_site
    folds = deal_folds(groups, phantom, rng=rng, held_out=held_out)
    first, dealt = np.unique(at_site, return_index=True)[1], DayFolds()
    for site, date, fold in zip(sites[first], dates(times[first]), folds[first], strict=True):
        dealt.setdefault(site, {})[date] = int(fold)
    return dealt


def folds_of(days: DayFolds, sites: Array, times: Ints) -> Ints:
    """The fold of each site and time; UNSEEN on a day that is not among `days`."""
    pairs = zip(sites.tolist(), dates(times), strict=True)
    return np.array([days.get(site, {}).get(date, UNSEEN) for site, date in pairs], int)


def deal_folds(groups: Ints, phantom: Bools, *, rng: Generator, held_out: int = FOLDS) -> Ints:
    """The fold of each label: 0 to `held_out` - 1, or NEVER_HELD_OUT.

    A group's labels share a fold, and each fold gets about a fifth of each class. A fold is not
    held out if that would leave less than a tenth of a class to learn from. The folds that are
    the best tests, with most of the rarer class, come first.
    """
    _, group = np.unique(groups, return_inverse=True)
    shares = np.stack(
        [np.bincount(group, side) / max(side.sum(), 1) for side in (phantom, ~phantom)], 1
    )
    loads, fold_of = np.zeros((FOLDS, 2)), np.zeros(len(shares), int)
    for index in np.argsort(-shares.sum(1) * rng.uniform(0.7, 1.3, len(shares))):
        fold_of[index] = (loads @ shares[index] + 1e-6 * loads.sum(1)).argmin()
        loads[fold_of[index]] += shares[index]

    usable = np.flatnonzero((loads.max(1) > 0) & (loads.max(1) <= 0.9))
    fitness = loads[usable].min(1) - 0.5 * loads[usable].max(1)
    chosen = usable[np.argsort(-fitness, kind="stable")][:held_out]
    number = np.full(FOLDS, NEVER_HELD_OUT)
    number[chosen] = range(len(chosen))
    return number[fold_of[group]]
