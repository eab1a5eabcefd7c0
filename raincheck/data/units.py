"""Rain in whatever units a file gives, as mm or mm/h."""

import re
from functools import cache
from typing import Any

from db.support.errors import UserError

#: A depth or rate of rain, as a length or as a mass of water on an area.
_EQUIVALENTS = {"mm": "mm", "kg/m**2": "mm", "mm/hour": "mm/h", "kg/m**2/hour": "mm/h"}


@cache
def rain_units(text: str) -> tuple[float, str]:
    """The factor that converts rain in `text`, such as `kg m-2 s-1`, and its result: mm or mm/h.

    Rain with no units is taken as mm.
    """
    try:
        given = _registry().Quantity(1.0) * _registry()(_for_pint(text) or "mm")
    except Exception:  # Pint passes on whatever Python's own tokeniser and arithmetic raise.
        given = None
    for unit, name in _EQUIVALENTS.items():
        if given is not None and given.magnitude > 0 and given.is_compatible_with(unit):
            return float(f"{given.m_as(unit):.12g}"), name
    raise UserError(
        f"The rain's units are {text!r}, which is not a depth or rate of rain. Convert it, and set "
        "its `units` attribute to mm, mm/h, in or the like."
    )


def _for_pint(text: str) -> str:
    """CF writes powers with no sign, and people write `mm/10min` for a division by all of it."""
    text = re.sub(r"\*\*|\^| of water equivalent", "", text.strip().lower())
    if "**" in text or re.search("[()⁰¹²³⁴-⁹]{3}", text):
        raise ValueError(text)
    text = re.sub(r"(?<=[a-z])(-?\d)(?!\d)\.?", r"**\1 ", text)
    return re.sub(r"/ *(\d+ *[a-z]+)", r"/(\1)", text)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
