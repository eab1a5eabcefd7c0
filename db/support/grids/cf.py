"""NetCDF files and Zarr stores that follow the CF conventions, however they are laid out."""

import math
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import xarray as xr

from db.support.arrays import Array
from db.support.grids.errors import MOST_TIMES, DamagedGrid, UnusableGrid, check_size
from db.support.grids.field import Encoding
from db.support.grids.fitting import agrees, fitted_grid
from db.support.grids.formats import HDF5_SIGNATURE, ZARR_METADATA
from db.support.grids.geometry import LAT_LON, UNMEASURED, UNPLACED, Grid, Window, read_projection
from db.support.grids.hdf5 import LARGEST_CHUNK_BYTES, ArrayReader, open_hdf5
from db.support.parts import files_of

METRES = {r"m|met(er|re)s?": 1, r"km|kilomet(er|re)s?": 1000}
CREDITS = ("attribution", "credit", "acknowledgement", "acknowledgment", "institution")
# The attributes in which agencies and libraries put a projection as text.
PROJECTIONS = (
    *("crs_wkt", "spatial_ref", "proj4", "proj4_params", "proj4string", "proj4_string"),
    *("proj4text", "projdef", "projection", "gdal_projection", "esri_pe_string", "epsg_code"),
)
# The most that is read at once from a file whose chunks span many times.
BLOCK_BYTES = 16 << 20
# What NetCDF stores in cells that were never written, where a variable names no fill value.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "f4": 9.969209968386869e36}
_DEFAULT_FILLS["f8"] = _DEFAULT_FILLS["f4"]
_EARTH_SHAPES = {"earth_radius", "semi_major_axis", *PROJECTIONS}
_STARTS = ("start_time", "time_start", "starttime")
_DEGREES = re.compile(r"degrees?_?(e|east|n|north)", re.I)
_X_NAMES = re.compile(r"xc?|r?lon(gitude)?s?|col(umn)?s?|west_east|easting|chx", re.I)
_netcdf = threading.RLock()  # The NetCDF library is not safe in threads.


def open_cf(path: Path) -> "CfFile":
    """The file or store, of which only the description is read until more is asked for."""
    options: dict[str, Any] = {"mask_and_scale": False, "decode_timedelta": False, "cache": False}
    with ExitStack() as opened:
        hdf5, lock = None, nullcontext() if path.is_dir() else _netcdf
        if path.is_dir():
            _check_store(path)
            options |= {"engine": "zarr", "consolidated": (path / ".zmetadata").is_file()}
        else:
            options["engine"] = "netcdf4"
            with path.open("rb") as stream:
                signature = stream.read(len(HDF5_SIGNATURE))
            if signature == HDF5_SIGNATURE:
                hdf5 = opened.enter_context(open_hdf5(path))
            elif signature.startswith((b"CDF\1", b"CDF\2")):
                _check_classic(path)
        with lock, warnings.catch_warnings(action="ignore"):  # Of attributes that we do not use.
            data = xr.open_dataset(path.resolve(), create_default_indexes=False, **options)
        opened.callback(data.close)
        _check_sizes(data)
        return CfFile(data, hdf5, lock, opened.pop_all())


def _check_classic(path: Path) -> None:
    """The NetCDF library would read zeros for whatever is cut off. SciPy's reader notices."""
    from scipy.io import netcdf_file

    try:
        with warnings.catch_warnings(action="ignore"):
            netcdf_file(path, mmap=True).close()
    except (ValueError, IndexError, TypeError) as error:
        raise DamagedGrid("it is truncated: it is shorter than its NetCDF header says") from error


def _check_store(store: Path) -> None:
    root = store.resolve()
    for file in files_of(store):
        if file.is_symlink() and not file.resolve().is_relative_to(root):
            raise UnusableGrid(f"its {file.name} is a link out of the store, which is not followed")
        if file.name in ZARR_METADATA and re.search(rb"pickle|\\u00[4-7]", file.read_bytes(), re.I):
            raise UnusableGrid(f"its {file.name} asks for pickle, which could run code")


def _check_sizes(data: xr.Dataset) -> None:
    for name, size in data.sizes.items():
        if size > MOST_TIMES:
            raise UnusableGrid(
                f"its header claims {size:,} steps along {name}, and the limit is {MOST_TIMES:,}"
            )
    for name, variable in data.variables.items():
        chunk = variable.encoding.get("chunks") or ()
        if math.prod(chunk) * variable.dtype.itemsize > LARGEST_CHUNK_BYTES:
            raise UnusableGrid(f"its header claims pieces of {name} of over 1 GB")


@dataclass(frozen=True, eq=False)
class CfFile:
    """`data` has its times decoded, but its other numbers as they are stored."""

    data: xr.Dataset
    hdf5: Any
    _lock: AbstractContextManager[Any]
    _opened: ExitStack

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    def stored(self, variable: xr.Variable) -> Array:
        """The numbers of a variable, or of a part of one, as they are stored."""
        with self._lock:
            return _as_declared(variable, variable.to_numpy())

    @cached_property
    def variables(self) -> dict[str, "CfVariable"]:
        """Those that are maps of numbers, at one time or many. Coordinates are not among them."""
        bounds = {one.attrs.get("bounds") for one in self.data.variables.values()}
        found = {}
        for name, array in self.data.data_vars.items():
            clock = next((str(dim) for dim in array.dims if self._times_along(dim)), None)
            plane = [str(dim) for dim in array.dims if dim != clock and array.sizes[dim] > 1]
            is_map = len(plane) == 2 and name not in bounds and not _degrees_of(array)
            if is_map and array.dtype.kind in "fiub":
                y, x = sorted(plane, key=lambda dim: _is_x(self.data[dim]))
                found[str(name)] = CfVariable(self, str(name), clock, y, x)
        return found

    def _times_along(self, dim: Any) -> list[str]:
        return [name for name, dates in self.dates.items() if dates.dims == (dim,)]

    @cached_property
    def dates(self) -> dict[str, xr.Variable]:
        """The variables that hold dates."""
        return {str(name): v for name, v in self.data.variables.items() if v.dtype.kind == "M"}

    def time_name(self, dim: str | None) -> str | None:
        """Which dates say when the frames along `dim`, or a lone frame, hold; None if unclear."""
        single = [name for name, dates in self.dates.items() if dates.size == 1]
        names = self._times_along(dim) if dim and self.data.sizes[dim] > 1 else single
        likely = [name for name in names if name == "valid_time"]
        likely += [name for name in names if self.dates[name].attrs.get("standard_name") == "time"]
        likely += [name for name in names if name in ("time", dim)]
        return next(iter(likely or (names if len(names) == 1 else ())), None)

    def seconds(self, name: str) -> Array:
        """A variable of dates as seconds since 1970, rounded, since floats may store them."""
        dates = self.stored(self.dates[name])
        if np.isnat(dates).any():
            raise DamagedGrid(f"some values of its {name} are missing")
        return np.rint(dates.astype("datetime64[ms]").astype(np.int64) / 1000).astype(np.int64)

    def period_bounds(self, name: str) -> tuple[Array, Array] | None:
        """The start and end in seconds of each of the times `name`, if the file gives them."""
        described = self.dates[name].attrs | self.dates[name].encoding
        if (bounds := described.get("bounds")) in self.dates:
            starts, ends = np.sort(self.seconds(bounds).reshape(-1, 2)).T
        elif start := next((one for one in _STARTS if one in self.dates and one != name), None):
            starts, ends = self.seconds(start).reshape(-1), self.seconds(name).reshape(-1)
        else:
            return None
        return (starts, ends) if len(starts) == len(ends) and (ends > starts).all() else None

    def about(self, *names: str) -> str:
        """The first of these global attributes that the file has, in any letter case."""
        known = {str(key).lower(): str(value).strip() for key, value in self.data.attrs.items()}
        return next((known[name] for name in names if known.get(name)), "")

    def values(self, name: str) -> Array:
        """All of a small variable, such as a coordinate, decoded."""
        variable = self.data.variables[name]
        return _encoding(variable).decode(np.atleast_1d(self.stored(variable)))


@dataclass(frozen=True, eq=False)
class CfVariable:
    """A map on the dimensions `y` and `x`. It has one frame, or one for each step along `clock`."""

    file: CfFile
    name: str
    clock: str | None
    y: str
    x: str

    @cached_property
    def _variable(self) -> xr.Variable:
        return self.file.data.variables[self.name]

    def text(self, attribute: str) -> str:
        return str(self._variable.attrs.get(attribute, "")).strip()

    @property
    def shape(self) -> tuple[int, int]:
        return self._variable.sizes[self.y], self._variable.sizes[self.x]

    @property
    def encoding(self) -> Encoding:
        return _encoding(self._variable)

    def read(self, frames: range, window: Window) -> Iterator[Array]:
        """The stored numbers of each frame, north up."""
        variable, (down, across) = self._variable, self._steps
        parts = {dim: slice(0, 1) for dim in variable.dims}
        parts[self.y] = _mirrored(window[0], self.shape[0]) if down < 0 else window[0]
        parts[self.x] = _mirrored(window[1], self.shape[1]) if across < 0 else window[1]
        rows, cols = (part.stop - part.start for part in window)
        others = [dim for dim in variable.dims if dim not in (self.y, self.x)]
        order = [variable.dims.index(dim) for dim in (*others, self.y, self.x)]
        stored = self.file.hdf5 and self.file.hdf5.get(self.name)
        direct = ArrayReader(stored) if stored and stored.shape == variable.shape else None
        most = max(BLOCK_BYTES // (rows * cols * variable.dtype.itemsize), 1)
        count = min(self.frames_a_chunk, most)
        if not direct:  # Each request to xarray takes a millisecond or so, so ask for several.
            count *= max(most // 4 // count, 1)

        def read_block(block: tuple[slice, ...]) -> Iterator[Array]:
            """Frames are copied, so that the last one does not keep its block in memory."""
            numbers = direct[block] if direct else self.file.stored(variable[block])
            for frame in _as_declared(variable, numbers).transpose(order).reshape(-1, rows, cols):
                yield frame[::down, ::across].copy()

        for first in range(frames.start, frames.stop, count):
            if self.clock:
                parts[self.clock] = slice(first, min(first + count, frames.stop))
            yield from read_block(tuple(parts.values()))

    @property
    def frames_a_chunk(self) -> int:
        """How many frames are compressed together, and so are best read together."""
        return int(self._variable.encoding.get("preferred_chunks", {}).get(self.clock, 1))

    @cached_property
    def grid(self) -> Grid:
        """Placed on the Earth if the file says where it lies, or measured if its axes are even.

        If the axes have no unit, or the grid mapping gives no shape of the Earth, both may be
        misread. The file's latitudes and longitudes then decide, if it has them.
        """
        check_size(*self.shape)
        projection, metres = self._projection()
        axes = [self.file.data[dim] for dim in (self.x, self.y)]
        if all(map(_degrees_of, axes)) and not self._mapping.get("grid_north_pole_latitude"):
            projection, metres = LAT_LON, 1.0
        units = str(axes[0].attrs.get("units", "")).lower()
        stated = next((size for name, size in METRES.items() if re.fullmatch(name, units)), None)
        declared = self._grid_of_axes(projection, (projection != LAT_LON and stated) or metres)
        certain = projection == LAT_LON or (units and _EARTH_SHAPES & self._mapping.keys())
        if (declared.placed and certain) or not self._lat_lon:
            return declared
        down, across = self._steps
        lat, lon = (degrees[::down, ::across] for degrees in self._lat_lon)
        readings = (declared, self._grid_of_axes(projection, 1000))
        agreeing = next((one for one in readings if one.placed and agrees(one, lat, lon)), None)
        return agreeing or fitted_grid(lat, lon) or declared

    def _grid_of_axes(self, projection: str, metres: float | None) -> Grid:
        """`metres` is the length of the axes' unit."""
        x, y = self._axis(self.x), self._axis(self.y)
        if x is None or y is None or not (metres and _is_even(x) and _is_even(y)):
            return Grid(UNMEASURED, 0, 0, 1.0, 1.0, *self.shape)
        width, height = (float(np.ptp(axis)) / (len(axis) - 1) * metres for axis in (x, y))
        west, north = float(x.min()) * metres - width / 2, float(y.max()) * metres + height / 2
        return Grid(projection, west, north, width, height, *self.shape)

    @cached_property
    def _mapping(self) -> Mapping[str, Any]:
        data = self.file.data
        name = self.text("grid_mapping").partition(":")[0]
        if name not in data.variables:  # xarray drops the attribute in most calculations.
            marks = {"grid_mapping_name", *PROJECTIONS}
            scalars = {str(key): one for key, one in data.variables.items() if one.ndim < 2}
            names = [key for key, one in scalars.items() if marks & one.attrs.keys()]
            name = names[0] if len(names) == 1 else ""
        return data.variables[name].attrs if name else {}

    def _projection(self) -> tuple[str, float | None]:
        """As `read_projection`. The number is None if only the axes can give their unit."""
        texts = [str(self._mapping[name]) for name in PROJECTIONS if name in self._mapping]
        if "grid_mapping_name" not in self._mapping:
            for source in (self.text, self.file.about):
                texts += map(source, (*PROJECTIONS, "crs"))
        if text := next((one for one in texts if re.search(r"proj=|\[|epsg:", one, re.I)), None):
            return read_projection(text)
        terms = {name: np.asarray(value).tolist() for name, value in self._mapping.items()}
        if self.file.data[self.x].attrs.get("units") == "km":  # These are in the axes' unit.
            offsets = terms.keys() & {"false_easting", "false_northing"}
            terms |= {name: float(terms[name]) * 1000 for name in offsets}
        text = _wkt(tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in terms.items()))
        return read_projection(text) if text else (UNPLACED, None)

    def _axis(self, dim: str) -> Array | None:
        """None if there is none, or if it merely numbers the rows or columns of a picture."""
        axis = self.file.data.variables.get(dim)
        if axis is None or axis.dtype.kind not in "fiu":
            return None
        values = self.file.values(dim)
        numbers = axis.attrs.get("units", "1") == "1" and (values == np.arange(len(values))).all()
        if _degrees_of(self.file.data[dim]) == "lon":
            values = np.unwrap(values, period=360)
        return None if numbers else values

    @cached_property
    def _lat_lon(self) -> tuple[Array, Array] | None:
        """(rows, cols) each, in the order in which the map is stored."""
        found = {}
        for name, variable in self.file.data.variables.items():
            kind = _degrees_of(self.file.data[name])
            if kind and variable.dims and set(variable.dims) <= {self.y, self.x}:
                decoded = xr.Variable(variable.dims, self.file.values(str(name)))
                sizes = dict(zip((self.y, self.x), self.shape, strict=True))
                found[kind] = decoded.set_dims(sizes).values
        return (found["lat"], found["lon"]) if len(found) == 2 else None

    @cached_property
    def _steps(self) -> tuple[int, int]:
        """1 or -1 for rows and for columns: the order that puts north up and east on the right."""
        y, x = self._axis(self.y), self._axis(self.x)
        if (y is None or "units" not in self.file.data[self.y].attrs) and self._lat_lon:
            y = self._lat_lon[0][:, self.shape[1] // 2]
        down = -1 if y is not None and np.nansum(np.diff(y)) > 0 else 1
        return down, -1 if x is not None and x[0] > x[-1] else 1


def _encoding(variable: xr.Variable) -> Encoding:
    def numbers(name: str) -> list[float]:
        values = np.atleast_1d(variable.attrs.get(name, []))
        # Through text, so that a float32 of 0.01 is 0.01.
        if name in ("scale_factor", "add_offset", "gain", "offset"):
            return [float(str(value)) for value in values]
        return [float(value) for value in _as_declared(variable, values)]

    # Files that were converted from ODIM may keep its names for these.
    packed = variable.dtype.kind in "iu"
    gain = [*numbers("scale_factor"), *(numbers("gain") if packed else ()), 1.0][0]
    offset = [*numbers("add_offset"), *(numbers("offset") if packed else ()), 0.0][0]
    dry = numbers("_Undetect") + (numbers("undetect") if packed else [])
    missing = numbers("_FillValue") or [_DEFAULT_FILLS.get(variable.dtype.str[1:], np.nan)]
    valid = numbers("valid_range") or [*numbers("valid_min"), -np.inf][:1]
    valid += [*numbers("valid_max"), np.inf]
    low, high = valid[:2]
    # CF wants limits in the stored numbers and their type. Those of another type may be decoded
    # values instead, so only what is outside the limits in both readings is hidden.
    names = variable.attrs.keys() & {"valid_range", "valid_min", "valid_max"}
    if packed and any(np.asarray(variable.attrs[name]).dtype != variable.dtype for name in names):
        low, high = min(low, (low - offset) / gain), max(high, (high - offset) / gain)
    missing += numbers("missing_value") + numbers("nodata")
    return Encoding(gain, offset, tuple(missing), tuple(dry), (low, high))


def _as_declared(variable: xr.Variable, numbers: Array) -> Array:
    """Classic NetCDF has no unsigned integers, and marks those that are meant with `_Unsigned`."""
    if numbers.dtype.kind == "i" and str(variable.attrs.get("_Unsigned")).lower() == "true":
        return numbers.astype(f"u{variable.dtype.itemsize}")
    return numbers


def _degrees_of(array: xr.DataArray) -> str | None:
    """`lat` or `lon` if it holds one of those."""
    if found := _DEGREES.fullmatch(str(array.attrs.get("units"))):
        return "lat" if found[1].lower().startswith("n") else "lon"
    names = (array.attrs.get("standard_name") or array.name, array.name)
    found = next(
        filter(None, (re.fullmatch("(lat|lon)(g?itude)?s?", str(n), re.I) for n in names)), None
    )
    return found[1].lower() if found else None


def _is_x(axis: xr.DataArray) -> bool:
    described = axis.attrs.get("axis") == "X" or _degrees_of(axis) == "lon"
    named = axis.attrs.get("standard_name") == "projection_x_coordinate"
    return described or named or bool(_X_NAMES.fullmatch(str(axis.name)))


def _is_even(axis: Array) -> bool:
    """Whether no step has strayed by a fifth of a cell, which allows for rounded coordinates."""
    stray = np.abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max()
    return bool(stray < 0.2 * np.ptp(axis) / (len(axis) - 1))


def _mirrored(part: slice, count: int) -> slice:
    return slice(count - part.stop, count - part.start)


@lru_cache(maxsize=8)
def _wkt(mapping: tuple[tuple[str, Any], ...]) -> str | None:
    terms = {name: value for name, value in mapping if name not in PROJECTIONS}
    try:
        return pyproj.CRS.from_cf(terms).to_wkt()
    except (pyproj.exceptions.CRSError, KeyError, ValueError):
        return None
