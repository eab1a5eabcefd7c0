"""Crops of a frame: a square around a place, or one fixed box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import UserError

REACH = 80
SIDE = 2 * REACH + 1
CLASSIC_SIDE = 81
BOX_SIDES = range(9, 202)


@dataclass(frozen=True)
class Crops:
    """`levels` is (n, rows, cols), HIDDEN beyond the picture.

    `bearing` is (n, 2): the rows and columns from the radar to each place, 0 where there is no
    single radar.
    """

    levels: Levels
    bearing: Floats

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, which: slice | Array) -> Self:
        return type(self)(self.levels[which], self.bearing[which])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        levels = np.concatenate([part.levels for part in parts])
        return cls(levels, np.concatenate([part.bearing for part in parts]))


class ExaminationBox(NamedTuple):
    """First and last column and row of a fixed crop, all included."""

    left: int
    right: int
    top: int
    bottom: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From four numbers, columns first: `240-320,160-240` or `240,320,160,240`."""
        found = re.fullmatch(
            r"[\s\[(]*" + r"[\s,;:-]+".join([r"(\d{1,5})"] * 4) + r"[\s\])]*", text
        )
        if not found:
            raise UserError(
                f"'{text}' is not an examination box. Give its first and last column, then its "
                "first and last row, as in 240-320,160-240."
            )
        return cls(*map(int, found.groups()))

    def __str__(self) -> str:
        return f"columns {self.left}-{self.right}, rows {self.top}-{self.bottom}"

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top + 1, self.right - self.left + 1

    def holds(self, rows: Ints, cols: Ints) -> Bools:
        return (
            (rows >= self.top) & (rows <= self.bottom) & (cols >= self.left) & (cols <= self.right)
        )


def cut(levels: Levels, veil: Levels, corner: Sequence[int], out: Levels) -> None:
    """Fill `out` with the part of `levels` whose top-left pixel is `corner`.

    `veil` is HIDDEN where a mask hides the picture and 0 elsewhere.
    """
    (top, left), (height, width) = corner, out.shape
    rows, cols = levels.shape
    inside = np.s_[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if top < 0 or left < 0 or top + height > rows or left + width > cols:
        out[:] = HIDDEN
        seen_rows, seen_cols = levels[inside].shape
        out = out[max(-top, 0) :, max(-left, 0) :][:seen_rows, :seen_cols]
    np.bitwise_or(levels[inside], veil[inside], out=out)


def echo_of(levels: Levels) -> Levels:
    """The levels with hidden pixels as dry."""
    return levels * (levels != HIDDEN)


def middle(levels: Array, reach: int) -> Array:
    """The part of one or more crops that lies within `reach` of their middle, each way."""
    near = slice(REACH - reach, REACH + reach + 1)
    return levels[..., near, near]


def heart_of(place: Levels) -> tuple[int, int] | None:
    """The row and column of the most rain-like pixel of a place; None if it shows no echo.

    That is the strongest, and of equals the one with most echo next to it. If that pixel is
    phantom, the others are too.
    """
    echo = echo_of(place).astype(int)
    if not echo.any():
        return None
    around = np.lib.stride_tricks.sliding_window_view(np.pad(echo > 0, 1), (3, 3)).sum((2, 3))
    return divmod(int((10 * echo + around).argmax()), len(place))


def outward(bearing: Floats) -> Floats:
    """(n, 2): unit vectors pointing away from the radar; down the picture where there is none."""
    distance = np.hypot(*bearing.T)[:, None]
    return np.where(distance > 0, bearing / np.maximum(distance, 1e-6), (1.0, 0.0))
