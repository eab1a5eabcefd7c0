"""Which runs of frames make sequences, how a map is tiled, and which crops are drawn."""

from dataclasses import dataclass

import numpy as np

from db.radar.cadence import Times
from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Bools, Floats, Ints

# A frame may be early or late by this share of the cadence.
JITTER = 0.2
# Chances are whole numbers of this many parts, so that their sums are exact.
PARTS = 10_000


def sequence_starts(
    times: Times, cadence: Times, composite: Bools, *, inputs: int, outputs: int
) -> Ints:
    """The index of the first frame of each run of `inputs + outputs` frames that lacks none.

    `cadence` is the step expected after each frame, and stays the same within a run. A
    `composite` of other radars, published during an outage, may be an input but never an output.
    """
    first = np.arange(len(times) - (inputs + outputs) + 1)
    last = first + inputs + outputs - 1
    uneven = np.abs(np.diff(times) - cadence[:-1]) > JITTER * cadence[:-1]
    return first[
        _none(uneven, first, last)
        & _none(np.diff(cadence) != 0, first, last - 1)
        & _none(composite, first + inputs, last + 1)
    ]


def _none(flags: Bools, start: Ints, stop: Ints) -> Bools:
    """Whether each `flags[start:stop]` is all false."""
    before = np.concatenate([[0], np.cumsum(flags)])
    return np.asarray(before[start] == before[stop])


def tile_starts(whole: int, side: int) -> Ints:
    """Along one axis, evenly spread. Tiles overlap only as far as they must to stay inside."""
    return np.linspace(0, whole - side, -(-whole // side)).round().astype(int)


def tile_shares(whole: int, side: int) -> Floats:
    """(whole,): along one axis, 1 over the number of tiles that hold each pixel."""
    inside = np.arange(whole)[:, None] - tile_starts(whole, side)
    return (1 / ((inside >= 0) & (inside < side)).sum(axis=1)).astype(np.float32)


@dataclass(frozen=True)
class CropTiling:
    """Crops of one `shape` that cover a map. `corners` is (tiles, 2), counted within the map."""

    shape: tuple[int, int]
    corners: Ints

    @classmethod
    def of(cls, hidden: Bools, shape: tuple[int, int]) -> "CropTiling":
        """The fewest crops that cover the map, without those that are wholly hidden."""
        tops, lefts = map(tile_starts, hidden.shape, shape)
        every = cls(shape, np.array([(top, left) for top in tops for left in lefts]))
        return cls(shape, every.corners[every.sums((~hidden).view(np.uint8)) > 0])

    def sums(self, levels: Levels) -> Ints:
        """(tiles,): the sum of the visible levels in each crop."""
        visible = levels * (levels != HIDDEN)
        rows, cols = self.shape
        tops, band = np.unique(self.corners[:, 0], return_inverse=True)
        before = np.zeros((len(tops), levels.shape[1] + 1), np.int64)
        before[:, 1:] = [visible[top : top + rows].sum(axis=0, dtype=np.uint32) for top in tops]
        before, lefts = before.cumsum(axis=1), self.corners[:, 1]
        return np.asarray(before[band, lefts + cols] - before[band, lefts])


class RainSampler:
    """Draws crops in favour of rain, by importance sampling.

    A crop with the `average` amount of rain or more is always kept. A drier one has a chance in
    proportion, but at least `keep_dry`, and weighs 1 / chance, so that weighted means are unbiased.
    Each tile's chances are added up through time, and a crop is kept whenever the total passes a
    whole number. That brings the means far closer to the true ones than independent draws would.
    """

    def __init__(
        self, tiles: int, *, average: float, keep_dry: float, random: np.random.Generator
    ) -> None:
        self._average, self._least = average, max(round(keep_dry * PARTS), 1)
        self._carried = random.integers(PARTS, size=tiles)

    def weights(self, rain: Floats) -> Floats:
        """For the next sequences' rain, (sequences, tiles): the crops' weights, 0 if left out."""
        share = rain / self._average if self._average else np.ones(rain.shape)
        chance = np.clip(np.rint(share * PARTS), self._least, PARTS).astype(np.int64)
        running_total = self._carried + chance.cumsum(axis=0)
        self._carried = (self._carried + chance.sum(axis=0)) % PARTS
        return np.where(running_total % PARTS < chance, PARTS / chance, 0)
