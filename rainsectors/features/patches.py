"""The sectors of `boards` as Gaussian patches: a frame is blurred once, and then sampled."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from db.support.arrays import Array, Floats, Ints
from rainsectors.features import boards, motion

MARGIN = 8

# Sectors that differ only in what they take of the steps share a patch. Patches go by scale.
_PLACED = [(one.scale, one.upwind_km, one.right_km) for one in boards.SECTORS]
_PATCHES = sorted(set(_PLACED))
_PATCH_OF = [_PATCHES.index(one) for one in _PLACED]
_SCALES = np.array([scale for scale, _, _ in _PATCHES])
_OFFSETS_KM = np.array([upwind + 1j * right for _, upwind, right in _PATCHES], np.complex64)

# Points are sampled in one row for each patch and step. These are the rows of each scale.
_FIRST_ROWS = boards.STEPS * _SCALES.searchsorted(range(len(boards.RADII_KM) + 1))
_ROWS = [*starmap(slice, pairwise(_FIRST_ROWS.tolist()))]

_TAKES: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda steps: steps.sum(axis=0) / len(steps),
    "peak": lambda steps: steps.max(axis=0),
    "first": lambda steps: steps[0],
    "last": lambda steps: steps[-1],
}


class BlurredFrame(NamedTuple):
    """A frame's cells blurred by each of the radii, each with a margin, and their `overall` mean.

    `tracked` is the sharpest, with no margin, at the size that motion is tracked on.
    """

    scales: list[Array]
    overall: Floats
    tracked: Floats


class Patches:
    """For frames whose cells, those of `motion.to_cells`, are `cell_km` wide."""

    TRACKED_CELLS = motion.Tracker.TRACKED_CELLS
    # All but the smallest patch are blurred on a copy so small that their sigma is SIGMA_PIXELS.
    SIGMA_PIXELS, REACH_SIGMAS = 1, 2

    def __init__(self, cell_km: float) -> None:
        self._cell_km, self._sigmas = cell_km, np.array(boards.RADII_KM) / cell_km
        halvings = np.rint(np.log2(self._sigmas[1:] / self.SIGMA_PIXELS))
        self._shrink = np.append(1, np.maximum(2**halvings, self.TRACKED_CELLS)).astype(int)

    def blur(self, cells: NDArray[np.uint8]) -> BlurredFrame:
        finest, tracked, padded = self._finest(_pad(cells))
        scales, shrunk = [finest], self.TRACKED_CELLS
        for sigma, shrink in zip(self._sigmas[1:], self._shrink[1:], strict=True):
            while shrunk < shrink:
                padded, shrunk = _pad(_halve(padded)), 2 * shrunk
            scales.append(motion.blur(padded, sigma / shrink, reach=self.REACH_SIGMAS))
        return BlurredFrame(scales, np.array(cv2.mean(cells), np.float32), tracked)

    def features(
        self, frames: Sequence[BlurredFrame], tracks: NDArray[np.complex64], *, counts: Ints
    ) -> NDArray[np.uint8]:
        """(n, boards, sectors, channels) for `tracks` (n, boards, steps), as x + iy in cells.

        The first `counts[0]` of the tracks lie in the first of `frames`, and so on.
        """
        found = self._sample(frames, self._centres(tracks), counts)
        sums = np.empty((len(boards.SECTOR_NAMES), *found.shape[2:]), np.float32)
        for number, sector in enumerate(boards.SECTORS):
            sums[number] = _TAKES[sector.take](found[_PATCH_OF[number]])
        sums[boards.WHOLE_PICTURE] = np.repeat([one.overall for one in frames], counts, 0)[:, None]

        # With the channels outermost in memory, NumPy's inner loops are long.
        shares = np.divide(sums.reshape(-1, len(boards.CHANNELS)).T, 255, order="C").T
        shares[:, :3] = boards.compress(shares[:, :3], shares[:, 3:])
        as_bytes = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        return np.moveaxis(as_bytes.reshape(sums.shape), 0, 2)

    def _finest(self, padded: Array) -> tuple[Array, Floats, Array]:
        """The smallest patch, the image to track, and the padded image to blur for the others.

        A cell is about as wide as the smallest patch, which therefore needs no blur.
        """
        tracked = _halve(padded)
        return padded, tracked, _pad(tracked)

    def _centres(self, tracks: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """(patches, steps, n, boards): the middle of each patch, with boards facing upwind."""
        facing = tracks[..., -1] - tracks[..., 0]
        facing[:, 0] = facing[:, 1]
        facing /= np.abs(facing) + np.float32(1e-3)
        aside = facing * (_OFFSETS_KM / self._cell_km)[:, None, None, None]
        return np.add(np.moveaxis(tracks, -1, 0), aside, order="C")

    def _sample(
        self, frames: Sequence[BlurredFrame], centres: NDArray[np.complex64], counts: Ints
    ) -> Floats:
        """(patches, steps, n, boards, channels): what lies under each patch."""
        shrink = self._shrink[_SCALES, None, None, None].astype(np.float32)
        points = (centres.view(np.float32) + 0.5) / shrink + (MARGIN - 0.5)
        points = points.reshape(len(_PATCHES) * boards.STEPS, -1, 2)
        found = np.empty((*points.shape[:2], len(boards.CHANNELS)), np.float32)
        edges = pairwise([0, *(boards.BOARDS * np.cumsum(counts)).tolist()])
        for frame, (start, end) in zip(frames, edges, strict=True):
            for field, rows in zip(frame.scales, _ROWS, strict=True):
                found[rows, start:end] = motion.sample(field, points[rows, start:end])
        return found.reshape(*centres.shape, -1)


def _pad(cells: Array) -> Array:
    return cv2.copyMakeBorder(cells, MARGIN, MARGIN, MARGIN, MARGIN, cv2.BORDER_CONSTANT)


def _halve(padded: Array) -> Floats:
    """At half the size and without the margin. An odd side first gains a row or column of it."""
    rows, cols = (side + side % 2 - MARGIN for side in padded.shape[:2])
    even = padded[MARGIN:rows, MARGIN:cols]
    return np.asarray(cv2.resize(even, None, None, 0.5, 0.5, cv2.INTER_AREA), np.float32)
