"""How the echo moves, and where the air that will reach a place is now.

Corners of the echo are followed from frame to frame by pyramidal Lucas-Kanade (OpenCV). Their
vectors are spread over the whole picture by normalised convolution: near echo its own motion
counts, further off that of the region, and last that of the whole picture.

Points are (x, y) in cells of about 2 km, as OpenCV wants them; a step is ten minutes.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Floats

CELL_KM = 2.0
FASTEST_KM_A_STEP = 27.0
WIND_CELLS = 4
WIND_SMOOTHING = 2.5
FALLBACK_WEIGHT = 0.1


def cell_pixels(km_per_pixel: float) -> int:
    """The side of a cell in pixels."""
    return max(round(CELL_KM / km_per_pixel), 1)


def to_cells(
    levels: Levels, *, pixels: int, top_level: int, heavy_level: int, shades: Levels | None = None
) -> Floats:
    """(rows, cols, 4): rain, heavy rain, level and visible, as shares of all of a cell's pixels.

    A pixel counts for its level's entry in `shades` (256,) over 255, else for level / top level.
    """
    below, beside = (-side % pixels for side in levels.shape)
    whole = cv2.copyMakeBorder(levels, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=[HIDDEN])
    _, seen = cv2.threshold(whole, HIDDEN - 1, 0, cv2.THRESH_TOZERO_INV)
    channels = [
        cv2.threshold(seen, 0, 255, cv2.THRESH_BINARY)[1],
        cv2.threshold(seen, heavy_level - 1, 255, cv2.THRESH_BINARY)[1],
        cv2.convertScaleAbs(seen, alpha=255 / top_level)
        if shades is None
        else cv2.LUT(seen, shades),
        cv2.threshold(whole, HIDDEN - 1, 255, cv2.THRESH_BINARY_INV)[1],
    ]
    while pixels > 1:
        by = pixels if pixels % 2 else 2  # Halving is several times faster than any other step.
        size = channels[0].shape[1] // by, channels[0].shape[0] // by
        channels = [cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in channels]
        pixels //= by
    return np.multiply(cv2.merge(channels), 1 / 255, dtype=np.float32)


def blur(field: Floats, sigma: float, *, out: Floats | None = None) -> Floats:
    """A Gaussian blur with nothing beyond the edges."""
    size = 2 * round(3 * sigma) + 1
    blurred = cv2.GaussianBlur(field, (size, size), sigma, out, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


def sample(field: Floats, points: Floats) -> Floats:
    """`field` (rows, cols, channels) at `points` (a, b, 2), bilinear, with its edges continued."""
    no_second_map: Any = None
    found = cv2.remap(field, points, no_second_map, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return np.asarray(found, np.float32)


def echo_image(cells: Floats) -> NDArray[np.uint8]:
    """What is tracked. Dividing by the visible share closes the lines of an overlay."""
    level, visible = (cv2.extractChannel(cells, channel) for channel in (2, 3))
    return (255 * np.sqrt(np.minimum(level / np.maximum(visible, 0.08), 1))).astype(np.uint8)


def find_corners(image: NDArray[np.uint8]) -> Floats | None:
    """(n, 1, 2): the points of an `echo_image` that can be followed, if it has any."""
    corners: Any = cv2.goodFeaturesToTrack(image, 200, 0.02, 4) if image.any() else None
    return None if corners is None else np.asarray(corners, np.float32)


def track(
    earlier: NDArray[np.uint8],
    later: NDArray[np.uint8],
    corners: Floats | None,
    *,
    steps: float,
    cell_km: float,
) -> Floats:
    """Evidence on a grid of `WIND_CELLS`: weighted sums of x and y a step upwind, and the weights.

    `corners` are those of `later`. Strong echo weighs more, so that faint clutter that stands still
    does not stop the rain.
    """
    evidence = np.zeros((*(-(-side // WIND_CELLS) for side in later.shape), 3), np.float32)
    if steps <= 0 or corners is None or not earlier.any():
        return evidence
    before, found, _ = cv2.calcOpticalFlowPyrLK(
        later, earlier, corners, corners.copy(), winSize=(17, 17), maxLevel=3
    )
    vectors = (before - corners).reshape(-1, 2) / steps
    x, y = corners.reshape(-1, 2).astype(int).T
    plausible = np.hypot(*vectors.T) * cell_km < FASTEST_KM_A_STEP
    weights = found.ravel() * plausible * (cv2.blur(later, (5, 5))[y, x] / 255)
    weighted = np.column_stack([vectors * weights[:, None], weights])
    np.add.at(evidence, (y // WIND_CELLS, x // WIND_CELLS), weighted)
    return evidence


def upwind_field(evidence: Sequence[Floats]) -> Floats:
    """The step upwind everywhere, from the `track` of some pairs of frames. Zero with no echo."""
    total = np.sum(evidence, axis=0)
    spread = blur(total, WIND_SMOOTHING) + FALLBACK_WEIGHT * blur(total, 3 * WIND_SMOOTHING)
    spread += FALLBACK_WEIGHT**2 * total.mean(axis=(0, 1))
    return np.divide(spread[..., :2], spread[..., 2:] + 1e-7, dtype=np.float32)


def upwind_paths(field: Floats, starts: Floats, *, steps: int) -> Floats:
    """(places, steps + 1, 2): where the air now is that reaches each start in 0, 1, ... steps."""
    here = (starts[:, None] + np.float32(0.5)) / WIND_CELLS - np.float32(0.5)
    scaled = np.divide(field, WIND_CELLS, dtype=np.float32)
    path: list[Any] = [here]
    for _ in range(steps):
        path.append(path[-1] + sample(scaled, path[-1]))
    return (np.concatenate(path, axis=1) + np.float32(0.5)) * WIND_CELLS - np.float32(0.5)
