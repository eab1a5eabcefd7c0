"""Any NetCDF file or Zarr store of gridded variables as a source."""

import re
import threading
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import xarray as xr

from db.support.errors import UserError
from raincheck.data.fields import split_names
from raincheck.data.grids import UNMEASURED, UNPLACED, Grid, regrid
from raincheck.data.periods import MINUTE, SECOND, on_marks, parse_duration, parse_period
from raincheck.data.sources import BuildSettings, Feature, SampleSource, TileReader, Tiles, Tiling
from raincheck.errors import DamagedFile
from raincheck.storage import digest, read_json, stamp

ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
METRES = {"m": 1, "metre": 1, "meter": 1, "metres": 1, "meters": 1, "km": 1000}
#: Units of rain, without spaces or powers' signs -> the factor to mm or mm/h, and which.
RAIN_UNITS = {
    "m": (1000, "mm"),
    "kgm-2": (1, "mm"),
    "mmh-1": (1, "mm/h"),
    "kgm-2s-1": (3600, "mm/h"),
    "mms-1": (3600, "mm/h"),
    "ms-1": (3_600_000, "mm/h"),
}
_opening = threading.Lock()


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ZARR_METADATA)


@dataclass(frozen=True)
class _Frames:
    """Reads (rows, cols) frames, north up, with the label variable as rain in mm or mm/h."""

    path: Path
    stamp: str
    label: str
    grid: Grid

    def read(self, variable: str, index: int, *, rain: bool = False) -> np.ndarray:
        array = _open(self.path, self.stamp)[variable]
        try:
            values = (array[index] if "time" in array.dims else array).to_numpy()
        except (OSError, RuntimeError, ValueError) as error:
            raise DamagedFile(f"{self.path.name}: {variable} cannot be read ({error}).") from error
        values = np.where(np.isfinite(values), values, np.nan).astype(np.float32)
        if rain or variable == self.label:
            values *= _rain_units(array)[0]
            # Rounding leaves tiny negatives; anything lower is a code for "missing".
            values = np.where(values < -0.01, np.nan, np.maximum(values, 0))
        return values

    def rain(self, variable: str, indexes: tuple[int, ...]) -> np.ndarray:
        return np.mean([self.read(variable, index, rain=True) for index in indexes], axis=0)


@dataclass(frozen=True)
class Moment:
    """Which frames make the sample of one time."""

    time: np.datetime64
    frames: _Frames
    inputs: tuple[tuple[str, int], ...]
    rain: tuple[int, ...]
    rival: tuple[str, tuple[int, ...]] | None
    tiling: Tiling

    def read(self) -> Tiles:
        frames, grid = self.frames, self.frames.grid
        rain = self.tiling.choose(
            self.time, partial(regrid, frames.rain(frames.label, self.rain), grid)
        )
        inputs = [frames.read(*which) for which in self.inputs] if rain else []
        if any(np.isnan(values).all() for values in inputs):
            rain = {}
        features = (
            partial(regrid, values, grid, smooth=variable != frames.label)
            for values, (variable, _) in zip(inputs, self.inputs, strict=False)
        )
        rival = partial(regrid, frames.rain(*self.rival), grid) if self.rival else None
        return self.tiling.cut(rain, features, rival)


def open_source(path: Path, settings: BuildSettings) -> SampleSource:
    """The last `history` frames of each field as features, and `label` at `lead` as the rain."""
    state = _state(path)
    data = _open(path, state)
    label = _label(data, settings.label)
    lead = parse_duration(settings.lead)
    times = data["time"].to_numpy().astype("datetime64[s]")
    cadence = np.median(np.diff(times)).astype("timedelta64[s]")
    window = parse_duration(settings.mean_over) if settings.mean_over else cadence
    if window % cadence or not window or (settings.mean_over and window > lead):
        raise UserError(
            f"--mean-over must be whole frames of {cadence // MINUTE} min, and no more than --lead."
        )
    variables = _variables(data, settings, label, ahead=bool(lead))
    lagged = [
        (variable, step * cadence)
        for variable in variables
        for step in range(settings.history if "time" in data[variable].dims else 1)
    ]
    frames = _Frames(path, state, label, _grid(data, metric=settings.spacing_km is not None))
    grid = frames.grid.respaced(settings.spacing_km) if settings.spacing_km else frames.grid
    tiling = Tiling(grid, grid.tile_size(settings.tile), settings.tiles_per_time, settings.seed)
    rival = _named(data, settings.rival) if settings.rival else None

    index = {time: number for number, time in enumerate(times)}
    first, last = parse_period(settings.first, settings.last)
    jobs: list[TileReader] = []
    left_out: Counter[str] = Counter()
    for time in times[(times >= first) & (times <= last) & on_marks(times, settings.every)]:
        try:
            inputs = tuple((variable, index[time - lag]) for variable, lag in lagged)
            rain = tuple(index[time + lead - step * cadence] for step in range(window // cadence))
        except KeyError:
            left_out["a frame is missing"] += 1
            continue
        other = (rival, rain) if rival else (label, (index[time],)) if lead else None
        jobs.append(Moment(time, frames, inputs, rain, other, tiling))
    if not jobs:
        raise UserError(
            f"{path.name} has frames every {cadence // MINUTE} min from {times[0]} to {times[-1]}, "
            f"and no time asked for has its inputs and a frame {settings.lead} later. "
            "Check --lead, --history, --every, --from and --to."
        )
    averaged = f", mean over {settings.mean_over}," if settings.mean_over else ""
    return SampleSource(
        features=[_feature(data[variable], lag, label) for variable, lag in lagged],
        jobs=jobs,
        tiling=tiling,
        before=max(lag for _, lag in lagged),
        after=lead,
        label=f"{label}{averaged} {settings.lead} later",
        units=_rain_units(data[label])[1],
        rival=rival or ("persistence" if lead else None),
        stamp=state,
        simulated=data.attrs.get("simulated") == "yes",
        left_out=left_out,
    )


def _state(path: Path) -> str:
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    for file in files:
        if file.name in ZARR_METADATA and re.search("pickle", str(read_json(file)), re.I):
            raise UserError(f"{file} asks for pickle, which could run code. It is not opened.")
    return digest([(str(file), stamp(file)) for file in files])


def _open(path: Path, state: str) -> xr.Dataset:
    with _opening:
        return _open_once(path, state)


@lru_cache(maxsize=2)
def _open_once(path: Path, _state: str) -> xr.Dataset:
    """The numeric grids of a file, on the dimensions (time, y, x), in time order and north up."""
    try:
        if path.is_dir():
            data = xr.open_dataset(path, engine="zarr", cache=False, consolidated=False)
        else:
            data = xr.open_dataset(path, engine="netcdf4", cache=False)
    except (OSError, ValueError, KeyError) as error:
        raise DamagedFile(f"{path} is not a NetCDF file or Zarr store: {error}") from error
    data = data.squeeze(drop=True)
    clocks = [dim for dim in data.dims if dim in data.coords and data[dim].dtype.kind == "M"]
    cubes = [v.dims for v in data.data_vars.values() if v.ndim == 3 and set(clocks) & set(v.dims)]
    if not cubes:
        raise UserError(
            f"{path.name} has no variable on (time, y, x) with two or more times as dates."
        )
    time = next(dim for dim in cubes[0] if dim in clocks)
    y, x = sorted((dim for dim in cubes[0] if dim != time), key=lambda dim: _is_x(data[dim]))
    kept = {
        name: array.transpose(time, y, x, missing_dims="ignore").variable
        for name, array in data.data_vars.items()
        if array.dtype.kind in "fiub" and set(array.dims) in ({time, y, x}, {y, x})
    }
    axes = {dim: data[dim].variable for dim in (time, y, x) if dim in data.coords}
    data = xr.Dataset(kept, axes, data.attrs).rename({time: "time", y: "y", x: "x"})
    if not data.indexes["time"].is_unique:
        raise UserError(f"{path.name} holds the same time twice. Keep one frame for each.")
    if not data.indexes["time"].is_monotonic_increasing:
        data = data.sortby("time")
    if "y" in data.coords and data["y"][0] < data["y"][-1] and not _counts_rows(data["y"]):
        data = data.isel(y=slice(None, None, -1))
    if "x" in data.coords and data["x"][0] > data["x"][1]:
        data = data.isel(x=slice(None, None, -1))
    return data


def _is_x(axis: xr.DataArray) -> bool:
    named = re.fullmatch("x|r?lon(gitude)?|col(umn)?s?|west_east|easting", str(axis.name), re.I)
    return bool(named) or axis.attrs.get("axis") == "X"


def _counts_rows(axis: xr.DataArray) -> bool:
    """Whether an axis merely numbers the rows of a picture, from the top."""
    return axis.attrs.get("units", "1") == "1" and np.array_equal(axis, np.arange(axis.size))


def _grid(data: xr.Dataset, *, metric: bool) -> Grid:
    sizes = []
    for axis in (data["x"], data["y"]):
        unit = METRES.get(str(axis.attrs.get("units")).lower())
        steps = np.abs(np.diff(axis.to_numpy().astype(float)))
        sizes.append(steps.mean() * unit if unit and np.ptp(steps) < 0.01 * steps.mean() else 0)
    if metric and not all(sizes):
        raise UserError(
            "--spacing needs evenly spaced x and y in m or km. Leave it out to keep the cells."
        )
    width, height = map(float, sizes) if all(sizes) else (1.0, 1.0)
    return Grid(
        UNPLACED if all(sizes) else UNMEASURED,
        0,
        0,
        width,
        height,
        data.sizes["y"],
        data.sizes["x"],
    )


def _named(data: xr.Dataset, name: str) -> str:
    names = [str(variable) for variable in data.data_vars]
    matches = [name] if name in names else [n for n in names if n.lower() == name.lower()]
    if len(matches) != 1:
        raise UserError(f"No gridded variable is called {name}. There are: {', '.join(names)}.")
    return matches[0]


def _label(data: xr.Dataset, name: str | None) -> str:
    moving = [str(variable) for variable in data.data_vars if "time" in data[variable].dims]
    rainy = [variable for variable in moving if re.match("rain|precip|tp$", variable, re.I)]
    choices = [_named(data, name)] if name else rainy or moving
    if len(choices) != 1 or choices[0] not in moving:
        raise UserError(f"Say which variable is the rain with --label: {', '.join(moving)}.")
    return choices[0]


def _variables(data: xr.Dataset, settings: BuildSettings, label: str, *, ahead: bool) -> list[str]:
    if settings.fields:
        names = [_named(data, name) for name in split_names(settings.fields)]
    else:
        barred = {settings.rival and _named(data, settings.rival), None if ahead else label}
        names = [str(name) for name in data.data_vars if name not in barred]
    if not names or (label in names and not ahead):
        raise UserError(f"With no lead, {label} is the answer and cannot also be a feature.")
    return list(dict.fromkeys(names))


def _feature(array: xr.DataArray, lag: np.timedelta64, label: str) -> Feature:
    variable = str(array.name)
    long_name = str(array.attrs.get("long_name", variable))
    units = _rain_units(array)[1] if variable == label else str(array.attrs.get("units", ""))
    if not lag:
        return Feature(variable, variable, long_name, units)
    minutes = f"{lag / SECOND / 60:g}"
    return Feature(
        f"{variable}-{minutes}min", variable, f"{long_name}, {minutes} min earlier", units
    )


def _rain_units(array: xr.DataArray) -> tuple[float, str]:
    units = str(array.attrs.get("units", "mm"))
    return RAIN_UNITS.get(re.sub(r"[ *^]", "", units), (1, units))
