"""How well frames are cleaned, estimated from people's answers for randomly picked echoes."""

from dataclasses import dataclass

import numpy as np

from curate.labels.review import wilson_interval
from curate.queue.survey import pick_chance
from db.support.arrays import Bools, Floats, Ints
from db.support.intervals import Estimate


@dataclass(frozen=True)
class CleaningEstimates:
    """The shares of phantom pixels `removed` and of rain pixels `erased`, from so many `answers`.

    Each is None until a pick of its kind has been answered.
    """

    answers: int
    removed: Estimate | None
    erased: Estimate | None


def pick_counts(mask: Bools, answered: Ints, called: Bools) -> Floats:
    """A pick's phantom pixels and those of them that the model removes; then the same for rain.

    They are divided by its chance of being picked, so that sums stand for the whole archive.
    """
    answered, called = answered[mask], called[mask]
    counts = [[np.sum(kind), np.sum(kind & called)] for kind in (answered > 0, answered < 0)]
    return np.array(counts) / pick_chance(len(called))


def cleaning_estimates(counts: Floats) -> CleaningEstimates:
    """From the `pick_counts` of each pick, (picks, 2, 2)."""
    counts = counts[counts[:, :, 0].any(axis=1)]
    return CleaningEstimates(len(counts), _share(*counts[:, 0].T), _share(*counts[:, 1].T))


def _share(pixels: Floats, removed: Floats) -> Estimate | None:
    """The share removed. Its interval counts picks, as an echo's pixels are not independent.

    It is Wilson's, for Kish's effective number of picks: (sum of weights)^2 / sum of weights^2.
    """
    if not pixels.any():
        return None
    share, picks = float(removed.sum() / pixels.sum()), float(pixels.sum() ** 2 / (pixels**2).sum())
    return Estimate(share, *wilson_interval(min(share, 1) * picks, picks))
