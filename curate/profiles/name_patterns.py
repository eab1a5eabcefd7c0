"""Working out the pattern of file names: which digits are the time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

from curate.pictures.names import time_of
from db.support.times import HOUR

MOST_FOLDERS = 4
FIRST_YEAR = 1980
# Frames on either side of midnight are this close only if day and month are read the right way
# round, so the reading with most such short steps is preferred.
SHORT_STEP = 6 * HOUR

# In the order to prefer them where the names leave a choice.
_DATES = ("Ymd", "Yj", "ymd", "yj", "dmY", "mdY", "dmy", "mdy")
_CLOCKS = ("HM", "HMS", "H")
_WIDTHS = {"Y": 4, "j": 3, "s": 10}
_ZEROS = str.maketrans("123456789", "0" * 9)

# Where each field lies in a path, by its letter.
Fields = dict[str, slice]


def shape_of(name: str) -> str:
    """The name with every digit made 0, which is the same for all pictures of one product."""
    return name.translate(_ZEROS)


def guess_patterns(paths: Sequence[str]) -> list[str]:
    """The patterns for `names` that may read the time in absolute `paths`, all of one shape.

    Of the readings that give real dates, the best tells most files apart, then needs fewest
    folders. It is followed by those that read the same digits in another order, if the names do not
    rule them out: `07-11-2024` alone may be in July or in November. Empty if no reading fits.
    """
    names = ["/".join(Path(path).parts[1:][-MOST_FOLDERS - 1 :]) for path in paths]
    readings = []
    for fields in _readings(names[0]):
        times = _times(names, fields)
        if len(set(times)) >= 0.9 * len(set(names)) or len(times) == len(names) > 1:
            first = min(where.start for where in fields.values())
            last = max(where.stop for where in fields.values())
            used = sum(where.stop - where.start for where in fields.values())
            rank = _Rank(
                files_told_apart=len(set(times)),
                fewest_folders=-names[0][first:].count("/"),
                has_minutes="M" in fields,
                has_century="Y" in fields,
                fewest_digits_skipped=used - sum(map(str.isdigit, names[0][first:last])),
                short_steps=sum(b - a <= SHORT_STEP for a, b in pairwise(sorted(times))),
            )
            readings.append((rank, max(times) - min(times), (first, last), fields))
    if not readings:
        return []
    best = max(rank for rank, *_ in readings)
    if 2 * best.files_told_apart < len(names):
        return []
    # Among equals, the reading whose times lie closest together is the likeliest.
    equals = sorted((one for one in readings if one[0] == best), key=lambda one: one[1])
    same_digits = [fields for *_, where, fields in equals if where == equals[0][2]]
    return list(dict.fromkeys(_pattern(names, fields) for fields in same_digits))


class _Rank(NamedTuple):
    """What makes one reading of the names better than another, the weightiest first."""

    files_told_apart: int
    fewest_folders: int
    has_minutes: bool
    has_century: bool
    fewest_digits_skipped: int
    short_steps: int


def _readings(name: str) -> Iterator[Fields]:
    """Every way to lay a date and a time of day over the digits of a name."""
    runs = [slice(*found.span()) for found in re.finditer("[0-9]+", name)]
    starts, ends = [run.start for run in runs], [run.stop for run in runs]
    yield from ({"s": run} for run in runs if run.stop - run.start == _WIDTHS["s"])
    for date, clock, start in product(_DATES, _CLOCKS, starts):
        if day := _laid_out(date, start, runs):
            after = day[date[-1]].stop
            for at in [after] if after not in ends else starts:
                time = _laid_out(clock, at, runs)
                apart = time and (at >= after or time[clock[-1]].stop <= start)
                if apart and time[clock[-1]].stop in ends:
                    yield day | time


def _laid_out(letters: str, at: int, runs: Sequence[slice]) -> Fields:
    """The fields one after another from `at`, each within a run of digits; else empty."""
    fields = {}
    for letter in letters:
        run = next((run for run in runs if run.stop > at), slice(0, 0))
        start = max(at, run.start)
        at = start + _WIDTHS.get(letter, 2)
        if at > run.stop:
            return {}
        fields[letter] = slice(start, at)
    return fields


def _times(names: Sequence[str], fields: Fields) -> list[float]:
    """The names' times by one reading, where they can be real. It gives up if the first are not."""
    times: list[float] = []
    last_year = datetime.now(UTC).year + 1
    for number, name in enumerate(names):
        with suppress(ValueError):
            time = time_of({letter: name[where] for letter, where in fields.items()})
            times += [time.timestamp()] * (FIRST_YEAR <= time.year <= last_year)
        if number == 2 and not times:
            break
    return times


def _pattern(names: Sequence[str], fields: Fields) -> str:
    """The pattern for a reading. Other digits that vary, and a pattern's own signs, become `*`."""
    parts = [
        "*" if len(set(letters)) > 1 or letters[0] in "%[]{}" else letters[0]
        for letters in zip(*names, strict=True)
    ]
    for letter, where in fields.items():
        parts[where] = [f"%{letter}", *[""] * (where.stop - where.start - 1)]
    first = names[0].rfind("/", 0, min(where.start for where in fields.values())) + 1
    return re.sub(r"[0-9]*\*[0-9*]*", "*", "".join(parts[first:]))
