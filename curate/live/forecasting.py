"""From a place to its forecast, once or as each new frame comes."""

import time as system
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from curate.fetch.client import Access
from curate.live.alerts import Alerts
from curate.live.fallback import best_forecast
from curate.live.feed import Feeds, delete_old_frames
from curate.live.outlook import Outlook
from curate.live.places import Finder, Location, name_of_place
from db.support.errors import UserError, argument, listed
from db.support.times import MINUTE
from db.workspace import Workspace


def forecast(
    workspace: Workspace,
    *,
    lat: float | None = None,
    lon: float | None = None,
    target: str | None = None,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
    notify: str | Sequence[str] = (),
    access: Access | None = None,
    clock: Callable[[], float] = system.time,
) -> Outlook:
    """The next five hours at a place, from the last hour of the nearest radar that has frames.

    Give `lat` and `lon`, or a `target` of the workspace, or both to keep the place under that name.
    It uses the workspace's nowcaster, else the built-in one. Each address in `notify` gets one
    message when rain becomes likely, and one when frames stop coming. Frames that were fetched
    only for forecasts are deleted after two days, unless they have labels.
    """
    if (lat is None) != (lon is None):
        raise UserError(f"Give both {argument('lat')} and {argument('lon')}.")
    position = None
    if lat is not None and lon is not None:
        position = round(lat, 3), round(lon - 360 if 180 < lon <= 360 else lon, 3)
    alerts = Alerts(workspace, listed(notify))
    finder = Finder(workspace, site, profile, clock())
    try:
        location = finder.at_position(position, target) if position else finder.by_name(target)
        feeds = Feeds(workspace, location.radars, product, profile, access, clock)
        outlook = _outlook(workspace, location, feeds)
    except UserError as error:
        if name := name_of_place(workspace, position, target):
            alerts.report_failure(name, error, now=clock())
        raise
    alerts.update(outlook, location.position, now=clock())
    delete_old_frames(workspace, clock())
    return outlook


def _outlook(workspace: Workspace, location: Location, feeds: Feeds) -> Outlook:
    best = best_forecast(workspace, location, feeds.with_fresh_frames(), feeds.clock)
    if best is None:
        radar = location.radars[0]
        return Outlook(location.name, radar.name, radar.km, reason=feeds.why_none())
    radar, _, forecasts, frames = best
    newest = int(frames.time[-1]) if len(frames) else None
    return Outlook(location.name, radar.name, radar.km, forecasts, newest, forecasts.reason)


def follow(
    forecast_now: Callable[[], Outlook], *, sleep: Callable[[float], None] = system.sleep
) -> Iterator[Outlook]:
    """Call `forecast_now` every minute, for ever, and yield each outlook that is new.

    For example, `follow(lambda: forecast(workspace, target="home", notify=URL))`. A mistake ends it
    only at the first call. Later on it is the `reason` of an outlook, until it is put right.
    """
    outlook, shown = forecast_now(), None
    while True:
        if (news := (outlook.newest_frame, outlook.line, outlook.reason)) != shown:
            yield outlook
        shown = news
        sleep(MINUTE)
        try:
            outlook = forecast_now()
        except UserError as error:
            outlook = Outlook(outlook.place, outlook.radar, outlook.distance_km, reason=str(error))
