"""Fetching a series' times from whichever sources have them."""

import time as system
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from curate.fetch.ledger import Ledger
from curate.fetch.outages import Visit
from curate.fetch.routes import FrameRoute, PageRoute
from curate.fetch.sources import Source
from curate.fetch.storage import Shelf
from db.support.http import Client, Unreachable


class Problem(NamedTuple):
    """Trouble with a service as a whole. `no_data`: it answered, but had no frame at all."""

    message: str
    times: Sequence[int]
    no_data: bool = False


@dataclass(frozen=True)
class Fetcher:
    """With `insist`, sources are asked even for times that they should not have."""

    client: Client
    sources: Sequence[Source]
    insist: bool = False
    clock: Callable[[], float] = system.time

    def period(self, source: Source) -> tuple[float, float]:
        """The first and last time to ask `source` for."""
        now = self.clock()
        return (0, now) if self.insist else (source.oldest(now), source.newest(now))

    def within(self, source: Source, product: str, times: Collection[int]) -> list[int]:
        first, last = self.period(source)
        return source.having(product, (time for time in times if first <= time <= last))

    def marks(self, product: str, start: int, end: int) -> set[int]:
        """The times at which some source may have a frame."""
        marks: set[int] = set()
        for source in self.sources:
            first, last = self.period(source)
            possible = source.marks(max(start, int(first)), min(end, int(last)))
            marks.update(source.having(product, possible))
        return marks

    def fetch(self, ledger: Ledger, times: Collection[int], welcome: range) -> list[Problem]:
        """Ask each source in turn for the `times` still lacking, except its known outages.

        Other lacking frames that come along are kept if they are `welcome`. Returns the problems
        that left times without an answer.
        """
        product, wanted = ledger.series.product, self.lacking(times, ledger.held)
        problems = []
        for source in self.sources:
            own = self._on_marks(source, self.within(source, product, wanted))
            problems += self._from(source, ledger, own, welcome)
        if self.client.base_url and problems and not ledger.fetched:
            # A mirror may hold one source only, and keep its frames for longer.
            for source in self.sources:
                oldest = self.period(source)[0]
                older = [time for time in wanted if time < oldest and source.steps_at(time)]
                self._from(source, ledger, source.having(product, older), welcome, spare=True)
        answered = set().union(*ledger.outages.values())
        lasting = []
        for problem in problems:
            if left := set(self.lacking(problem.times, ledger.held)) - answered:
                lasting.append(problem)
                if not problem.no_data:
                    ledger.not_reached(left - ledger.failures.keys(), "the service gave no frame")
        return lasting

    def lacking(self, times: Collection[int], held: set[int]) -> list[int]:
        """The `times` that are neither held nor ruled out by their neighbours, sorted."""
        left = sorted(time for time in times if time not in held)
        for source in self.sources:
            left = source.lacking(left, held)
        return left

    def _on_marks(self, source: Source, times: list[int]) -> list[int]:
        """Leaves out the times that only another source's cadence has."""
        others = [other for other in self.sources if set(other.steps) - set(source.steps)]
        if not others:
            return times
        return [
            time
            for time in times
            if source.steps_at(time) or not any(other.steps_at(time) for other in others)
        ]

    def _from(
        self,
        source: Source,
        ledger: Ledger,
        times: Sequence[int],
        welcome: range,
        *,
        spare: bool = False,
    ) -> list[Problem]:
        """By its pages, then frame by frame for what those failed to settle."""
        series, visits = ledger.series, list[Visit]()
        for kind, address in ((PageRoute, source.page_url), (FrameRoute, source.url)):
            left = source.lacking(times, ledger.held)
            left = [time for time in left if time not in ledger.outages[source.name]]
            if visits and visits[0].alive:
                left = [time for time in left if time in ledger.failures]
            if not (address and left) or any(isinstance(v.fault, Unreachable) for v in visits):
                continue
            shelf = Shelf(ledger.workspace, series)
            route = kind(source, series, self.client, shelf, ledger.held, self.clock)
            held = ledger.held
            controls = list(held) if spare else self.within(source, series.product, held)
            unlikely = bool(visits) and not visits[0].all_not_found
            visits.append(Visit(route, ledger, sorted(controls), unlikely=unlikely))
            visits[-1].run(left, welcome)
        return _problems(source, visits, times, source.settled(self.clock())) if visits else []


def _problems(
    source: Source, visits: Sequence[Visit], times: Sequence[int], until: float
) -> list[Problem]:
    """What the most telling visit says: one route may be retired while another works."""
    visit = max(visits, key=lambda one: (one.alive, one.failing, not one.all_not_found))
    settled = [time for time in times if time <= until]
    if visit.failing and (visit.gave_up or not visit.alive):
        message = (
            f"The {source.name} keeps failing, last with {visit.fault} (as at {visit.url}). "
            "What was fetched is kept: run this again later."
        )
        return [Problem(message, times)]
    if visit.went_silent:
        message = (
            f"The {source.name} stopped giving frames, even those it gave before. The service "
            "may be down or have moved. What was fetched is kept: run this again later."
        )
        return [Problem(message, settled)]
    if visit.all_not_found and not visit.alive:
        message = (
            f"Every request to the {source.name} gave 404, as at {visit.url}. The service has "
            "probably moved: check the site code, and the addresses in the profile's [sources]."
        )
        return [Problem(message, settled)]
    if not (visit.alive or visit.fault):
        message = f"The {source.name} has no frames for those times, as at {visit.url}."
        return [Problem(message, settled, no_data=True)]
    return []
