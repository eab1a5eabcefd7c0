"""Keeping series current by asking for each frame when it is due."""

import time as system
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from curate.fetch.choices import choose_products, choose_site, no_live_feed, series_of, with_profile
from curate.fetch.client import Access, open_client
from curate.fetch.fetcher import Fetcher
from curate.fetch.latest import fetch_latest
from curate.fetch.recording import Recorder
from curate.fetch.sources import Source, all_sources, no_sources, sources_of
from db.radar.cadence import LONG_GAP
from db.radar.series import Series
from db.store.frames import frame_times
from db.store.series import all_series
from db.support.errors import UserError, argument
from db.support.http import Client, Fault
from db.support.times import MINUTE, When, iso, parse_time, to_datetime, to_seconds
from db.workspace import Workspace

# What a forecast needs. It is fetched before any older frame.
RECENT = 90 * MINUTE
# Sleeps are short and the time is read from the clock, so a suspended machine catches up at once.
TICK = 10


@dataclass(frozen=True)
class Update:
    """One round for one series. `latest` is the time of its newest frame."""

    series: str
    downloaded: int
    failed: int
    latest: str | None
    problems: list[str]


def watch(
    workspace: Workspace,
    *,
    series: str | None = None,
    site: str | None = None,
    product: str | None = None,
    start: When | None = None,
    profile: str | Path | None = None,
    once: bool = False,
    access: Access | None = None,
    clock: Callable[[], float] = system.time,
    sleep: Callable[[float], None] = system.sleep,
) -> Iterator[Update]:
    """Fetch each new frame as it is published, and yield an update after each round of requests.

    It follows the workspace's series that fit and have a live feed, or starts the one named.
    It first catches up from `start`, if the server keeps earlier pictures; by default from the
    series' oldest frame of the last seven days, or for the last 90 minutes. With `once`, it ends
    after that.
    """
    chosen = _choose(workspace, series, site, product, profile, clock())
    with open_client(workspace.settings, access) as client:
        followers = [_follower(workspace, one, client, clock, start) for one in chosen]
        for round_number in count():
            for follower in followers:
                if update := follower.catch_up(report_always=round_number == 0):
                    yield update
            if once:
                return
            sleep(TICK)


def fetch_temporary(
    workspace: Workspace,
    series: Series,
    start: int,
    access: Access | None,
    clock: Callable[[], float],
) -> Update:
    """Catch up once from `start` seconds, with frames that may be deleted once they are old."""
    with open_client(workspace.settings, access) as client:
        follower = _follower(workspace, series, client, clock, to_datetime(start))
        update = follower.catch_up(report_always=True, temporary=True)
    assert update
    return update


@dataclass
class _Follower:
    workspace: Workspace
    series: Series
    fetcher: Fetcher
    looked_until: int
    _due: dict[int, float] = field(default_factory=dict)

    def catch_up(self, *, report_always: bool, temporary: bool = False) -> Update | None:
        """Ask for the frames that are due; None if there is none."""
        now = self.fetcher.clock()
        live = [source for source in self.fetcher.sources if source.live]
        newest = int(max(source.newest(now) for source in live))
        if newest >= self.looked_until:
            new = self.fetcher.marks(self.series.product, self.looked_until, newest)
            self._due.update(dict.fromkeys(new, now))
            self.looked_until = newest + 1
        times = {time for time, due in self._due.items() if due <= now}
        if not (times or report_always):
            return None

        one = self.series
        self.series = series_of(self.workspace, one.profile, one.site, one.product)
        recent = {time for time in times if time >= now - RECENT}
        problems = []
        with Recorder(self.workspace, self.series, temporary=temporary) as recorder:
            for some in filter(None, (recent, times - recent)):
                problems += self.fetcher.fetch(recorder, some, range(min(some), max(some) + 1))
                recorder.commit()
        self._plan(recorder, times, newest, min(source.settled(now) for source in live))
        return Update(
            one.name,
            len(recorder.fetched),
            len(self.fetcher.lacking(recorder.failures, recorder.held)),
            iso(recorder.latest) if recorder.latest else None,
            list(dict.fromkeys(problem.message for problem in problems)),
        )

    def _plan(self, recorder: Recorder, asked: set[int], newest: int, settled: float) -> None:
        """A late frame is asked for after a minute, then ever less often until it is an outage.

        After a failure it is asked for with the next frame, however old it is by then.
        """
        now = self.fetcher.clock()
        for time in asked:
            del self._due[time]
        for time in self.fetcher.lacking(asked, recorder.held):
            wait = max(MINUTE, (newest - time) / 2)
            if time in recorder.failures:
                self._due[time] = now + min(wait, 5 * MINUTE)
            elif time > settled:
                self._due[time] = now + wait


@dataclass
class _LatestFollower:
    """Looks once a minute from when the next picture is due, until it has come."""

    workspace: Workspace
    series: Series
    client: Client
    source: Source
    clock: Callable[[], float]
    _due: float = 0

    def catch_up(self, *, report_always: bool, temporary: bool = False) -> Update | None:
        now, one, problems = self.clock(), self.series, []
        if now < self._due:
            return None
        series = series_of(self.workspace, one.profile, one.site, one.product)
        with Recorder(self.workspace, series, temporary=temporary) as recorder:
            try:
                fetch_latest(self.client, self.source, recorder, now)
            except Fault as fault:
                problems.append(f"The latest picture of {one.name} did not come: {fault}.")
        latest = max(recorder.held, default=0)
        wait = self.source.steps[0] + self.source.delay_minutes[0] * MINUTE
        self._due = max(now + MINUTE, min(latest, now) + wait)
        if not (recorder.fetched or problems or report_always):
            return None
        counts = len(recorder.fetched), len(problems)
        return Update(
            one.name, *counts, iso(recorder.latest) if recorder.latest else None, problems
        )


def _follower(
    workspace: Workspace,
    series: Series,
    client: Client,
    clock: Callable[[], float],
    start: When | None,
) -> _Follower | _LatestFollower:
    live = [one for one in all_sources(series.profile) if one.live and one.offers(series.product)]
    if all(source.latest_url for source in live):
        return _LatestFollower(workspace, series, client, live[0], clock)
    fetcher = Fetcher(client, sources_of(series.profile, series.site), clock=clock)
    first = to_seconds(parse_time(start)) if start else _start(workspace, series, clock())
    return _Follower(workspace, series, fetcher, first)


def _start(workspace: Workspace, series: Series, now: float) -> int:
    with workspace.read() as connection:
        times = frame_times(connection, series)
    return int(min([now - RECENT, *times[times >= now - LONG_GAP][:1]]))


def _choose(
    workspace: Workspace,
    name: str | None,
    site: str | None,
    product: str | None,
    profile: str | Path | None,
    now: float,
) -> list[Series]:
    if name and "/" in name:
        site, _, product = name.partition("/")
    with workspace.read() as connection:
        held = [with_profile(one, profile) for one in all_series(connection)]
    if name and "/" not in name:
        is_product = any(one.matches(None, name) for one in held)
        site, product = (site, name) if is_product else (name, product)
    found = [one for one in held if one.matches(site, product)]
    usual = workspace.settings
    found = [one for one in found if site or one.matches(usual.site, None)] or found
    found = [one for one in found if product or one.matches(None, usual.product)] or found
    if not found:
        chosen, code = choose_site(workspace, site, profile)
        offer = choose_products(workspace, chosen, all_sources(chosen), product)[0]
        found = [series_of(workspace, chosen, code, offer.product)]
    live = [one for one in found if not no_live_feed(one, now)]
    if not live:
        first = found[0]
        if not first.profile.sources:
            raise UserError(no_sources(first.profile))
        raise UserError(f"{no_live_feed(first, now)} Choose another with {argument('series')}.")
    return live
