"""Where raincheck cuts its samples into splits. The rules of splitting are `db.support.splits`."""

import numpy as np

from db.support.splits import Ranges, assign, ranges_from_cuts
from db.support.times import DAY


def assign_splits(
    times: np.ndarray, *, before: np.timedelta64, after: np.timedelta64, ranges: Ranges
) -> np.ndarray:
    """Each time's index in SPLITS, or -1 for none. A sample reads from `before` it to `after` it.

    With no `ranges`, the sorted times are cut 60/20/20, at midnights if that leaves no split under
    half its share.
    """
    first, last = (t.astype("datetime64[s]").astype(int) for t in (times - before, times + after))
    if ranges:
        return assign(first, last, ranges)
    count = len(times)
    cuts = first[[count * 6 // 10, count * 8 // 10]]
    # In a short period, the samples that are lost at each cut could be all of validation's.
    lost = int((first < last[0]).sum())
    fifth = max((count - 2 * lost) // 5, 1)
    spaced = first[np.maximum([count - 2 * fifth - lost, count - fifth], 0)]
    choices = [((cuts + DAY // 2) // DAY * DAY, count / 10), (cuts, 0), (spaced, 0)]
    return assign(first, last, ranges_from_cuts(first, last, choices))
