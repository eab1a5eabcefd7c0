"""Two hand-written rules, which any network has to beat."""

import cv2
import numpy as np

from db.radar.levels import HIDDEN, Levels, lit
from db.radar.neighbours import count_around
from db.support.arrays import Bools, Floats, Ints

RULES = ("lit share", "small specks")
RULE_REACH = 10


def rule_features(levels: Levels, pixels: Ints) -> Floats:
    """(n, 2) for these indices into the flattened frame. A rule calls small values phantom.

    They are the share of echo in the 21 x 21 pixels around, and the size of the pixel's patch.
    """
    echo = lit(levels)
    wet, visible = (count_around(one, RULE_REACH).take(pixels) for one in (echo, levels != HIDDEN))
    _, patches = cv2.connectedComponents(echo.view(np.uint8))
    sizes = np.bincount(patches[echo], minlength=1)
    sizes[0] = echo.size - sizes.sum()  # All that is not lit is one patch.
    size = sizes.take(patches.take(pixels).astype(int))
    return np.stack([wet / np.maximum(visible, 1), size], 1)


def best_cutoffs(features: Floats, phantom: Bools) -> tuple[float, float]:
    return best_cutoff(features[:, 0], phantom), best_cutoff(features[:, 1], phantom)


def best_cutoff(values: Floats, phantom: Bools) -> float:
    """The value below which calling phantom makes the fewest errors."""
    cutoffs = np.append(np.unique(values), values.max() + 1)
    erased = np.searchsorted(np.sort(values[~phantom]), cutoffs)
    missed = phantom.sum() - np.searchsorted(np.sort(values[phantom]), cutoffs)
    return float(cutoffs[(erased + missed).argmin()])
