"""What a picture's file name says: site, product and time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from db.radar.profile import Profile
from db.support.errors import UserError
from db.support.times import DAY

_FIELDS = {
    "%Y": r"(?:19|20)\d\d",
    "%y": r"\d\d",
    "%m": r"\d\d",
    "%d": r"\d\d",
    "%j": r"\d\d\d",
    "%H": r"\d\d",
    "%M": r"\d\d",
    "%S": r"\d\d",
    "{site}": r"[a-z0-9]{1,40}",
    "{product}": r"[a-z0-9_.]{1,40}?",
}
_SIGNS = {"[": "(?:", "]": ")?", "*": "[^/]*"}


class Identity(NamedTuple):
    """`site` and `product` are the profile's own codes, or None if nothing says which."""

    site: str | None
    product: str | None
    time: int
    composite: bool = False


def compile_name(template: str) -> re.Pattern[str]:
    """The expression for one of a profile's `names`."""
    seen: list[str] = []
    parts = []
    for token in re.findall(r"%.|\{\w*\}|.", template):
        group = token.strip("%{}")
        if token == "{product}":  # It may come in pieces, which are joined with underscores.
            group += str(seen.count(token))
        if token in _FIELDS:
            repeated = token in seen and token != "{product}"
            parts.append(f"(?P={group})" if repeated else f"(?P<{group}>{_FIELDS[token]})")
            seen.append(token)
        elif len(token) > 1:
            raise UserError(f"The name '{template}' has {token}. Use {', '.join(_FIELDS)}.")
        else:
            parts.append(_SIGNS.get(token) or re.escape(token))
    fields = set(seen)
    if not (
        fields & {"%Y", "%y"} and "%H" in fields and ("%j" in fields or {"%m", "%d"} <= fields)
    ):
        raise UserError(f"The name '{template}' must give year, day and hour, as %Y%m%d%H%M does.")
    try:
        return re.compile("".join(parts), re.IGNORECASE | re.ASCII)
    except re.error:
        raise UserError(f"The brackets in the name '{template}' do not pair up.") from None


class NameReader:
    """Reads paths by one profile's `names`. `site` and `product` fill in what a name lacks."""

    def __init__(self, profile: Profile, site: str | None = None, product: str | None = None):
        self.profile = profile
        self.suffixes = {PurePosixPath(name).suffix.lower() for name in profile.names}
        self._patterns = [(name.count("/") + 1, compile_name(name)) for name in profile.names]
        self._marks = [mark.upper() for mark in profile.composite_marks]
        self._site_code = cache(profile.site_code)
        self._product_code = cache(profile.product_code)
        self._site = site or (next(iter(profile.sites)) if len(profile.sites) == 1 else None)
        self._product = next(iter(profile.products)) if len(profile.products) == 1 else product

    def read(self, path: str) -> Identity | None:
        """None if no name of the profile fits."""
        parts = path.replace("\\", "/").split("/")
        for depth, pattern in self._patterns:
            if match := pattern.fullmatch("/".join(parts[-depth:])):
                fields = match.groupdict()
                named = "_".join(v for k, v in fields.items() if v and k.startswith("product"))
                try:
                    time = _time(fields)
                    product = named and self._product_code(named)
                except (ValueError, UserError):
                    continue
                site = fields.get("site") or self._site
                return Identity(
                    self._site_code(site) if site else None,
                    product or (self._product_code(self._product) if self._product else None),
                    time,
                    any(mark in parts[-1].upper() for mark in self._marks),
                )
        return None


def identify(path: str, readers: Sequence[NameReader]) -> tuple[int, Identity | None]:
    """The index of the first reader that knows the name, and what it reads; else (0, None)."""
    for index, reader in enumerate(readers):
        if identity := reader.read(path):
            return index, identity
    return 0, None


def _time(fields: dict[str, str | None]) -> int:
    get = fields.get
    year = int(get("Y") or f"20{get('y')}")
    month, day = int(get("m") or 1), int(get("d") or 1)
    clock = int(get("H") or 0), int(get("M") or 0), int(get("S") or 0)
    time = int(datetime(year, month, day, *clock, tzinfo=UTC).timestamp())
    if get("d"):
        return time
    time += (int(get("j") or 0) - 1) * DAY
    if datetime.fromtimestamp(time, UTC).year != year:
        raise ValueError("no such day of the year")
    return time
