"""Fetching a series' times from whichever sources have them."""

import time as system
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from curate.fetch.outages import RouteRun
from curate.fetch.recording import Recorder
from curate.fetch.routes import FrameRoute, PageRoute
from curate.fetch.sources import Source
from curate.fetch.storage import FrameFolder
from db.support.http import Client, Unreachable


class ServiceProblem(NamedTuple):
    """Trouble with a service as a whole. `no_data`: it answered, but had no frame at all.

    `not_found`: it gave 404 for everything, as a service does that has moved.
    """

    message: str
    times: Sequence[int]
    no_data: bool = False
    not_found: bool = False


@dataclass(frozen=True)
class Fetcher:
    """Asks the `sources` for frames.

    With `insist`, a source is asked even for times that should be too old or too new for it.
    """

    client: Client
    sources: Sequence[Source]
    insist: bool = False
    clock: Callable[[], float] = system.time

    def period(self, source: Source) -> tuple[float, float]:
        """The first and last time to ask `source` for."""
        now = self.clock()
        return (0, now) if self.insist else (source.oldest(now), source.newest(now))

    def within(self, source: Source, product: str, times: Collection[int]) -> list[int]:
        """The `times` for which it is worth asking this source for the product."""
        first, last = self.period(source)
        return source.having(product, (time for time in times if first <= time <= last))

    def marks(self, product: str, start: int, end: int) -> set[int]:
        """The times at which some source may have a frame."""
        marks: set[int] = set()
        for source in self.sources:
            first, last = self.period(source)
            era = source.seconds
            possible = source.marks(max(start, int(first), era.start), min(end, int(last), era[-1]))
            marks.update(source.having(product, possible))
        return marks

    def fetch(
        self, recorder: Recorder, times: Collection[int], to_keep: range
    ) -> list[ServiceProblem]:
        """Ask each source in turn for the `times` still lacking, except its known outages.

        Other lacking frames that come along are kept if within `to_keep`. Returns the problems
        that left times without an answer.
        """
        recorder.wanted.update(times)
        product, wanted = recorder.series.product, self.lacking(times, recorder.held)
        problems = []
        for source in self.sources:
            own = self._on_marks(source, self.within(source, product, wanted))
            problems += self._from(source, recorder, own, to_keep)
        if self.client.base_url and problems and not recorder.fetched:
            # A mirror may copy only one of the sources, and keep its frames longer than that does.
            for source in self.sources:
                oldest = self.period(source)[0]
                older = [time for time in wanted if time < oldest and source.steps_at(time)]
                self._from(source, recorder, source.having(product, older), to_keep, too_old=True)
        answered = set().union(*recorder.outages.values())
        lasting = []
        for problem in problems:
            if left := set(self.lacking(problem.times, recorder.held)) - answered:
                lasting.append(problem)
                if not problem.no_data:
                    recorder.not_reached(
                        left - recorder.failures.keys(), "the service gave no frame"
                    )
        return lasting

    def lacking(self, times: Collection[int], held: set[int]) -> list[int]:
        """The sorted `times` that are not held, and do not lie between two consecutive frames."""
        left = sorted(time for time in times if time not in held)
        for source in self.sources:
            left = source.lacking(left, held)
        return left

    def _on_marks(self, source: Source, times: list[int]) -> list[int]:
        """The `times` without those that fall only on another source's cadence."""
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
        recorder: Recorder,
        times: Sequence[int],
        to_keep: range,
        *,
        too_old: bool = False,
    ) -> list[ServiceProblem]:
        """Ask one source by its pages, then frame by frame for what the pages left unanswered."""
        series, runs = recorder.series, list[RouteRun]()
        for kind, address in ((PageRoute, source.page_url), (FrameRoute, source.url)):
            left = source.lacking(times, recorder.held)
            left = [time for time in left if time not in recorder.outages[source.name]]
            if runs and runs[0].alive:
                left = [time for time in left if time in recorder.failures]
            if not (address and left) or any(isinstance(v.fault, Unreachable) for v in runs):
                continue
            folder = FrameFolder(recorder.workspace, series)
            route = kind(source, series, self.client, folder, recorder.held, self.clock)
            held = recorder.held
            controls = list(held) if too_old else self.within(source, series.product, held)
            unlikely = bool(runs) and not runs[0].all_not_found
            runs.append(RouteRun(route, recorder, sorted(controls), unlikely=unlikely))
            runs[-1].run(left, to_keep)
        return _problems(source, runs, times, source.settled(self.clock())) if runs else []


def _problems(
    source: Source, runs: Sequence[RouteRun], times: Sequence[int], until: float
) -> list[ServiceProblem]:
    """What is wrong with the source, judged by whichever way of asking it did best.

    One way, such as its pages, may be out of use while the other works.
    """
    run = max(runs, key=lambda one: (one.alive, one.failing, not one.all_not_found))
    settled = [time for time in times if time <= until]
    if run.failing and (run.gave_up or not run.alive):
        message = (
            f"The {source.name} keeps failing, last with {run.fault} (as at {run.url}). "
            "What was fetched is kept: run this again later."
        )
        return [ServiceProblem(message, times)]
    if run.went_silent:
        message = (
            f"The {source.name} stopped giving frames, even those it gave before. The service "
            "may be down or have moved. What was fetched is kept: run this again later."
        )
        return [ServiceProblem(message, settled)]
    if run.all_not_found and not run.alive:
        message = (
            f"Every request to the {source.name} gave 404, as at {run.url}. The service has "
            "probably moved: check the site code, and the addresses in the profile's [sources]."
        )
        return [ServiceProblem(message, settled, not_found=True)]
    if not (run.alive or run.fault):
        message = f"The {source.name} has no frames for those times, as at {run.url}."
        return [ServiceProblem(message, settled, no_data=True)]
    return []
