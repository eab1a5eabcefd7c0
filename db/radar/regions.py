"""Dividing a frame into the echoes that a person would judge as one."""

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Array, Bools

# Distances are in pixels, since texture is a matter of the picture's grain.
CORE_WINDOW, CORE_SHARE = 5, 0.3
SMOOTH_WINDOW, SMOOTH_PIXELS, MOST_EDGES = 15, 15, 0.8
FRINGE = 12
SOLID_GAP, SPECKLE_GAP = 5, 17
HEART_STRONG_SHARE, HEART_RIM_SHARE = 0.02, 0.06


def echoes(levels: Levels, *, weak_level: int = 1) -> NDArray[np.int32]:
    """A number from 1 for the echo that each lit, visible pixel belongs to; 0 elsewhere."""
    return echoes_and_solid(levels, weak_level=weak_level)[0]


def echoes_and_solid(levels: Levels, *, weak_level: int = 1) -> tuple[NDArray[np.int32], Bools]:
    """Each pixel's echo number, as `echoes` gives it, and whether that echo is solid.

    Echo is either solid, as rain is, or speckle. Solid echo joins across narrow gaps and speckle
    across wide ones, but neither joins the other. Levels above `weak_level` count as strong.
    """
    lit = (levels > 0) & (levels != HIDDEN)
    strong = lit & (levels > weak_level)
    solid = _solid(lit, strong, levels == 0)
    count, patch = _joined(solid, SOLID_GAP)

    def pixels(which: Bools) -> Array:
        return np.bincount(patch[which], minlength=count)

    # A flock is as solid as rain at its heart, but has no strong core and thins out into speckle.
    rim = ~solid & (patch > 0)
    heart = pixels(strong) < HEART_STRONG_SHARE * pixels(solid)
    heart &= pixels(rim & lit) > HEART_RIM_SHARE * pixels(rim)
    if heart.any():
        solid &= ~heart[patch]
    speckle = lit & ~solid
    return patch * solid + (_joined(speckle, SPECKLE_GAP)[1] + count - 1) * speckle, solid


def _solid(lit: Bools, strong: Bools, dry: Bools) -> Bools:
    """Strong cores, echo with few edges for its area, and the fringe that is connected to them."""
    edges = np.zeros(lit.shape, np.uint8)
    edges[:, 1:] = dry[:, 1:] & lit[:, :-1] | dry[:, :-1] & lit[:, 1:]
    edges[1:] += dry[1:] & lit[:-1] | dry[:-1] & lit[1:]
    area = sum_around(lit, SMOOTH_WINDOW)
    smooth = (area > SMOOTH_PIXELS) & (sum_around(edges, SMOOTH_WINDOW) < MOST_EDGES * area)
    smooth &= sum_around(lit, 3) > 4  # A speck beside rain is no part of it.
    solid = lit & (smooth | (sum_around(strong, CORE_WINDOW) >= CORE_SHARE * CORE_WINDOW**2))
    for _ in range(FRINGE):
        solid = lit & _grown(solid, 3)
    return solid


def sum_around(plane: Array, side: int) -> Array:
    """The sum over the square of this side around each pixel, of a plane of booleans or bytes."""
    return cv2.boxFilter(
        plane.view(np.uint8),
        cv2.CV_16U,
        (side, side),
        normalize=False,
        borderType=cv2.BORDER_CONSTANT,
    )


def _grown(plane: Bools, side: int) -> Bools:
    return cv2.dilate(plane.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def _joined(plane: Bools, gap: int) -> tuple[int, Array]:
    """Groups of pixels at most `gap` apart: their count plus one, and their numbers, with a rim."""
    return cv2.connectedComponents(_grown(plane, gap).view(np.uint8))
