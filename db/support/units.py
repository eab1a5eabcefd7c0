"""The units of rain as files spell them, converted to mm or mm/h.

A general library of units is no help here: it reads `mm 10min-1` as ten millimetres a minute, and
`mmph` as thousandths of a mile an hour. So only a depth of water, alone or per period, is accepted.
"""

import re
from collections.abc import Mapping
from functools import cache

from db.support.errors import UserError

# A kilogram or a litre of water on a square metre is a millimetre deep.
_MM_IN_DEPTH = {
    r"mm|millimet(er|re)s?|(kg|l|lit(er|re)s?)/area": 1,
    r"cm|centimet(er|re)s?": 10,
    r"m|met(er|re)s?": 1000,
    r"in|inch(es)?": 25.4,
}
_SECONDS_IN_PERIOD = {
    r"sec(ond)?s?|s": 1,
    r"min(ute)?s?": 60,
    r"hours?|hrs?|h": 3600,
    r"days?|d": 86400,
}
_NUMBER = r"\d+(?:\.\d+)?(?:e-?\d{1,2})?"
_PERIOD = rf"(?P<count>{_NUMBER})? ?(?P<period>{'|'.join(_SECONDS_IN_PERIOD)})"
# A period divides the depth in one of two ways: `mm/10min` or `mm 10min-1`.
_PER_PERIOD = [re.compile(rf"/ ?{_PERIOD}(?![a-z\d-])"), re.compile(rf"{_PERIOD}-1(?!\d)")]
# Each pattern and its replacement, in order. They turn equivalent spellings into one.
_RESPELLINGS = [
    (r"\*\*|\^| of water equivalent", ""),
    (r"/ ?\((m2)[ .*]+(\w+)\)", r"/\1/\2"),
    (r"[()]", ""),
    (r"\bper\b|(?<=^mm)p(?=[hd]$)|(?<=^in)p(?=[hd]$)", "/"),
    (r"/ ?m2|m-2", "/area "),
    (r"(?:\s|\*|·|\.(?!\d))+", " "),
]
_SUPERSCRIPTS = str.maketrans("⁻¹²", "-12")


@cache
def rain_units(text: str) -> tuple[float, str]:
    """The factor that converts rain in `text`, such as `kg m-2 s-1`, and its result: mm or mm/h."""
    spelling = text.strip().lower().translate(_SUPERSCRIPTS)
    for pattern, replacement in _RESPELLINGS:
        spelling = re.sub(pattern, replacement, spelling)
    depth, hours = _split_off_period(spelling)
    mm = _depth_in_mm(depth)
    if not mm or hours == 0:
        raise UserError(
            f"The rain's units are {text!r}, which is not a depth or rate of rain. Convert it, and "
            "set its `units` attribute to mm, mm/h, in or the like."
        )
    return float(f"{mm / (hours or 1):.12g}"), "mm" if hours is None else "mm/h"


def _split_off_period(spelling: str) -> tuple[str, float | None]:
    """The spelling without its period, and the period in hours, which is None if it has none."""
    for pattern in _PER_PERIOD:
        if found := pattern.search(spelling):
            seconds = float(found["count"] or 1) * _look_up(found["period"], _SECONDS_IN_PERIOD)
            return spelling[: found.start()] + spelling[found.end() :], seconds / 3600
    return spelling, None


def _depth_in_mm(spelling: str) -> float:
    """0 if it is not a depth. A number may come first, as in `0.01 in`."""
    found = re.fullmatch(rf"({_NUMBER})?([a-z/]+)", spelling.replace(" ", ""))
    return float(found[1] or 1) * _look_up(found[2], _MM_IN_DEPTH) if found else 0


def _look_up(word: str, sizes: Mapping[str, float]) -> float:
    return next((size for pattern, size in sizes.items() if re.fullmatch(pattern, word)), 0)
