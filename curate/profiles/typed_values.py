"""Rates, positions and numbers as a person types them into the profile page."""

import math
import re

from curate.profiles.checks import TO_FILL
from db.support.errors import UserError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_RULE = re.compile(
    rf"(?:from )?({_NUMBER})(?: to ({_NUMBER}))?(?: (by|times) ({_NUMBER}))?", re.IGNORECASE
)
_MUST_RISE = "The rates must rise from the weakest colour to the strongest."
_DEGREES = re.compile(r"([-+]?\d+(?:\.\d*)?)°? ?([NSEW]?)", re.IGNORECASE)


def parse_rates(
    text: str, count: int, steps: float | None = None
) -> list[float] | dict[str, float] | str:
    """A scale's `rates` from `0.1 1 2`, `-30 to 75`, `-30 by 5` or `0.1 times 2`.

    The last of the `count` colours lies `steps` after the first: by default, one for each colour.
    """
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    if not text:
        return TO_FILL
    rule = _RULE.fullmatch(text)
    if not rule or not (rule[2] or rule[3]):
        rates = [parse_number(word, "rate") for word in re.split(r"[,;\s]+", text.strip("[], "))]
        if len(rates) != count:
            raise UserError(f"There are {len(rates)} rates for {count} colours.")
        if rates != sorted(set(rates)):
            raise UserError(_MUST_RISE)
        return rates
    first, steps = float(rule[1]), steps or max(count - 1, 1)
    if (rule[3] or "").lower() == "times":
        key, by = "factor", float(rule[4])
        if not 1 < by <= 10:
            raise UserError("Each rate can be over 1 and up to 10 times the one before.")
        reached = first * by**steps
    else:
        key, by = "step", float(rule[4]) if rule[3] else (float(rule[2]) - first) / steps
        reached = first + by * steps
    if reached <= first:
        raise UserError(_MUST_RISE)
    if rule[2] and not math.isclose(reached, float(rule[2]), rel_tol=0.01, abs_tol=1e-9):
        raise UserError(f"With {count} colours, that rule ends at {reached:g}, not {rule[2]}.")
    return {"first": first, key: by}


def parse_position(text: str) -> tuple[float, float]:
    """Latitude and longitude from `36.17, -83.4` or `36.17 N 83.4 W`."""
    text = text.replace("\N{MINUS SIGN}", "-")
    found = _DEGREES.findall(text)
    if len(found) == 2 and not _DEGREES.sub("", text).strip(" ,;()"):
        if found[0][1].upper() in ("E", "W") or found[1][1].upper() in ("N", "S"):
            found.reverse()
        lat, lon = (float(one) * (-1 if side.upper() in ("S", "W") else 1) for one, side in found)
        if abs(lat) <= 90 and abs(lon) <= 180:
            return lat, lon
    raise UserError(f"'{text}' is no latitude and longitude. Type degrees, as in 36.17, -83.40.")


def parse_number(text: str, what: str) -> float:
    if not re.fullmatch(_NUMBER, text.strip(), re.IGNORECASE):
        raise UserError(f"The {what} '{text}' is not a number such as 0.5.")
    return float(text)
