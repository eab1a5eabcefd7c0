"""What a picture's file name says: site, product and time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from curate.pictures.formats import SUFFIXES
from curate.pictures.zones import is_unique, time_zone
from db.radar.profile import Profile
from db.support.errors import UserError

# A name of this form is read as UTC in any profile, so that the hour which comes twice when the
# clocks go back can still be named.
UTC_NAME = "[{site}_]%Y%m%dT%H%MZ.png"

_FIELDS = {
    "%Y": r"(?:19|20)\d\d",
    "%y": r"\d\d",
    "%m": r"\d\d",
    "%d": r"\d\d",
    "%j": r"\d\d\d",
    "%H": r"\d\d",
    "%M": r"\d\d",
    "%S": r"\d\d",
    "%s": r"1\d{9}",
    "{site}": r"[a-z0-9]{1,40}",
    "{product}": r"[a-z0-9_.]{1,40}?",
}
_SIGNS = {"[": "(?:", "]": ")?", "*": "[^/]*"}
# What browsers and file managers add to a copy's name, then the ending of any lossless format.
_COPY = r"(?: ?\(\d+\)| \(copy\)|(?: -)? copy(?: \d+)?)*"
_ENDING = f"{_COPY}(?:{'|'.join(map(re.escape, SUFFIXES))})+"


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
    stem = template.rpartition(".")[0] if template.lower().endswith(SUFFIXES) else template
    for token in re.findall(r"%.|\{\w*\}|.", stem):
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
    day = "%j" in fields or {"%m", "%d"} <= fields
    if not ("%s" in fields or (fields & {"%Y", "%y"} and day and "%H" in fields)):
        raise UserError(f"The name '{template}' must give year, day and hour, as %Y%m%d%H%M does.")
    try:
        return re.compile("".join(parts) + _ENDING * (stem != template), re.IGNORECASE | re.ASCII)
    except re.error:
        raise UserError(f"The brackets in the name '{template}' do not pair up.") from None


class NameReader:
    """Reads paths by one profile's `names`. `site` and `product` fill in what a name lacks."""

    def __init__(self, profile: Profile, site: str | None = None, product: str | None = None):
        self.profile = profile
        self.suffixes = {PurePosixPath(name).suffix.lower() for name in profile.names}
        self.suffixes.update(SUFFIXES)
        zone = time_zone(profile.names_timezone) if profile.names_timezone else UTC
        names: list[tuple[str, tzinfo]] = [(name, zone) for name in profile.names]
        names += [(UTC_NAME, UTC)] if profile.names_timezone else []
        self._patterns = [(name.count("/") + 1, compile_name(name), zone) for name, zone in names]
        self._marks = [mark.upper() for mark in profile.composite_marks]
        moved = profile.moves.sites if profile.moves else {}
        self._old_sites = {new: old for old, new in moved.items()}
        self._site_code = cache(profile.site_code)
        self._product_code = cache(profile.product_code)
        self._site = site or (next(iter(profile.sites)) if len(profile.sites) == 1 else None)
        self._product = next(iter(profile.products)) if len(profile.products) == 1 else product

    def read(self, path: str) -> Identity | None:
        """None if no name of the profile fits, or if the time is ambiguous."""
        for fields, time, product in self._readings(path):
            if time.tzinfo is UTC or is_unique(time):
                seconds, name = int(time.timestamp()), path.replace("\\", "/").rpartition("/")[2]
                site = fields.get("site") or self._site
                return Identity(
                    self._site_at(self._site_code(site), seconds) if site else None,
                    product or (self._product_code(self._product) if self._product else None),
                    seconds,
                    any(mark in name.upper() for mark in self._marks),
                )
        return None

    def why_unread(self, path: str) -> str:
        """The reason why `read` gave None, and what to do about it."""
        for _, time, _ in self._readings(path):
            first, second = (time.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
            cause = "is ambiguous, as it came twice" if first < second else "never came"
            return (
                f"{time:%Y-%m-%d %H:%M} {cause} in {time.tzinfo} when the clocks changed; "
                f"name it in UTC, as {first:%Y%m%dT%H%MZ} or {second:%Y%m%dT%H%MZ} with its ending"
            )
        return f"its name gives no time; name it like {self.profile.names[0]}"

    def _readings(self, path: str) -> Iterator[tuple[dict[str, str], datetime, str]]:
        """The fields, time and product that each of the profile's names reads in the path."""
        parts = path.replace("\\", "/").split("/")
        for depth, pattern, zone in self._patterns:
            if match := pattern.fullmatch("/".join(parts[-depth:])):
                fields = match.groupdict()
                named = "_".join(v for k, v in fields.items() if v and k.startswith("product"))
                try:
                    time, product = time_of(fields, zone), named and self._product_code(named)
                except (ValueError, UserError):
                    continue
                yield fields, time, product

    def _site_at(self, site: str, time: int) -> str:
        """The site that made a frame. A moved radar's old frames are filed under its new code."""
        old = self._old_sites.get(site)
        return old if old and self.profile.moves and self.profile.moves.is_old(time) else site


def identify(path: str, readers: Sequence[NameReader]) -> tuple[int, Identity | None]:
    """The index of the first reader that knows the name, and what it reads; else (0, None)."""
    for index, reader in enumerate(readers):
        if identity := reader.read(path):
            return index, identity
    return 0, None


def time_of(fields: Mapping[str, str | None], zone: tzinfo = UTC) -> datetime:
    """The time that a name's fields give, by their letters. ValueError if there is none such."""
    get = fields.get
    if seconds := get("s"):
        return datetime.fromtimestamp(int(seconds), UTC)
    year = int(get("Y") or f"20{get('y')}")
    month, day = int(get("m") or 1), int(get("d") or 1)
    clock = int(get("H") or 0), int(get("M") or 0), int(get("S") or 0)
    time = datetime(year, month, day, *clock, tzinfo=zone)
    if get("d"):
        return time
    time += timedelta(days=int(get("j") or 0) - 1)
    if time.year != year:
        raise ValueError("no such day of the year")
    return time
