"""The layout of the `nowcast` recipe: six small dartboards for each input frame.

A board is a set of sectors around a point. Board 0 stays on the target. Boards 1 to 5 move with the
wind: in every frame each lies on the air that will pass the target in that hour, and is turned to
face upwind. Rain that merely drifts looks the same in all six frames, so what changes is growth
and decay.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from db.support.arrays import Floats

# Raise this when the features change, so that none are served from an older cache.
VERSION = 3

BOARDS = 6
# A board is sampled where the air is at each ten-minute step of its hour.
STEPS = 6
CHANNELS = ("rain", "heavy", "level", "visible")
RADII_KM = (1.4, 4, 8, 16, 32, 64)

# Rates in either unit are treated alike, as a centimetre of snow holds about a millimetre of water.
RATE_UNITS = {"mm/h", "cm/h"}
STRONGEST_MM_H = 200

# A few showers in a wide sector matter, so a share x is stored as log(1 + gain x) / log(1 + gain),
# which spreads out the small shares. There is a gain for each of the first three channels.
GAINS = np.array([100, 200, 500], np.float32)

# Added to the visible share, so that a sector almost wholly off the map gets small values.
UNSEEN = np.float32(0.1)


class Sector(NamedTuple):
    """A Gaussian patch of `RADII_KM[scale]`, sampled at each of a board's six ten-minute steps.

    `take` says what is kept of the six values: their `mean` or `peak`, the `first` or the `last`.
    """

    name: str
    scale: int
    take: str = "mean"
    upwind_km: float = 0
    right_km: float = 0


SECTORS = (
    *(Sector(f"within {km:g} km", scale) for scale, km in enumerate(RADII_KM)),
    Sector("upwind", 3, upwind_km=30),
    Sector("right", 3, right_km=30),
    Sector("downwind", 3, upwind_km=-30),
    Sector("left", 3, right_km=-30),
    Sector("peak", 0, "peak"),
    Sector("first", 0, "first"),
    Sector("last", 1, "last"),
)
SECTOR_NAMES = (*(sector.name for sector in SECTORS), "whole picture")
WHOLE_PICTURE = len(SECTORS)
SHAPE = (BOARDS, len(SECTOR_NAMES), len(CHANNELS))
FEATURES = int(np.prod(SHAPE))

# For each hour, the sector whose rain is the plain extrapolation. Later hours take wider ones.
GROWING = (1, 3, 3, 4, 5)

# Those sectors' rain and heavy rain among a frame's features, in the order of the outputs.
EXTRAPOLATED = np.arange(FEATURES).reshape(SHAPE)[np.arange(1, BOARDS), GROWING, :2].ravel()


def compress(sums: Floats, visible: Floats) -> Floats:
    """Amounts (..., channels) as shares of the `visible` (..., 1), with small ones spread out."""
    gains = GAINS[: sums.shape[-1]]
    return np.log1p(sums * gains * ((1 + UNSEEN) / (visible + UNSEEN))) / np.log1p(gains)


def rate_intensities(rates: Sequence[float]) -> Floats:
    """The `level` channel's value, 0 to 1, for each level of a scale with these lowest `rates`.

    It is log(1 + rate) / log(1 + 200), at the geometric middle of the level.
    """
    middles = np.sqrt(np.multiply(rates, [*rates[1:], rates[-1]]).clip(0))
    return np.minimum(np.log1p(middles) / np.log1p(STRONGEST_MM_H), 1)
