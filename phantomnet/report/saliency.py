"""Which parts of a crop a verdict rests on, found by hiding one patch at a time."""

import numpy as np

from db.radar.levels import HIDDEN
from db.support.arrays import Floats
from phantomnet.data.crops import Crops, echo_of
from phantomnet.model.classifier import Model

PATCH, STRIDE = 12, 6


def saliency(model: Model, crop: Crops) -> Floats:
    """(rows, cols) for a single crop: how far the raw score falls when a pixel's patch is hidden.

    Positive pixels speak for phantom, negative ones for rain. Patches with no echo are taken as 0.
    Evidence that is spread widely shows faintly, as the rest makes up for any one patch.
    """
    levels = crop.levels[0]
    lit = echo_of(levels) > 0
    tops, lefts = (range(STRIDE - PATCH, side, STRIDE) for side in levels.shape)
    patches = [
        np.s_[max(top, 0) : top + PATCH, max(left, 0) : left + PATCH]
        for top in tops
        for left in lefts
    ]
    patches = [patch for patch in patches if lit[patch].any()]
    copies = crop[np.zeros(len(patches) + 1, int)]
    for copy, patch in zip(copies.levels[1:], patches, strict=True):
        copy[patch] = HIDDEN
    middle = np.s_[:, len(levels) // 2, levels.shape[1] // 2]
    copies.levels[middle] = crop.levels[middle]  # The echo that is being judged stays.
    whole, *without = model.member_scores(copies).mean(1)

    effect = np.zeros(levels.shape)
    for patch, score in zip(patches, without, strict=True):
        effect[patch] += whole - score
    return effect / (PATCH // STRIDE) ** 2
