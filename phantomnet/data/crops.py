"""Crops of a frame: a square around a place, or one fixed box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.radar.neighbours import count_around
from db.radar.places import Place
from db.store.columns import Columns
from db.support.arrays import Bools, Floats, Ints
from db.support.errors import UserError

REACH = 80
SIDE = 2 * REACH + 1
BOX_SIDES = range(9, 202)


@dataclass(frozen=True, eq=False, repr=False)
class Crops(Columns):
    """`levels` is (n, rows, cols), HIDDEN beyond the picture.

    `bearing` is (n, 2): the rows and columns from the radar to each place, 0 where there is no
    single radar.
    """

    levels: Levels
    bearing: Floats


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


def cut(levels: Levels, corner: Sequence[int], shape: tuple[int, int]) -> Levels:
    """The part of `levels` whose top-left pixel is `corner`. It is HIDDEN beyond the picture."""
    (top, left), (height, width) = corner, shape
    inside = levels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    crop = np.full(shape, HIDDEN, np.uint8)
    crop[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
    return crop


def echo_of(levels: Levels) -> Levels:
    """The levels with hidden pixels as dry."""
    return levels * (levels != HIDDEN)


def most_rain_like(levels: Levels, place: Place) -> tuple[int, int]:
    """The row and column of a place's most rain-like pixel, or of its middle if it shows no echo.

    That is the strongest pixel, and of equals the one with most echo next to it. If that pixel is
    phantom, the others are too.
    """
    echo = echo_of(levels[place.slices])
    if not echo.any():
        return place.centre
    row, col = divmod(int((np.int32(10) * echo + count_around(echo > 0, 1)).argmax()), place.size)
    return place.row + row, place.col + col
