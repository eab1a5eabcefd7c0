"""The periods of totals, by the clocks of a time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count
from typing import Self

import numpy as np
from dateutil.relativedelta import relativedelta

from curate.pictures.zones import time_zone
from db.radar.cadence import Times
from db.support.errors import UserError, argument
from db.support.times import DAY, HOUR, MINUTE, When, parse_time

WHOLE = "all"

_SECONDS = {"min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_MONTHS = {"mo": 1, "y": 12}
_LENGTH = re.compile(r"([1-9]\d{0,3})? ?(min|h|d|w|mo|y)(?:ute|our|r|ay|eek|nth|ear)?s?")


def parse_length(text: str, option: str) -> relativedelta | timedelta:
    """Such as `10min`, `1h`, `1d`, `1w`, `1mo` or `1y`. Only months and years are no timedelta."""
    if not (match := _LENGTH.fullmatch(text.strip().lower())):
        raise UserError(
            f"{argument(option, text)} is no length of time. "
            "Give the like of 10min, 1h, 1d, 1w, 1mo or 1y."
        )
    number, unit = int(match[1] or 1), match[2]
    if unit in _MONTHS:
        return relativedelta(months=number * _MONTHS[unit])
    return timedelta(seconds=number * _SECONDS[unit])


@dataclass(frozen=True)
class Calendar:
    """A time zone, and the time on its clocks at which a day starts."""

    zone: tzinfo = UTC
    day_starts: timedelta = timedelta()

    @classmethod
    def of(cls, timezone: str | None, day_starts: str | None) -> Self:
        clock = re.fullmatch(r"([01]?\d|2[0-3])(?::?([0-5]\d))?", (day_starts or "0").strip())
        if not clock:
            raise UserError(f"{argument('day_starts', day_starts)} is no time such as 09:00.")
        start = timedelta(hours=int(clock[1]), minutes=int(clock[2] or 0))
        return cls(time_zone(timezone) if timezone else UTC, start)

    def seconds(self, when: When, *, end: bool = False) -> int:
        """A typed time, on these clocks unless it has an offset, to the nearest minute.

        A year, month or date gives the start of its first day or, with `end`, the end of its last.
        """
        time = parse_time(when, end=end)
        if parse_time(when) != parse_time(when, end=True):
            time += self.day_starts + timedelta(seconds=end)
        if not re.search(r"(z|utc|:\d\d(\.\d+)? ?[-+]\d\d(:?\d\d)?)$", str(when).strip().lower()):
            time = time.replace(tzinfo=self.zone)
        return round(time.timestamp() / MINUTE) * MINUTE

    def local(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(float(seconds), self.zone)

    def iso(self, seconds: float) -> str:
        """Such as `2026-03-29T00:00:00+01:00`, or with `Z` in UTC."""
        return self.local(seconds).isoformat().replace("+00:00", "Z")

    def edges(self, every: str, first: int, last: int) -> Times:
        """The limits of periods of that length, from `first` or before to `last` or after.

        They follow the clocks, so a day on which those change has 23 or 25 hours. Periods count
        from the start of the first day, or of the first month or year if they are that long.
        """
        if every.strip().lower() == WHOLE:
            return np.array([first, last])
        step = parse_length(every, "every")
        day = self.local(first) - self.day_starts
        day = day.replace(hour=0, minute=0, second=0)
        if isinstance(step, relativedelta):
            day = day.replace(day=1, month=day.month if step.months else 1)
        # The hour that the clocks repeat in autumn has short periods of its own.
        folds = (0, 1) if isinstance(step, timedelta) and step <= timedelta(hours=1) else (0,)
        edges: list[float] = []
        for number in count():
            clock = day + self.day_starts + step * number
            edges += [clock.replace(fold=fold).timestamp() for fold in folds]
            if min(edges[-len(folds) :]) >= last:
                break
        return np.unique(np.array(edges, np.int64))
