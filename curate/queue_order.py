"""The order in which candidates are offered: the doubtful first, spread out, some at random."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from db.support.arrays import Array, Bools, Floats, Ints

RANDOM_SHARE = 0.1

# To spread the questions out, a candidate's worth is divided by (1 + k) ** power for each of its
# episode, day and month, where k others of that group are labelled or ahead of it in the queue.
EPISODE_POWER, DAY_POWER, MONTH_POWER = 2.0, 1.0, 0.5
LEAST_DOUBT = 1e-4
# With no model yet, the worth on a day that gave the scarcer answer is multiplied by this.
SCARCE_DAY_WORTH = 8


class Order(NamedTuple):
    """Indices of the unlabelled candidates, first to last, and which of those are random picks."""

    indices: Ints
    sampled: Bools


def queue_order(
    probability: Array | None,
    episode: Ints,
    day: Ints,
    time: Ints,
    labelled: Bools,
    *,
    answer: Ints | None = None,
    ids: Ints | None = None,
    threshold: float = 0.5,
    random_share: float = RANDOM_SHARE,
    seed: int = 0,
) -> Order:
    """Order candidates, given as arrays of one length, by what a label would teach.

    `probability` is the model's, NaN where it has none, and None with no model. `episode` and `day`
    are group numbers; `time` is in seconds and gives the season.

    `answer` is 1 where people said phantom, -1 where they said rain, else 0. A first model needs
    both, so with no model yet, days that gave the scarcer answer come up more often.

    Whether a candidate is a random pick depends only on its entry of `ids` (by default its index)
    and on `seed`. The picks come in random order, so those answered so far are a fair sample
    however often the rest is reordered.
    """
    ids = np.arange(len(labelled)) if ids is None else ids
    draw = fixed_random(ids, seed)
    picked = ~labelled & (draw < random_share)
    at_random = np.flatnonzero(picked)[np.argsort(draw[picked])]

    rest = np.flatnonzero(~labelled & ~picked)
    rest = rest[np.argsort(draw[rest])]  # Ties fall at random.
    worth = np.ones(len(rest)) if probability is None else doubt(probability[rest], threshold)
    scarce = np.zeros(len(labelled), bool)
    if probability is None and answer is not None and answer.sum():
        scarce = answer == -np.sign(answer.sum())
        of_day = np.unique(day, return_inverse=True)[1]
        worth *= np.where(np.bincount(of_day, scarce)[of_day[rest]] > 0, SCARCE_DAY_WORTH, 1)
    for groups, power, counted in (
        (episode, EPISODE_POWER, labelled),
        (day, DAY_POWER, labelled & ~scarce),
        (months(time), MONTH_POWER, labelled & ~scarce),
    ):
        group = np.unique(groups, return_inverse=True)[1]
        done = np.bincount(group, counted)
        worth = worth / (1 + done[group[rest]] + rank_within(group[rest], worth)) ** power
    by_worth = rest[np.argsort(-worth, kind="stable")]

    index = interleave([(by_worth, 1 - random_share), (at_random, random_share)])
    return Order(index, picked[index])


def months(time: Ints) -> Ints:
    return time.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12


def doubt(probability: Array, threshold: float) -> Floats:
    """How unsure the model is: 1 at its threshold or with no verdict, and near 0 if it is certain.

    It is exp(-d), where d is the distance from the threshold in log-odds.
    """
    for_, against = probability * (1 - threshold), (1 - probability) * threshold
    ratio = np.minimum(for_, against) / np.maximum(np.maximum(for_, against), 1e-30)
    return np.nan_to_num(ratio, nan=1.0) + LEAST_DOUBT


def fixed_random(ids: Ints, seed: int) -> Floats:
    """For each id a number in [0, 1) that looks random and never changes (SplitMix64)."""
    bits = ids.astype(np.uint64) + np.uint64((seed * 0xD1B54A32D192ED03 + 1) % 2**64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def rank_within(group: Ints, worth: Array) -> Ints:
    """How many of its own group come before each entry, in order of falling `worth`."""
    order = np.lexsort((-worth, group))
    grouped = group[order]
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return rank


def interleave(lanes: Sequence[tuple[Ints, float]]) -> Ints:
    """Merge lists of indices. Each keeps its order, and gets its share of places while it lasts."""
    turns = [(np.arange(len(lane)) + 0.5) / max(share, 1e-9) for lane, share in lanes]
    merged = np.concatenate([lane for lane, _ in lanes])
    return merged[np.argsort(np.concatenate(turns), kind="stable")]
