"""Time zones, for names and captions in local time."""

from datetime import datetime
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from db.support.errors import UserError


@cache
def time_zone(name: str) -> ZoneInfo:
    """From the tzdata package. `ZoneInfo(name)` prefers the system's data, often years older."""
    known = files("tzdata").joinpath("zones").read_text().split()
    if name not in known:
        guess = "".join(f" Did you mean {one}?" for one in get_close_matches(name, known, 1))
        raise UserError(f"'{name}' is not a time zone such as America/Toronto or UTC.{guess}")
    with files("tzdata.zoneinfo").joinpath(*name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, name)


def is_unique(local: datetime) -> bool:
    """Whether clocks showed this time exactly once: not twice in autumn, nor never in spring."""
    return local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset()
