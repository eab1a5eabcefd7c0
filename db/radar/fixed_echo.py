"""Telling echo that is part of the picture, such as lettering in a legend colour, from weather."""

from collections.abc import Sequence

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Bools, Floats
from db.support.times import DAY

# No rain stays unchanged through this many frames of a day or more.
LONG_SAMPLE_FRAMES = 12
FEWEST_LETTERING_PIXELS = 50
THICKEST_STROKE = 4
# Echo above this level always has weaker echo beside it.
EDGE_LEVELS = 3


def fixed_echo(grids: Sequence[Levels], *, span_seconds: float) -> Bools:
    """(rows, cols): echo that is part of the picture, such as town names in a legend colour.

    `grids` are up to some dozens of one series' frames, spread over `span_seconds`. Over a day or
    more of changing weather, it is what keeps its level in every frame. Steady rain can do
    so for a shorter time, so there only thin shapes count, with no like echo ever beside them.
    """
    usual = grids[0]
    steady = (usual > 0) & (usual != HIDDEN)
    fixed = np.zeros(usual.shape, bool)
    for levels in grids:
        steady &= levels == usual
    if np.count_nonzero(steady) < FEWEST_LETTERING_PIXELS:  # Ground clutter is phantom, not ink.
        return fixed
    stack = np.stack(grids)
    lit = (stack > 0) & (stack != HIDDEN)
    weather_changes = np.count_nonzero(lit.any(axis=0)) >= 2 * np.count_nonzero(steady)
    if len(stack) >= LONG_SAMPLE_FRAMES and span_seconds >= DAY and weather_changes:
        return steady
    for level in np.unique(usual[steady]).tolist():
        if len(stack) > 2 or level > EDGE_LEVELS:
            alike = (lit & (stack >= level - 1) & (stack <= min(level + 1, HIDDEN))).any(axis=0)
            fixed |= _lettering(steady & (usual == level), alike)
    return fixed


def _lettering(steady: Bools, alike: Bools) -> Bools:
    """The thin, lone shapes among one level's `steady` pixels, if they are most of those."""
    from scipy import ndimage

    around = np.ones((3, 3), bool)
    shapes, count = ndimage.label(steady, around)
    thick = ndimage.minimum_filter(steady, THICKEST_STROKE + 1)
    touched = ndimage.maximum_filter(alike & ~steady, 3)

    def share(pixels: Bools) -> Floats:
        return np.bincount(shapes[pixels & steady], minlength=count + 1) / np.maximum(sizes, 1)

    sizes = np.bincount(shapes.ravel())
    found = steady & ((share(thick) < 0.1) & (share(touched) < 0.3))[shapes]
    enough = max(FEWEST_LETTERING_PIXELS, np.count_nonzero(steady) / 2)
    return found if np.count_nonzero(found) >= enough else np.zeros_like(found)
