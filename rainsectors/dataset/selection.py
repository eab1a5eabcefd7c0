"""Which windows go into which split, and why the others are left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from db.radar.cadence import Times
from db.support.arrays import Array, Bools
from rainsectors.dataset.files import WINDOW
from rainsectors.dataset.outcomes import Outcomes, in_hours_after
from rainsectors.dataset.splits import NO_SPLIT, SPLITS, Ranges, assign, default_ranges
from rainsectors.features.windows import HORIZON

Unresolved = Literal["stop", "rain", "drop"]

REASONS = {
    "empty_slot": "an input slot has no frame",
    "unknown_hour": "an hour has under 5/6 of its frames",
    "unresolved": "a y-value hangs on an unresolved candidate",
    "no_split": "across a cut, or outside the ranges",
    "thinned": "dry, and thinned from training",
}


@dataclass(frozen=True)
class PlaceWindows:
    """Every window that one place could have.

    `first_input` is the time of each one's first input frame, or -1 if it lacks inputs. `now` is
    (n, 2), as in a dataset. `unresolved` are the times of the place's unresolved echo.
    """

    issued: Times
    first_input: Times
    now: Bools
    outcomes: Outcomes
    unresolved: Times


@dataclass(frozen=True)
class KeptWindows:
    """`records` are by time and place, with no `rows` yet, and number the places from 0.

    `corrected` counts the y-values that are 0 only because their echo is phantom. `unresolved` are
    the times of the unresolved echo in the hours of these windows.
    """

    records: Array
    ranges: Ranges
    left_out: dict[str, int]
    corrected: int
    unresolved: Times


def select_windows(
    places: Sequence[PlaceWindows],
    *,
    ranges: Ranges,
    unresolved: Unresolved,
    keep_dry: float,
    random: np.random.Generator,
) -> KeptWindows:
    """Empty `ranges` ask for the default cuts."""
    place = np.repeat(np.arange(len(places)), [len(one.issued) for one in places])
    order = np.argsort(np.concatenate([one.issued for one in places]), kind="stable")
    columns = zip(*((p.issued, p.first_input, p.now, *p.outcomes) for p in places), strict=True)
    issued, first, now, y, at_most, uncorrected, known = (np.concatenate(c)[order] for c in columns)
    place, kept, left_out = place[order], np.ones(len(order), bool), dict.fromkeys(REASONS, 0)

    def leave_out(reason: str, which: Bools) -> None:
        left_out[reason] = int((kept & which).sum())
        kept[which] = False

    leave_out("empty_slot", first < 0)
    leave_out("unknown_hour", ~known)
    if unresolved == "drop":
        leave_out("unresolved", (y != at_most).any(axis=1))
    else:
        y = at_most
    if not ranges and kept.any():
        times, index = np.unique(issued[kept], return_index=True)
        ranges = default_ranges(first[kept][index], times + HORIZON)
    split = assign(first, issued + HORIZON, ranges)
    leave_out("no_split", split == NO_SPLIT)
    open_times = [
        one.unresolved[in_hours_after(one.unresolved, issued[kept & (place == number)])]
        for number, one in enumerate(places)
    ]

    weight = np.ones(len(kept), np.float32)
    dry = kept & (split == SPLITS.index("train")) & ~y.any(axis=1)
    if keep_dry < 1 and dry.any():
        total = int(dry.sum())
        thinned, stay = np.zeros_like(dry), max(round(keep_dry * total), 1)
        thinned[dry] = random.permutation(total) >= stay
        weight[dry] = total / stay
        leave_out("thinned", thinned)

    records = np.zeros(kept.sum(), WINDOW)
    fields = {"time": issued, "target": place, "split": split, "now": now, "y": y, "weight": weight}
    for name, values in fields.items():
        records[name] = values[kept]
    corrected = int((uncorrected != y)[kept].sum())
    return KeptWindows(records, ranges, left_out, corrected, np.concatenate(open_times))
