"""Finding the observed rain in a NetCDF file or Zarr store, with its times and its origin."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from db.support.arrays import Array
from db.support.errors import argument
from db.support.grids.cf import CREDITS, CfFile, CfVariable, open_cf
from db.support.grids.errors import ForecastGrid, UnusableGrid
from db.support.grids.field import RainField, as_code
from db.support.grids.geometry import UNMEASURED
from db.support.grids.odim import POLAR_ADVICE
from db.support.times import MINUTE, to_seconds

_RAIN_WORDS = re.compile(r"rain|precip|prcp|reflectivity|dbz|^(rr|rate|acrr|pr|tp)\b", re.I)
_RAIN_UNITS = re.compile(r"mm|kg|dbz", re.I)
_NOT_RAIN_WORDS = re.compile(r"quality|flag|probab|mask|type|error|count", re.I)
# Heights and winds have the same units as rain in metres, so only its name tells them apart.
_METRES = re.compile(r"m(et(er|re)s?)?\b", re.I)
_FORECAST_WORDS = re.compile(r"(fore|now)cast(?!ing)", re.I)
_ISSUE_TIMES = re.compile(r"(forecast_)?(ref(erence)?|base|init(ial)?|issue|analysis)_?time")
_LEADS = re.compile(r"step|lead(_?time)?|forecast_(period|hour|time)|prediction_timedelta")
_MEMBERS = re.compile(r"ens(emble)?(_?(number|member))?|member|realization|number")
# Our own exports have this variable and attribute.
_EXPORTED_RATE, _EXPORTED_SERIES = "rain_rate", "series"


@contextmanager
def open_cf_rain(path: Path, variable: str | None) -> Iterator[RainField]:
    with closing(open_cf(path)) as file:
        if {"azimuth", "range"} <= file.data.variables.keys() or "sweep_number" in file.data:
            raise UnusableGrid(POLAR_ADVICE)
        _refuse_forecast_axes(file)
        exported = bool(file.about("mask_sha256")) and _EXPORTED_RATE in file.variables
        rain = _chosen(file, variable or (_EXPORTED_RATE if exported else None))
        if _FORECAST_WORDS.search(_names(rain)):
            raise ForecastGrid
        if _METRES.match(rain.text("units")) and not _may_be_rain(rain):
            raise UnusableGrid(
                f"its {rain.name}, in {rain.text('units')}, is not called rain or precipitation; "
                f"if another variable is the rain, name it with {argument('variable')}"
            )
        if rain.grid.projection == UNMEASURED:
            raise UnusableGrid(
                f"it does not say how large the cells of {rain.name} are; give it evenly spaced x "
                "and y with units of m or km and a grid mapping, or latitudes and longitudes"
            )
        times, period = _times_and_period(file, rain)
        site, product = _site(file), as_code(rain.name)
        units = rain.text("units") or rain.text("unit")
        if exported:
            site, _, product = map(as_code, file.about(_EXPORTED_SERIES).partition("/"))
            period = int(rain.text("period_minutes") or 0) * MINUTE or None
            # A centimetre of snow is about a millimetre of water.
            units = "mm/h" if units == "cm/h" else units
        owner = file.about(*CREDITS, "source")
        yield RainField(
            site=site,
            product=product or "RAIN",
            grid=rain.grid,
            times=times.tolist(),
            units=units,
            period=period,
            read=rain.read,
            frames_a_chunk=rain.frames_a_chunk,
            encoding=rain.encoding,
            variable=rain.name,
            description=rain.text("long_name"),
            credit=owner
            if exported or not owner or "source:" in owner.lower()
            else f"Source: {owner}",
            licence=file.about("license", "licence"),
            fixed_by_format=False,
            exported=exported,
        )


def _chosen(file: CfFile, name: str | None) -> CfVariable:
    maps = file.variables
    if not maps:
        held = ", ".join(
            f"{key} ({', '.join(map(str, one.dims))})" for key, one in file.data.data_vars.items()
        )
        raise UnusableGrid(
            f"it has no variable on (y, x), or on (time, y, x) with dates in the standard "
            f"calendar; it holds {held[:300] or 'nothing outside its groups'}; save the rain so, "
            "at one height"
        )
    if name:
        found = [name] if name in maps else [key for key in maps if key.lower() == name.lower()]
    else:
        ancillary = {
            key for one in maps.values() for key in one.text("ancillary_variables").split()
        }
        rainy = [key for key, one in maps.items() if key not in ancillary and _may_be_rain(one)]
        measured = [key for key in rainy if _RAIN_UNITS.match(maps[key].text("units"))]
        found = measured or rainy or list(maps)
    if len(found) != 1:
        held = ", ".join(f"{key} ({one.text('units') or 'no units'})" for key, one in maps.items())
        lacking = f"it has no map called {name}; " if name else ""
        raise UnusableGrid(f"{lacking}say with {argument('variable')} which is the rain: {held}")
    return maps[found[0]]


def _names(variable: CfVariable) -> str:
    return f"{variable.name} {variable.text('standard_name')} {variable.text('long_name')}"


def _may_be_rain(variable: CfVariable) -> bool:
    if _NOT_RAIN_WORDS.search(variable.name):
        return False
    return bool(_RAIN_WORDS.search(_names(variable)) or _RAIN_UNITS.match(variable.text("units")))


def _refuse_forecast_axes(file: CfFile) -> None:
    """A lead above zero, or the members of an ensemble, show that a file is a forecast."""
    if any(_MEMBERS.fullmatch(str(dim)) and size > 1 for dim, size in file.data.sizes.items()):
        raise ForecastGrid
    for name, variable in file.data.variables.items():
        names = (str(name).lower(), str(variable.attrs.get("standard_name")))
        is_lead = any(map(_LEADS.fullmatch, names))
        if (
            is_lead
            and variable.ndim < 2
            and variable.dtype.kind in "fiu"
            and file.stored(variable).any()
        ):
            raise ForecastGrid


def _times_and_period(file: CfFile, rain: CfVariable) -> tuple[Array, int | None]:
    """With a period, the times are its ends, whichever the file's own stamps are."""
    if not (name := file.time_name(rain.clock)):
        raise UnusableGrid(
            f"it gives no date for {rain.name}; it needs a time variable in the standard calendar, "
            "with units such as 'minutes since 2024-01-01'"
        )
    times = file.seconds(name).reshape(-1)
    if not len(times):
        raise UnusableGrid("it has no frames")
    if _is_issued_before(file, name, times):
        raise ForecastGrid
    bounds = file.period_bounds(name)
    if not bounds or "time: point" in rain.text("cell_methods"):
        return times, None
    starts, ends = bounds
    periods = np.unique(np.maximum(np.rint((ends - starts) / MINUTE), 1)) * MINUTE
    if len(periods) > 1:
        raise UnusableGrid(
            "its frames are taken over periods of different lengths; give each length a file"
        )
    return ends, int(periods[0])


def _is_issued_before(file: CfFile, name: str, times: Array) -> bool:
    """Whether the file gives a time of issue that is earlier than the time at which it holds."""
    if str(file.dates[name].attrs.get("long_name")).lower() == "forecast time":  # As pysteps does.
        return True
    with suppress(ValueError):
        issued = datetime.fromisoformat(file.about("forecast_reference_time"))
        if to_seconds(issued) < times.min():
            return True
    for other, dates in file.dates.items():
        if other == "base_time" and "time_offset" in file.data.variables:
            continue  # In ARM's and Py-ART's files, this is merely when the file begins.
        names = (other.lower(), str(dates.attrs.get("standard_name")))
        if other != name and dates.size in (1, len(times)):
            ahead = file.seconds(other).reshape(-1) - times
            if any(map(_ISSUE_TIMES.fullmatch, names)) and (ahead < 0).any():
                return True
            if other == "prediction_time" and (ahead > 0).any():  # As wradlib calls it.
                return True
    return False


def _site(file: CfFile) -> str:
    """The radar's name, or a short name of the owner, such as DWD in `Wetterdienst (DWD)`."""
    if radar := file.about("station_name", "instrument_name", "site_name"):
        return as_code(radar)
    for owner in (file.about("institution"), file.about("source")):
        if short := re.search(r"\(([A-Za-z][\w-]{1,15})\)|^([A-Za-z][\w-]{1,15})$", owner):
            return as_code(short[1] or short[2])
    return ""
