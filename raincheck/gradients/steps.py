"""Where along the path to take steps, and how far the result is from complete."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: Steps are added until the completeness gap is under this.
TOLERANCE = 0.01
FIRST_STEPS = 64
MOST_STEPS = 4096

#: (alphas, weights) -> d objective / d alpha, as (steps, objectives, parts).
Slopes = Callable[[np.ndarray, np.ndarray], np.ndarray]
#: alphas -> the objectives, as (steps, objectives, parts).
Values = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Steps:
    """Steps for the midpoint rule: the intervals between `edges`, which run from 0 to 1."""

    edges: np.ndarray

    @classmethod
    def even(cls, count: int) -> "Steps":
        return cls(np.linspace(0, 1, count + 1))

    @property
    def alphas(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges)

    def __len__(self) -> int:
        return len(self.edges) - 1


def walk(
    slopes_at: Slopes, values_at: Values, ends: np.ndarray, *, steps: int | None
) -> tuple[Steps, np.ndarray]:
    """Step along the path; return the steps taken and each objective's largest gap.

    `ends` is the objectives at alpha 0 and 1. With `steps` None, the intervals that miss their
    own share of the change by most are cut in three until every gap is under TOLERANCE. The
    weights that `slopes_at` is given, summed over all its calls, are those of the final steps,
    so it can add up an integral as it goes and keep nothing per step.
    """
    taken = Steps.even(steps or FIRST_STEPS)
    slopes = slopes_at(taken.alphas, taken.widths)
    values = None
    while True:
        gains = slopes * taken.widths[:, None, None]
        gaps = completeness_gaps(gains, ends)
        if steps or gaps.max() < TOLERANCE or len(taken) >= MOST_STEPS:
            return taken, gaps.max(-1)
        if values is None:
            values = values_at(taken.edges)
        misses = np.abs(gains - np.diff(values, axis=0)) / _scale(ends, gains)
        worst = _worst(misses[:, gaps >= TOLERANCE].sum(-1))
        middle, third = taken.alphas[worst], taken.widths[worst] / 3
        alphas = np.concatenate([middle - third, middle + third, middle])
        found = slopes_at(alphas, np.concatenate([third, third, -2 * third]))
        added = 2 * len(worst)
        slopes = _merge(taken.alphas, slopes, alphas[:added], found[:added])
        edges = np.concatenate([middle - third / 2, middle + third / 2])
        values = _merge(taken.edges, values, edges, values_at(edges))
        taken = Steps(np.sort(np.concatenate([taken.edges, edges])))


def completeness_gaps(gains: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(objectives, parts): the share by which the steps' `gains` miss the change between `ends`."""
    return np.abs(gains.sum(0) - (ends[1] - ends[0])) / _scale(ends, gains)


def _scale(ends: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The denominator of a gap: each part's change from the baseline to the input.

    Where that change is nearly zero, no number of steps could match it to 1%. So it is at least the
    mean change of all parts, a hundredth of the sum of the steps' absolute gains, and the rounding
    error.
    """
    change = np.abs(ends[1] - ends[0])
    floors = np.maximum(0.01 * np.abs(gains).sum(0), 1e-5 * np.abs(ends).sum(0) + 1e-30)
    return np.maximum(np.maximum(change, change.mean(-1, keepdims=True)), floors)


def _worst(misses: np.ndarray) -> np.ndarray:
    """The indices of the fewest intervals that together account for half of the gap."""
    order = np.argsort(-misses, kind="stable")
    return order[: np.searchsorted(np.cumsum(misses[order]), misses.sum() / 2) + 1]


def _merge(at: np.ndarray, rows: np.ndarray, new_at: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.concatenate([rows, new])[np.argsort(np.concatenate([at, new_at]))]
