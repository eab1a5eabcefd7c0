"""Reading a table of rain gauges."""

import math
import re
import unicodedata
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from curate.gauges.columns import find_roles, is_header, one_each, words
from curate.gauges.stamps import Timing, is_day_first, read_stamp
from curate.totals.periods import Calendar, parse_length
from db.radar.cadence import Times
from db.store.gauges import Readings, Station
from db.support.arrays import Bools, Floats, Ints
from db.support.errors import UserError, argument
from db.support.spreadsheets import from_text
from db.support.tables import HEADER_WITHIN_LINES, Header, Rejection, find_header, table_rows
from db.support.times import DAY, HOUR
from db.support.units import rain_units

MAX_GAUGE_FILE_BYTES = 256 << 20
# More than this times the cube root of the hours is absurd: 300 mm in an hour, 865 mm in a day.
ABSURD_MM_IN_AN_HOUR = 300
# Amounts are taken for running totals only if they rise, and stay the same, this many times.
FEWEST_RISES = 8

_NAMED_PERIODS = {"hourly": HOUR, "daily": DAY, "24h": DAY}
_NO_READING = re.compile(r"|-+|\.|m|#?n/?a|nan|null|none|missing", re.IGNORECASE)
_TRACE = re.compile(r"t|tr|trace|ip|< ?0[.,]\d+", re.IGNORECASE)
_UNITS = re.compile(r"mm|cm|in|inch|inches")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)\s*°?\s*([a-z]*)")


@dataclass(frozen=True)
class TableOptions:
    """What a table does not say of itself. `import_gauges` describes each."""

    encoding: str = "utf-8"
    station: str | None = None
    position: tuple[float, float] | None = None
    timezone: str | None = None
    day_starts: str | None = None
    period: str | None = None
    stamp: str | None = None
    units: str | None = None
    dates: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GaugeTable:
    """`readings` has NaN for an amount that is blank or set aside. `by_day` is for bare dates."""

    stations: list[Station]
    readings: Readings
    problems: list[Rejection]
    blank: int
    by_day: bool


def read_table(path: Path, options: TableOptions) -> GaugeTable:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_GAUGE_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_GAUGE_FILE_BYTES >> 20} MB. Split it into parts.")
    try:
        with path.open(encoding=re.sub("(?i)^utf-?8$", "utf-8-sig", options.encoding)) as lines:
            rows = _Rows(path, lines, options)
    except UnicodeError:
        raise UserError(
            f"{path} is not {options.encoding.upper()} text. Save it as 'CSV UTF-8', or name its "
            f"encoding, as in {argument('encoding', 'latin-1')}."
        ) from None
    except LookupError:
        raise UserError(f"There is no encoding '{options.encoding}'. Try latin-1.") from None
    return rows.table()


class _Rows:
    """The rows as numbers. Each distinct place and stamp is kept, and later read, only once."""

    def __init__(self, path: Path, lines: Iterator[str], options: TableOptions) -> None:
        self.path, self.options, self.problems = path, options, list[Rejection]()
        head = list(islice(lines, HEADER_WITHIN_LINES))
        header = self._header(head)
        self.places, self.stamps = dict[tuple[str, ...], int](), dict[str, int]()
        self._numbers, self._amounts, self.blank = array("q"), array("d"), 0
        unit, column = self._unit(self.names["amount"][-1]), self.roles["amount"]

        def has_amount(cells: list[str]) -> bool:
            return len(cells) >= len(header.columns) and _number(cells[column]) is not None

        for row in table_rows(chain(head[header.line :], lines), header, has_amount):
            if isinstance(row, Rejection):
                self.problems.append(row)
                continue
            line, cells = row
            cell = {role: cells[at] for role, at in self.roles.items()}
            if not self._amounts and _UNITS.fullmatch(
                stated := cell["amount"].strip("()[]").lower()
            ):
                unit = self._unit(stated)  # This is a row of units under the header.
                continue
            place = tuple(cell.get(role, "") for role in ("station", "lat", "lon"))
            place_number = self.places.setdefault(place, len(self.places))
            stamp_number = self.stamps.setdefault(_stamp_text(cell), len(self.stamps))
            self._numbers.extend((line, place_number, stamp_number))
            try:
                self._amounts.append(mm := _amount(cell["amount"], unit))
                self.blank += math.isnan(mm)
            except UserError as fault:
                self._amounts.append(math.nan)
                self.problems.append(Rejection(line, str(fault)))

    def _header(self, head: list[str]) -> Header:
        options, given = self.options, self.options.columns
        header = find_header(head, lambda names: is_header(find_roles(names, given)))
        if not header:
            raise UserError(
                f"{self.path} has no header that names a time and an amount of rain. Call the "
                "columns station, lat, lon, time and rain_mm, or name them as in "
                f"{argument('columns', 'amount=NAME')}."
            )
        self.roles = one_each(find_roles(header.columns, given), header.columns, given)
        self.names = {role: words(header.columns[at]) for role, at in self.roles.items()}
        if not options.position and not {"lat", "lon"} <= self.roles.keys():
            raise UserError(
                f"{self.path} has no columns lat and lon. Add them, or for a single gauge give "
                f"{argument('position', flag='--lat and --lon')}."
            )
        self.time_words = {*self.names.get("date", ()), *self.names.get("time", ())}
        if self.time_words & {"local", "lst"} and not options.timezone:
            raise UserError(f"{self.path} is in local time. Give its {argument('timezone')}.")
        return header

    def _unit(self, word: str) -> float:
        """The millimetres in one unit of the amounts. `word`, from the header, may name it."""
        stated = word if _UNITS.fullmatch(word) else None
        size, kind = rain_units(self.options.units or stated or "mm")
        if kind != "mm" or (stated and size != rain_units(stated)[0]):
            found = f"The header gives the amounts in {stated}" if stated else "Gauges give amounts"
            raise UserError(f"{found}, so {argument('units', self.options.units)} cannot be right.")
        return size

    def table(self) -> GaugeTable:
        line, place, stamp = np.array(self._numbers, np.int64).reshape(-1, 3).T
        texts, mm = list(self.stamps), np.array(self._amounts)
        day_first = is_day_first(texts, self.options.dates)
        stamps = [read_stamp(text, day_first) for text in texts]
        stations, station_of = self._stations()
        undated = np.array([one is None for one in stamps], bool)[stamp]
        unplaced = (station_of[place] < 0) & ~undated
        for at in np.flatnonzero(undated):
            self.problems.append(Rejection(int(line[at]), f"'{texts[stamp[at]]}' is not a date"))
        self._set_aside(line[unplaced], "its latitude and longitude are not given in degrees")
        good = ~(undated | unplaced)
        self._require_some(good)

        line, station, mm = line[good], station_of[place[good]], mm[good]
        used, which = np.unique(stamp[good], return_inverse=True)
        dated = [one for at in used if (one := stamps[at])]
        timing = self._timing()
        clocks = {timedelta(hours=one.hour, minutes=one.minute) for one in dated}
        by_day = clocks == {timedelta()} and self._are_dates(texts[used[0]], timing)
        if by_day:
            start, end = timing.of_days(dated, which)
        elif self.options.day_starts and clocks != {timing.calendar.day_starts}:
            raise UserError(
                f"{self.path} gives times of day, which end its periods. "
                f"Import it without {argument('day_starts')}."
            )
        else:
            start, end = timing.of_times(dated, which, station)
        readings = self._checked(line, station, start, end, mm)
        self._require_some(~np.isnan(readings.rain_mm))
        if not timing.period and _are_running_totals(readings, self.names["amount"]):
            raise UserError(
                f"The amounts in {self.path} seem to be running totals, which would count the same "
                "rain many times. Give a column with the rain since the row before. If this is "
                f"one, say how long its periods are, as in {argument('period', '10min')}."
            )
        problems = {problem.line: problem for problem in self.problems}
        return GaugeTable(
            stations, readings, [problems[at] for at in sorted(problems)], self.blank, by_day
        )

    def _are_dates(self, text: str, timing: Timing) -> bool:
        """Whether stamps that are all at midnight, like this one, name days and not their ends.

        A spreadsheet may have added 00:00 to bare dates, so the column's name counts too.
        """
        called_date = "time" not in self.names and not re.search(
            "time|end", "".join(self.names.get("date", ()))
        )
        called_date &= (timing.period or DAY) >= DAY
        return called_date or bool(self.options.day_starts) or not re.search(r":|\d{10}", text)

    def _timing(self) -> Timing:
        options = self.options
        length = parse_length(options.period, "period") if options.period else timedelta()
        if not isinstance(length, timedelta):
            raise UserError(f"Give {argument('period')} in min, h, d or w.")
        calendar = Calendar.of(options.timezone, options.day_starts)
        period = int(length.total_seconds()) or None
        return Timing(calendar, period, options.stamp, standard_time="lst" in self.time_words)

    def _stations(self) -> tuple[list[Station], Ints]:
        """The stations, and the index of each place's. It is -1 for one with no position."""
        options, places = self.options, list(self.places)
        names = [" ".join(from_text(name).split()) for name, _, _ in places]
        if (options.position or options.station) and len({*map(str.casefold, names)} - {""}) > 1:
            raise UserError(
                f"{self.path} has several stations, so one position or name cannot be given for "
                "it. Give it columns lat and lon, or import each station's rows apart."
            )
        positions = [options.position or _position(*place[1:]) for place in places]
        # Some tables give a station's position only in its first row.
        known = {name: at for name, at in zip(names, positions, strict=True) if at and name}
        found: dict[tuple[str, float, float], tuple[int, Station]] = {}
        indices = []
        for name, place, position in zip(names, places, positions, strict=True):
            if not (position := position or (None if any(place[1:]) else known.get(name))):
                indices.append(-1)
                continue
            station = Station(
                options.station or name or "{:.4f},{:.4f}".format(*position), *position
            )
            key = station.name.casefold(), round(station.lat, 3), round(station.lon, 3)
            indices.append(found.setdefault(key, (len(found), station))[0])
        return [station for _, station in found.values()], np.array(indices, np.int64)

    def _checked(self, line: Ints, station: Ints, start: Times, end: Times, mm: Floats) -> Readings:
        """In order of station and time, with each period once."""
        absurd = mm > ABSURD_MM_IN_AN_HOUR * np.cbrt((end - start) / HOUR)
        for at in np.flatnonzero(absurd):
            self._set_aside(line[[at]], f"{mm[at]:g} mm is more than can fall in its period")
        order = np.lexsort((mm := np.where(absurd, np.nan, mm), end, station))
        line, rows = line[order], Readings(station, start, end, mm)[order]
        same_station = np.append(False, np.diff(rows.station) == 0)
        repeat = same_station & np.append(False, np.diff(rows.end) == 0)
        # NaN sorts last, so a period's first row has an amount if any of its rows has.
        period = np.cumsum(~repeat) - 1
        differs = np.isin(period, period[repeat & (np.diff(rows.rain_mm, prepend=0) > 0)])
        self._set_aside(line[differs], "another row gives another amount for this station and time")
        overlaps = (
            same_station & ~repeat & (rows.start < np.roll(rows.end, 1) - HOUR * _daily(rows))
        )
        self._set_aside(line[overlaps], "its period overlaps that of the station's reading before")
        rows.rain_mm[differs | overlaps] = np.nan
        return rows[~repeat]

    def _set_aside(self, lines: Ints, cause: str) -> None:
        self.problems += [Rejection(line, cause) for line in lines.tolist()]

    def _require_some(self, good: Bools) -> None:
        if not good.any():
            first = min(self.problems, key=lambda one: one.line, default=None)
            why = f" In line {first.line}, {first.cause}." if first else ""
            raise UserError(f"{self.path} holds no reading that can be used.{why}")


def _daily(rows: Readings) -> Bools:
    """Periods of a day or more may overlap by the hour of a clock change."""
    return rows.end - rows.start >= 23 * HOUR


def _are_running_totals(rows: Readings, column: list[str]) -> bool:
    """Whether each amount includes earlier ones, as many weather stations' `Daily rain` does.

    The `column`'s words may name a longer period than the rows have. Otherwise such amounts show
    by rising in steps and hardly ever falling, while real rain falls off as often as it picks up.
    """
    named = max((_NAMED_PERIODS.get(word, 0) for word in column), default=0)
    if 2 * np.median(rows.end - rows.start) <= named:
        return True
    after_rain = (np.diff(rows.station) == 0) & (rows.rain_mm[:-1] > 0)
    changes = np.diff(rows.rain_mm)[after_rain]
    rises, stays, falls = (int((np.sign(changes) == sign).sum()) for sign in (1, 0, -1))
    return min(rises, stays) >= max(FEWEST_RISES, 2 * falls)


def _stamp_text(cell: Mapping[str, str]) -> str:
    date, clock = cell.get("date"), cell.get("time", "")
    if date is None:
        date = "-".join(cell[part] for part in ("year", "month", "day") if part in cell)
    if not date or ":" in date.replace("00:00:00", "").replace("00:00", ""):
        return date or clock
    if clock.isdigit() and cell.get("minute", "").isdigit() and len(clock) < 3:
        clock += cell["minute"].zfill(2)
    if clock.isdigit():  # Such as 9, or 0930.
        clock = f"{clock:0>2}:00" if len(clock) < 3 else f"{clock[:-2]:0>2}:{clock[-2:]}"
    return f"{re.sub('[T ]0?0:00(:00)?$', '', date)} {clock}" if clock else date


@lru_cache(4096)
def _number(cell: str) -> tuple[float, str] | None:
    """A number with a decimal point or comma, and the letters after it."""
    text = (
        unicodedata.normalize("NFKC", from_text(cell))
        .lower()
        .replace(",", ".")
        .replace("\N{MINUS SIGN}", "-")
    )
    match = _NUMBER.fullmatch(text.strip())
    return (float(match[1]), match[2]) if match else None


@lru_cache(4096)
def _amount(cell: str, unit: float) -> float:
    """In mm. It is NaN where there is no reading, and 0 for a trace."""
    if _NO_READING.fullmatch(cell):
        return math.nan
    if _TRACE.fullmatch(cell):
        return 0.0
    value, letters = _number(cell) or (0, "?")
    if not (size := {"": unit, "mm": 1, "cm": 10, "in": 25.4}.get(letters)):
        raise UserError(f"'{cell[:40]}' is not an amount")
    if value < 0:
        raise UserError(f"the amount {cell} is negative")
    return round(value * size, 6)


def _position(lat: str, lon: str) -> tuple[float, float] | None:
    degrees = []
    for cell, signs in ((lat, {"": 1, "n": 1, "s": -1}), (lon, {"": 1, "e": 1, "w": -1})):
        value, letter = _number(cell) or (0, "?")
        degrees.append(value * signs.get(letter, math.nan))
    north, east = degrees
    return (north, east) if -90 <= north <= 90 and -180 <= east <= 360 else None
