"""A profile's `sources`: which server has which product and times, and at what address."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from db.radar.profile import Code, Profile, Step
from db.support.errors import UserError, argument, unknown_choice
from db.support.times import DAY, HOUR, MINUTE, to_datetime
from db.support.toml import Section, checked

# How long past its usual delay a frame may still turn up. Only then is its absence an outage.
GRACE = HOUR

_FIELD = re.compile(r"%-?.?|\{[^{}]*\}")
_KNOWN = {"{site}", "%%", *(f"%{dash}{letter}" for letter in "YymdjHMS" for dash in ("", "-"))}
_EPOCH = date(1970, 1, 1)

Minutes = Annotated[int, Field(ge=0, le=100_000)]


class Era(Section):
    """UTC days, both included."""

    since: date = _EPOCH
    until: date = date.max

    @property
    def seconds(self) -> range:
        return range((self.since - _EPOCH).days * DAY, ((self.until - _EPOCH).days + 1) * DAY)

    def covers(self, time: int) -> bool:
        return time in self.seconds


class Offer(Era):
    """A product in an era. `name` stands for `{product}` in addresses; by default, the code."""

    product: Code
    name: str | None = None


class Source(Era):
    """One server. docs/guides/profiles.md explains each key."""

    name: str
    url: str | None = None
    today_url: str | None = None
    page_url: str | None = None
    page_minutes: int = Field(default=120, ge=60, le=720)
    empty_means_missing: bool = False
    keeps_days: int | None = Field(default=None, ge=1)
    delay_minutes: tuple[Minutes, Minutes] = (0, 10)
    cadence_minutes: tuple[Step, ...] = Field(min_length=1)
    offset_minutes: Minutes = 0
    products: tuple[Offer, ...] = Field(min_length=1)
    defaults: tuple[Offer, ...] = ()

    @model_validator(mode="after")
    def _has_addresses(self) -> Self:
        if not (self.url or self.page_url) or (self.today_url and not self.url):
            raise ValueError("give `url`, the address of one frame")
        if self.delay_minutes[0] > self.delay_minutes[1]:
            raise ValueError("`delay_minutes` is the shortest delay, then the longest")
        for template in filter(None, (self.url, self.today_url, self.page_url)):
            for offer in self.products:
                _check_address(template.replace("{product}", offer.name or offer.product))
        return self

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
        return [time for time in times if time // DAY in days]

    def reach(self, product: str) -> str:
        """In words, the times for which this source has the product."""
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
        """Frames up to this time that are not there will not come."""
        return now - self.delay_minutes[1] * MINUTE - GRACE

    def frame_templates(self, time: int, now: float) -> list[str]:
        """The dated address or today's. Near midnight, when folders turn over, both."""
        dated = not self.today_url or time // DAY < (now + HOUR) // DAY
        today = time // DAY >= (now - HOUR) // DAY
        choices = (self.url if dated else None, self.today_url if today else None)
        return [template for template in choices if template]


def fill(template: str, site: str, product: str, time: int) -> str:
    """`template` with its fields filled in. `%-d` and the like drop leading zeros."""
    moment = to_datetime(time)

    def value(field: re.Match[str]) -> str:
        if field[0] == "{site}":
            return site
        text = moment.strftime(field[0].replace("-", ""))
        return str(int(text)) if "-" in field[0] else text

    return _FIELD.sub(value, template.replace("{product}", product))


def sources_of(profile: Profile, only: str | None = None) -> list[Source]:
    """The profile's sources in the order to ask them, or `only` the one of that name."""
    sources = []
    for name, table in profile.sources.items():
        usual = {
            "cadence_minutes": profile.cadence_minutes,
            "products": [{"product": product} for product in profile.products],
        }
        where = f"Source '{name}' of profile '{profile.name}'"
        source = checked({**usual, **table, "name": name}, Source, name=where)
        for offer in (*source.products, *source.defaults):
            if offer.product not in profile.products:
                raise UserError(f"{where}: {offer.product} is not among the profile's products.")
        sources.append(source)
    chosen = [source for source in sources if not only or source.name.lower() == only.lower()]
    if only and sources and not chosen:
        raise unknown_choice("source", only, profile.sources)
    return chosen


def no_sources(profile: Profile) -> str:
    return (
        f"Profile '{profile.name}' names no server to fetch from. Add a [sources] table to a copy "
        f"of it (docs/guides/profiles.md) and give that with {argument('profile')}."
    )


def _check_address(template: str) -> None:
    fields = set(_FIELD.findall(template))
    if unknown := fields - _KNOWN:
        raise ValueError(
            f"{min(unknown)} is not a field of an address. Use {{site}}, {{product}}, "
            "%Y, %y, %m, %d, %j, %H, %M, %S, and %% for a percent sign"
        )
    fields = {field.replace("-", "") for field in fields}
    if not (fields & {"%H"} and fields & {"%d", "%j"}):
        raise ValueError(f"'{template}' must give the day and hour, as %Y%m%d%H%M does")
    parts = urlsplit(fill(template, "SITE", "", 0))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{template}' must begin with https:// or http:// and a host")
