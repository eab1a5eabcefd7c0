"""Altered copies of labelled crops, which keep their answer.

A few days of labels show few kinds of weather. The copies add what those days may lack: drizzle,
small showers, rain on a night of birds, denser flocks, specks near a storm, interference and map
overlays. Flips and turns would add nothing, as the texture figures do not see them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from db.radar.levels import HIDDEN, Levels
from phantomnet.data.crops import REACH, SIDE, Bools, Crops, Floats, echo_of, middle, outward

_OFFSETS = np.arange(-REACH, REACH + 1)
_ROWS, _COLS = _OFFSETS[:, None].astype(np.float32), _OFFSETS.astype(np.float32)


@dataclass(frozen=True)
class Scenery:
    """Other labelled crops, to lay around the one that is altered."""

    phantom: Levels
    rain: Levels

    @classmethod
    def of(cls, crops: Crops, phantom: Bools) -> Self:
        echo = echo_of(crops.levels)
        return cls(echo[phantom], echo[~phantom])


def augment(crops: Crops, phantom: Bools, *, scenery: Scenery, rng: Generator) -> Crops:
    """One altered copy of each crop."""
    altered = np.empty_like(crops.levels)
    for index, levels in enumerate(crops.levels):
        if phantom[index]:
            levels = _alter_phantom(levels, crops.bearing[index], scenery.rain, rng)
        else:
            levels = _alter_rain(levels, scenery.phantom, rng)
        altered[index] = levels
        if rng.random() < 0.4:
            altered[index][_overlay(rng)] = HIDDEN
    return Crops(altered, crops.bearing)


def _alter_rain(levels: Levels, backdrops: Levels, rng: Generator) -> Levels:
    if rng.random() < 0.25:
        weaker = np.minimum(levels, np.maximum(levels // 2, 1) if rng.random() < 0.5 else 1)
        levels = np.where(levels == HIDDEN, levels, weaker)
    if rng.random() < 0.3:
        levels = _shrink(levels, rng.uniform(1.2, 2.5))
    # Rain with no stronger core, once inside a flock, could not be told from the flock.
    if len(backdrops) and rng.random() < 0.3 and (echo_of(middle(levels, 10)) > 1).sum() > 5:
        backdrop = np.rot90(backdrops[rng.integers(len(backdrops))], int(rng.integers(4)))
        levels = np.maximum(levels, backdrop)
    return levels


def _alter_phantom(levels: Levels, bearing: Floats, storms: Levels, rng: Generator) -> Levels:
    lit = echo_of(levels) > 0
    widespread = middle(lit, 40).mean() > 0.08
    if bearing.any() and rng.random() < 0.08:
        spoke = _spoke(bearing, rng)
        levels = spoke if widespread else np.maximum(levels, spoke)
    elif widespread:
        if rng.random() < 0.5:
            for shift in rng.integers(-6, 7, (rng.integers(1, 6), 2)):
                levels = np.maximum(levels, np.roll(lit, shift, (0, 1)))
        if rng.random() < 0.2:
            levels = np.maximum(levels, _dense_core(rng))
    if not widespread and len(storms) and rng.random() < 0.2:
        storm = np.roll(storms[rng.integers(len(storms))], rng.integers(-60, 61, 2), (0, 1))
        if not middle(storm, 10).any():
            levels = np.maximum(levels, storm)
    return levels


def _dense_core(rng: Generator) -> Bools:
    """Speckle that thickens to a solid patch near the place, as over a roost."""
    radius, stretch = rng.uniform(4, 14), rng.uniform(0.6, 1.5)
    row, col = rng.uniform(-0.6, 0.6, 2) * radius
    spread = (((_ROWS - row) * stretch) ** 2 + ((_COLS - col) / stretch) ** 2) / (2 * radius**2)
    return rng.random((SIDE, SIDE), np.float32) < rng.uniform(1, 2) * np.exp(-spread)


def _shrink(levels: Levels, factor: float) -> Levels:
    """The same echo, smaller, with dry land around it."""
    reach = int(REACH / factor)
    source = np.rint(REACH + factor * np.arange(-reach, reach + 1)).astype(int)
    small = np.zeros_like(levels)
    middle = slice(REACH - reach, REACH + reach + 1)
    small[middle, middle] = levels[source][:, source]
    return small


def _spoke(bearing: Floats, rng: Generator) -> Levels:
    """A thin wedge along the beam, as a radio transmitter or the low sun draws."""
    (down, right), distance = outward(bearing[None])[0], np.hypot(*bearing)
    along, across = distance + _ROWS * down + _COLS * right, _ROWS * right - _COLS * down
    half_angle = np.radians(rng.uniform(0.3, 1.5))
    off_axis = np.abs(across - rng.uniform(-1, 1) * half_angle * distance)
    wedge = (off_axis <= np.maximum(0.6, half_angle * along)) & (
        along > distance - rng.uniform(10, 80)
    )
    lit, strong = rng.random((2, np.count_nonzero(wedge)))
    spoke = np.zeros((SIDE, SIDE), np.uint8)
    spoke[wedge] = (lit < rng.uniform(0.75, 1.1)) * (1 + (strong < rng.uniform(-0.3, 0.4)))
    spoke[REACH, REACH] = max(spoke[REACH, REACH], 1)
    return spoke


def _overlay(rng: Generator) -> Bools:
    """Lines like roads and rings, and blocks like town names. The place itself stays visible."""
    hidden = np.zeros((SIDE + 1, SIDE + 1), bool)
    count = rng.integers(2, 24)
    start, end = rng.integers(0, SIDE, (2, 2, count, 1))
    rows, cols = (start + (end - start) * np.linspace(0, 1, SIDE)).astype(int)
    wide = rng.integers(0, 2, (count, 1))
    hidden[rows, cols] = hidden[rows + wide, cols] = hidden[rows, cols + wide] = True
    for top, left in rng.integers(0, SIDE, (rng.binomial(count, 0.8), 2)):
        hidden[top : top + 8, left : left + rng.integers(15, 50)] = True
    hidden[REACH, REACH] = False
    return hidden[:SIDE, :SIDE]
