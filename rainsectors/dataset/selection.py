"""Which windows go into which split, and why the others are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from db.radar.cadence import Times
from db.support.arrays import Array, Bools
from rainsectors.dataset.files import UNKNOWN, WINDOW
from rainsectors.dataset.outcomes import OUTPUTS, Outcomes, in_hours_after
from rainsectors.dataset.splits import NO_SPLIT, SPLITS, Ranges, assign, default_ranges
from rainsectors.features.windows import HORIZON

Unresolved = Literal["stop", "rain", "drop"]

REASONS = {
    "empty_slot": "too few frames in the last hour",
    "unknown_hour": "too few frames in the hours to forecast",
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

    def none(self) -> Self:
        """No window, but the same cuts and reasons."""
        return replace(self, records=self.records[:0], corrected=0, unresolved=self.unresolved[:0])


def select_windows(
    places: Sequence[PlaceWindows],
    *,
    ranges: Ranges,
    unresolved: Unresolved,
    keep_dry: float,
    partial: bool,
    random: np.random.Generator,
) -> KeptWindows:
    """Empty `ranges` ask for the default cuts. With `partial`, one known hour is enough."""
    place = np.repeat(np.arange(len(places)), [len(one.issued) for one in places])
    order = np.argsort(np.concatenate([one.issued for one in places]), kind="stable")
    columns = zip(*((p.issued, p.first_input, p.now, *p.outcomes) for p in places), strict=True)
    issued, first, now, y, at_most, uncorrected, known = (np.concatenate(c)[order] for c in columns)
    place, kept, left_out = place[order], np.ones(len(order), bool), dict.fromkeys(REASONS, 0)

    def leave_out(reason: str, which: Bools) -> None:
        left_out[reason] = int((kept & which).sum())
        kept[which] = False

    leave_out("empty_slot", first < 0)
    outputs = np.count_nonzero(known, axis=1)
    leave_out("unknown_hour", outputs < (1 if partial else len(OUTPUTS)))
    y, at_most, uncorrected = y & known, at_most & known, uncorrected & known
    if unresolved == "drop":
        leave_out("unresolved", (y != at_most).any(axis=1))
    else:
        y = at_most
    if not ranges and kept.any():
        ranges = _default_ranges(first[kept], issued[kept], outputs[kept] == len(OUTPUTS))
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
    fields = {"time": issued, "target": place, "split": split, "now": now, "weight": weight}
    fields["y"] = np.where(known, y, UNKNOWN)
    for name, values in fields.items():
        records[name] = values[kept]
    corrected = int((uncorrected != y)[kept].sum())
    return KeptWindows(records, ranges, left_out, corrected, np.concatenate(open_times))


def _default_ranges(first: Times, issued: Times, whole: Bools) -> Ranges:
    """The windows that have all five hours decide the cuts, unless they are very few."""
    deciding = whole if whole.mean() > 0.1 else np.ones_like(whole)
    times, index = np.unique(issued[deciding], return_index=True)
    ranges = default_ranges(first[deciding][index], times + HORIZON)
    ((start, cut),), ((last_cut, _),) = ranges[SPLITS[0]], ranges[SPLITS[-1]]
    ranges[SPLITS[0]] = [(min(start, int(first.min())), cut)]
    ranges[SPLITS[-1]] = [(last_cut, int(issued.max()) + HORIZON)]
    return ranges
