"""Dividing a frame into the echoes that a person would judge as one."""

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.radar.neighbours import count_around, near
from db.support.arrays import Array, Bools

# Distances are in pixels, not km, since speckle is as fine as the pixels whatever their size.
# A core is where this share of the square of this reach is strong echo.
CORE_REACH, CORE_SHARE = 2, 0.3
# Echo is smooth where the square of this reach has enough of it, with few edges for each pixel.
SMOOTH_REACH, SMOOTH_PIXELS, MOST_EDGES = 7, 15, 0.8
# Echo that is connected to solid echo counts as solid too, up to this far.
FRINGE = 12
# Pixels belong to one echo if their squares of this reach touch.
SOLID_REACH, SPECKLE_REACH = 2, 8
# A solid patch is taken for a flock of birds if its strong share is under the first number, and the
# lit share of its rim is over the second.
FLOCK_STRONG_SHARE, FLOCK_RIM_SHARE = 0.02, 0.06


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
    count, patch = _joined(solid, SOLID_REACH)

    def pixels(which: Bools) -> Array:
        return np.bincount(patch[which], minlength=count)

    # A flock can be as solid as rain, but it has no strong core and it thins out into speckle.
    rim = ~solid & (patch > 0)
    flock = pixels(strong) < FLOCK_STRONG_SHARE * pixels(solid)
    flock &= pixels(rim & lit) > FLOCK_RIM_SHARE * pixels(rim)
    if flock.any():
        solid &= ~flock[patch]
    speckle = lit & ~solid
    return patch * solid + (_joined(speckle, SPECKLE_REACH)[1] + count - 1) * speckle, solid


def _solid(lit: Bools, strong: Bools, dry: Bools) -> Bools:
    """Strong cores, echo with few edges for its area, and the fringe that is connected to them."""
    edges = np.zeros(lit.shape, np.uint8)
    edges[:, 1:] = dry[:, 1:] & lit[:, :-1] | dry[:, :-1] & lit[:, 1:]
    edges[1:] += dry[1:] & lit[:-1] | dry[:-1] & lit[1:]
    area = count_around(lit, SMOOTH_REACH)
    smooth = (area > SMOOTH_PIXELS) & (count_around(edges, SMOOTH_REACH) < MOST_EDGES * area)
    smooth &= count_around(lit, 1) > 4  # A speck beside rain is no part of it.
    core = count_around(strong, CORE_REACH) >= CORE_SHARE * (2 * CORE_REACH + 1) ** 2
    solid = lit & (smooth | core)
    for _ in range(FRINGE):
        solid = lit & near(solid, 1)
    return solid


def _joined(plane: Bools, reach: int) -> tuple[int, Array]:
    """Groups the pixels, each widened by `reach`. Returns their count plus one, and their map."""
    return cv2.connectedComponents(near(plane, reach).view(np.uint8))
