"""From a place to its forecast, once or as each new frame comes."""

import time as system
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from curate.fetch.client import Access
from curate.live.alerts import Alerts
from curate.live.feed import Feeds, FeedsDown
from curate.live.outlook import Outlook
from curate.live.places import KnownTarget, Position
from db.support.errors import UserError, argument, listed
from db.support.times import MINUTE, to_datetime
from db.workspace import Workspace
from rainsectors import Forecaster

# With no forecast every feed is tried, which takes many requests, so it is done less often.
PAUSE, PAUSE_WITHOUT_FRAMES = MINUTE, 5 * MINUTE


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
    message when rain becomes likely, and one when frames stop coming.
    """
    if (lat is None) != (lon is None):
        raise UserError(f"Give both {argument('lat')} and {argument('lon')}.")
    place: Position | KnownTarget
    if lat is None or lon is None:
        place = KnownTarget.find(workspace, target, site=site, profile=profile, now=clock())
    else:
        place = Position.find(workspace, lat, lon, target, site=site, profile=profile, now=clock())
    alerts = Alerts(listed(notify)) if notify else None
    try:
        radar, series = Feeds(workspace, place.radars, product, profile, access, clock).fetch()
    except FeedsDown as error:
        outlook = Outlook(place.name, place.radars[0].name, place.radars[0].km, reason=str(error))
    else:
        chosen, notes = place.target_in(workspace, series)
        forecaster = Forecaster(workspace, series=series.name, targets=[chosen])
        forecasts, frames = forecaster.latest(to_datetime(clock()))
        forecasts = replace(forecasts, notes=[*notes, *forecasts.notes])
        newest = int(frames.time[-1]) if len(frames) else None
        outlook = Outlook(place.name, radar.name, radar.km, forecasts, newest, forecasts.reason)
    if alerts:
        alerts.update(workspace, outlook, now=clock())
    return outlook


def follow(
    forecast_now: Callable[[], Outlook], *, sleep: Callable[[float], None] = system.sleep
) -> Iterator[Outlook]:
    """Call `forecast_now` every minute, for ever, and yield each outlook that is new.

    For example, `follow(lambda: forecast(workspace, target="home", notify=URL))`.
    """
    last = None
    while True:
        outlook = forecast_now()
        if (state := (outlook.newest_frame, outlook.sentence)) != last:
            yield outlook
        last = state
        sleep(PAUSE_WITHOUT_FRAMES if outlook.forecasts is None else PAUSE)
