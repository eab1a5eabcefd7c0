"""Gridded variables as a source: one NetCDF file, a folder of them, or a Zarr store."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from db.support import units
from db.support.errors import UserError, argument
from db.support.grids.geometry import Grid
from raincheck.data.fields import split_names
from raincheck.data.grid_files import GridFile, GridInFile, GridVariable, describe_file
from raincheck.data.periods import HOUR, MINUTE, SECOND, on_marks, parse_duration, parse_period
from raincheck.data.regridding import regrid
from raincheck.data.sources import (
    RAIN_NAME,
    BuildSettings,
    Feature,
    SampleSource,
    TileReader,
    Tiles,
    Tiling,
    agreed,
    tile_size,
)
from raincheck.errors import DamagedFile
from raincheck.storage import digest
from raincheck.tasks import Workers

#: Every place where one frame is stored.
Copies = tuple[GridInFile, ...]


@dataclass(frozen=True)
class Moment:
    """Which frames make the sample of one time."""

    time: np.datetime64
    grid: Grid
    inputs: tuple[Copies, ...]
    rain: tuple[Copies, ...]
    rival: tuple[Copies, ...]
    tiling: Tiling

    def read(self) -> Tiles:
        rain = self.tiling.choose(self.time, self._mean(self.rain))
        inputs = [agreed(copies, self.time) for copies in self.inputs] if rain else []
        if any(np.isnan(values).all() for values in inputs):
            rain = {}
        features = (
            partial(regrid, values, self.grid, smooth=copies[0].to_mm is None)
            for values, copies in zip(inputs, self.inputs, strict=False)
        )
        return self.tiling.cut(rain, features, self._mean(self.rival) if self.rival else None)

    def _mean(self, frames: tuple[Copies, ...]) -> partial[np.ndarray]:
        values = np.mean([agreed(copies, self.time) for copies in frames], axis=0)
        return partial(regrid, values, self.grid)


class _Catalogue:
    """The variables of all files, and where each is stored at each time."""

    def __init__(self, name: str, files: list[GridFile]) -> None:
        self.grid = files[0].grid
        self.variables: dict[str, GridVariable] = {}
        self._places: dict[tuple[str, np.datetime64 | None], list[tuple[GridFile, int]]]
        self._places = defaultdict(list)
        for file in files:
            if file.grid != self.grid:
                raise UserError(
                    f"{file.path} is on another grid than {files[0].path}. "
                    "Give a folder that holds one grid."
                )
            for variable, about in file.variables.items():
                self.variables.setdefault(variable, about)
                for index, time in enumerate(file.times if about.timed else [None]):
                    self._places[variable, time].append((file, index))
        self.times = np.unique(np.concatenate([file.times for file in files]))
        if len(self.times) < 2:
            raise UserError(f"{name} holds one time. Give a file of many, or a folder of files.")

    def copies(self, variable: str, time: np.datetime64, *, rain: bool) -> Copies:
        """A KeyError if there is none."""
        about = self.variables[variable]
        places = self._places.get((variable, time if about.timed else None))
        if not places:
            raise KeyError(variable)
        frames = []
        for file, index in places if about.timed else places[:1]:
            given = file.variables[variable].units
            to_mm, kind = rain_units(given) if rain else (None, given)
            if kind != (rain_units(about.units)[1] if rain else about.units):
                raise UserError(
                    f"{variable} is in {given!r} in {file.path.name}, and in {about.units!r} "
                    "elsewhere. Convert the files to one unit."
                )
            frames.append(GridInFile(file.path, file.stamp, variable, index, to_mm))
        return tuple(frames)

    def named(self, name: str) -> str:
        matches = [n for n in self.variables if n.lower() == name.lower()]
        if name not in matches and len(matches) != 1:
            raise UserError(
                f"No gridded variable is called {name}. There are: {', '.join(self.variables)}."
            )
        return name if name in matches else matches[0]

    def label(self, name: str | None) -> str:
        timed = [variable for variable, about in self.variables.items() if about.timed]
        rainy = [variable for variable in timed if RAIN_NAME.match(variable)]
        choices = [self.named(name)] if name else rainy or timed
        if len(choices) != 1 or choices[0] not in timed:
            raise UserError(
                f"Say with {argument('label')} which variable is the rain: {', '.join(timed)}."
            )
        return choices[0]


def open_source(
    source: Path, paths: list[Path], settings: BuildSettings, pool: Workers
) -> SampleSource:
    """The last `history` frames of each field as features, and `label` at `lead` as the rain."""
    found = list(pool.map(_described, paths, doing="Reading headers"))
    files = [file for file in found if isinstance(file, GridFile)]
    damaged = [damage for damage in found if isinstance(damage, str)]
    if not files:
        raise DamagedFile(damaged[0])
    held = _Catalogue(source.name, files)
    label, lead = held.label(settings.label), parse_duration(settings.lead)
    rival = held.named(settings.rival) if settings.rival else None
    cadence = np.median(np.diff(held.times)).astype("timedelta64[s]")
    period = parse_duration(settings.period) if settings.period else files[0].period or cadence
    if not period:
        raise UserError(f"{argument('period')} must be longer than nothing, such as 1h.")
    label_units = rain_units(held.variables[label].units)[1]
    if rival:
        _check_comparable(held.variables[label].units, held.variables[rival].units, period)
    averaged = _lags_averaged(settings, cadence, lead)
    lagged = [
        (variable, step * cadence)
        for variable in _features(held, settings, label, rival, ahead=bool(lead))
        for step in range(settings.history if held.variables[variable].timed else 1)
    ]
    tiling = _tiling(held.grid, settings)

    def moment(time: np.datetime64) -> Moment:
        def later(variable: str) -> tuple[Copies, ...]:
            return tuple(held.copies(variable, time + lead - lag, rain=True) for lag in averaged)

        inputs = tuple(held.copies(name, time - lag, rain=name == label) for name, lag in lagged)
        persistence = (held.copies(label, time, rain=True),) if lead and not rival else ()
        other = later(rival) if rival else persistence
        return Moment(time, held.grid, inputs, later(label), other, tiling)

    times, (first, last) = held.times, parse_period(settings.first, settings.last)
    jobs: list[TileReader] = []
    left_out: Counter[str] = Counter()
    for time in times[(times >= first) & (times <= last) & on_marks(times, settings.every)]:
        try:
            jobs.append(moment(time))
        except KeyError:
            left_out["a frame is missing"] += 1
    if not jobs:
        step = f"{cadence // MINUTE}min"
        raise UserError(
            f"{source.name} has frames every {cadence // MINUTE} min from {times[0]} to "
            f"{times[-1]}, and no time asked for has its inputs and a frame {settings.lead} later. "
            f"Try {argument('lead', step)}, less history or a longer period."
        )
    mean = f", mean over {settings.mean_over}," if settings.mean_over else ""
    return SampleSource(
        features=[_feature(name, held.variables[name], lag, label) for name, lag in lagged],
        jobs=jobs,
        tiling=tiling,
        before=max(lag for _, lag in lagged),
        after=lead,
        label=f"{label}{mean} {settings.lead} later",
        units=label_units,
        period_minutes=float(period / MINUTE) if label_units == "mm" else None,
        rival=rival or ("persistence" if lead else None),
        credit=". ".join(dict.fromkeys(file.credit for file in files if file.credit)),
        stamp=files[0].stamp if paths == [source] else digest([file.stamp for file in files]),
        simulated=any(file.simulated for file in files),
        left_out=left_out,
        damaged=damaged,
    )


def rain_units(text: str) -> tuple[float, str]:
    """The factor to mm or mm/h, and which of the two. Rain with no units is taken as mm."""
    return units.rain_units(text.strip() or "mm")


def _described(path: Path) -> GridFile | str:
    try:
        return describe_file(path)
    except DamagedFile as error:
        return str(error)


def _check_comparable(label: str, rival: str, period: np.timedelta64) -> None:
    """`label` and `rival` are units. An amount equals a rate only if its period is an hour."""
    (factor, ours), (_, theirs) = rain_units(label), rain_units(rival)
    if (ours != theirs and period != HOUR) if rival else factor != 1:
        raise UserError(
            f"The rain is in {label or 'mm'!r} and the rival forecast in {rival!r}, so they cannot "
            "be compared. Give both the same units."
        )


def _lags_averaged(
    settings: BuildSettings, cadence: np.timedelta64, lead: np.timedelta64
) -> list[np.timedelta64]:
    window = parse_duration(settings.mean_over) if settings.mean_over else cadence
    if window % cadence or not window or (settings.mean_over and window > lead):
        raise UserError(
            f"{argument('mean_over')} must be whole frames of {cadence // MINUTE} min, "
            "and no more than the lead."
        )
    return [step * cadence for step in range(window // cadence)]


def _tiling(grid: Grid, settings: BuildSettings) -> Tiling:
    if settings.spacing_km and grid.spacing_km is None:
        raise UserError(
            f"{argument('spacing_km')} needs evenly spaced x and y in m or km. "
            "Leave it out to keep the cells."
        )
    grid = grid.respaced(settings.spacing_km) if settings.spacing_km else grid
    return Tiling(grid, tile_size(grid, settings.tile), settings.tiles_per_time, settings.seed)


def _features(
    held: _Catalogue, settings: BuildSettings, label: str, rival: str | None, *, ahead: bool
) -> list[str]:
    if settings.fields:
        names = [held.named(name) for name in split_names(settings.fields)]
    else:
        barred = {rival, None if ahead else label, *held.variables[label].ancillary}
        names = [name for name in held.variables if name not in barred]
    if not names or (label in names and not ahead):
        raise UserError(f"With no lead, {label} is the answer and cannot also be a feature.")
    return list(dict.fromkeys(names))


def _feature(variable: str, about: GridVariable, lag: np.timedelta64, label: str) -> Feature:
    unit = rain_units(about.units)[1] if variable == label else about.units
    if not lag:
        return Feature(variable, variable, about.long_name, unit)
    minutes = f"{lag / SECOND / 60:g}"
    long_name = f"{about.long_name}, {minutes} min earlier"
    return Feature(f"{variable}-{minutes}min", variable, long_name, unit)
