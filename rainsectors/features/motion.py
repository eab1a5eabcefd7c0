"""How the echo moves, and where the air that will reach a place is now.

Corners of the echo are followed from frame to frame by pyramidal Lucas-Kanade (OpenCV). Their
vectors are spread over the whole picture by normalised convolution: near echo its own motion
counts, further off that of the region, and last that of the whole picture.

Points are (x, y) in cells of about 2 km, as OpenCV wants them; a step is ten minutes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Array, Bools, Floats

CELL_KM = 2.0
FASTEST_KM_A_STEP = 27.0
CORNER_CELLS = 4
# The wind's grid is this many times as coarse as the tracked image.
WIND_PIXELS = 4
WIND_SMOOTHING_CELLS = 10
FALLBACK_WEIGHT = 0.1


def cell_pixels(km_per_pixel: float) -> int:
    """The side of a cell in pixels."""
    return max(round(CELL_KM / km_per_pixel), 1)


def to_cells(
    levels: Levels,
    *,
    pixels: int,
    top_level: int,
    heavy_level: int,
    rain_level: int = 1,
    shades: Levels | None = None,
) -> NDArray[np.uint8]:
    """(rows, cols, 4): rain, heavy rain, level and visible, in 255ths of all of a cell's pixels.

    A pixel counts for its level's entry in `shades` (256,) over 255, else for level / top level.
    """
    below, beside = (-side % pixels for side in levels.shape)
    whole: Array = cv2.copyMakeBorder(
        levels, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=[HIDDEN]
    )
    visible = _whole_bytes(whole != HIDDEN)
    seen = whole & visible
    channels: list[Any] = [
        _whole_bytes(seen >= rain_level),
        _whole_bytes(seen >= heavy_level),
        cv2.convertScaleAbs(seen, alpha=255 / top_level)
        if shades is None
        else cv2.LUT(seen, shades),
        visible,
    ]
    while pixels > 1:
        by = pixels if pixels % 2 else 2  # Halving is several times faster than any other step.
        size = channels[0].shape[1] // by, channels[0].shape[0] // by
        channels = [cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in channels]
        pixels //= by
    return np.asarray(cv2.merge(channels), np.uint8)


def _whole_bytes(plane: Bools) -> NDArray[np.uint8]:
    """255 for true and 0 for false. It overwrites `plane`."""
    return np.negative(plane.view(np.uint8), out=plane.view(np.uint8))


def blur(field: Array, sigma: float, *, reach: float = 3) -> Floats:
    """A Gaussian blur, cut off at `reach` sigmas, with nothing beyond the edges."""
    kernel = _kernel(sigma, reach)
    blurred = cv2.sepFilter2D(field, cv2.CV_32F, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


@cache
def _kernel(sigma: float, reach: float) -> Array:
    return cv2.getGaussianKernel(2 * round(reach * sigma) + 1, sigma, cv2.CV_32F)


def sample(field: Array, points: Floats) -> Array:
    """`field` (rows, cols, channels) at `points` (a, b, 2), bilinear, with its edges continued."""
    no_second_map: Any = None
    return cv2.remap(field, points, no_second_map, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


class TrackedFrame(NamedTuple):
    """What is tracked of a frame: an `image`, and its `corners` (n, 2) with their `strength`."""

    image: NDArray[np.uint8]
    corners: Floats
    strength: Floats


@dataclass(frozen=True)
class Tracker:
    """Finds the wind in frames whose cells are `cell_km` wide."""

    cell_km: float

    TRACKED_CELLS = 2  # The side of a pixel of the tracked image.
    # OpenCV's settings: how many corners are followed, and how each is searched for.
    CORNERS, WINDOW, PYRAMID_LEVELS = 130, 8, 2
    ITERATIONS, EPSILON = 6, 0.05

    def prepare(self, cells: Floats) -> TrackedFrame:
        """`cells` are those of `to_cells`, shrunk to TRACKED_CELLS a pixel."""
        # Dividing by the visible share keeps an overlay's hidden lines from looking like dry ones.
        level = cells[..., 2] / np.maximum(cells[..., 3], 0.08 * 255)
        image = (255 * np.sqrt(np.minimum(level, 1))).astype(np.uint8)
        apart, found = CORNER_CELLS // self.TRACKED_CELLS, None
        if image.any():
            found = cv2.goodFeaturesToTrack(image, self.CORNERS, 0.02, apart)
        corners = np.asarray([] if found is None else found, np.float32).reshape(-1, 2)
        x, y = corners.astype(int).T
        around = cv2.blur(image, (apart + 1, apart + 1))
        return TrackedFrame(image, corners, around[y, x] / np.float32(255))

    def track(self, earlier: TrackedFrame, later: TrackedFrame, *, steps: float) -> Floats:
        """The motion between two frames, for `upwind_field` to smooth.

        Each cell of the wind's grid gets the weighted sums of x and y of one step upwind, and the
        sum of the weights. Strong echo weighs more, so that faint clutter, which stands still, does
        not slow the estimate.
        """
        corners, stop = later.corners, cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
        rows, cols = (-(-side // WIND_PIXELS) for side in later.image.shape)
        evidence = np.zeros((rows, cols, 3), np.float32)
        if steps <= 0 or not len(corners) or not earlier.image.any():
            return evidence
        before, found, _ = cv2.calcOpticalFlowPyrLK(
            later.image,
            earlier.image,
            corners,
            corners.copy(),
            winSize=(self.WINDOW, self.WINDOW),
            maxLevel=self.PYRAMID_LEVELS,
            criteria=(stop, self.ITERATIONS, self.EPSILON),
        )
        weighted = np.ones((len(corners), 3), np.float32)
        vectors = np.divide(before - corners, steps / self.TRACKED_CELLS, out=weighted[:, :2])
        plausible = np.hypot(*vectors.T) * self.cell_km < FASTEST_KM_A_STEP
        weighted *= (found.ravel() * plausible * later.strength)[:, None]
        x, y = corners.astype(int).T // WIND_PIXELS
        np.add.at(evidence, (y, x), weighted)
        return evidence

    def upwind_field(self, evidence: Floats) -> Floats:
        """The step upwind everywhere, from a sum of `track`. It is zero with no echo."""
        near = WIND_SMOOTHING_CELLS / self._wind_cells
        spread = blur(evidence, near) + FALLBACK_WEIGHT * blur(evidence, 3 * near)
        spread += FALLBACK_WEIGHT**2 * np.array(cv2.mean(evidence)[:3], np.float32)
        return np.divide(spread[..., :2], spread[..., 2:] + 1e-7, dtype=np.float32)

    def upwind_paths(self, field: Floats, starts: Floats, *, steps: int) -> Floats:
        """(places, steps + 1, 2): where the air is now that reaches each start in 0 to `steps`."""
        path = [(starts[:, None] + np.float32(0.5)) / self._wind_cells - np.float32(0.5)]
        scaled = np.divide(field, self._wind_cells, dtype=np.float32)
        for _ in range(steps):
            path.append(path[-1] + sample(scaled, path[-1]))
        return (np.concatenate(path, axis=1) + np.float32(0.5)) * self._wind_cells - np.float32(0.5)

    @property
    def _wind_cells(self) -> int:
        return WIND_PIXELS * self.TRACKED_CELLS
