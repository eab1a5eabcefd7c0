"""Splits by time, so that no moment serves two."""

from itertools import pairwise

import numpy as np

from db.support.errors import UserError, argument
from raincheck.data.periods import HOUR, SECOND, Range

SPLITS = ("train", "validation", "holdout")


def assign_splits(
    times: np.ndarray,
    *,
    before: np.timedelta64,
    after: np.timedelta64,
    ranges: dict[str, Range],
) -> np.ndarray:
    """Each time's index in SPLITS, or -1 for none.

    A sample reads from `before` its time to `after` it, and belongs to a split only if all of
    that does, so no moment serves two. With no `ranges`, the sorted times are cut 60/20/20, at
    midnights if that leaves no split under half its share.
    """

    def within(chosen: dict[str, Range]) -> np.ndarray:
        splits = np.full(len(times), -1, np.int8)
        for name, (first, last) in chosen.items():
            splits[(times - before >= first) & (times + after <= last)] = SPLITS.index(name)
        return splits

    if ranges:
        _check_apart(ranges)
        return within(ranges)
    cuts = times[[len(times) * 6 // 10, len(times) * 8 // 10]] - before
    midnights = (cuts + 12 * HOUR).astype("datetime64[D]").astype("datetime64[s]")
    for edges, least in (
        (midnights, 0.1 * len(times)),
        (cuts, 0),
        (_cuts_of_a_short_period(times, before + after) - before, 0),
    ):
        starts = [times[0] - before, *edges]
        ends = [*(edges - SECOND), times[-1] + after]
        splits = within(dict(zip(SPLITS, zip(starts, ends, strict=True), strict=True)))
        if all((splits == index).sum() > least for index in range(len(SPLITS))):
            return splits
    raise UserError(
        f"{len(times)} times from {times[0]} to {times[-1]} are too few for three splits that "
        f"share no moment. Add more data, shorten the lead or the history, or "
        f"name the splits you want with {argument('train')}."
    )


def _cuts_of_a_short_period(times: np.ndarray, span: np.timedelta64) -> np.ndarray:
    """Where the times that each cut costs would otherwise use up the whole validation split."""
    lost = int((times < times[0] + span).sum())
    fifth = max((len(times) - 2 * lost) // 5, 1)
    return times[np.maximum([len(times) - 2 * fifth - lost, len(times) - fifth], 0)]


def _check_apart(ranges: dict[str, Range]) -> None:
    ordered = sorted(ranges, key=ranges.__getitem__)
    for earlier, later in pairwise(ordered):
        if ranges[earlier][1] >= ranges[later][0]:
            raise UserError(
                f"{argument(earlier)} and {argument(later)} overlap. Both ends count as inside."
            )
