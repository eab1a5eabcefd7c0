"""A folder of HRRR and MRMS files as a source: paired by the times in their headers."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from db.support.errors import UserError, argument
from db.support.grids import grib
from db.support.grids.geometry import Grid
from db.support.grids.grib import Message
from raincheck.data.fields import INSTANT, Field, hour_advice, load_fields, whole_index
from raincheck.data.periods import HOUR, on_marks, parse_duration, parse_period
from raincheck.data.regridding import regrid
from raincheck.data.sources import (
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
from raincheck.storage import digest, stamp
from raincheck.tasks import Workers

SUFFIXES = (".grib2", ".grb2", ".grib", ".grib2.gz", ".grb2.gz")
FORECAST_RAIN = "0.1.8"
CREDIT = "Data: NOAA (HRRR and MRMS)"
GAUGECORR = "209.6.9"
#: One-hour rain with gauges, best first.
PRODUCTS = {
    "209.6.37": "MultiSensor Pass2",
    GAUGECORR: "GaugeCorr",
    "209.6.30": "MultiSensor Pass1",
}
#: GaugeCorr and RadarOnly mark where no radar sees. The MultiSensor products do not.
MARKS_COVERAGE = (GAUGECORR, "209.6.2")
#: Every message of one field and time.
Copies = list[Message]


@dataclass(frozen=True)
class Hour:
    """The messages of one sample time."""

    time: np.datetime64
    inputs: tuple[tuple[Copies, float | None], ...]
    rain: Copies
    coverage: Message | None
    forecast: Copies
    tiling: Tiling

    def read(self) -> Tiles:
        values = agreed(self.rain, self.time)
        if self.coverage:
            values[_uncovered(self.coverage, stamp(self.coverage.path))] = np.nan
        rain = self.tiling.choose(self.time, partial(_where_known, values, self.rain[0].grid))
        features = (
            partial(
                regrid, _without(agreed(copies, self.time), absent), copies[0].grid, smooth=True
            )
            for copies, absent in self.inputs
        )
        forecast = self.forecast
        rival = partial(regrid, agreed(forecast, self.time), forecast[0].grid) if forecast else None
        return self.tiling.cut(rain, features, rival)


def _where_known(values: np.ndarray, source: Grid, tile: Grid) -> np.ndarray:
    """Regrid, unless a quick check of 81 points shows that no radar covers the tile."""
    across = np.linspace(0, tile.rows - 1, 9)
    row, col = source.row_col(*tile.lat_lon(across[:, None], across[None]))
    inside = source.holds(row, col)
    if not np.isfinite(values[row[inside], col[inside]]).any():
        return np.full(1, np.nan)
    return regrid(values, source, tile)


def _without(values: np.ndarray, absent: float | None) -> np.ndarray:
    # GRIB's packing can shift the code for a missing value by a fraction.
    return values if absent is None else np.where(abs(values - absent) < 1, np.nan, values)


@lru_cache(maxsize=1)
def _uncovered(message: Message, _stamp: tuple[int, int]) -> np.ndarray:
    return np.isnan(message.read())


def catalogue(path: Path, fields: tuple[Field, ...]) -> list[tuple[str | None, Message]] | str:
    """A file's useful messages, each with its field's name (None for rain), or what is damaged."""
    try:
        found, entries = grib.messages(path), whole_index(path)
    except DamagedFile as error:
        return str(error)
    named: list[tuple[str | None, Message]] = []
    for number, message in enumerate(found):
        hour_of_rain = message.code == FORECAST_RAIN and message.period == HOUR
        if hour_of_rain or message.code in (*PRODUCTS, *MARKS_COVERAGE):
            named.append((None, message))
        for field in fields:
            listed = entries and field.names(entries[number])
            is_field = listed if entries else field.has_codes(message.code, message.surface)
            if is_field and message.valid - message.run >= field.forecast_hour * HOUR:
                named.append((field.name, message))
    return named


class _Holdings:
    """What a folder holds, by time."""

    def __init__(self, files: list[Path], fields: tuple[Field, ...], pool: Workers) -> None:
        self.inputs: dict[np.datetime64, dict[str, Copies]] = defaultdict(dict)
        self.forecasts: dict[tuple[np.datetime64, np.datetime64], Copies] = defaultdict(list)
        self.mrms: list[Message] = []
        self.damaged: list[str] = []
        self.by_field: dict[str, list[Message]] = defaultdict(list)
        for found in pool.map(partial(catalogue, fields=fields), files, doing="Reading headers"):
            if isinstance(found, str):
                self.damaged.append(found)
                continue
            for name, message in found:
                if name is not None:
                    self.by_field[name].append(message)
                elif message.code == FORECAST_RAIN:
                    self.forecasts[message.run, message.valid].append(message)
                else:
                    self.mrms.append(message)
        self.kinds = {field.name: self._add_inputs(field) for field in fields}

    def _add_inputs(self, field: Field) -> str | None:
        """Add a field from the latest run of each time. Returns its kind, the same at all times."""
        messages = self.by_field[field.name]
        kind = field.kind_among({message.kind for message in messages})
        for message in sorted(messages, key=lambda message: message.run, reverse=True):
            if kind and message.kind == kind:
                copies = self.inputs[message.valid].setdefault(field.name, [])
                if not copies or copies[0].run == message.run:
                    copies.append(message)
        return kind

    def problem(self, text: str) -> UserError:
        damage = f" {len(self.damaged)} refused: {self.damaged[0]}" if self.damaged else ""
        return UserError(text + damage)


def open_source(files: list[Path], settings: BuildSettings, pool: Workers) -> SampleSource:
    """Pair the fields valid at each time with the MRMS rain and the forecast `lead` later."""
    grib.library()
    fields, lead = load_fields(settings.fields), parse_duration(settings.lead)
    if lead < HOUR or lead % HOUR:
        raise UserError(
            f"{argument('lead', settings.lead)} cannot be met: MRMS rain comes by whole hours."
        )
    held = _Holdings(files, fields, pool)
    left_out: Counter[str] = Counter()
    times = _complete_times(held, fields, settings, left_out)
    grid = held.inputs[times[0]][fields[0].name][0].grid
    if "+proj=lcc" not in grid.projection:
        raise UserError("These fields are not on HRRR's Lambert grid. Give them as NetCDF.")
    nearby = {g for g in {m.grid for m in held.mrms} if g.holds(*g.row_col(*grid.centre()))}
    held.mrms = [message for message in held.mrms if message.grid in nearby]
    code, rain = _one_product(held, times + lead)
    coverage = _coverage(held, next(iter(rain.values()))[0], settings.coverage)
    grid = grid.respaced(settings.spacing_km or 1.0)
    tiling = Tiling(grid, tile_size(grid, settings.tile), settings.tiles_per_time, settings.seed)
    jobs: list[TileReader] = []
    for time in times:
        if time + lead not in rain:
            left_out["no MRMS file"] += 1
            continue
        inputs = tuple((held.inputs[time][field.name], field.absent) for field in fields)
        forecast = held.forecasts.get((time, time + lead), [])
        jobs.append(Hour(time, inputs, rain[time + lead], coverage, forecast, tiling))
    return SampleSource(
        features=[_feature(field, held.kinds[field.name]) for field in fields],
        jobs=jobs,
        tiling=tiling,
        before=0 * HOUR,
        after=lead,
        label=f"MRMS {PRODUCTS[code]} rain in the hour ending {settings.lead} later",
        units="mm",
        period_minutes=60.0,
        rival="HRRR forecast" if held.forecasts else None,
        credit=CREDIT,
        stamp=digest(fields, [(str(path), stamp(path)) for path in files]),
        left_out=left_out,
        damaged=held.damaged,
    )


def _feature(field: Field, kind: str | None) -> Feature:
    long_name = (field.long_name or field.name) + ("" if kind == INSTANT else f" (hourly {kind})")
    return Feature(field.name, field.name, long_name, field.units, field.fill)


def _complete_times(
    held: _Holdings, fields: tuple[Field, ...], settings: BuildSettings, left_out: Counter[str]
) -> np.ndarray:
    if empty := [name for name, kind in held.kinds.items() if held.by_field[name] and not kind]:
        raise UserError(hour_advice(empty))
    first, last = parse_period(settings.first, settings.last)
    times = np.array(sorted(held.inputs), "datetime64[s]")
    times = times[(times >= first) & (times <= last) & on_marks(times, settings.every)]
    if not len(times):
        raise held.problem("No HRRR field was found for that period. Run `raincheck fetch`.")
    complete = np.array([len(held.inputs[time]) == len(fields) for time in times])
    if not complete.any():
        most = max((held.inputs[time] for time in times), key=len)
        lacking = ", ".join(field.name for field in fields if field.name not in most)
        raise held.problem(
            f"No time has all {len(fields)} fields; the fullest lacks {lacking}. "
            f"Fetch those, or build with {argument('fields', ','.join(most))}."
        )
    left_out["a field is missing"] += int((~complete).sum())
    return times[complete]


def _one_product(held: _Holdings, ends: np.ndarray) -> tuple[str, dict[np.datetime64, Copies]]:
    wanted = set(ends)
    found: dict[str, dict[np.datetime64, Copies]] = {code: {} for code in PRODUCTS}
    for message in held.mrms:
        if message.code in found and message.valid in wanted:
            found[message.code].setdefault(message.valid, []).append(message)
    every_time = {time for rain in found.values() for time in rain}
    if not every_time:
        raise held.problem(
            f"No MRMS one-hour rain over this grid ends between {ends[0]} and {ends[-1]}, where "
            "the HRRR fields need it. Run `raincheck fetch` with the same lead."
        )
    for code, rain in found.items():
        if len(rain) == len(every_time):
            return code, rain
    periods = "; ".join(f"{PRODUCTS[c]} {min(r)} to {max(r)}" for c, r in found.items() if r)
    raise UserError(
        f"The rain comes from products that are not comparable: {periods}. "
        f"Keep to one of them with {argument('first')} and {argument('last')}."
    )


def _coverage(held: _Holdings, rain: Message, choice: str | None) -> Message | None:
    if (choice or "").lower() == "none" or (choice is None and rain.code in MARKS_COVERAGE):
        return None
    offered = grib.messages(Path(choice)) if choice else held.mrms
    fitting = [m for m in offered if m.code in MARKS_COVERAGE and m.grid == rain.grid]
    if not fitting:
        raise UserError(
            f"{PRODUCTS[rain.code]} files do not mark where no radar sees, and no GaugeCorr or "
            "RadarOnly file on their grid was found to tell. `raincheck fetch` brings one; or give "
            f"{argument('coverage', 'FILE')}, or {argument('coverage', 'none')} to take every cell "
            "as measured."
        )
    return max(fitting, key=lambda message: message.valid)
