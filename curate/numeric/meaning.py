"""What a field's numbers mean: how they become mm/h, and when each frame holds."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from curate.numeric.options import NumericOptions
from db.radar.levels import Levels
from db.radar.profile import MARSHALL_PALMER
from db.radar.rate_scale import levels_of_rates
from db.support.arrays import Array, Floats
from db.support.errors import UserError, argument
from db.support.grids.errors import UnusableGrid
from db.support.grids.field import DBZ, Encoding, RainField, period_text
from db.support.times import DAY, HOUR, MINUTE
from db.support.units import rain_units

# Reflectivity below this is a code for no data, as MRMS's -999 is. Its -99, for no echo, is not.
LOWEST_DBZ = -200
_SECONDS = {"min": MINUTE, "h": HOUR, "d": DAY}
_PERIOD = r"(\d+)[ -]?(min|h|d)(?:ute|our|r|ay)?s?"
# A period in a description, such as `5-minute` or `3 hourly`, but not `2D` or the end of `0.5 h`.
_PERIOD_IN_WORDS = re.compile(r"(?<![\w.,/])(\d+)[ -]?(min|h|d(?=ay))(?:ute|our|r|ay)?(?:s|ly)?\b")
_AMOUNT_PER_PERIOD = re.compile(rf"(.+?) ?(?:/| per | in ) ?{_PERIOD}", re.I)


@dataclass(frozen=True)
class Conversion:
    """From stored numbers to levels. `to_mm_h` multiplies a decoded value; None is for dBZ."""

    encoding: Encoding
    to_mm_h: float | None

    def rates(self, stored: Array) -> Floats:
        """mm/h, with NaN where nothing was observed. dBZ goes by Marshall and Palmer's relation."""
        if self.to_mm_h is not None:
            return self.encoding.decode(stored) * self.to_mm_h
        dbz = self.encoding.decode(stored, dry_value=LOWEST_DBZ)
        dbz[dbz < LOWEST_DBZ] = np.nan
        a, b = MARSHALL_PALMER
        return (10 ** (np.minimum(dbz, 200) / 10) / a) ** (1 / b)

    def levels(self, stored: Array) -> Levels:
        """Most of a map is long runs of dry or unobserved cells, so each run is converted once."""
        numbers = np.ascontiguousarray(stored).reshape(-1)
        bits = numbers.view(f"u{numbers.itemsize}")  # As floats, no two NaNs would be equal.
        changes = np.empty(len(bits) + 1, bool)
        changes[[0, -1]] = True
        np.not_equal(bits[1:], bits[:-1], out=changes[1:-1])
        edges = np.flatnonzero(changes)
        starts = edges[:-1]
        if numbers.itemsize <= 2:
            levels = _table(self, numbers.dtype).take(bits.take(starts))
        else:
            levels = levels_of_rates(self.rates(numbers.take(starts)))
        return np.repeat(levels, edges[1:] - starts).reshape(stored.shape)


@lru_cache(maxsize=16)
def _table(conversion: Conversion, dtype: np.dtype) -> Levels:
    """The level of every number of a type of one or two bytes, by its bits."""
    every = np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    return levels_of_rates(conversion.rates(every))


class _Units(NamedTuple):
    """`kind` is dBZ, mm/h or mm, and `factor` converts to it. `mm/5min` is mm with a `period`."""

    kind: str
    factor: float = 1.0
    period: int | None = None


def _parse_units(text: str) -> _Units | None:
    if text.strip().lower() in ("dbz", "dbzh"):
        return _Units(DBZ)
    amount = _AMOUNT_PER_PERIOD.fullmatch(text.strip())
    try:
        factor, kind = rain_units(amount[1] if amount else text)
    except UserError:
        return None
    if amount and not (kind == "mm" and int(amount[2])):
        return None
    return _Units(kind, factor, _seconds(amount) if amount else None)


def _seconds(period: re.Match[str]) -> int:
    count, unit = period.groups()[-2:]
    return int(count) * _SECONDS[unit.lower()]


def check_units(text: str | None) -> None:
    if text is not None and not _parse_units(text):
        raise UserError(
            f"{argument('units', text)} is no unit of rain. Give the like of mm/h, dBZ, or mm/5min "
            "for an amount in five minutes."
        )


class Meaning:
    """What the file says of a field, with what the user adds. What neither says is an error."""

    def __init__(self, field: RainField, options: NumericOptions) -> None:
        self._field, self._options = field, options
        self._units = self._chosen_units()
        #: The seconds over which an amount was gathered; None for a rate or a reflectivity.
        self.amount_period = self._amount_period() if self._units.kind == "mm" else None

    def _chosen_units(self) -> _Units:
        field, text = self._field, self._options.units
        own, given = _parse_units(field.units), _parse_units(text) if text else None
        lacks_period = own and own.kind == "mm" and not (own.period or field.period)
        if own and not lacks_period:
            if given and not field.fixed_by_format and not self._agree(own, given):
                raise UnusableGrid(
                    f"it says that {field.variable} is in {field.units}, not {text}; "
                    f"import it with {argument('units', field.units)}"
                )
            return own
        if own and given and own.factor not in (1, given.factor):
            example = f"{field.units}/{period_text(given.period or HOUR)}"
            raise UnusableGrid(
                f"it says that {field.variable} is in {field.units}; keep that unit when you give "
                f"the period, as in {argument('units', example)}"
            )
        if chosen := given or own:
            return chosen
        found = (
            f"is in {field.units!r}, which is no unit of rain" if field.units else "has no units"
        )
        raise UnusableGrid(
            f"its {field.variable} {found}; if it is the rain, give {argument('units')} as mm/h, "
            f"dBZ or an amount such as mm/5min, and if not, name the rain with "
            f"{argument('variable')}"
        )

    def _agree(self, own: _Units, given: _Units) -> bool:
        """Whether they give the same rates, such as `mm` and `mm/5min` for five minutes' rain."""

        def to_mm_h(units: _Units) -> float:
            period = units.period or own.period or self._field.period or HOUR
            return units.factor * (HOUR / period if units.kind == "mm" else 1)

        both_dbz_or_neither = (own.kind == DBZ) == (given.kind == DBZ)
        return both_dbz_or_neither and bool(np.isclose(to_mm_h(own), to_mm_h(given)))

    def _amount_period(self) -> int:
        """The time between frames is only suggested: hourly amounts may come every 15 minutes."""
        field, step = self._field, self._shortest_step
        period = self._units.period or field.period or self._described_period()
        lacks, options = [], []
        if not period:
            apart = f" (its frames are {period_text(step)} apart)" if step else ""
            unit = "mm" if self._units.factor == 1 else self._options.units or field.units
            lacks.append(f"over how long its amounts were gathered{apart}")
            options.append(argument("units", f"{unit}/{period_text(step or 5 * MINUTE)}"))
        if not (field.period or self._options.stamp):
            lacks.append("whether a time is the start or the end of its period")
            options.append(argument("stamp", "end"))
        if lacks or not period:
            raise UnusableGrid(
                f"it does not say {', or '.join(lacks)}; give that, as in {' '.join(options)}"
            )
        return period

    def _described_period(self) -> int | None:
        """From a description such as `5-minute rainfall sum`, if it names just one period.

        One that is shorter than the time between frames is not believed, as a description is often
        left as it was when amounts are summed over longer periods.
        """
        words = self._field.description.lower()
        words = re.sub(r"(?<![\d-])(?<!\d )(?<!half )\bhourly", "1 hour", words)
        periods = set(map(_seconds, _PERIOD_IN_WORDS.finditer(words.replace("daily", "1 day"))))
        return periods.pop() if len(periods) == 1 and min(periods) >= self._shortest_step else None

    @cached_property
    def _shortest_step(self) -> int:
        """The seconds between the two closest frames, to the minute; 0 if there is only one."""
        steps = np.diff(np.unique(self._field.times))
        return round(steps.min() / MINUTE) * MINUTE if len(steps) else 0

    @cached_property
    def period(self) -> int | None:
        """The seconds that end at each frame's time, if the rates are known to be their mean.

        A stamp that is given for rates says that each is the mean of the time between two frames.
        """
        field = self._field
        if field.period or self.amount_period:
            return field.period or self.amount_period
        if field.fixed_by_format or not self._options.stamp or len(field.times) == 1:
            return None
        usual_step = round(np.median(np.diff(np.sort(field.times))) / MINUTE) * MINUTE
        if not usual_step or usual_step != self._shortest_step:
            raise UnusableGrid(
                "its rates come at uneven times, which give no period for "
                f"{argument('stamp')}; give its times bounds, or import it with no stamp"
            )
        return usual_step

    @property
    def times(self) -> list[int]:
        """A frame over a period is timed by the period's end, when it can first be known."""
        starts = self._options.stamp == "start" and not self._field.period
        return [time + (self.period or 0) * starts for time in self._field.times]

    @property
    def conversion(self) -> Conversion:
        encoding, options = self._field.encoding, self._options
        if not self._field.fixed_by_format:
            if (encoding.gain, encoding.offset) == (1, 0):
                encoding = replace(encoding, gain=options.gain or 1, offset=options.offset or 0)
            if options.nodata is not None:
                encoding = replace(encoding, missing=(*encoding.missing, options.nodata))
        if self._units.kind == DBZ:
            return Conversion(encoding, None)
        return Conversion(encoding, self._units.factor * HOUR / (self.amount_period or HOUR))

    def __str__(self) -> str:
        """Such as `amounts over 5min`, to tell the user how the numbers were taken."""
        if self._units.kind == DBZ:
            return "reflectivity, by Z = {:g} R^{:g}".format(*MARSHALL_PALMER)
        return f"amounts over {period_text(self.amount_period)}" if self.amount_period else "rates"
