"""Which profile, site and products a user means."""

from dataclasses import replace
from pathlib import Path

from curate.fetch.sources import Offer, Source, all_sources, no_sources
from curate.profiles import check_site, load_profile, profiles_to_try
from db.radar.profile import BUILT_IN_PROFILES, Profile, Site
from db.radar.series import Series
from db.store.series import all_series
from db.support.errors import UserError, argument
from db.support.times import to_datetime
from db.workspace import Workspace


def choose_site(
    workspace: Workspace, site: str | None, profile: str | Path | None
) -> tuple[Profile, str]:
    """The profile and site code. The default site is that of the settings, or the only one."""
    profiles = profiles_to_try(workspace, profile)
    with workspace.read() as connection:
        held = all_series(connection)
    if profile and len(profiles[0].sites) == 1:
        site = site or next(iter(profiles[0].sites))
    site = site or workspace.settings.site
    if not site and len(sites := {series.site for series in held}) == 1:
        site = sites.pop()
    if not site:
        raise UserError(f"Say which radar with {argument('site')}, such as CASFT or Franktown.")

    check_site(profiles, site, [series.site for series in held])
    known = [series for series in held if series.matches(site, None)]
    candidates = [*(one.profile for one in known), *(one for one in profiles if _lists(one, site))]
    chosen = profiles[0] if profile else _up_to_date([*candidates, *profiles][0])
    if not chosen.sources:
        raise UserError(no_sources(chosen))
    return chosen, known[0].site if known else chosen.site_code(site)


def choose_products(
    workspace: Workspace, profile: Profile, sources: list[Source], product: str | None
) -> list[Offer]:
    """The product asked for, or else the sources' default ones with their dates, the best first."""
    usual = workspace.settings.product
    if not product and usual and len(profile.products) > 1:
        product = usual
    if product:
        return [Offer(product=profile.product_code(product))]
    if defaults := max((source.defaults for source in sources), key=len):
        return list(defaults)
    if len(profile.products) > 1:
        raise UserError(f"Choose one with {argument('product')}: {', '.join(profile.products)}.")
    return [Offer(product=next(iter(profile.products)))]


def with_id(workspace: Workspace, series: Series) -> Series:
    """The series with the id that it has in the workspace, or with 0 if it is not there yet."""
    with workspace.read() as connection:
        ids = {one.name: one.id for one in all_series(connection)}
    return replace(series, id=ids.get(series.name, 0))


def _up_to_date(stored: Profile) -> Profile:
    """A built-in profile as this release has it, since servers' addresses change."""
    return load_profile(stored.name) if stored.name in BUILT_IN_PROFILES else stored


def with_profile(series: Series, given: str | Path | None) -> Series:
    """A stored series with the profile to fetch it by: the `given` one, if that describes it."""
    profile = load_profile(given) if given else None
    fits = profile and series.product in profile.products
    if profile and fits and replace(series, profile=profile).kind == series.kind:
        return replace(series, profile=profile)
    return replace(series, profile=_up_to_date(series.profile))


def live_products(profile: Profile, now: float) -> list[str]:
    """The products that some source publishes today, soon enough to forecast from."""
    live = [source for source in all_sources(profile) if source.live]
    return [
        product
        for product in profile.products
        if any(source.having(product, [int(now)]) for source in live)
    ]


def no_live_feed(series: Series, now: float) -> str | None:
    """What to tell the user if the series' product has no live feed."""
    moves = series.profile.moves
    if moves and series.site in moves.sites:
        return f"{series.site} has closed, so it has no live feed: {moves.sites[series.site]} has."
    live = live_products(series.profile, now)
    if series.product in live:
        return None
    others = f" These have one: {', '.join(live)}." if live else ""
    return (
        f"{series.product} has no live feed, so there are no new frames to forecast from.{others}"
    )


def other_radar(profile: Profile, site: str, period: range) -> str | None:
    """What to tell the user if the radar was moved, and the period may belong to its other site."""
    moves = profile.moves
    for old, new in moves.sites.items() if moves else ():
        assert moves
        first, last = to_datetime(period.start).date(), to_datetime(period[-1]).date()
        if (site == new and first <= moves.until) or (site == old and last >= moves.since):
            other, years = (old, "before") if site == new else (new, "after")
            was, now = (profile.sites.get(code, Site()).name or code for code in (old, new))
            return (
                f"The radar moved from {was} to {now} between {moves.since.year} and "
                f"{moves.until.year}, and the two have different maps. For the years {years} "
                f"the move, give {argument('site', other)}."
            )
    return None


def _lists(profile: Profile, site: str) -> bool:
    try:
        return profile.site_code(site) in profile.sites
    except UserError:
        return False
