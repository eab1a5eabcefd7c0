"""Scores of yes/no calls and of probabilities. Counts come first, so that they can be resampled."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from phantomnet.data.crops import Bools, Floats, Ints

RESAMPLES = 2000
BINS = 10
ERASED_RAIN_COST = 2

_CELLS = ("rain_as_rain", "rain_as_phantom", "phantom_as_rain", "phantom_as_phantom")


def tally(phantom: Bools, called: Bools, groups: Ints | None = None) -> Ints:
    """(groups, 4): rain as rain, rain as phantom, phantom as rain and phantom as phantom."""
    group = np.zeros(len(phantom), int)
    if groups is not None:
        _, group = np.unique(groups, return_inverse=True)
    cells = 4 * group + 2 * phantom + called
    return np.bincount(cells, minlength=4 * (group.max(initial=0) + 1)).reshape(-1, 4)


def derive(counts: Ints) -> dict[str, Floats]:
    """The scores of (..., 4) counts; NaN where one is undefined.

    Heidke skill is 2(ad - bc) / ((a + c)(c + d) + (a + b)(b + d)): 1 is perfect and 0 is chance.
    """
    a, b, c, d = np.moveaxis(counts.astype(float), -1, 0)
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": (a + d) / (a + b + c + d),
            "rain_called_phantom": b / (a + b),
            "phantom_called_rain": c / (c + d),
            "heidke_skill": 2 * (a * d - b * c) / ((a + c) * (c + d) + (a + b) * (b + d)),
        }


@dataclass(frozen=True)
class Scores:
    """The two error rates are shares of each true class; None if that class has no label.

    `intervals` holds the central 95% of each score over resamples of whole groups.
    """

    count: int
    accuracy: float
    rain_called_phantom: float | None
    phantom_called_rain: float | None
    heidke_skill: float | None
    confusion: dict[str, int]
    intervals: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, counts: Ints, *, rng: Generator | None = None) -> Self:
        """From a `tally`. Intervals need `rng` and at least two groups."""
        total = counts.sum(0)
        values: dict[str, Any] = {
            name: None if np.isnan(value) else float(value) for name, value in derive(total).items()
        }
        return cls(
            count=int(total.sum()),
            confusion=dict(zip(_CELLS, total.tolist(), strict=True)),
            intervals=_intervals(counts, rng) if rng and len(counts) > 1 else {},
            **values,
        )

    @property
    def errors(self) -> int:
        return self.confusion["rain_as_phantom"] + self.confusion["phantom_as_rain"]

    @property
    def cost(self) -> int:
        """Errors, with erased rain counted ERASED_RAIN_COST times."""
        return self.errors + (ERASED_RAIN_COST - 1) * self.confusion["rain_as_phantom"]


def _intervals(counts: Ints, rng: Generator) -> dict[str, tuple[float, float]]:
    groups = len(counts)
    totals = [counts[rng.integers(groups, size=groups)].sum(0) for _ in range(RESAMPLES)]
    return {
        name: tuple(np.nanpercentile(values, [2.5, 97.5]).tolist())
        for name, values in derive(np.array(totals)).items()
        if not np.isnan(values).all()
    }


@dataclass(frozen=True)
class Reliability:
    """How well probabilities match what happens.

    `brier` is the mean squared error. `error` is the mean gap, over ten bins weighted by their
    counts, between the probability given and the share that was phantom.
    """

    brier: float
    error: float
    bins: list[dict[str, float]]


def reliability(probability: Floats, phantom: Bools) -> Reliability:
    place = np.minimum((probability * BINS).astype(int), BINS - 1)
    count, given, found = (np.bincount(place, side, BINS) for side in (None, probability, phantom))
    bins = [
        {
            "from": index / BINS,
            "to": (index + 1) / BINS,
            "count": int(count[index]),
            "probability": float(given[index] / count[index]),
            "phantom_share": float(found[index] / count[index]),
        }
        for index in np.flatnonzero(count).tolist()
    ]
    brier = float(np.mean((probability - phantom) ** 2))
    return Reliability(brier, float(np.abs(given - found).sum() / len(phantom)), bins)
