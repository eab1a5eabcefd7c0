"""From the time stamps of a gauge table to the periods of its readings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from dateutil.parser import parse

from curate.totals.periods import Calendar
from db.radar.cadence import Times
from db.support.arrays import Bools, Ints
from db.support.errors import UserError, argument
from db.support.spreadsheets import time_spans
from db.support.times import DAY, HOUR, MINUTE

DATE_ORDERS = ("day-first", "month-first")
# So many equal steps in a row are a station's cadence there, whatever it is elsewhere.
STEADY_STEPS = 5

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)[T ]?(?:(\d\d)(\d\d)?(?:\d\d)?)?")
# Two defaults that differ in every part show whether a text gave the whole date.
_DEFAULTS = datetime(1804, 1, 1), datetime(1808, 3, 2)  # noqa: DTZ001


def is_day_first(texts: Sequence[str], dates: str | None) -> bool:
    """Whether 01/02/2026 is 1 February. The other dates of the table decide, if they can."""
    if dates:
        return dates == DATE_ORDERS[0]
    found = [match for text in texts if (match := _YEAR_LAST.search(text))]
    day_first = any(int(one[1]) > 12 or one[2] == "." for one in found)
    month_first = any(int(one[3]) > 12 for one in found)
    doubtful = [one[0] for one in found if int(one[1]) != int(one[3])]
    if doubtful and day_first == month_first:
        options = " or ".join(argument("dates", order) for order in DATE_ORDERS)
        raise UserError(
            f"The date {doubtful[0]} may have the day or the month first. Give {options}."
        )
    return day_first


def read_stamp(text: str, day_first: bool) -> datetime | None:
    """None if it is no date. It has a time zone only if the text gives one."""
    if re.fullmatch(r"[3-7]\d{4}([.,]\d+)?", text):  # A spreadsheet's own number for a date.
        minutes = round(sum(time_spans(text)[0]) / 2 / MINUTE)
        return datetime.fromtimestamp(minutes * MINUTE, UTC).replace(tzinfo=None)
    if re.fullmatch(r"1[0-8]\d{8}(\d{3})?", text):  # Seconds or milliseconds since 1970.
        return datetime.fromtimestamp(int(text[:10]), UTC)
    if match := _COMPACT.fullmatch(text):
        text = "{}-{}-{} {}:{}".format(*match.groups("00"))
    elif match := _YEAR_LAST.search(text):
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        year = match[4] if len(match[4]) == 4 else f"20{match[4]}"
        if int(month) > 12:
            return None
        text = text.replace(match[0], f"{year}-{month:0>2}-{day:0>2}")
    text = re.sub(r"(UTC|GMT)(?=[-+]\d)", "", text)  # dateutil would turn the sign round.
    text, next_day = re.subn(r"(?<=[T ])24:00", "00:00", text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text) + timedelta(days=next_day)
    with suppress(ValueError, OverflowError):
        one, other = (parse(text[:100], default=day, tzinfos=_offset) for day in _DEFAULTS)
        return one + timedelta(days=next_day) if one == other else None
    return None


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(name)  # Such as CST, which names several zones.
    return seconds


@dataclass(frozen=True)
class Timing:
    """How to read stamps. `stamp` says whether one is the `start` or the `end` of its period."""

    calendar: Calendar
    period: int | None
    stamp: str | None
    standard_time: bool = False

    def _zoned(self, stamp: datetime) -> datetime:
        """With `standard_time`, the stamps take no part in the zone's summer time."""
        if stamp.tzinfo:
            return stamp
        local = stamp.replace(tzinfo=self.calendar.zone)
        if self.standard_time:
            offset = (local.utcoffset() or timedelta()) - (local.dst() or timedelta())
            return stamp.replace(tzinfo=timezone(offset))
        return local

    def of_days(self, dates: Sequence[datetime], which: Ints) -> tuple[Times, Times]:
        """The starts and ends of readings that have `dates[which]` and no time of day."""
        steps = np.diff(np.unique([date.toordinal() for date in dates]))
        if not self.period and len(steps) > 1 and steps.min() >= 7:
            raise UserError(
                f"The dates are {steps.min()} days or more apart. If each amount is that of one "
                f"day, give {argument('period', '1d')}; otherwise give its length."
            )
        length = timedelta(seconds=self.period or DAY)
        start = self.calendar.day_starts - (self.stamp == "end") * length
        days = [self._zoned(date) + start for date in dates]
        edges = np.array([(day.timestamp(), (day + length).timestamp()) for day in days], np.int64)
        return edges[which, 0], edges[which, 1]

    def of_times(
        self, stamps: Sequence[datetime], which: Ints, station: Ints
    ) -> tuple[Times, Times]:
        """The starts and ends of readings that have `stamps[which]`, in the table's order."""
        zoned = list(map(self._zoned, stamps))
        folds = np.array([[one.replace(fold=fold).timestamp() for fold in (0, 1)] for one in zoned])
        first, second = (np.rint(folds / MINUTE).astype(np.int64) * MINUTE)[which].T
        time = np.where(_second_pass(first, second, station), second, first)
        sign = -1 if self.stamp == "start" else 1
        other_end = time - sign * (self.period or _lengths(sign * time, station))
        return np.minimum(time, other_end), np.maximum(time, other_end)


def _second_pass(first: Times, second: Times, station: Ints) -> Bools:
    """The readings that belong to the second pass of the hour that clocks repeat in autumn."""
    later = np.zeros(len(first), bool)
    seen: dict[tuple[int, int], int] = {}
    for at in np.flatnonzero(second > first).tolist():
        if (twin := seen.setdefault((station[at], first[at]), at)) != at:
            own = first[station == station[at]]
            later[at if own[0] <= own[-1] else twin] = True  # Some tables have the newest first.
    return later


def _lengths(ends: Times, station: Ints) -> Times:
    """The length of each reading's period: the step from the one before, unless some are missing.

    A station with too few readings to show its usual step takes that of the whole table, unless
    they are all a day apart.
    """
    pairs, inverse = np.unique(np.column_stack([station, ends]), axis=0, return_inverse=True)
    parts = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    steps = [np.diff(part) for part in parts]
    overall, lengths = _usual_step(np.concatenate(steps)), []
    for own in steps:
        is_daily = len(own) > 0 and (abs(own - DAY) <= HOUR).all()
        usual = _usual_step(own) if len(own) >= STEADY_STEPS else DAY if is_daily else overall
        run = np.cumsum(np.diff(own, prepend=0) != 0)
        steady = np.bincount(run)[run] >= STEADY_STEPS
        clock_change = HOUR if usual > 2 * HOUR else 0
        length = np.where(steady | (own <= usual + clock_change), own, usual)
        # A reading after a gap, or the first of all, is as long as a steady run that follows it.
        unknown = np.append(True, length != own) & np.append(steady, False)
        lengths.append(np.where(unknown, np.append(own, 0), np.append(usual, length)))
    return np.concatenate(lengths)[inverse.ravel()]


def _usual_step(steps: Times) -> int:
    values, counts = np.unique(steps, return_counts=True)
    if not len(steps) or (steps % values[counts.argmax()] == 0).mean() < 0.5:
        why = "are irregular" if len(steps) else "are one for each station"
        raise UserError(
            f"The times {why}, so they do not show over how long an amount fell. "
            f"Give that as in {argument('period', '1h')}."
        )
    return int(values[counts.argmax()])
