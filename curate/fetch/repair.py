"""Finding damaged and missing frames, and fetching them again."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from curate.fetch.choices import with_profile
from curate.fetch.client import Access, open_client
from curate.fetch.fetcher import Fetcher
from curate.fetch.gaps import expected, recheck_files
from curate.fetch.recording import Recorder
from curate.fetch.sources import no_sources, sources_of
from curate.workspace.registration import Tally, register
from db.radar.cleaner import ARCH
from db.radar.series import Series
from db.store.frames import Coverage, coverage, damaged_files
from db.store.models import current_model
from db.store.outages import failed_times
from db.store.series import all_series, matching_series
from db.support.errors import UserError, unknown_choice
from db.support.http import Client
from db.support.times import HOUR, When, iso, period_seconds
from db.support.workers import chunks
from db.workspace import Workspace

COUNTS = ("damaged", "missing", "repaired", "still_damaged", "unavailable", "failed")


@dataclass
class Repair:
    """Counts of frames. `damaged` and `missing` are as found, before any fetching.

    Of those, `repaired` are good now, `unavailable` are not at any source, and `failed` may come
    on another try. `still_damaged` are the damaged ones among the last two. A dry run's
    `unavailable` are the outages known so far. `files` lists the damaged files, `gaps` the runs of
    missing frames, and `long_gaps` those of over seven days that were left alone.
    """

    damaged: int = 0
    missing: int = 0
    repaired: int = 0
    still_damaged: int = 0
    unavailable: int = 0
    failed: int = 0
    dry_run: bool = False
    months: list[dict[str, str | int]] = field(default_factory=list, repr=False)
    files: list[dict[str, str | bool | None]] = field(default_factory=list, repr=False)
    gaps: list[dict[str, str | int]] = field(default_factory=list, repr=False)
    long_gaps: list[dict[str, str]] = field(default_factory=list)
    causes: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def repair(
    workspace: Workspace,
    *,
    series: str | None = None,
    site: str | None = None,
    product: str | None = None,
    start: When | None = None,
    end: When | None = None,
    source: str | None = None,
    profile: str | Path | None = None,
    dry_run: bool = False,
    ask_again: bool = False,
    verify: bool = False,
    access: Access | None = None,
) -> Repair:
    """Recheck the files of every series, or of those named, and fetch what is damaged or missing.

    Gaps of over seven days are fetched only between a `start` and an `end`. Known outages are not
    asked for, unless `ask_again`. `verify` reads every file, not only those that look changed.
    A `dry_run` changes nothing and makes no request.
    """
    first, last = period_seconds(start, end)
    period = range(first or 0, 1 << 62 if last is None else last + 1)
    options = _Options(period, bool(start and end), source, dry_run, ask_again, verify)
    named = series or site or product
    with workspace.read() as connection:
        unplaced = [] if named or start or end else damaged_files(connection, None)
        chosen = all_series(connection)
        if named or not (chosen or unplaced):
            chosen = matching_series(connection, series, site=site, product=product)
    chosen = [with_profile(one, profile) for one in chosen]
    names = {name for one in chosen for name in one.profile.sources}
    if source and names and source.lower() not in map(str.lower, names):
        raise unknown_choice("source", source, names)

    done = Repair(damaged=len(unplaced), still_damaged=len(unplaced), dry_run=dry_run)
    for row in unplaced:
        done.files.append(_file(str(workspace.full_path(row.path)), row.health, None, None, False))
    with open_client(workspace.settings, access) as client:
        for one in chosen:
            _SeriesRepair(workspace, one, client, options, done).run()
    if done.repaired:
        done.notes += _refresh_verdicts(workspace)
    done.notes, done.problems = list(dict.fromkeys(done.notes)), list(dict.fromkeys(done.problems))
    return done


@dataclass(frozen=True)
class _Options:
    """What `repair` was asked to do. With `long_gaps`, gaps of over seven days are fetched too."""

    period: range
    long_gaps: bool
    source: str | None
    dry_run: bool
    ask_again: bool
    verify: bool


class _SeriesRepair:
    """The repair of one series, whose outcome is added to `done`."""

    def __init__(
        self, workspace: Workspace, series: Series, client: Client, options: _Options, done: Repair
    ) -> None:
        self.workspace, self.series, self.options, self.done = workspace, series, options, done
        self.sources, only = sources_of(series.profile, series.site), options.source
        sources = [one for one in self.sources if not only or one.name.lower() == only.lower()]
        self.fetcher = Fetcher(client, sources, insist=only is not None)

    def run(self) -> None:
        workspace, series, options, done = self.workspace, self.series, self.options, self.done
        found = recheck_files(workspace, series, options.period, verify=options.verify)
        for some in () if options.dry_run else chunks(found.changed, 1000):
            register(workspace, series.profile, some, Tally())
        damaged = found.damaged | found.lost
        recorder = Recorder(workspace, series, lost=found.lost, ask_again=options.ask_again)
        with workspace.read() as connection:
            held = coverage(connection, series)
            # At these times a frame may be missing, but no gap in the cadence shows it.
            possible = failed_times(connection, series) | self._long_gaps(held)
        possible = self._in_period(self.fetcher.lacking(possible, recorder.held))
        wanted = self._in_period(held.missing.tolist()) | possible | damaged.keys()
        if wanted := wanted - recorder.forgotten:
            held = self._fetch(recorder, wanted, held)

        # The frames that came may show another cadence in a gap than was assumed.
        left = expected(held, series, self.fetcher.lacking(possible, recorder.held))
        missing = {*left, *self._in_period(held.missing.tolist()), *recorder.fetched}
        missing -= damaged.keys() | recorder.forgotten
        done.notes += recorder.forgotten_notes(options.period)
        self._count(recorder, set(damaged), missing)
        for time, (path, health) in sorted(damaged.items()):
            done.files.append(_file(path, health, series.name, iso(time), time in recorder.fetched))
        times = np.array(sorted(missing - recorder.held), np.int64)
        _, starts = np.unique(np.searchsorted(held.good, times), return_index=True)
        done.gaps += [
            {"series": series.name, "from": iso(gap[0]), "to": iso(gap[-1]), "frames": len(gap)}
            for gap in np.split(times, starts)[1:]
        ]

    def _in_period(self, times: Iterable[int]) -> set[int]:
        return {time for time in times if time in self.options.period}

    def _fetch(self, recorder: Recorder, wanted: set[int], before: Coverage) -> Coverage:
        """Returns what the series holds afterwards."""
        if not self.sources:
            self.done.notes.append(no_sources(self.series.profile))
        if self.options.dry_run or not self.fetcher.sources:
            return before
        # A page also brings the frames around those wanted. None may extend the series or period.
        ends, period = [*wanted, *before.known[:1], *before.known[-1:]], self.options.period
        first = max(min(wanted) - HOUR, min(ends), period.start)
        stop = min(max(wanted) + HOUR, max(ends) + 1, period.stop)
        with recorder:
            for problem in self.fetcher.fetch(recorder, wanted, range(first, stop)):
                (self.done.notes if problem.no_data else self.done.problems).append(problem.message)
        with self.workspace.read() as connection:
            return coverage(connection, self.series)

    def _long_gaps(self, held: Coverage) -> set[int]:
        """The times to ask for in gaps of over seven days. Gaps that are left alone are listed."""
        times, period = set[int](), self.options.period
        for after, before in held.long_gaps:
            first, last = max(after + 1, period.start), min(before, period.stop) - 1
            if self.options.long_gaps:
                times |= self.fetcher.marks(self.series.product, first, last)
            elif first <= last:
                gap = {"series": self.series.name, "after": iso(after), "before": iso(before)}
                self.done.long_gaps.append(gap)
        return times

    def _count(self, recorder: Recorder, damaged: set[int], missing: set[int]) -> None:
        """Add to the totals of `done`, and to its table of months."""
        done, left = self.done, (damaged | missing) - recorder.held
        failed = left & recorder.failures.keys()
        unavailable = left - failed
        if done.dry_run:
            unavailable &= set().union(*recorder.outages.values())
            for source in self.fetcher.sources:
                in_reach = self.fetcher.within(source, self.series.product, unavailable)
                unavailable -= set(in_reach) - recorder.outages[source.name]
        groups = damaged, missing, recorder.fetched, left & damaged, unavailable, failed
        months: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
        for name, times in zip(COUNTS, groups, strict=True):
            each = np.array(list(times), "datetime64[s]").astype("datetime64[M]")
            for month, count in zip(*np.unique(each, return_counts=True), strict=True):
                months[str(month)][name] = int(count)
            vars(done)[name] += len(times)
        for month, counts in sorted(months.items()):
            done.months.append({"series": self.series.name, "month": month, **counts})
        done.causes.update(recorder.failures[time] for time in failed)


def _file(
    path: str, health: str, series: str | None, time: str | None, repaired: bool
) -> dict[str, str | bool | None]:
    return {"file": path, "health": health, "series": series, "time": time, "repaired": repaired}


def _refresh_verdicts(workspace: Workspace) -> list[str]:
    """Have a `classic` or `texture` model judge the new frames. Returns notes for the user.

    A `pixel` model needs no such step, as it judges frames when they are read.
    """
    with workspace.read() as connection:
        if not (model := current_model(connection)) or model.arch == ARCH:
            return []

    from phantomnet import relabel

    try:
        relabel(workspace)
    except UserError as error:
        return [f"The repaired frames have no verdicts yet. {error}"]
    return []
