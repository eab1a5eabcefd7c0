"""What a series holds and what became of each request, recorded as a run goes."""

import time as clock
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Self

from curate.workspace.registration import CheckedFile, Tally, register
from db.radar.series import Series
from db.store.files.forgotten import forgotten_times
from db.store.frames import frame_times
from db.store.outages import add_outages, end_outages, failed_times, outages, save_failed_times
from db.store.series import ensure_series
from db.store.temporary import save_temporary_times, temporary_times
from db.support.errors import argument
from db.support.times import iso
from db.support.workers import chunks
from db.workspace import Workspace

SECONDS_PER_COMMIT = 1.0


class Recorder:
    """`lost` are frames whose file must be fetched again. Use it in a `with` block.

    `series` may be one that the workspace does not have yet, with id 0. `held` are the times
    that need no request: those of the frames, and those that the user has `forgotten`. With
    `ask_again`, a time is asked for if only an imported file was forgotten, which may have been the
    wrong picture.

    What a `temporary` run fetches may be deleted once it is old. Any other run makes the frames
    that it `wanted` permanent, whichever run fetched them.
    """

    def __init__(
        self,
        workspace: Workspace,
        series: Series,
        *,
        lost: Collection[int] = (),
        ask_again: bool = False,
        temporary: bool = False,
    ) -> None:
        self.workspace, self.series = workspace, series
        self.wanted: set[int] = set()
        self._temporary = temporary
        self.fetched: dict[int, str] = {}
        self.failures: dict[int, str] = {}
        self._lost = set(lost)
        self._files: dict[str, list[CheckedFile]] = defaultdict(list)
        self._new_outages: list[tuple[int, str]] = []
        self._unasked: set[int] = set()
        self._committed = clock.monotonic()
        with workspace.read() as connection:
            self.held = set(frame_times(connection, series).tolist()) - self._lost
            self.forgotten = forgotten_times(connection, series, only_fetched=ask_again)
            self.held |= self.forgotten
            self.outages = defaultdict(set) if ask_again else outages(connection, series)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.commit()
        if self.series.id:
            self._remember_temporary()
        if self.series.id and not self._temporary:
            self._remember_failures()

    @property
    def latest(self) -> int:
        """The time of the newest frame; 0 if there is none."""
        return max(self.held - self.forgotten, default=0)

    def forgotten_notes(self, period: range) -> list[str]:
        """What to tell the user about the forgotten frames of a period, which were left out."""
        times = sorted(time for time in self.forgotten if time in period)
        if not times:
            return []
        which = f"--series {self.series.name} --from {iso(times[0])} --to {iso(times[-1])}"
        return [
            f"{len(times):,} frames of {self.series.name} were forgotten, and stay out. To bring "
            f"them back: `{self.workspace.command(f'curate forget --undo {which}')}`. If you had "
            f"imported the wrong pictures, {argument('ask_again', True)} fetches the server's."
        ]

    def add_frames(self, files: Sequence[CheckedFile], source: str) -> None:
        times = [file.identity.time for file in files if file.identity]
        self._files[source] += files
        self.held.update(times)
        self.fetched.update(dict.fromkeys(times, source))
        self.forget_failures(times)
        if clock.monotonic() - self._committed >= SECONDS_PER_COMMIT:
            self.commit()

    def add_outages(self, times: Sequence[int], source: str) -> None:
        self.outages[source].update(times)
        if not self._temporary:
            self._new_outages += [(time, source) for time in times]

    def add_failures(self, times: Iterable[int], cause: str) -> None:
        self.failures.update(dict.fromkeys(times, cause))

    def not_reached(self, times: Collection[int], cause: str) -> None:
        """Times that a run gave up on. They count as failed, but are not left for `repair`."""
        self._unasked.update(time for time in times if time not in self.failures)
        self.add_failures(times, cause)

    def forget_failures(self, times: Iterable[int]) -> None:
        for time in times:
            self.failures.pop(time, None)

    def commit(self) -> None:
        """Record the files, all of which have been written by now, and the outages."""
        workspace, series = self.workspace, self.series
        files, self._files = self._files, defaultdict(list)
        absent = [(time, source) for time, source in self._new_outages if time not in self.held]
        self._new_outages = []
        self._committed = clock.monotonic()
        if not (absent or any(files.values())):
            return
        with workspace.write() as connection:
            self.series = ensure_series(connection, series.profile, series.site, series.product)
            for group in files.values():
                end_outages(connection, self.series, [f.identity.time for f in group if f.identity])
            add_outages(connection, self.series, absent)
        tally = Tally()
        for source, group in files.items():
            for some in chunks(group, 1000):
                register(workspace, series.profile, some, tally, source=source, lost=self._lost)
        if tally.forgotten:  # The server had the very picture that was forgotten.
            with workspace.read() as connection:
                self.forgotten = forgotten_times(connection, series) & self.held
            self.fetched = {at: one for at, one in self.fetched.items() if at not in self.forgotten}

    def _remember_temporary(self) -> None:
        with self.workspace.write() as connection:
            before = temporary_times(connection, self.series)
            after = before | self.fetched.keys() if self._temporary else before - self.wanted
            if after != before:
                save_temporary_times(connection, self.series, after)

    def _remember_failures(self) -> None:
        """Keep the failed times for `repair`, which could not find those that lie in no gap."""
        absent = set().union(*self.outages.values())
        with self.workspace.read() as connection:
            before = failed_times(connection, self.series)
        after = (before - absent | self.failures.keys() - self._unasked) - self.held
        if after != before:
            with self.workspace.write() as connection:
                save_failed_times(connection, self.series, after)
