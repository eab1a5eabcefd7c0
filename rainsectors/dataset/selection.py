"""Which windows go into which split, and why the others are left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from db.radar.cadence import Times
from db.support.errors import UserError
from db.support.times import iso
from rainsectors.dataset.files import WINDOW
from rainsectors.dataset.outcomes import Bools, Outcomes, Readings, in_hours_after
from rainsectors.dataset.splits import NO_SPLIT, SPLITS, Ranges, assign, default_ranges
from rainsectors.dataset.windows import HORIZON

Unresolved = Literal["stop", "rain", "drop"]

REASONS = {
    "empty_slot": "an input slot has no frame",
    "unknown_hour": "an hour has under 5/6 of its frames",
    "unresolved": "a y-value hangs on an unresolved candidate",
    "no_split": "across a cut, or outside the ranges",
    "thinned": "dry, and thinned from training",
}


@dataclass(frozen=True)
class Selection:
    """Arrays by issue time and target. `split` is NO_SPLIT for a window that is left out.

    `corrected` counts the y-values that are 0 only because their echo is phantom.
    """

    split: NDArray[np.int8]
    y: Bools
    weight: NDArray[np.float32]
    ranges: Ranges
    left_out: dict[str, int]
    corrected: int
    unresolved: int

    def records(self, issued: Times, *, now: Bools) -> NDArray[np.void]:
        """The kept windows, with no `rows` yet. `now` is (times, targets, 2)."""
        when, target = kept = np.nonzero(self.split != NO_SPLIT)
        records = np.zeros(len(when), WINDOW)
        records["time"], records["target"], records["split"] = (
            issued[when],
            target,
            self.split[kept],
        )
        records["y"], records["now"], records["weight"] = self.y[kept], now[kept], self.weight[kept]
        return records


def select_windows(
    issued: Times,
    first_input: Times,
    readings: Sequence[Readings],
    results: Sequence[Outcomes],
    *,
    ranges: Ranges,
    unresolved: Unresolved,
    keep_dry: float,
    random: np.random.Generator,
    may_be_empty: bool = False,
) -> Selection:
    """`first_input` is the time of each window's first input frame, or -1 if a slot is empty.

    `readings` and `results` hold one entry a target. Empty `ranges` ask for the default cuts.
    """
    y, at_most, uncorrected, known = (
        np.stack([getattr(one, name) for one in results], axis=1)
        for name in ("y", "y_at_most", "y_uncorrected", "known")
    )
    kept = np.ones(known.shape, bool)
    left_out = dict.fromkeys(REASONS, 0)

    def leave_out(reason: str, which: Bools) -> None:
        left_out[reason] = int((kept & which).sum())
        kept[...] &= ~which

    leave_out("empty_slot", (first_input < 0)[:, None])
    leave_out("unknown_hour", ~known)
    if unresolved == "drop":
        leave_out("unresolved", (y != at_most).any(axis=2))
    else:
        y = at_most
    usable = kept.any(axis=1)
    if not ranges and usable.any():
        ranges = default_ranges(first_input[usable], issued[usable] + HORIZON)
    split = assign(first_input, issued + HORIZON, ranges)[:, None]
    leave_out("no_split", split == NO_SPLIT)
    if not (kept.any() or may_be_empty):
        causes = "; ".join(f"{n:,}: {REASONS[name]}" for name, n in left_out.items() if n)
        raise UserError(
            "There is no usable window. One needs six hours of nearly unbroken frames"
            f"{' inside a range' if ranges else ''}. Left out: {causes or 'none; no frames'}. "
            "`curate status` shows the gaps."
        )

    open_times = np.concatenate(
        [
            one.time[one.unresolved & in_hours_after(one.time, issued[kept[:, target]])]
            for target, one in enumerate(readings)
        ]
    )
    if len(open_times) and unresolved == "stop":
        raise UserError(
            f"{len(open_times):,} candidates are unresolved (from {iso(open_times.min())}): "
            "nothing says whether they are rain or phantom. Run `phantomnet relabel` (after "
            "`phantomnet train`), label them in `curate serve`, or give --unresolved rain or "
            "--unresolved drop."
        )

    weight = np.ones(kept.shape, np.float32)
    dry = kept & (split == SPLITS.index("train")) & ~y.any(axis=2)
    if keep_dry < 1 and dry.any():
        total = int(dry.sum())
        thinned, stay = np.zeros_like(dry), max(round(keep_dry * total), 1)
        thinned[dry] = random.permutation(total) >= stay
        weight[dry] = total / stay
        leave_out("thinned", thinned)
    corrected = int((uncorrected != y)[kept].sum())
    return Selection(
        np.where(kept, split, np.int8(NO_SPLIT)),
        y,
        weight,
        ranges,
        left_out,
        corrected,
        len(open_times),
    )
