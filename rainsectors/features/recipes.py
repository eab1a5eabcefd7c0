"""Recipes: the features that a network gets of each frame. RECIPES is their one table.

A new recipe on the classic dartboard is a function and a line there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from db.radar.levels import Levels
from db.support.arrays import Floats, Ints
from db.support.errors import unknown_choice
from rainsectors.features import boards
from rainsectors.features.cache import Rows
from rainsectors.features.sectors import SECTORS, Dartboard
from rainsectors.features.upwind import Upwind
from rainsectors.release_0_1.datasets import OLD_RECIPE, OldUpwind

Tally = Callable[[Dartboard, Levels], Ints]

DEFAULT_RECIPE = "fraction-mean-rms"
BEST_RECIPE = "nowcast"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a recipe asks of its frames.

    With `physical`, features are in km and mm/h, so that any radar gives the same. With
    `takes_gaps`, two frames are enough for a window, and one known hour. With `cleaned`, it
    reads cleaned frames unless told otherwise.
    """

    features: tuple[str, ...]
    physical: bool = False
    takes_gaps: bool = False
    cleaned: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """Boards, sectors and channels of one frame."""
        return 1, SECTORS, len(self.features)


@dataclass(frozen=True, kw_only=True)
class SectorRecipe(Recipe):
    """Features of the classic dartboard's 400 sectors.

    Each of `tallies` counts a grid's pixels by sector and class; recipes share their cache.
    `compute` takes those counts, each (..., 400, classes), and gives one (..., 400) array in
    [0, 1] for each of `features`.
    """

    compute: Callable[..., list[Floats]]
    tallies: tuple[Tally, ...] = (Dartboard.counts,)

    def from_counts(self, *counts: Ints) -> Rows:
        """(..., F): one byte a feature, sector by sector. A sector with no pixel is 0."""
        features = [np.rint(255 * feature).astype(np.uint8) for feature in self.compute(*counts)]
        return np.stack(features, axis=-1).reshape(*counts[0].shape[:-2], prod(self.shape))

    def apply(self, levels: Levels, board: Dartboard) -> Rows:
        """(F,): the features of one grid."""
        return self.from_counts(*(tally(board, levels) for tally in self.tallies))


@dataclass(frozen=True, kw_only=True)
class UpwindRecipe(Recipe):
    """Features of the small `boards` that move with the wind."""

    features: tuple[str, ...] = boards.CHANNELS
    upwind: type[Upwind] = Upwind

    @property
    def shape(self) -> tuple[int, int, int]:
        return boards.SHAPE


def fraction_mean_rms(counts: Ints) -> list[Floats]:
    """Share of visible pixels with rain; mean and root-mean-square level of those."""
    visible, wet, total, squares = _sums(counts)
    top = counts.shape[-1] - 1
    return [_share(wet, visible), _share(total, wet) / top, np.sqrt(_share(squares, wet)) / top]


def mean_max(counts: Ints) -> list[Floats]:
    """Mean level over all visible pixels; highest level."""
    visible, wet, total, _ = _sums(counts)
    top = counts.shape[-1] - 1
    highest = (top - np.argmax(counts[..., ::-1] > 0, axis=-1)) * (wet > 0)
    return [_share(total, visible) / top, highest / top]


def mean_max_interior(counts: Ints, interior: Ints) -> list[Floats]:
    """Those two, and within 100 km the share of rain pixels whose neighbours all have rain."""
    edge, inside = interior[..., 1], interior[..., 2]
    return [*mean_max(counts), _share(inside, edge + inside)]


RECIPES: dict[str, Recipe] = {
    DEFAULT_RECIPE: SectorRecipe(features=("fraction", "mean", "rms"), compute=fraction_mean_rms),
    "mean-max": SectorRecipe(features=("mean", "max"), compute=mean_max),
    "mean-max-interior": SectorRecipe(
        features=("mean", "max", "interior"),
        compute=mean_max_interior,
        tallies=(Dartboard.counts, Dartboard.interior_counts),
    ),
    BEST_RECIPE: UpwindRecipe(physical=True, takes_gaps=True, cleaned=True),
    OLD_RECIPE: UpwindRecipe(upwind=OldUpwind),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown_choice("recipe", name, RECIPES)
    return RECIPES[name]


def differences(recipe: str, one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """The properties in which two series differ, so that one model cannot read both.

    Each is a `Series.kind` with its `heavy_level`. The product is not compared, since cleaning
    makes products alike.
    """
    if RECIPES[recipe].physical:
        return []
    keys = (key for key in one | other if key != "product")
    return [key.replace("_", " ") for key in keys if one.get(key) != other.get(key)]


def _sums(counts: Ints) -> Floats:
    """(4, ..., 400): visible pixels, wet pixels, the sum of their levels, and of their squares."""
    level = np.arange(counts.shape[-1], dtype=np.float64)
    powers = np.stack([np.ones_like(level), level > 0, level, level**2])
    # One small product a frame: a single large one would start BLAS threads in every worker.
    return np.moveaxis(powers @ counts.astype(np.float64).swapaxes(-1, -2), -2, 0)


def _share(part: Floats | Ints, pixels: Floats | Ints) -> Floats:
    return np.asarray(part / np.maximum(pixels, 1))
