"""The dartboard: a circle cut into 20 rings by 20 wedges, and each sector's pixels by level."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Bools, Ints

RINGS = WEDGES = 20
SECTORS = RINGS * WEDGES
RADIUS_KM = 240
INTERIOR_KM = 100


class Dartboard:
    """Sectors around the pixel `centre`, without the `hidden` (rows, cols) pixels of a mask.

    Sector = ring x 20 + wedge. Wedges run clockwise from east. `pixel_km` is the height and width
    of a pixel on the ground.
    """

    def __init__(
        self,
        hidden: Bools,
        *,
        centre: tuple[int, int],
        pixel_km: tuple[float, float],
        top_level: int,
    ) -> None:
        self.hidden, self.centre = hidden, centre
        self.pixel_km, self.top_level = pixel_km, top_level

    def _polar(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        rows, cols = np.ogrid[: self.hidden.shape[0], : self.hidden.shape[1]]
        height, width = self.pixel_km
        south, east = (rows - self.centre[0]) * (height / width), cols - self.centre[1]
        return np.hypot(south, east) * width, np.degrees(np.arctan2(south, east)) % 360

    @cached_property
    def sector(self) -> NDArray[np.int16]:
        """(rows, cols): each pixel's sector, or -1 where it is masked or beyond the last ring."""
        km, degrees = self._polar()
        sector = km // (RADIUS_KM / RINGS) * WEDGES + degrees // (360 / WEDGES)
        return np.where((km < RADIUS_KM) & ~self.hidden, sector, -1).astype(np.int16)

    @cached_property
    def blind(self) -> list[int]:
        """The sectors in which the mask leaves no pixel."""
        return np.flatnonzero(self._levels.area == 0).tolist()

    @cached_property
    def _levels(self) -> "_Histogram":
        return _Histogram(self.sector, self.top_level)

    def counts(self, levels: Levels) -> Ints:
        """(400, top level + 1): each sector's visible pixels by level, dry first."""
        return self._levels.count(levels)

    @cached_property
    def _inner(self) -> tuple[tuple[slice, slice], Levels, "_Histogram"]:
        reach = int(INTERIOR_KM / min(self.pixel_km)) + 1
        rows, cols = (slice(max(middle - reach, 0), middle + reach + 1) for middle in self.centre)
        sector = np.where(self._polar()[0] < INTERIOR_KM, self.sector, -1)[rows, cols]
        return (rows, cols), self.hidden[rows, cols] * np.uint8(HIDDEN), _Histogram(sector, 2)

    def interior_counts(self, levels: Levels) -> Ints:
        """(400, 3): within 100 km, the pixels that are dry, at the edge of rain, and inside it.

        A rain pixel is inside if none of its eight neighbours is dry. Hidden ones are not dry.
        """
        box, mask, histogram = self._inner
        near = levels[box] | mask
        not_dry = np.ones((near.shape[0] + 2, near.shape[1] + 2), bool)
        lit = np.not_equal(near, 0, out=not_dry[1:-1, 1:-1])
        across = not_dry[:, :-2] & not_dry[:, 1:-1] & not_dry[:, 2:]
        inside = across[:-2] & across[1:-1] & across[2:]
        classes = lit.view(np.uint8) + inside.view(np.uint8)
        return histogram.count(classes | ((near == HIDDEN).view(np.uint8) * np.uint8(HIDDEN)))


class _Histogram:
    """Counts values 0 to `top` by sector, skipping dry pixels eight at a time for speed."""

    def __init__(self, sector: NDArray[np.int16], top: int) -> None:
        flat = np.pad(sector.ravel(), (0, -sector.size % 8), constant_values=-1).astype(np.int32)
        self.top = top
        # A power of two, so that one AND clears what is outside and sends HIDDEN to the last bin.
        self.bins = 1 << (top + 1).bit_length()
        self.keep = np.where(sector.ravel() < 0, 0, self.bins - 1).astype(np.uint8)
        first_bin = flat.clip(0) * self.bins
        bin_type = np.uint16 if SECTORS * self.bins < 1 << 16 else np.float32
        self.first_bin = first_bin.astype(bin_type).reshape(-1, 8)
        self.area = np.bincount(flat[flat >= 0], minlength=SECTORS)

    def count(self, values: Levels) -> Ints:
        kept = np.empty(self.first_bin.size, np.uint8)
        kept[-8:] = 0
        np.bitwise_and(values.ravel(), self.keep, out=kept[: values.size])
        busy = np.flatnonzero(kept.view(np.uint64) != 0)
        bins = self.first_bin.take(busy, axis=0) + kept.reshape(-1, 8).take(busy, axis=0)
        size = SECTORS * self.bins
        found = cv2.calcHist([bins], [0], None, [size], [0, size]) if len(busy) else np.zeros(size)
        counts = found.astype(np.int32).reshape(SECTORS, -1)
        counts[:, 0] = self.area - np.einsum("ij->i", counts[:, 1:])
        return counts[:, : self.top + 1]
