"""The archive's page: embedded pictures, and captions in the site's local time."""

import binascii
import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from db.support.http import Fault
from db.support.times import DAY, HOUR, MINUTE, to_datetime

# A page may begin or end a frame away from what was asked for.
SLACK = 10 * MINUTE
# Pages begin on the half hour, a time at which every usual cadence has a frame.
PAGE_STEP = 30 * MINUTE

_STANDARD_HOURS = {"N": -3.5, "A": -4, "E": -5, "C": -6, "M": -7, "P": -8}
_OFFSETS = {"UTC": 0, "GMT": 0} | {
    f"{zone}{season}T": int((hours + shift) * HOUR)
    for zone, hours in _STANDARD_HOURS.items()
    for season, shift in (("S", 0), ("D", 1))
}
_CAPTION = re.compile(r"(\d{4})-(\d\d)-(\d\d),?\s+([01]?\d|2[0-4]):([0-5]\d)\s*([A-Z]*)", re.ASCII)
_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)")\s*,?""")
_END = re.compile(r"\s*\]")
_HEADING = re.compile(r"<(?:title|h1)\b[^<>]{0,200}>([^<]*)", re.IGNORECASE)
_TROUBLE = re.compile(r"error|maintenance|unavailable|busy|not found|denied|try again", re.I)


class Caption(NamedTuple):
    """`clock` is seconds after local midnight. `day` is None where the date is impossible."""

    day: date | None
    clock: int
    zone: str
    composite: bool


class Shown(NamedTuple):
    """A picture's bytes, unchecked, and whether its caption calls it a composite."""

    data: bytes
    composite: bool


def read_page(
    page: bytes,
    start: int,
    end: int,
    zone: ZoneInfo | None = None,
    *,
    page_from: Callable[[int], bytes] | None = None,
) -> dict[int, Shown]:
    """By UTC time, the pictures on the page asked for from `start` to `end` seconds.

    A page with no list gives none. Fault if the page is cut short, reports an error, or leaves any
    picture's time in doubt. `page_from(time)` fetches a page of the same length, to settle a doubt.
    """
    text = page.decode("latin-1")
    pictures, captions = _listed(text, "imageArray"), _captions(text)
    if len(pictures) != len(captions):
        raise Fault("a page whose pictures and captions do not pair up")
    if not pictures:
        lower = text.lower()
        if "<" not in text or ("<html" in lower and "</html>" not in lower):
            raise Fault("a page that is empty or cut short")
        if any(_TROUBLE.search(heading) for heading in _HEADING.findall(text)):
            raise Fault("an error page")
        return {}
    readings = _caption_times(captions, start, end, zone)
    if len(readings) > 1 and page_from:
        readings = _confirmed(readings, captions[0], end - start, page_from)
    if not readings:
        raise Fault("a page whose captions do not fit the time asked for")
    return {
        time: Shown(_picture(picture), caption.composite)
        for time, picture, caption in zip(readings[0], pictures, captions, strict=True)
    }


def _confirmed(
    readings: list[list[int]], first: Caption, length: int, page_from: Callable[[int], bytes]
) -> list[list[int]]:
    """Choose between two readings of the times, by fetching for each a page that would hold the
    first picture only if that reading were right.

    A part-filled page fits both the zone that it names and the site's where those differ, as they
    may in the provinces that stopped changing their clocks in 2026.
    """
    earlier, later = sorted(readings)
    ending_with = earlier[0] + -earlier[0] % PAGE_STEP - length
    for times, start in ((earlier, ending_with), (later, later[0] - later[0] % PAGE_STEP)):
        if first.clock in [one.clock for one in _captions(page_from(start).decode("latin-1"))]:
            return [times]
    return []


def _caption_times(
    captions: Sequence[Caption], start: int, end: int, zone: ZoneInfo | None
) -> list[list[int]]:
    """Up to two readings of the captions' times: in the zones that they name, and in the site's.

    The clock time comes from each caption and the date from the interval asked for. The captions'
    order must leave one reading of the hour that repeats in autumn.
    """
    low, high = start - SLACK, end + SLACK

    def readings(caption: Caption, offsets: Iterable[int]) -> dict[int, int]:
        times = {low + (caption.clock - offset - low) % DAY: offset for offset in offsets}
        return {
            time: offset
            for time, offset in times.items()
            if time <= high and _date_fits(caption, time + offset)
        }

    named = [
        readings(one, [_OFFSETS[one.zone]] if one.zone in _OFFSETS else []) for one in captions
    ]
    by_name, by_site = _only_order([list(one) for one in named]), []
    if zone:
        offsets = {_offset(zone, low), _offset(zone, high)}
        local = [readings(one, offsets).items() for one in captions]
        by_site = _only_order([[t for t, used in one if _offset(zone, t) == used] for one in local])
    return [times for times in (by_name, by_site if by_site != by_name else []) if times]


def _only_order(choices: list[list[int]]) -> list[int]:
    """One time from each list, such that they rise; empty unless exactly one such choice exists."""
    earliest, latest = [-1], [1 << 62]
    for forward, backward in zip(choices, reversed(choices), strict=True):
        earliest.append(min((time for time in forward if time > earliest[-1]), default=-1))
        latest.append(max((time for time in backward if time < latest[-1]), default=-2))
    rises = all(first < second for first, second in pairwise(earliest))
    return earliest[1:] if rises and earliest[1:] == latest[:0:-1] else []


def _date_fits(caption: Caption, local: int) -> bool:
    """Whether the caption's date is within a day of the `local` time's.

    The archive prints wrong dates around the turn of a month, so there any date passes.
    """
    day = to_datetime(local).date()
    at_turn = (day - timedelta(days=1)).month != (day + timedelta(days=1)).month
    return at_turn or caption.day is None or abs(caption.day - day).days <= 1


def _offset(zone: ZoneInfo, time: int) -> int:
    return int((to_datetime(time).astimezone(zone).utcoffset() or timedelta()).total_seconds())


def _captions(page: str) -> list[Caption]:
    return [_caption(one) for one in _listed(page, "animationInfo")]


def _caption(text: str) -> Caption:
    found = _CAPTION.search(text)
    if not found:
        raise Fault("a page with a caption that gives no time")
    year, month, day, hour, minute = map(int, found.groups()[:5])
    try:
        named = date(year, month, day)
    except ValueError:
        named = None
    return Caption(named, hour * HOUR + minute * MINUTE, found[6], "composite" in text.lower())


def _listed(text: str, name: str) -> list[str]:
    """The strings of the first list of this name that is not empty."""
    for start in re.finditer(rf"{name}\s*=\s*\[", text):
        items, at = [], start.end()
        while item := _ITEM.match(text, at):
            items.append(item[1] or item[2] or "")
            at = item.end()
        if not _END.match(text, at):
            raise Fault("a page that is cut short")
        if items:
            return items
    return []


def _picture(address: str) -> bytes:
    try:
        return b64decode(address.partition("base64,")[2].encode("latin-1"))
    except binascii.Error:
        return b""
