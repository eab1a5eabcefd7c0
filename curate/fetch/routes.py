"""The two ways to ask a source: a page of many frames, or one frame a request."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import NamedTuple

from curate.fetch.archive_page import PAGE_STEP, read_page
from curate.fetch.sources import Source, code_at_source, fill
from curate.fetch.storage import FrameFolder
from curate.pictures.zones import time_zone
from curate.workspace.registration import CheckedFile
from db.radar.series import Series
from db.support.http import Client, Fault, NotFound
from db.support.times import MINUTE

# A failing server gives blank replies too. So a frame counts as absent only after BLANKS of them,
# and the composite that would stand in for it only after STAND_IN_BLANKS.
BLANKS, STAND_IN_BLANKS = 5, 2


class Request(NamedTuple):
    """One request for `times`. Of the frames that it brings, only those `to_keep` are written.

    A `control` asks for a frame that is held, only to see whether the service works.
    """

    times: Sequence[int]
    to_keep: range = range(0)
    control: bool = False


@dataclass
class Reply:
    """What came of one request. `listed` are the times of the frames that the reply held.

    If it held any, the service is `alive`, and the other times are surely not there. With neither
    `alive` nor `fault`, the server said that it has nothing: by a 404 (`not_found`), or by a blank
    reply, which a failing server gives too.
    """

    request: Request
    files: list[CheckedFile] = field(default_factory=list)
    alive: bool = False
    not_found: bool = False
    listed: set[int] = field(default_factory=set)
    fault: Fault | None = None
    url: str = ""
    asked_at: float = field(default_factory=monotonic)


@dataclass
class Route(ABC):
    """One way to ask a source. `held` are the times that need no fetching, and grows in a run."""

    source: Source
    series: Series
    client: Client
    folder: FrameFolder
    held: set[int]
    clock: Callable[[], float]
    _blank_stand_ins: Counter[int] = field(default_factory=Counter, init=False)

    unit = "frames"

    @abstractmethod
    def requests(self, times: Sequence[int], to_keep: range) -> list[Request]:
        """The requests that cover the sorted `times`."""

    @abstractmethod
    def _request_by(self, reply: Reply, name: str) -> None:
        """Ask under one of the product's names."""

    def in_turn(
        self, requests: Sequence[Request], skipped: Callable[[Request], None]
    ) -> Iterator[Request]:
        """The `requests` that are still needed when their turn comes."""
        return iter(requests)

    def send(self, request: Request) -> Reply:
        """Ask under each name that the product had at the time, then for a composite."""
        reply, time = Reply(request), request.times[0]
        offers = self.source.offers(self.series.product)
        names = [offer.name or offer.product for offer in offers if offer.covers(time)]
        own = [name for name in names if not self._is_stand_in(name)] or names
        try:
            self._request_by_each(reply, own)
            if names != own and not self._complete(reply) and self._may_stand_in(time):
                self._stand_in(reply, own, [name for name in names if name not in own])
        except Fault as fault:
            reply.fault = fault
        return reply

    def _stand_in(self, reply: Reply, own: Sequence[str], stand_ins: Sequence[str]) -> None:
        """Ask for a composite, once further tries have confirmed that the site's own is blank."""
        request, not_found = reply.request, reply.not_found
        if not (reply.alive or not_found or request.control):
            self._request_by_each(trial := Reply(Request(request.times, control=True)), stand_ins)
            if not trial.alive:
                self._blank_stand_ins[request.times[0]] += 1
                return
            for _ in range(BLANKS - 1):
                self._request_by_each(reply, [] if reply.alive else own)
        self._request_by_each(reply, stand_ins)
        reply.not_found &= not_found

    def _request_by_each(self, reply: Reply, names: Sequence[str]) -> None:
        """Try the product's names in turn, as a page may hold some frames under each of them."""
        for name in names:
            if not self._complete(reply):
                self._request_by(reply, name)

    def _complete(self, reply: Reply) -> bool:
        return not self.source.lacking(reply.request.times, reply.listed)

    def _is_stand_in(self, name: str) -> bool:
        """Whether this name is that of a composite, which stands in for a radar that is down."""
        marks = self.series.profile.composite_marks
        return any(mark.upper() in f"_{name.upper()}" for mark in marks)

    def _may_stand_in(self, time: int) -> bool:
        """Whether to ask for a composite. The site's own picture is never asked for after one came.

        So it is not done while that picture may be only late. Nor is it done in the years when
        radars were moved, because a composite does not tell whether it has the old or the new map.
        """
        moves = self.source.moves
        return (
            time <= self.clock() - self.source.delay_minutes[1] * MINUTE
            and self._blank_stand_ins[time] < STAND_IN_BLANKS
            and not (moves and moves.under_way(time))
        )

    def _is_own(self, time: int) -> bool | None:
        """Whether the frame is this site's, where a moved radar had two. None if unsure."""
        moves = self.source.moves
        if moves is None:
            return True
        old = moves.is_old(time)
        return old if old is None else old == (self.series.site in moves.sites)

    def _url(self, reply: Reply, template: str, name: str, time: int) -> str:
        site = code_at_source(self.series.profile, self.series.site)
        url = fill(template, site, name, time, self.source.zone)
        reply.url = reply.url or str(self.client.address(url).copy_with(userinfo=b""))
        return url

    def _take(self, reply: Reply, data: bytes, time: int, *, composite: bool) -> None:
        if reply.request.control or self.client.closed.is_set():
            self.folder.check(data, time, composite=composite)
        else:
            reply.files.append(self.folder.keep(data, time, composite=composite))


class FrameRoute(Route):
    """Asks for one frame a request."""

    _step = 0

    def requests(self, times: Sequence[int], to_keep: range) -> list[Request]:
        return [Request((time,)) for time in times]

    def in_turn(
        self, requests: Sequence[Request], skipped: Callable[[Request], None]
    ) -> Iterator[Request]:
        """First the times on the cadence that last gave frames, then the others if still needed."""
        steps, put_off = self.source.steps, []
        for request in requests:
            own = self.source.steps_at(request.times[0])
            if not own or steps[self._step] in own:
                yield request
            else:
                put_off.append(request)
                skipped(request)
        yield from (request for request in put_off if self.source.lacking(request.times, self.held))

    def _request_by(self, reply: Reply, name: str) -> None:
        time, steps = reply.request.times[0], self.source.steps
        if self._is_own(time) is None and not self._has_own_neighbour(time, name):
            return

        def read(body: bytes) -> bool:
            if body or not self.source.empty_means_missing:
                self._take(reply, body, time, composite=self._is_stand_in(name))
            return bool(body)

        for template in self.source.frame_templates(time, self.clock()):
            try:
                reply.alive = self.client.get(self._url(reply, template, name, time), read)
                reply.not_found, reply.listed = False, {time} if reply.alive else set()
                break
            except NotFound:
                reply.not_found = True
        if not reply.alive and self.source.steps_at(time) == [steps[self._step]]:
            self._step = (self._step + 1) % len(steps)

    def _has_own_neighbour(self, time: int, name: str) -> bool:
        """Whether there is a frame beside `time` that only this radar's cadence has."""
        neighbours = [time + self.source.steps[0], time - self.source.steps[0]]
        if self.held.intersection(neighbours):
            return True
        for neighbour in filter(self._is_own, neighbours):
            self._request_by(reply := Reply(Request((neighbour,), control=True)), name)
            if reply.alive:
                return True
        return False


@dataclass
class PageRoute(Route):
    """Asks for the archive's pages, each of which holds some hours of frames."""

    unit = "pages"

    def __post_init__(self) -> None:
        self._shown: set[tuple[str, int]] = set()
        name = self.series.site_facts.timezone
        self._zone = time_zone(name) if name else None

    def requests(self, times: Sequence[int], to_keep: range) -> list[Request]:
        requests, at, free = [], 0, to_keep.start
        while at < len(times):
            end = self._interval(times[at])[1]
            following = bisect_right(times, end, at)
            # Neighbouring pages share a frame, which only the first may write.
            requests.append(Request(times[at:following], range(free, min(end + 1, to_keep.stop))))
            at, free = following, end + 1
        return requests

    def _interval(self, time: int) -> tuple[int, int]:
        start = time - time % PAGE_STEP
        return start, start + self.source.page_minutes * MINUTE

    def _request_by(self, reply: Reply, name: str) -> None:
        assert self.source.page_url
        start, _ = self._interval(reply.request.times[0])
        url = self._url(reply, self.source.page_url, name, start)
        try:
            self.client.get(url, partial(self._read, reply, name))
            reply.not_found = False
        except NotFound:
            reply.not_found = True

    def _read(self, reply: Reply, name: str, body: bytes) -> None:
        """Keep the good pictures. A wanted one that is damaged is a Fault, and is retried."""
        request, damage = reply.request, None
        start, end = self._interval(request.times[0])
        pictures = read_page(body, start, end, self._zone, page_from=partial(self._page, name))
        if pictures:
            self._shown.update({(name, min(pictures)), (name, max(pictures))})
        elif any((name, time) in self._shown for time in range(start, end + 1, MINUTE)):
            raise Fault("a blank page for frames that the server has shown before")
        reply.alive |= bool(pictures)
        own = self._own_times(list(pictures))
        reply.listed.update(own)
        taken = {file.identity.time for file in reply.files if file.identity}
        for time in own:
            if time in request.to_keep and time not in self.held and time not in taken:
                try:
                    data, composite = pictures[time]
                    self._take(reply, data, time, composite=composite or self._is_stand_in(name))
                except Fault as fault:
                    damage = fault if time in request.times else damage
        if damage:
            raise damage

    def _page(self, name: str, start: int) -> bytes:
        assert self.source.page_url
        with suppress(NotFound):
            return self.client.get(
                self._url(Reply(Request(())), self.source.page_url, name, start), bytes
            )
        return b""

    def _own_times(self, times: list[int]) -> list[int]:
        """Those of a page's times that are this site's, where a radar was moved.

        A time that fits both the old and the new cadence counts if the frames beside it do.
        """
        certain = [time for time in times if self._is_own(time) is not None]
        if times and not certain:
            raise Fault("a page that does not show whether the old radar or the new one made it")

        def is_own(time: int) -> bool:
            at = bisect_right(certain, time)
            beside = [time] if time in certain else certain[max(at - 1, 0) : at + 1]
            return all(map(self._is_own, beside))

        return list(filter(is_own, times))
