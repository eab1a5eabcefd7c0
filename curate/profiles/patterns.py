"""Working out the pattern of file names: which digits are the time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from curate.pictures.names import time_of

MOST_FOLDERS = 4
FIRST_YEAR = 1980

# In the order to prefer them where the names leave a choice.
_DATES = ("Ymd", "Yj", "ymd", "yj", "dmY", "mdY", "dmy", "mdy")
_CLOCKS = ("HM", "HMS", "H")
_WIDTHS = {"Y": 4, "j": 3, "s": 10}

# Where each field lies in a path, by its letter.
Fields = dict[str, slice]


def shape_of(name: str) -> str:
    """What the names of one product's pictures share: all but their digits."""
    return name.translate(_ZEROS)


_ZEROS = str.maketrans("123456789", "0" * 9)


def guess_pattern(paths: Sequence[str]) -> str | None:
    """A pattern for `names` that reads the time in absolute `paths`, all of one shape.

    Of the readings that give real dates, it takes the one that tells most files apart, then the
    one that needs fewest folders. None if there is none.
    """
    names = ["/".join(Path(path).parts[1:][-MOST_FOLDERS - 1 :]) for path in paths]
    ranked = []
    for number, fields in enumerate(_readings(names[0])):
        times = _times(names, fields)
        if len(set(times)) >= 0.9 * len(set(names)) or len(times) == len(names) > 1:
            first = min(where.start for where in fields.values())
            last = max(where.stop for where in fields.values())
            plain = "H" in fields and "M" in fields, "Y" in fields, -names[0][first:].count("/")
            skipped = sum(map(str.isdigit, names[0][first:last])) - _digits(fields)
            span = max(times) - min(times)
            rank = len(set(times)), plain[2], *plain[:2], -skipped, -span, -number
            ranked.append((rank, fields))
    if not ranked or 2 * max(ranked)[0][0] < len(names):
        return None
    return _pattern(names, max(ranked)[1])


def _digits(fields: Fields) -> int:
    return sum(where.stop - where.start for where in fields.values())


def _readings(name: str) -> Iterator[Fields]:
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
    """Those that can be real. A reading that fails on the first few is given up."""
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
    """Other digits that vary, and signs that a pattern gives a meaning, become `*`."""
    parts = [
        "*" if len(set(letters)) > 1 or letters[0] in "%[]{}" else letters[0]
        for letters in zip(*names, strict=True)
    ]
    for letter, where in fields.items():
        parts[where] = [f"%{letter}", *[""] * (where.stop - where.start - 1)]
    first = names[0].rfind("/", 0, min(where.start for where in fields.values())) + 1
    return re.sub(r"[0-9]*\*[0-9*]*", "*", "".join(parts[first:]))
