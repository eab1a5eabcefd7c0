"""What every format's reader gives: one field of rain, at one time or many."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from db.support.arrays import Array, Floats
from db.support.grids.geometry import Grid, Window
from db.support.times import HOUR, MINUTE

DBZ = "dBZ"
LONGEST_CODE = 24


@dataclass(frozen=True)
class Encoding:
    """How stored numbers stand for values: `gain` x number + `offset`.

    The numbers in `missing`, and those outside `valid`, mean that nothing was observed. Those in
    `dry` mean that the radar looked and found no echo.
    """

    gain: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    dry: tuple[float, ...] = ()
    valid: tuple[float, float] = (-np.inf, np.inf)

    def decode(self, stored: Array, *, dry_value: float = 0.0) -> Floats:
        """The values as float64, with NaN where missing."""
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.multiply(stored, self.gain, dtype=float) + self.offset
            values[np.isinf(values) | (stored < self.valid[0]) | (stored > self.valid[1])] = np.nan
            for codes, meaning in ((self.dry, dry_value), (self.missing, np.nan)):
                for code in codes:
                    matches = np.isnan(stored) if np.isnan(code) else stored == float(code)
                    values[matches] = meaning
        return values


@dataclass(frozen=True, eq=False)
class RainField:
    """A rate, an amount or a reflectivity, described but not yet read.

    `read(frames, window)` yields the stored numbers of each of those frames, north up. `times` are
    seconds since 1970. If the file says that values are taken over a period, `period` is its
    seconds and `times` are its ends. `units` is empty if the file gives none.
    `frames_a_chunk` are compressed together, and so are best read together.

    `site` and `product` are codes for the series, and `site` is empty if the file names none.
    `fixed_by_format` says that units and encoding are part of the format, so that a user has
    nothing to add. `exported` marks our own exports.
    """

    site: str
    product: str
    grid: Grid
    times: Sequence[int]
    units: str
    read: Callable[[range, Window], Iterator[Array]]
    encoding: Encoding = field(default_factory=Encoding)
    period: int | None = None
    frames_a_chunk: int = 1
    variable: str = ""
    description: str = ""
    credit: str = ""
    licence: str = ""
    fixed_by_format: bool = True
    exported: bool = False


def as_code(text: str) -> str:
    """Any name as a code of capitals, digits and a few signs; empty if it has none of them."""
    return "_".join(re.findall(r"[A-Z0-9][A-Z0-9.-]*", text.upper()))[:LONGEST_CODE]


def period_text(seconds: int) -> str:
    """Such as `5min` or `24h`."""
    return f"{seconds / MINUTE:g}min" if seconds % HOUR else f"{seconds // HOUR}h"


def utc_seconds(text: str, layout: str) -> int:
    """A time in UTC that is spelt as `layout` tells `strptime`."""
    return int(datetime.strptime(text, layout).replace(tzinfo=UTC).timestamp())
