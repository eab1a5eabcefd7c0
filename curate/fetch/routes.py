"""The two ways to ask a source: a page of many frames, or one frame a request."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from curate.fetch.archive_page import read_page
from curate.fetch.sources import Source, fill
from curate.fetch.storage import FrameFolder
from curate.workspace.registration import CheckedFile
from db.radar.series import Series
from db.support.errors import UserError
from db.support.http import Client, Fault, NotFound
from db.support.times import MINUTE

# Pages begin on the half hour, which is a mark of every usual cadence.
PAGE_STEP = 30 * MINUTE


class Ask(NamedTuple):
    """One request for `times`. Other frames that it brings are kept if they are `welcome`.

    A `control` asks for a frame that is held, only to see whether the service works.
    """

    times: Sequence[int]
    welcome: range = range(0)
    control: bool = False


@dataclass
class Reply:
    """`alive`: the reply held frames, so a time that it lacks is surely not there.

    With neither `alive` nor `fault`, the server said that it has nothing: by a 404 (`not_found`),
    or by a blank reply, which a failing server gives too.
    """

    ask: Ask
    files: list[CheckedFile] = field(default_factory=list)
    alive: bool = False
    not_found: bool = False
    listed: set[int] = field(default_factory=set)
    fault: Fault | None = None
    url: str = ""
    asked_at: float = field(default_factory=monotonic)


@dataclass
class Route(ABC):
    """`held` are the times that need no fetching; it grows as frames arrive."""

    source: Source
    series: Series
    client: Client
    folder: FrameFolder
    held: set[int]
    clock: Callable[[], float]

    unit = "frames"

    @abstractmethod
    def asks(self, times: Sequence[int], welcome: range) -> list[Ask]:
        """The requests that cover the sorted `times`."""

    @abstractmethod
    def _request_by(self, reply: Reply, name: str) -> None:
        """Ask under one of the product's names."""

    def in_turn(self, asks: Sequence[Ask], skipped: Callable[[Ask], None]) -> Iterator[Ask]:
        """The `asks` that are still needed when their turn comes."""
        return iter(asks)

    def request(self, ask: Ask) -> Reply:
        """Ask under each name that the product had at the time, until one has it."""
        reply, time = Reply(ask), ask.times[0]
        offers = self.source.offers(self.series.product)
        names = [offer.name or offer.product for offer in offers if offer.covers(time)]
        # The site's own picture may be only late, and a stand-in would take its place for good.
        overdue = time <= self.clock() - self.source.delay_minutes[1] * MINUTE
        try:
            for name in names if overdue else names[:1]:
                if not self._complete(reply):
                    self._request_by(reply, name)
        except Fault as fault:
            reply.fault = fault
        return reply

    def _complete(self, reply: Reply) -> bool:
        """A page that spans a change of the product's name holds some frames under each."""
        rest = self.source.lacking(reply.ask.times, reply.listed) if reply.listed else []
        return reply.alive and not rest

    def _url(self, reply: Reply, template: str, name: str, time: int) -> str:
        url = fill(template, self.series.site, name, time)
        reply.url = reply.url or str(self.client.address(url).copy_with(userinfo=b""))
        return url

    def _take(self, reply: Reply, data: bytes, time: int, name: str) -> None:
        marks = self.series.profile.composite_marks
        composite = any(mark.upper() in f"_{name.upper()}" for mark in marks)
        if reply.ask.control or self.client.closed.is_set():
            self.folder.check(data, time, composite=composite)
        else:
            reply.files.append(self.folder.keep(data, time, composite=composite))


class FrameRoute(Route):
    _step = 0

    def asks(self, times: Sequence[int], welcome: range) -> list[Ask]:
        return [Ask((time,)) for time in times]

    def in_turn(self, asks: Sequence[Ask], skipped: Callable[[Ask], None]) -> Iterator[Ask]:
        """Follows the cadence that answers, then asks for what its frames do not rule out."""
        steps, put_off = self.source.steps, []
        for ask in asks:
            own = self.source.steps_at(ask.times[0])
            if not own or steps[self._step] in own:
                yield ask
            else:
                put_off.append(ask)
                skipped(ask)
        yield from (ask for ask in put_off if self.source.lacking(ask.times, self.held))

    def _request_by(self, reply: Reply, name: str) -> None:
        time, steps = reply.ask.times[0], self.source.steps

        def read(body: bytes) -> bool:
            if body or not self.source.empty_means_missing:
                self._take(reply, body, time, name)
            return bool(body)

        for template in self.source.frame_templates(time, self.clock()):
            try:
                reply.alive = self.client.get(self._url(reply, template, name, time), read)
                reply.not_found = False
                break
            except NotFound:
                reply.not_found = True
        if not reply.alive and self.source.steps_at(time) == [steps[self._step]]:
            self._step = (self._step + 1) % len(steps)


@dataclass
class PageRoute(Route):
    unit = "pages"

    def __post_init__(self) -> None:
        self._shown: set[tuple[str, int]] = set()
        name = self.series.site_facts.timezone
        try:
            self._zone = ZoneInfo(name) if name else None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(
                f"'{name}' of site {self.series.site} is not a time zone such as America/Toronto. "
                "Correct the profile."
            ) from None

    def asks(self, times: Sequence[int], welcome: range) -> list[Ask]:
        asks, at, free = [], 0, welcome.start
        while at < len(times):
            end = self._interval(times[at])[1]
            following = bisect_right(times, end, at)
            # Neighbouring pages share a frame, which only the first may write.
            asks.append(Ask(times[at:following], range(free, min(end + 1, welcome.stop))))
            at, free = following, end + 1
        return asks

    def _interval(self, time: int) -> tuple[int, int]:
        start = time - time % PAGE_STEP
        return start, start + self.source.page_minutes * MINUTE

    def _request_by(self, reply: Reply, name: str) -> None:
        assert self.source.page_url
        start, _ = self._interval(reply.ask.times[0])
        url = self._url(reply, self.source.page_url, name, start)
        try:
            self.client.get(url, partial(self._read, reply, name))
            reply.not_found = False
        except NotFound:
            reply.not_found = True

    def _read(self, reply: Reply, name: str, body: bytes) -> None:
        """Keeps the good pictures. A wanted one that is damaged has the page asked for again."""
        ask, damage = reply.ask, None
        start, end = self._interval(ask.times[0])
        pictures = read_page(body, start, end, self._zone)
        if pictures:
            self._shown.update({(name, min(pictures)), (name, max(pictures))})
        elif any((name, time) in self._shown for time in range(start, end + 1, MINUTE)):
            raise Fault("a blank page for frames that the server has shown before")
        reply.alive |= bool(pictures)
        reply.listed.update(pictures)
        taken = {file.identity.time for file in reply.files if file.identity}
        for time, data in pictures.items():
            if time in ask.welcome and time not in self.held and time not in taken:
                try:
                    self._take(reply, data, time, name)
                except Fault as fault:
                    damage = fault if time in ask.times else damage
        if damage:
            raise damage
