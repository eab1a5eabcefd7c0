"""Time zones, for names and captions in local time."""

import re
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from db.support.errors import UserError

MOST_SUGGESTIONS = 4


@cache
def time_zone(name: str) -> ZoneInfo:
    """The named zone. It comes from the tzdata package, as the system's is often out of date."""
    known = files("tzdata").joinpath("zones").read_text().split()
    if name not in known:
        meant = " or ".join(_suggestions(name.strip(), known)[:MOST_SUGGESTIONS])
        advice = f" Did you mean {meant}?" if meant else ""
        raise UserError(f"'{name}' is not a time zone such as America/Toronto or UTC.{advice}")
    with files("tzdata.zoneinfo").joinpath(*name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, name)


def is_unique(local: datetime) -> bool:
    """Whether clocks showed this time exactly once: not twice in autumn, nor never in spring."""
    return local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset()


def _suggestions(typed: str, known: list[str]) -> list[str]:
    """The zones that an offset, a city or an abbreviation stands for, or a misspelt name is near.

    Short names are never matched by their spelling: KST and MST are 16 hours apart.
    """
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([-+]\d\d?)(?::?00)?", typed, re.IGNORECASE):
        # The signs of these names are the opposite of the usual ones.
        return [name for name in known if name == f"Etc/GMT{-int(offset[1]):+}"]
    plain = typed.lower().replace(" ", "_")
    if named := [name for name in known if plain in (name.lower(), name.lower().split("/")[-1])]:
        return sorted(named, key=len)[:1]
    if "/" in typed or len(typed) > 5:
        return get_close_matches(typed.title(), [name for name in known if "/" in name], 1, 0.8)
    table = files("tzdata.zoneinfo").joinpath("zone1970.tab").read_text("utf-8").splitlines()
    cities = [line.split("\t")[2] for line in table if not line.startswith("#")]
    seasons = [datetime(2025, month, 15) for month in (1, 7)]  # noqa: DTZ001
    return [city for city in cities if typed.upper() in map(time_zone(city).tzname, seasons)]
