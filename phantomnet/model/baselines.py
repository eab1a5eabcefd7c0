"""Two hand-written rules, which any network has to beat."""

import numpy as np

from db.radar.levels import HIDDEN
from phantomnet.data.crops import Bools, Crops, Floats, echo_of, middle

RULES = ("lit share", "small specks")
RULE_REACH = 10


def rule_figures(crops: Crops) -> Floats:
    """(n, 2), in the 21 x 21 pixels around each place: the share of visible pixels with echo, and
    the size of the patch of echo that the place belongs to. A rule calls small values phantom.
    """
    from scipy import ndimage

    levels = middle(crops.levels, RULE_REACH)
    lit = echo_of(levels) > 0
    share = lit.sum((1, 2)) / np.maximum((levels != HIDDEN).sum((1, 2)), 1)
    within_one_crop = np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)])
    patches, _ = ndimage.label(lit, within_one_crop)
    own = patches[:, RULE_REACH, RULE_REACH, None, None]
    return np.stack([share, (lit & (patches == own)).sum((1, 2))], 1)


def best_cutoff(values: Floats, phantom: Bools) -> float:
    """The value below which calling phantom makes the fewest errors."""
    cutoffs = np.append(np.unique(values), values.max() + 1)
    erased = np.searchsorted(np.sort(values[~phantom]), cutoffs)
    missed = phantom.sum() - np.searchsorted(np.sort(values[phantom]), cutoffs)
    return float(cutoffs[(erased + missed).argmin()])
