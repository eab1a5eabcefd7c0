"""Read NetCDF files and Zarr stores as frames, north up, however they are laid out."""

import re
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import xarray as xr

from db.support.errors import UserError
from raincheck.data.grids import LAT_LON, UNMEASURED, UNPLACED, Grid
from raincheck.errors import DamagedFile
from raincheck.storage import digest, read_json, stamp

SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
METRES = {"m": 1, "metre": 1, "meter": 1, "metres": 1, "meters": 1, "km": 1000}
CREDITS = ("attribution", "credit", "acknowledgement", "acknowledgment", "institution")
_DEGREES = re.compile(r"degrees?_?(e|east|n|north)", re.I)
_netcdf = threading.Lock()  # The NetCDF library is not safe in threads.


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
        with _netcdf:
            array = _open(self.path, self.stamp)[self.variable]
        try:
            with nullcontext() if self.path.is_dir() else _netcdf:
                values = (array[self.index] if "time" in array.dims else array).to_numpy()
        except (OSError, RuntimeError, ValueError) as error:
            raise DamagedFile(
                f"{self.path.name}: {self.variable} cannot be read ({error})."
            ) from error
        values = np.where(np.isfinite(values), values, np.nan).astype(np.float32)
        if self.to_mm is None:
            return values
        values *= self.to_mm
        # Rounding leaves tiny negatives; anything lower is a code for "missing".
        return np.where(values < -0.01, np.nan, np.maximum(values, 0))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ZARR_METADATA)


def describe_file(path: Path) -> GridFile:
    """A file with a time axis, or a file of one time."""
    state = _stamp(path)
    with _netcdf:
        data = _open(path, state)
    one_time = "time" not in data.dims
    variables = {
        str(name): GridVariable(
            str(array.attrs.get("long_name", name)),
            str(array.attrs.get("units", "")),
            one_time or "time" in array.dims,
            tuple(str(array.attrs.get("ancillary_variables", "")).split()),
        )
        for name, array in data.data_vars.items()
    }
    times = np.atleast_1d(data["time"].to_numpy()).astype("datetime64[s]")
    about = {str(key).lower(): str(value).strip() for key, value in data.attrs.items()}
    owner = next((about[key] for key in CREDITS if about.get(key)), None)
    credit = "; ".join(filter(None, [owner, about.get("license"), about.get("licence")]))
    simulated = about.get("simulated") == "yes"
    return GridFile(
        path, state, times, _grid(data), variables, credit, simulated, data.attrs["period"]
    )


def _stamp(path: Path) -> str:
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    for file in files:
        if file.name in ZARR_METADATA and re.search("pickle", str(read_json(file)), re.I):
            raise UserError(f"{file} asks for pickle, which could run code. It is not opened.")
    return digest([(str(file), stamp(file)) for file in files])


@lru_cache(maxsize=32)
def _open(path: Path, _stamp: str) -> xr.Dataset:
    """The numeric grids of a file, on (time, y, x) or (y, x), in time order and north up."""
    try:
        if path.is_dir():
            data = xr.open_dataset(path, engine="zarr", cache=False, consolidated=False)
        else:
            data = xr.open_dataset(path, engine="netcdf4", cache=False)
    except (OSError, ValueError, KeyError) as error:
        raise DamagedFile(f"{path} is not a NetCDF file or Zarr store: {error}") from error
    data = _on_named_axes(data.squeeze(), path)
    if "time" in data.dims and not data.indexes["time"].is_unique:
        raise UserError(f"{path.name} holds the same time twice. Keep one frame for each.")
    if "time" in data.dims and not data.indexes["time"].is_monotonic_increasing:
        data = data.sortby("time")
    if "y" in data.coords and data["y"][0] < data["y"][-1] and not _counts_rows(data["y"]):
        data = data.isel(y=slice(None, None, -1))
    if "x" in data.coords and data["x"][0] > data["x"][1]:
        data = data.isel(x=slice(None, None, -1))
    return data


def _on_named_axes(data: xr.Dataset, path: Path) -> xr.Dataset:
    arrays = {name: array for name, array in data.data_vars.items() if _is_weather(array)}
    clocks = {dim for dim in data.dims if dim in data.coords and data[dim].dtype.kind == "M"}
    cubes = [a for a in arrays.values() if a.ndim == 3 and clocks.intersection(a.dims)]
    planes = [a for a in arrays.values() if a.ndim == 2]
    time = next(dim for dim in cubes[0].dims if dim in clocks) if cubes else _valid_time(data)
    if time is None or not (cubes or planes):
        raise DamagedFile(f"{path.name} has no variable on (y, x) with its time as a date.")
    example = cubes[0] if cubes else max(planes, key=lambda array: array.size)
    y, x = sorted((dim for dim in example.dims if dim != time), key=lambda dim: _is_x(data[dim]))
    kept = {
        name: array.transpose(time, y, x, missing_dims="ignore").variable
        for name, array in arrays.items()
        if set(array.dims) in ({time, y, x}, {y, x})
    }
    axes = {name: data[name].variable for name in (time, y, x) if name in data.variables}
    mapping = example.attrs.get("grid_mapping")
    attrs = data.attrs | {"grid_mapping": data[mapping].attrs if mapping in data.variables else {}}
    attrs["period"] = _period(data, time)
    return xr.Dataset(kept, axes, attrs).rename({time: "time", y: "y", x: "x"})


def _period(data: xr.Dataset, time: Any) -> np.timedelta64 | None:
    """The length of the first frame, from the bounds of its time or from a `start_time`."""
    if (bounds := data[time].attrs.get("bounds")) in data.variables:
        start, end = data[bounds].to_numpy().ravel()[:2]
    elif "start_time" in data.variables and data["start_time"].dtype.kind == "M":
        start, end = (data[name].to_numpy().ravel()[0] for name in ("start_time", time))
    else:
        return None
    return (end - start).astype("timedelta64[s]") if end > start else None


def _is_weather(array: xr.DataArray) -> bool:
    return array.dtype.kind in "fiub" and not _DEGREES.fullmatch(str(array.attrs.get("units")))


def _valid_time(data: xr.Dataset) -> Any:
    """The name of the one date at which a file of one time is valid, if that is plain."""
    dates = {name: v for name, v in data.variables.items() if v.dtype.kind == "M" and not v.ndim}
    likely = [name for name, v in dates.items() if v.attrs.get("standard_name") == "time"]
    likely += [name for name in ("valid_time", "time") if name in dates]
    return next(iter(likely or (dates if len(dates) == 1 else ())), None)


def _is_x(axis: xr.DataArray) -> bool:
    named = re.fullmatch("x|r?lon(gitude)?|col(umn)?s?|west_east|easting", str(axis.name), re.I)
    return bool(named) or axis.attrs.get("axis") == "X"


def _counts_rows(axis: xr.DataArray) -> bool:
    """Whether an axis merely numbers the rows of a picture, from the top."""
    return axis.attrs.get("units", "1") == "1" and np.array_equal(axis, np.arange(axis.size))


def _grid(data: xr.Dataset) -> Grid:
    """Placed on the Earth if the file says where it lies, else measured if its axes are even."""
    shape = data.sizes["y"], data.sizes["x"]
    units = [str(data[axis].attrs.get("units")).lower() for axis in "xy"]
    in_degrees = all(map(_DEGREES.fullmatch, units))
    x, y = (
        data[axis].to_numpy().astype(float) * (1 if in_degrees else METRES.get(unit, np.nan))
        for axis, unit in zip("xy", units, strict=True)
    )
    steps = np.diff(x), -np.diff(y)
    if not all(np.ptp(step) < 0.01 * step.mean() for step in steps):
        return Grid(UNMEASURED, 0, 0, 1.0, 1.0, *shape)
    width, height = (float(step.mean()) for step in steps)
    mapping = tuple((key, _hashable(value)) for key, value in data.attrs["grid_mapping"].items())
    projection = LAT_LON if in_degrees else _projection(mapping)
    return Grid(
        projection, float(x[0] - width / 2), float(y[0] + height / 2), width, height, *shape
    )


def _hashable(value: Any) -> Any:
    return tuple(value.tolist()) if isinstance(value, np.ndarray) else value


@lru_cache(maxsize=8)
def _projection(mapping: tuple[tuple[str, Any], ...]) -> str:
    try:
        crs = pyproj.CRS.from_cf(dict(mapping))
    except (pyproj.exceptions.CRSError, KeyError):
        return UNPLACED
    return crs.to_wkt() if crs.is_projected else UNPLACED
