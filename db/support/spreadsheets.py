"""The cells of a CSV file: text that must stay text, and times as spreadsheets spell them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from db.support.times import DAY, MINUTE

_DAYS_TO_1970 = 25_569
_NO_DATE = datetime(1970, 1, 1, tzinfo=UTC)


def _needs_guard(cell: str) -> bool:
    return cell.startswith(("\t", "\r", "'")) or cell.lstrip().startswith(("=", "+", "-", "@"))


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{cell}" if _needs_guard(cell) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


@lru_cache(4096)
def time_spans(cell: str) -> tuple[tuple[float, float], ...]:
    """The periods, in seconds since 1970, that a UTC time reformatted by a spreadsheet may mean.

    `1/2/2027 5:43` is a minute on either of two days. There is none if the cell holds no date.
    """
    if re.fullmatch(r"[3-7]\d{4}([.,]\d+)?", cell):  # Spreadsheets count dates in days from 1900.
        seconds = (float(cell.replace(",", ".")) - _DAYS_TO_1970) * DAY
        error = max(DAY / 10 ** len(cell[6:]), 1)
        return ((seconds - error, seconds + error + 1),)
    clock = re.search(r"\d:\d\d(:(?!00)\d\d)?", cell)
    length = DAY if not clock else 1 if clock[1] else MINUTE
    starts = (one.replace(tzinfo=one.tzinfo or UTC).timestamp() for one in _readings(cell))
    return tuple((start, start + length) for start in sorted(starts))


def _readings(cell: str) -> set[datetime]:
    with suppress(ValueError):
        return {datetime.fromisoformat(cell)}
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError):
        readings = {
            parse(cell[:100], default=_NO_DATE, dayfirst=day_first, tzinfos=lambda _, at: at or 0)
            for day_first in (False, not re.match(r"\d{4}", cell))
        }
        return {one for one in readings if one.year > _NO_DATE.year}
    return set()
