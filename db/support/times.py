"""UTC times. Users give and get aware datetimes; tables and arrays hold seconds since 1970."""

import re
from datetime import UTC, date, datetime, timedelta

from db.support.errors import UserError

When = str | date

MINUTE, HOUR, DAY = 60, 3600, 86400
# A time after every real one, for a period that has no end.
NEVER = 2**62

_TYPED = re.compile(
    r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ]+(\d\d?)(?::(\d\d))?\s*(?:Z|UTC)?)?)?)?", re.I
)


def to_seconds(time: datetime) -> int:
    """Seconds since 1970. A datetime without a zone is UTC, never local time."""
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)


def iso(seconds: float) -> str:
    """Such as `2025-09-02T01:48:00Z`."""
    return to_datetime(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")


def utc_text(seconds: float) -> str:
    """Such as `2025-09-02 01:48 UTC`."""
    return f"{iso(seconds)[:16].replace('T', ' ')} UTC"


def parse_time(when: When, *, end: bool = False) -> datetime:
    """A typed year, month, date or time, in UTC unless it gives an offset.

    With `end`, a year, month or date stands for its last second, so that ranges include it.
    """
    text = str(when)
    try:
        return _parse(text.strip(), end)
    except (ValueError, OverflowError):
        raise UserError(
            f"'{text}' is not a date or time. Write the year first, "
            "as in 2024, 2024-07-10 or 2024-07-10T18:30 (UTC)."
        ) from None


def period_seconds(start: When | None, end: When | None) -> tuple[int | None, int | None]:
    """The first and last second of a period, both included. None leaves that end open."""
    first = None if start is None else to_seconds(parse_time(start))
    last = None if end is None else to_seconds(parse_time(end, end=True))
    if first is not None and last is not None and first > last:
        raise UserError(f"{iso(first)} is after {iso(last)}. Give the earlier time first.")
    return first, last


def _parse(text: str, end: bool) -> datetime:
    typed = _TYPED.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text))
    if not typed:
        spelt = text.upper().replace("/", "-").removesuffix("UTC").strip()
        return to_datetime(to_seconds(datetime.fromisoformat(spelt)))
    year, month, day, hour, minute = (int(part) if part else None for part in typed.groups())
    assert year is not None
    start = datetime(
        year, 1 if month is None else month, 1 if day is None else day, hour or 0, minute or 0,
        tzinfo=UTC,
    )  # fmt: skip
    if not end or hour is not None:
        return start
    if day:
        following = start + timedelta(days=1)
    elif month:
        following = (start + timedelta(days=31)).replace(day=1)
    else:
        following = start.replace(year=year + 1)
    return following - timedelta(seconds=1)
