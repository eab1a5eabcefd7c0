"""The datasets of release 0.1: their manifest, and the features that its `nowcast` recipe gave."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from db.support.arrays import Array, Floats
from rainsectors.features import motion
from rainsectors.features.patches import MARGIN, Patches
from rainsectors.features.upwind import Upwind

OLD_RECIPE = "nowcast-0.1"


def recipe_today(name: str) -> str:
    """Today's name for a recipe of release 0.1. Its `nowcast` gave other features than today's."""
    return OLD_RECIPE if name == "nowcast" else name


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """With the keys that format 2 added. There was always one series, of raw frames."""
    keys = "series", "kind", "credit", "heavy_level", "mask", "frames"
    for place in (*manifest["targets"], *manifest["borrowed"]):
        place["series"] = manifest["series"]
    return manifest | {
        "sources": [{key: manifest[key] for key in keys} | {"cleaning": None}],
        "recipe": recipe_today(manifest["settings"]["recipe"]),
        "cleaned": False,
    }


class _Tracker(motion.Tracker):
    """It tracked cells at their full size, with more corners and a wider search."""

    TRACKED_CELLS, CORNERS, WINDOW, PYRAMID_LEVELS = 1, 200, 17, 3
    ITERATIONS, EPSILON = 30, 0.01


class _Patches(Patches):
    """It blurred larger copies further out, and blurred the smallest patch too."""

    TRACKED_CELLS, SIGMA_PIXELS, REACH_SIGMAS = 1, 2, 3

    def _finest(self, padded: Array) -> tuple[Array, Floats, Array]:
        blurred = motion.blur(padded, self._sigmas[0], reach=self.REACH_SIGMAS)
        return blurred, blurred[MARGIN:-MARGIN, MARGIN:-MARGIN], padded.astype(np.float32)


class OldUpwind(Upwind):
    """It read the whole picture, legend included, and knew a level by its number, not its rate."""

    tracker_type, patches_type = _Tracker, _Patches

    def __init__(self, map_end: object, *, rates: Sequence[float] = (), **scale: Any) -> None:
        super().__init__((None, None), **scale)
