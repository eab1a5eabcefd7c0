"""The place that a forecast is for: a position, or a target that the workspace has."""

import re
from dataclasses import dataclass
from math import dist
from pathlib import Path
from typing import Self

from curate.fetch.choices import live_products, with_profile
from curate.live.radars import Radar, radars_seeing
from curate.profiles import check_site, profiles_to_try
from curate.workspace.targets import add_target, place_at
from db.radar.places import Target
from db.radar.series import Series
from db.store.masks import nearest_visible, usually_hidden
from db.store.series import all_series
from db.store.targets import site_targets
from db.support.errors import UserError, argument, unknown_choice
from db.workspace import Workspace

MOST_SHIFT_KM = 10

_NAMED_BY_POSITION = re.compile(r"[\d.]+[NS] [\d.]+[EW]")


@dataclass(frozen=True)
class Position:
    """It is kept as a target, except at the sites in `unkept`.

    Those hold a user's archive, whose commands would all need a target's name from then on.
    """

    lat: float
    lon: float
    name: str
    radars: list[Radar]
    unkept: set[str]

    @classmethod
    def find(
        cls,
        workspace: Workspace,
        lat: float,
        lon: float,
        name: str | None,
        *,
        site: str | None,
        profile: str | Path | None,
        now: float,
    ) -> Self:
        profiles = profiles_to_try(workspace, profile)
        if site:
            check_site(profiles, site)
        lat, lon = round(lat, 3), round(lon - 360 if 180 < lon <= 360 else lon, 3)
        radars = radars_seeing(profiles, lat, lon, now=now, site=site)
        if name:
            return cls(lat, lon, name, radars, set())
        held, targets = _held(workspace)
        started_here = {one.site for one in targets if _NAMED_BY_POSITION.fullmatch(one.name)}
        name = f"{abs(lat):g}{'NS'[lat < 0]} {abs(lon):g}{'EW'[lon < 0]}"
        return cls(lat, lon, name, radars, held.keys() - started_here)

    def target_in(self, workspace: Workspace, series: Series) -> tuple[Target, list[str]]:
        """With a note if it had to be moved from under an overlay or a border."""
        wanted = place_at(series, self.lat, self.lon)
        with workspace.read() as connection:
            known = {one.name: one.place for one in site_targets(connection, series.site)}
            place = known.get(self.name) if _NAMED_BY_POSITION.fullmatch(self.name) else None
            place = place or nearest_visible(wanted, usually_hidden(connection, series))
        if not place or (km := dist(place, wanted) * series.picture.km_per_pixel) > MOST_SHIFT_KM:
            raise UserError(
                f"The pictures of {series.site} hide {self.lat}, {self.lon}. "
                f"Choose another radar with {argument('site')}."
            )
        if series.site not in self.unkept and known.get(self.name) != place:
            add_target(workspace, self.name, site=series.site, pixel=(place.row, place.col))
        notes = (
            [f"The map hides the place itself, so this is for one {km:.1f} km away."] if km else []
        )
        return Target(series.site, self.name, place), notes


@dataclass(frozen=True)
class KnownTarget:
    name: str
    radars: list[Radar]

    @classmethod
    def find(
        cls,
        workspace: Workspace,
        name: str | None,
        *,
        site: str | None,
        profile: str | Path | None,
        now: float,
    ) -> Self:
        held, targets = _held(workspace)
        known = [one for one in targets if held[one.site].matches(site, None)]
        if not known:
            raise UserError(
                f"Say where, with {argument('lat')} and {argument('lon')}. "
                "Halifax, for example, is at 44.65 and -63.57."
            )
        # A profile's own targets, such as Ottawa, come unasked with their site.
        found = [one for one in known if one.name not in held[one.site].site_facts.targets] or known
        if name and not (found := [one for one in known if one.name.casefold() == name.casefold()]):
            raise unknown_choice("target", name, {one.name for one in known})
        if len(names := {one.name for one in found}) > 1 and not name:
            raise UserError(
                f"Choose a place with {argument('target')}: {', '.join(sorted(names))}."
            )
        series = [with_profile(held[one.site], profile) for one in found]
        radars = [Radar(one.profile, one.site) for one in series if live_products(one.profile, now)]
        if not radars:
            raise UserError(
                f"Profile '{series[0].profile.name}' names no live feed. Bring in the last hour "
                "with `curate import`, then run `rainsectors predict`."
            )
        if len(radars) > 1:
            sites = ", ".join(radar.site for radar in radars)
            raise UserError(
                f"Several radars have that target. Choose with {argument('site')}: {sites}."
            )
        return cls(found[0].name, radars)

    def target_in(self, workspace: Workspace, series: Series) -> tuple[str, list[str]]:
        return self.name, []


def _held(workspace: Workspace) -> tuple[dict[str, Series], list[Target]]:
    """A series of each site, and all targets."""
    with workspace.read() as connection:
        held = {series.site: series for series in all_series(connection)}
        return held, [target for site in held for target in site_targets(connection, site)]
