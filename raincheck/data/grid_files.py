"""The variables of NetCDF files and Zarr stores, and where each of their frames lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from db.support.errors import DamagedFile, UserError
from db.support.grids.cf import CREDITS, CfFile, CfVariable, open_cf
from db.support.grids.errors import DamagedGrid, UnusableGrid, reading
from db.support.grids.geometry import Grid
from db.support.parts import files_of
from raincheck.storage import digest, stamp

SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


@dataclass(frozen=True)
class GridVariable:
    """One that is not `timed` is the same at every time, such as the height of the ground.

    `ancillary` names the variables that only describe this one, such as its quality.
    """

    long_name: str
    units: str
    timed: bool
    ancillary: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GridFile:
    """What a file holds. `stamp` changes when the file is replaced.

    `period` is the time that each frame covers, if the file says so.
    """

    path: Path
    stamp: str
    times: np.ndarray
    grid: Grid
    variables: dict[str, GridVariable]
    credit: str
    simulated: bool
    period: np.timedelta64 | None


@dataclass(frozen=True)
class GridInFile:
    """Where one variable lies at one time. With `to_mm`, it is rain and is converted."""

    path: Path
    stamp: str
    variable: str
    index: int
    to_mm: float | None = None

    def read(self) -> np.ndarray:
        """(rows, cols) of float32, NaN where missing."""
        with _naming(self.path):
            variable = _open(self.path, self.stamp).variables[self.variable]
            frame = range(self.index, self.index + 1) if variable.clock else range(1)
            whole = slice(0, variable.shape[0]), slice(0, variable.shape[1])
            values = variable.encoding.decode(next(variable.read(frame, whole))).astype(np.float32)
        if self.to_mm is None:
            return values
        values *= self.to_mm
        # Rounding leaves tiny negatives; anything lower is a code for "missing".
        return np.where(values < -0.01, np.nan, np.maximum(values, 0))


def describe_file(path: Path) -> GridFile:
    """A file with a time axis, or a file of one time."""
    state = digest([(str(file), stamp(file)) for file in files_of(path)])
    with _naming(path):
        file = _open(path, state)
        example, time = _example_and_time(file)
        times = file.seconds(time).reshape(-1).astype("datetime64[s]")
        grid, bounds = example.grid, file.period_bounds(time)
    if len(np.unique(times)) < len(times):
        raise UserError(f"{path.name} holds the same time twice. Keep one frame for each.")
    variables = {
        name: GridVariable(
            one.text("long_name") or name,
            one.text("units"),
            len(times) == 1 or one.clock is not None,
            tuple(one.text("ancillary_variables").split()),
        )
        for name, one in file.variables.items()
        if (one.y, one.x) == (example.y, example.x) and one.clock in (None, example.clock)
    }
    credit = "; ".join(filter(None, [file.about(*CREDITS), file.about("license", "licence")]))
    period = np.timedelta64(int(bounds[1][0] - bounds[0][0]), "s") if bounds else None
    simulated = file.about("simulated") == "yes"
    return GridFile(path, state, times, grid, variables, credit, simulated, period)


def _example_and_time(file: CfFile) -> tuple[CfVariable, str]:
    """The variable whose grid and times the others must share, and the name of those times."""
    maps = sorted(file.variables.values(), key=lambda one: (not one.clock, -np.prod(one.shape)))
    if not (time := maps and file.time_name(maps[0].clock)):
        raise DamagedGrid("it has no variable on (y, x) with its time as a date")
    return maps[0], time


@lru_cache(maxsize=32)
def _open(path: Path, _stamp: str) -> CfFile:
    return open_cf(path)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Puts the file's name before the cause of an error."""
    try:
        with reading("NetCDF or Zarr"):
            yield
    except UnusableGrid as error:
        kind = DamagedFile if isinstance(error, DamagedGrid) else UserError
        raise kind(f"{path} cannot be read: {error}.") from error
