"""What `build` is told, and what it needs from a source of weather, whichever kind that is."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from db.support.errors import UserError, argument
from db.support.grids.geometry import Grid
from db.support.times import When
from raincheck.data.fields import FieldChoice, Fill
from raincheck.errors import Contradiction

#: A tile is used if at least this share of its rain is known.
LEAST_KNOWN = 0.5
RAIN_NAME = re.compile(r"rain|precip(?!itable)|(tp|apcp|prate)$", re.I)


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    """The options of `raincheck build`; `first` and `last` are --from and --to."""

    fields: FieldChoice = None
    lead: str = "3h"
    tile: int | None = None
    spacing_km: float | None = None
    tiles_per_time: int = 4
    first: When | None = None
    last: When | None = None
    every: str | None = None
    train: str | None = None
    validation: str | None = None
    holdout: str | None = None
    scale_like: Path | str | None = None
    seed: int = 0
    # For GRIB folders.
    coverage: str | None = None
    # For NetCDF and Zarr.
    label: str | None = None
    rival: str | None = None
    history: int = 1
    mean_over: str | None = None
    # It changes no sample, so it is left out of the text that identifies a build.
    period: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Feature:
    """One input, from the field `variable`. `low`, `high` and `mean` are those of training."""

    name: str
    variable: str
    long_name: str
    units: str
    fill: Fill = "mean"
    low: float = 0.0
    high: float = 1.0
    mean: float = 0.5

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Onto [0, 1]. NaN stays NaN, and a feature that never varied in training is 0."""
        span = self.high - self.low
        return np.clip((values - self.low) * (1 / span if span else 0), 0, 1)

    def physical(self, scaled: ArrayLike) -> np.ndarray:
        """From [0, 1] back to `units`."""
        return self.low + np.asarray(scaled, float) * (self.high - self.low)

    def with_baseline(self, scaled: float) -> dict[str, Any]:
        """How a result names this feature: `baseline_value` is in `units`."""
        names = {"name": self.name, "long_name": self.long_name, "units": self.units}
        return names | {"baseline": scaled, "baseline_value": float(self.physical(scaled))}

    @property
    def filler(self) -> float:
        """What a model sees, on the scale of 0 to 1, where the feature is missing."""
        value = {"mean": self.mean, "lowest": self.low, "highest": self.high}[self.fill]
        return float(self.scaled(np.array(value)))


@dataclass(frozen=True)
class Tiles:
    """The tiles of one time. `layers` is (tiles, features + 2, size, size): ..., rain, rival."""

    corners: list[tuple[int, int]]
    layers: np.ndarray


class Stored(Protocol):
    """One field at one time, in a file."""

    @property
    def path(self) -> Path: ...

    def read(self) -> np.ndarray: ...


def agreed(copies: Sequence[Stored], time: np.datetime64) -> np.ndarray:
    """The values of a field that may be stored more than once, if every copy has the same."""
    values = copies[0].read()
    for other in copies[1:]:
        if not np.array_equal(values, other.read(), equal_nan=True):
            raise Contradiction(
                f"{copies[0].path} and {other.path} hold different values of one field that the "
                f"sample of {time} needs. Remove the wrong one."
            )
    return values


class TileReader(Protocol):
    """Reads one time. It is sent to workers, so it holds names of files and no data."""

    @property
    def time(self) -> np.datetime64: ...

    def read(self) -> Tiles: ...


def tile_size(grid: Grid, wanted: int | None) -> int:
    """`wanted`, or by default 256 or the largest multiple of 16 that fits."""
    fits = min(grid.rows, grid.cols) // 16 * 16
    size = min(256, fits) if wanted is None else wanted
    if not 0 < size <= fits or size % 16:
        raise UserError(
            f"The grid has {grid.rows}x{grid.cols} cells, and a tile must be a multiple of 16 "
            f"that fits in it. Choose another {argument('tile')}, or a finer "
            f"{argument('spacing_km')}."
        )
    return size


@dataclass(frozen=True)
class Tiling:
    """How the grid of the dataset is cut, and how many tiles are taken at each time."""

    grid: Grid
    size: int
    per_time: int
    seed: int

    def _corners(self) -> list[tuple[int, int]]:
        """Where the tiles that fit side by side begin, with the remainder shared by both sides."""
        size, sides = self.size, (self.grid.rows, self.grid.cols)
        rows, cols = (range(side % size // 2, side - size + 1, size) for side in sides)
        return [(row, col) for row in rows for col in cols]

    def coverage(self) -> dict[str, Any]:
        """How many tiles fit, and how many lines of cells on each side no tile reaches."""
        corners = self._corners()
        (top, left), (bottom, right) = corners[0], corners[-1]
        south, east = self.grid.rows - bottom - self.size, self.grid.cols - right - self.size
        return {
            "tiles": len(corners),
            "share_of_grid": len(corners) * self.size**2 / (self.grid.rows * self.grid.cols),
            "cells_cropped": {"north": top, "east": east, "south": south, "west": left},
        }

    def choose(
        self, time: np.datetime64, rain_on: Callable[[Grid], np.ndarray]
    ) -> dict[tuple[int, int], np.ndarray]:
        """The rain of tiles drawn at random, wet or dry, among those where it is known."""
        corners = self._corners()
        rng = np.random.default_rng([self.seed, abs(int(time.astype(np.int64)))])

        def known() -> Iterator[tuple[tuple[int, int], np.ndarray]]:
            for index in rng.permutation(len(corners)):
                rain = rain_on(self.grid.tile(corners[index], self.size))
                if np.isfinite(rain).mean() >= LEAST_KNOWN:
                    yield corners[index], rain

        return dict(sorted(islice(known(), self.per_time), key=lambda pair: pair[0]))

    def cut(
        self,
        rain: dict[tuple[int, int], np.ndarray],
        features: Iterable[Callable[[Grid], np.ndarray]],
        rival: Callable[[Grid], np.ndarray] | None,
    ) -> Tiles:
        """Put the chosen tiles together, holding one whole field at a time."""
        if not rain:
            return Tiles([], np.empty(0))
        tiles = [self.grid.tile(corner, self.size) for corner in rain]
        layers = [[on(tile) for tile in tiles] for on in features]
        layers.append(list(rain.values()))
        layers.append([rival(t) if rival else np.full((t.rows, t.cols), np.nan) for t in tiles])
        return Tiles(list(rain), np.array(layers, np.float32).swapaxes(0, 1))


@dataclass(frozen=True)
class SampleSource:
    """A sample at a job's time reads from `before` that time to `after` it.

    If the rain is an amount, `period_minutes` is the time in which it fell. A rate has None.
    """

    features: list[Feature]
    jobs: list[TileReader]
    tiling: Tiling
    before: np.timedelta64
    after: np.timedelta64
    label: str
    units: str
    period_minutes: float | None
    rival: str | None
    credit: str
    #: Changes when any file that the jobs read is replaced.
    stamp: str
    simulated: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    damaged: list[str] = field(default_factory=list)
