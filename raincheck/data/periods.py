"""Periods and durations as people type them, as NumPy times. All times are UTC."""

import re

import numpy as np

from db.support.errors import UserError, argument
from db.support.times import When, period_seconds

SECOND, MINUTE, HOUR = (np.timedelta64(seconds, "s") for seconds in (1, 60, 3600))
Range = tuple[np.datetime64, np.datetime64]


def parse_period(first: When | None, last: When | None) -> Range:
    """Both ends included; an end that is not given is open."""
    start, end = np.array(period_seconds(first or "0001", last or "9999-12-30"), "datetime64[s]")
    return start, end


def parse_duration(text: str) -> np.timedelta64:
    """`3h`, `90min` or `2d`."""
    match = re.fullmatch(
        r"(\d{1,5}) *(m|mins?|minutes?|h|hrs?|hours?|d|days?)", str(text).strip().lower()
    )
    if not match:
        raise UserError(f"{text!r} is not a duration. Write it with a unit: 3h, 90min or 2d.")
    return int(match[1]) * {"m": MINUTE, "h": HOUR, "d": 24 * HOUR}[match[2][0]]


def on_marks(times: np.ndarray, every: str | None) -> np.ndarray:
    """Which times fall on the clock's marks of that length."""
    if every is None:
        return np.ones(len(times), bool)
    if not (step := parse_duration(every)):
        raise UserError(f"{argument('every')} must be longer than nothing, such as 1h.")
    return (times - np.datetime64(0, "s")) % step == np.timedelta64(0, "s")
