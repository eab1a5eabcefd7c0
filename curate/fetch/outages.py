"""Sending one route's requests, and telling a radar's outage from a failure of the service.

A time counts as an outage only on evidence that the service worked when it said so: the same page
held other frames, a frame asked for afterwards arrived, or a control request for a held frame
succeeded. For the last few absences of a run, it is enough that a frame came shortly before.
"""

import queue
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from multiprocessing.pool import ThreadPool
from time import monotonic

import numpy as np

from curate.fetch.recording import Recorder
from curate.fetch.routes import BLANKS, PageRoute, Reply, Request, Route
from curate.fetch.storage import BadPicture
from db.support.arrays import spread
from db.support.http import Fault, Unreachable
from db.support.progress import progress

# A request that fails is sent in this many rounds before it is given up.
FAILED_ROUNDS = 2
# After this many absences in a row, a control request shows whether the service still works.
ABSENCES_PER_CONTROL = 20
# If a route begins with this many absences or failures, a few times spread over the whole period
# are tried (the probes). If those give no frame either, the route is given up.
FIRST_ABSENCES, FIRST_FAILURES, PROBES, FEW_PROBES = 12, 4, 16, 4
# A route that has worked is given up after this many failures in a row, or about 15 minutes.
MOST_FAILURES = 200
# A job as short as this is done in full even if its probes find nothing.
SHORT_JOB_SECONDS, SHORT_JOB_REQUESTS = 60, 1000
SPARE_THREADS = 2


class RouteRun:
    """Asks by one route for some times, and enters the outcome of each in the recorder.

    `controls` are the times of frames that the source is known to have; asking for one tests the
    service. A route that is `unlikely` to work is tried at only a few times, unless those find
    frames. `alive` becomes true once the route has given any frame.
    """

    def __init__(
        self, route: Route, recorder: Recorder, controls: Sequence[int], *, unlikely: bool = False
    ) -> None:
        self.route, self.recorder = route, recorder
        self.alive = False
        self.gave_up = False
        self.all_not_found = True
        self.fault: Fault | None = None
        self.url = ""
        self._unlikely = unlikely
        self._control_failed = False
        self._controls = np.array(controls, np.int64)
        self._last_good: int | None = None
        self._absences = self._failures_in_row = 0
        self._blanks: Counter[int] = Counter()
        self._failures: Counter[int] = Counter()
        self._awaiting: list[tuple[float, Sequence[int]]] = []
        self._open: set[int] = set()
        self._unproven: set[int] = set()

    def run(self, times: Sequence[int], to_keep: range) -> None:
        self._settle(times, to_keep)
        # The service works now, so ask again for the frames that it denied while it seemed down.
        if self.alive and not self._control_failed:
            self._settle(sorted(self._unproven), to_keep)
        if self.went_silent:
            self.recorder.not_reached(self._unproven, "the service stopped giving frames")

    def _settle(self, times: Sequence[int], to_keep: range) -> None:
        """Send rounds of requests until each time has an outcome, or the route is given up."""
        route = self.route
        self._open.update(times)
        while not self.gave_up and (left := route.source.lacking(sorted(self._open), route.held)):
            self._round(route.requests(left, to_keep))
        if self.gave_up and self.failing:
            self.recorder.not_reached(self._open, str(self.fault))

    def _round(self, requests: list[Request]) -> None:
        route = self.route
        title = f"{route.series.name} from the {route.source.name}, {route.unit}"
        with progress(title, len(requests)) as advance:
            asked: set[int] = set()
            counted: set[int] = set()

            def count(request: Request) -> None:
                advance(request.times[0] not in counted)
                counted.add(request.times[0])

            def run(some: Iterable[Request], go_on: Callable[[], bool]) -> list[Request]:
                for reply in self._replies(takewhile(lambda _: go_on(), some)):
                    asked.add(reply.request.times[0])
                    self._record(reply)
                    count(reply.request)
                return [request for request in requests if request.times[0] not in asked]

            rest = run(route.in_turn(requests, count), self._worth_going_on)
            if rest and not self.alive and not self._worth_going_on():
                few = self._unlikely or self.failing
                if not isinstance(self.fault, Unreachable):
                    probes = spread(rest[::-1], FEW_PROBES if few else PROBES)
                    rest = run(probes, lambda: not self.alive)
                most = min(SHORT_JOB_SECONDS / route.client.interval, SHORT_JOB_REQUESTS)
                short = not few and len(rest) <= most
                self.gave_up = not (self.alive or short)
                if not self.gave_up:
                    run(route.in_turn(rest, count), lambda: self._failures_in_row < MOST_FAILURES)
            self.gave_up |= self._failures_in_row >= MOST_FAILURES
        if (
            self.alive
            and not self._control_failed
            and self._absences <= 2 * route.client.connections
        ):
            self._confirm(monotonic())
        elif self._awaiting:
            self._control()

    def _worth_going_on(self) -> bool:
        if self.alive:
            return self._failures_in_row < MOST_FAILURES
        patient = not self._unlikely and self._absences < FIRST_ABSENCES
        return patient and self._failures_in_row < FIRST_FAILURES

    def _replies(self, requests: Iterator[Request]) -> Iterator[Reply]:
        """In the order they come. Spare threads keep the connections busy while others decode."""
        threads = self.route.client.connections + SPARE_THREADS
        done: queue.SimpleQueue[Reply | BaseException] = queue.SimpleQueue()
        under_way = 0
        # Unlike an executor's, these threads do not hold up Ctrl-C while a server stalls.
        with ThreadPool(threads) as pool:
            while True:
                while under_way < threads and (request := next(requests, None)):
                    pool.apply_async(self.route.send, (request,), {}, done.put, done.put)
                    under_way += 1
                if not under_way:
                    return
                reply = done.get()
                under_way -= 1
                if isinstance(reply, BaseException):
                    raise reply
                yield reply

    def _record(self, reply: Reply) -> None:
        source, times = self.route.source, reply.request.times
        self.recorder.add_frames(reply.files, source.name)
        self.url = self.url or reply.url
        self.all_not_found &= reply.not_found and not (reply.alive or reply.fault)
        self._absences += 1
        if reply.alive:
            self._note_alive(reply)
            self._outages(source.lacking(times, reply.listed))
            damaged = reply.listed.intersection(times) - self.route.held
            self._open -= set(times) - damaged
            self.recorder.forget_failures(time for time in times if time in self._failures)
            times = sorted(damaged)
        if reply.fault:
            self._failed(times, reply.fault)
        elif reply.alive:
            self._open -= set(times)
        elif reply.not_found and isinstance(self.route, PageRoute):
            self._page_not_found(times)
        else:
            self._absent(times, sure=reply.not_found)

    def _failed(self, times: Sequence[int], fault: Fault) -> None:
        self.fault = fault
        self._failures_in_row += not isinstance(fault, BadPicture)
        self._failures.update(times)
        self._open -= {time for time in times if self._failures[time] >= FAILED_ROUNDS}
        self.recorder.add_failures(times, str(fault))

    def _page_not_found(self, times: Sequence[int]) -> None:
        """A time with no data still has a page, so a 404 there is never an outage."""
        self._open -= set(times)
        if self.alive:
            self.recorder.add_failures(times, "HTTP 404 Not Found")

    def _absent(self, times: Sequence[int], *, sure: bool) -> None:
        """Note that the server has no frame at these times. A blank reply is not `sure`."""
        self._failures_in_row = 0
        self._blanks.update(times)
        times = [time for time in times if sure or self._blanks[time] >= BLANKS]
        self._open -= set(times)
        self.recorder.forget_failures(time for time in times if time in self._failures)
        settled = self.route.source.settled(self.route.clock())
        if times := [time for time in times if time <= settled]:
            self._awaiting.append((monotonic(), times))
        if len(self._awaiting) >= ABSENCES_PER_CONTROL:
            self._control()

    def _control(self) -> None:
        """Ask for a frame that should be there. If it is not, no absence can be believed."""
        nearest = np.argsort(np.abs(self._controls - self._awaiting[0][1][0]), kind="stable")
        known = [self._last_good] if self._last_good else []
        for time in [*known, *self._controls[nearest[:2]].tolist()][:2]:
            if (reply := self.route.send(Request((time,), control=True))).alive:
                self._note_alive(reply)
                return
        self._control_failed = True
        self._unproven.update(*(times for _, times in self._awaiting))
        self._awaiting.clear()

    def _note_alive(self, reply: Reply) -> None:
        self.alive, self._control_failed = True, False
        self._last_good = min(reply.listed, default=reply.request.times[0])
        self._absences = self._failures_in_row = 0
        self._confirm(reply.asked_at)

    def _confirm(self, until: float) -> None:
        """The service worked at `until`, so the absences that it reported before are outages."""
        while self._awaiting and self._awaiting[0][0] <= until:
            self._outages(self._awaiting.pop(0)[1])

    def _outages(self, times: Sequence[int]) -> None:
        settled = self.route.source.settled(self.route.clock())
        self.recorder.add_outages(
            [time for time in times if time <= settled], self.route.source.name
        )

    @property
    def failing(self) -> bool:
        return self._failures_in_row > 0

    @property
    def went_silent(self) -> bool:
        """Whether the service worked at first, but in the end denied a frame that it had given."""
        return self.alive and self._control_failed
