"""Places, and the named ones whose rain is to be predicted."""

from typing import NamedTuple

import numpy as np

from db.support.arrays import Ints


class Place(NamedTuple):
    """A square of pixels, by its top-left one in the whole picture."""

    row: int
    col: int
    size: int = 1

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.size), slice(self.col, self.col + self.size)

    @property
    def centre(self) -> tuple[int, int]:
        """The middle pixel, or the upper left of the middle four."""
        return self.row + (self.size - 1) // 2, self.col + (self.size - 1) // 2

    def pixels(self, width: int) -> Ints:
        """Its pixels, row by row, as indices into a flattened picture of this width."""
        steps = np.arange(self.size)
        return ((self.row + steps)[:, None] * width + self.col + steps).ravel()

    def fits(self, shape: tuple[int, int]) -> bool:
        rows, cols = shape
        return (
            self.size > 0
            and 0 <= self.row <= rows - self.size
            and 0 <= self.col <= cols - self.size
        )


class Target(NamedTuple):
    site: str
    name: str
    place: Place
