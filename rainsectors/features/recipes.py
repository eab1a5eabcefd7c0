"""Recipes: the features of each sector. A new one is a function and a line in RECIPES."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from db.radar.levels import Levels
from db.support.errors import unknown_choice
from rainsectors.features.sectors import SECTORS, Counts, Dartboard

Floats = NDArray[np.float64]
Tally = Callable[[Dartboard, Levels], Counts]

DEFAULT_RECIPE = "fraction-mean-rms"


class Recipe(NamedTuple):
    """Each of `tallies` counts a grid's pixels by sector and class; recipes share their cache.

    `compute` takes those counts, each (..., 400, classes), and gives one (..., 400) array in
    [0, 1] for each of `features`.
    """

    features: tuple[str, ...]
    compute: Callable[..., list[Floats]]
    tallies: tuple[Tally, ...] = (Dartboard.counts,)

    @property
    def width(self) -> int:
        return SECTORS * len(self.features)

    def from_counts(self, *counts: Counts) -> NDArray[np.uint8]:
        """(..., width): one byte a feature, sector by sector. A sector with no pixel is 0."""
        features = [np.rint(255 * feature).astype(np.uint8) for feature in self.compute(*counts)]
        return np.stack(features, axis=-1).reshape(*counts[0].shape[:-2], self.width)

    def apply(self, levels: Levels, board: Dartboard) -> NDArray[np.uint8]:
        """(width,): the features of one grid."""
        return self.from_counts(*(tally(board, levels) for tally in self.tallies))


def fraction_mean_rms(counts: Counts) -> list[Floats]:
    """Share of visible pixels with rain; mean and root-mean-square level of those."""
    visible, wet, total, squares = _sums(counts)
    top = counts.shape[-1] - 1
    return [_ratio(wet, visible), _ratio(total, wet) / top, np.sqrt(_ratio(squares, wet)) / top]


def mean_max(counts: Counts) -> list[Floats]:
    """Mean level over all visible pixels; highest level."""
    visible, wet, total, _ = _sums(counts)
    top = counts.shape[-1] - 1
    highest = (top - np.argmax(counts[..., ::-1] > 0, axis=-1)) * (wet > 0)
    return [_ratio(total, visible) / top, highest / top]


def mean_max_interior(counts: Counts, interior: Counts) -> list[Floats]:
    """Those two, and within 100 km the share of rain pixels whose neighbours all have rain."""
    edge, inside = interior[..., 1], interior[..., 2]
    return [*mean_max(counts), _ratio(inside, edge + inside)]


RECIPES = {
    DEFAULT_RECIPE: Recipe(("fraction", "mean", "rms"), fraction_mean_rms),
    "mean-max": Recipe(("mean", "max"), mean_max),
    "mean-max-interior": Recipe(
        ("mean", "max", "interior"),
        mean_max_interior,
        (Dartboard.counts, Dartboard.interior_counts),
    ),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown_choice("recipe", name, RECIPES)
    return RECIPES[name]


def _sums(counts: Counts) -> Floats:
    """(4, ..., 400): visible pixels, wet pixels, the sum of their levels, and of their squares."""
    level = np.arange(counts.shape[-1], dtype=np.float64)
    powers = np.stack([np.ones_like(level), level > 0, level, level**2])
    # One small product a frame: a single large one would start BLAS threads in every worker.
    return np.moveaxis(powers @ counts.astype(np.float64).swapaxes(-1, -2), -2, 0)


def _ratio(part: Floats | Counts, pixels: Floats | Counts) -> Floats:
    return part / np.maximum(pixels, 1)
