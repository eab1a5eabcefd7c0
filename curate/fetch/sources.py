"""A profile's `sources`: which server has which product and times, and at what address."""

import re
from collections.abc import Iterable
from datetime import UTC, date, tzinfo
from functools import cache
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from curate.pictures.zones import is_unique, time_zone
from db.radar.profile import Code, Moves, Profile, Step
from db.support.errors import UserError, argument, unknown_choice
from db.support.times import DAY, HOUR, MINUTE, to_datetime
from db.support.toml import Section, checked

# How long past its usual delay a frame may still turn up. Only then is its absence an outage.
GRACE = HOUR

_FIELD = re.compile(r"%-?.?|\{[^{}]*\}")
_KNOWN = {
    "{site}",
    "%%",
    "%s",
    *(f"%{dash}{letter}" for letter in "YymdjHMS" for dash in ("", "-")),
}
_EPOCH = date(1970, 1, 1)

Minutes = Annotated[int, Field(ge=0, le=100_000)]


class Era(Section):
    """A span of UTC days, both included."""

    since: date = _EPOCH
    until: date = date.max

    @property
    def seconds(self) -> range:
        return range((self.since - _EPOCH).days * DAY, ((self.until - _EPOCH).days + 1) * DAY)

    def covers(self, time: int) -> bool:
        return time in self.seconds


class Offer(Era):
    """A product that a server has on some days. `name`, or else its code, fills in `{product}`."""

    product: Code
    name: str | None = None


class Source(Era):
    """One server. docs/reference/profiles.md explains each key.

    `moves` is set where the server files two radars under the code that will be asked for.
    """

    name: str
    url: str | None = None
    today_url: str | None = None
    latest_url: str | None = None
    animation_url: str | None = None
    animation_minutes: int = Field(default=60, ge=1, le=720)
    page_url: str | None = None
    page_minutes: int = Field(default=120, ge=60, le=720)
    empty_means_missing: bool = False
    keeps_days: int | None = Field(default=None, ge=1)
    delay_minutes: tuple[Minutes, Minutes] = (0, 10)
    cadence_minutes: tuple[Step, ...] = Field(min_length=1)
    offset_minutes: Minutes = 0
    products: tuple[Offer, ...] = Field(min_length=1)
    defaults: tuple[Offer, ...] = ()
    timezone: str | None = None
    moves: Moves | None = None

    @model_validator(mode="after")
    def _has_addresses(self) -> Self:
        if bool(self.url or self.page_url) == bool(self.latest_url):
            raise ValueError("give either `url`, the address of one frame, or `latest_url`")
        if self.today_url and not self.url:
            raise ValueError("`today_url` needs `url`")
        if self.animation_url and not self.latest_url:
            raise ValueError("`animation_url` needs `latest_url`")
        if self.delay_minutes[0] > self.delay_minutes[1]:
            raise ValueError("`delay_minutes` is the shortest delay, then the longest")
        templates = self.url, self.today_url, self.page_url, self.latest_url, self.animation_url
        for template in filter(None, templates):
            for offer in self.products:
                address = template.replace("{product}", offer.name or offer.product)
                _check_address(address, timed=not self.latest_url)
        return self

    @property
    def zone(self) -> tzinfo:
        """The time zone of the times in addresses."""
        return time_zone(self.timezone) if self.timezone else UTC

    @property
    def live(self) -> bool:
        """Whether frames appear soon enough to forecast from."""
        return self.delay_minutes[1] <= 30

    @property
    def steps(self) -> list[int]:
        return [minutes * MINUTE for minutes in self.cadence_minutes]

    def marks(self, start: int, end: int) -> set[int]:
        """Every time from `start` to `end` at which some cadence would put a frame."""
        offset = self.offset_minutes * MINUTE
        return {
            time
            for step in self.steps
            for time in range(start + (offset - start) % step, end + 1, step)
        }

    def steps_at(self, time: int) -> list[int]:
        """The cadences that put a frame at `time`."""
        return [step for step in self.steps if (time - self.offset_minutes * MINUTE) % step == 0]

    def lacking(self, times: Iterable[int], held: set[int]) -> list[int]:
        """The `times` that are not `held`, nor between two consecutive frames of a cadence."""
        steps, offset = self.steps, self.offset_minutes * MINUTE
        left = [time for time in times if time not in held]
        for step in steps if len(steps) > 1 else ():
            if not any(step % finer == 0 for finer in steps if finer < step):
                left = [
                    time
                    for time in left
                    if (before := time - (time - offset) % step) not in held
                    or before + step not in held
                ]
        return left

    def offers(self, product: str) -> list[Offer]:
        return [offer for offer in self.products if offer.product == product]

    def having(self, product: str, times: Iterable[int]) -> list[int]:
        """The `times` that fall in an era of the product."""
        offers, times = self.offers(product), list(times)
        days = {
            day
            for day in {time // DAY for time in times}
            if self.covers(day * DAY) and any(offer.covers(day * DAY) for offer in offers)
        }
        times = [time for time in times if time // DAY in days]
        if self.timezone:  # An address in the repeated hour of autumn stands for two times.
            return [time for time in times if is_unique(to_datetime(time).astimezone(self.zone))]
        return times

    def reach(self, product: str) -> str:
        """A phrase that says for which dates this source has the product."""
        offers = self.offers(product)
        if not offers:
            return f"the {self.name} has no {product}"
        since = max(self.since, min(offer.since for offer in offers))
        until = min(self.until, max(offer.until for offer in offers))
        limits = (
            f" from {since}" * (since > _EPOCH),
            f" until {until}" * (until < date.max),
            f" for the last {self.keeps_days} days" * bool(self.keeps_days),
            f", {self.delay_minutes[0]} minutes behind" * (until == date.max),
        )
        return f"the {self.name} has {product}{''.join(limits)}"

    def oldest(self, now: float) -> float:
        return now - self.keeps_days * DAY if self.keeps_days else 0

    def newest(self, now: float) -> float:
        return now - self.delay_minutes[0] * MINUTE

    def settled(self, now: float) -> float:
        """The time up to which a frame that is still absent is taken never to come."""
        return now - self.delay_minutes[1] * MINUTE - GRACE

    def frame_templates(self, time: int, now: float) -> list[str]:
        """The frame's address: the dated one or today's, or both within an hour of midnight."""
        dated = not self.today_url or time // DAY < (now + HOUR) // DAY
        today = time // DAY >= (now - HOUR) // DAY
        choices = (self.url if dated else None, self.today_url if today else None)
        return [template for template in choices if template]


def fill(template: str, site: str, product: str, time: int, zone: tzinfo = UTC) -> str:
    """`template` with its fields filled in. `%-d` and the like drop leading zeros."""
    moment = to_datetime(time).astimezone(zone)

    def value(field: re.Match[str]) -> str:
        if field[0] == "{site}":
            return site
        if field[0] == "%s":
            return str(time)
        text = moment.strftime(field[0].replace("-", ""))
        return str(int(text)) if "-" in field[0] else text

    return _FIELD.sub(value, template.replace("{product}", product))


def sources_of(profile: Profile, site: str, only: str | None = None) -> list[Source]:
    """The sources to ask for a site's frames by time, in order; or `only` the one of that name."""
    sources = [source for source in all_sources(profile) if not source.latest_url]
    chosen = [source for source in sources if not only or source.name.lower() == only.lower()]
    if only and sources and not chosen:
        raise unknown_choice("source", only, (source.name for source in sources))
    return [_for_site(source, profile.moves, site) for source in chosen]


def _for_site(source: Source, moves: Moves | None, site: str) -> Source:
    """If the site's radar was moved, the source with only that site's years and cadence."""
    narrowed: dict[str, Any]
    if moves and site in moves.sites:
        narrowed = {"until": min(source.until, moves.until)}
        narrowed["cadence_minutes"] = (moves.old_cadence_minutes,)
    elif moves and site in moves.sites.values():
        narrowed = {"since": max(source.since, moves.since)}
        narrowed["cadence_minutes"] = (moves.new_cadence_minutes,)
    else:
        return source
    return source.model_copy(update={**narrowed, "moves": moves})


def code_at_source(profile: Profile, site: str) -> str:
    """The code that servers file the site's frames under, which is the site's newest code."""
    code = profile.site_code(site)
    return profile.moves.sites.get(code, code) if profile.moves else code


def all_sources(profile: Profile) -> list[Source]:
    """The profile's sources, checked."""
    sources = []
    for name, table in profile.sources.items():
        usual = {
            "cadence_minutes": profile.cadence_minutes,
            "timezone": profile.names_timezone,
            "products": [{"product": product} for product in profile.products],
        }
        where = f"Source '{name}' of profile '{profile.name}'"
        source = checked({**usual, **table, "name": name}, Source, name=where)
        for offer in (*source.products, *source.defaults):
            if offer.product not in profile.products:
                raise UserError(f"{where}: {offer.product} is not among the profile's products.")
        sources.append(source)
    return sources


def no_sources(profile: Profile) -> str:
    """Why frames cannot be asked for by time."""
    if profile.numbers:
        return "Numeric radar cannot be fetched. Get its files yourself, and `curate import` them."
    if profile.sources:
        return (
            f"The server of profile '{profile.name}' has only its latest picture, so earlier ones "
            "cannot be fetched. `curate watch` collects them from now on."
        )
    return (
        f"Profile '{profile.name}' names no server to fetch from. Add a [sources] table to a copy "
        f"of it (docs/reference/profiles.md) and give that with {argument('profile')}."
    )


@cache
def _check_address(template: str, *, timed: bool) -> None:
    fields = set(_FIELD.findall(template))
    if unknown := fields - _KNOWN:
        raise ValueError(
            f"{min(unknown)} is not a field of an address. Use {{site}}, {{product}}, "
            "%Y, %y, %m, %d, %j, %H, %M, %S, and %% for a percent sign"
        )
    fields = {field.replace("-", "") for field in fields}
    if timed and not ("%s" in fields or ("%H" in fields and fields & {"%d", "%j"})):
        raise ValueError(f"'{template}' must give the day and hour, as %Y%m%d%H%M does")
    parts = urlsplit(fill(template, "SITE", "", 0))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{template}' must begin with https:// or http:// and a host")
