"""Finding damaged and missing frames, and fetching them again."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from curate.fetch.choices import with_profile
from curate.fetch.client import Access, open_client
from curate.fetch.fetcher import Fetcher
from curate.fetch.gaps import Recheck, expected, recheck_files
from curate.fetch.recording import Recorder
from curate.fetch.sources import no_sources, sources_of
from curate.workspace.registration import Tally, register
from db.radar.series import Series
from db.store.frames import Coverage, coverage, damaged_files
from db.store.models import current_model_id
from db.store.outages import failed_times
from db.store.series import all_series, matching_series
from db.support.errors import UserError, unknown_choice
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
            sources = sources_of(one.profile, one.site)
            sources = [
                each for each in sources if (source or each.name).lower() == each.name.lower()
            ]
            fetcher = Fetcher(client, sources, insist=source is not None)
            found = recheck_files(workspace, one, period, verify=verify)
            for some in () if dry_run else chunks(found.changed, 1000):
                register(workspace, one.profile, some, Tally())
            job = _Job(workspace, one, fetcher, found, done)
            job.run(period, long_gaps=bool(start and end), ask_again=ask_again)
    if done.repaired:
        done.notes += _refresh_verdicts(workspace)
    done.notes, done.problems = list(dict.fromkeys(done.notes)), list(dict.fromkeys(done.problems))
    return done


@dataclass
class _Job:
    """The repair of one series, whose outcome is added to `done`."""

    workspace: Workspace
    series: Series
    fetcher: Fetcher
    found: Recheck
    done: Repair

    def run(self, period: range, *, long_gaps: bool, ask_again: bool) -> None:
        series, done = self.series, self.done
        damaged = self.found.damaged | self.found.lost
        with self.workspace.read() as connection:
            before = coverage(connection, series)
            unsure = failed_times(connection, series)
        unsure |= self._long_gaps(before, period, fetch=long_gaps)
        gaps = {time for time in before.missing.tolist() if time in period}
        recorder = Recorder(self.workspace, series, lost=self.found.lost, ask_again=ask_again)
        unsure = {time for time in self.fetcher.lacking(unsure, recorder.held) if time in period}
        wanted, after = (gaps | unsure | damaged.keys()) - recorder.forgotten, before
        if wanted and not self.fetcher.sources:
            done.notes += (
                [] if sources_of(series.profile, series.site) else [no_sources(series.profile)]
            )
        elif wanted and not done.dry_run:
            span = range(
                max(period.start, min(wanted) - HOUR), min(period.stop, max(wanted) + HOUR)
            )
            edges = [min(wanted), max(wanted), *before.known[:1], *before.known[-1:]]
            span = range(max(span.start, min(edges)), min(span.stop, max(edges) + 1))
            with recorder:
                problems = self.fetcher.fetch(recorder, wanted, span)
            done.problems += [one.message for one in problems if not one.no_data]
            done.notes += [one.message for one in problems if one.no_data]
            with self.workspace.read() as connection:
                after = coverage(connection, series)

        # The frames that came may show another cadence in a gap than was assumed.
        left = expected(after, series, self.fetcher.lacking(unsure, recorder.held))
        left += [time for time in after.missing.tolist() if time in period]
        missing = {*left, *recorder.fetched} - damaged.keys() - recorder.forgotten
        done.notes += recorder.forgotten_notes(period)
        self._count(recorder, damaged.keys(), missing)
        for time, (path, health) in sorted(damaged.items()):
            done.files.append(_file(path, health, series.name, iso(time), time in recorder.fetched))
        self._list_gaps(after.good, missing - recorder.held)

    def _long_gaps(self, held: Coverage, period: range, *, fetch: bool) -> set[int]:
        """The times to ask for in gaps of over seven days; without `fetch`, only list those."""
        times: set[int] = set()
        for after, before in held.long_gaps:
            first, last = max(after + 1, period.start), min(before, period.stop) - 1
            if fetch:
                times |= self.fetcher.marks(self.series.product, first, last)
            elif first <= last:
                gap = {"series": self.series.name, "after": iso(after), "before": iso(before)}
                self.done.long_gaps.append(gap)
        return times

    def _count(self, recorder: Recorder, damaged: Collection[int], missing: set[int]) -> None:
        done = self.done
        left = {*damaged, *missing} - recorder.held
        failed = left & recorder.failures.keys()
        unavailable = left - failed
        if done.dry_run:
            unavailable &= set().union(*recorder.outages.values())
            for source in self.fetcher.sources:
                in_reach = self.fetcher.within(source, self.series.product, unavailable)
                unavailable -= set(in_reach) - recorder.outages[source.name]
        groups = (
            damaged,
            missing,
            recorder.fetched,
            left.intersection(damaged),
            unavailable,
            failed,
        )
        months: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
        for name, times in zip(COUNTS, groups, strict=True):
            setattr(done, name, getattr(done, name) + len(times))
            each = np.array(list(times), "datetime64[s]").astype("datetime64[M]")
            for month, count in zip(*np.unique(each, return_counts=True), strict=True):
                months[str(month)][name] = int(count)
        for month, counts in sorted(months.items()):
            done.months.append({"series": self.series.name, "month": month, **counts})
        done.causes.update(recorder.failures[time] for time in failed)

    def _list_gaps(self, good: np.ndarray, missing: set[int]) -> None:
        times = np.array(sorted(missing), np.int64)
        _, starts = np.unique(np.searchsorted(good, times), return_index=True)
        for run in np.split(times, starts)[1:]:
            self.done.gaps.append(
                {
                    "series": self.series.name,
                    "from": iso(run[0]),
                    "to": iso(run[-1]),
                    "frames": len(run),
                }
            )


def _file(
    path: str, health: str, series: str | None, time: str | None, repaired: bool
) -> dict[str, str | bool | None]:
    return {"file": path, "health": health, "series": series, "time": time, "repaired": repaired}


def _refresh_verdicts(workspace: Workspace) -> list[str]:
    """The current model judges the candidates of the new frames. Returns notes for the user."""
    with workspace.read() as connection:
        if current_model_id(connection) is None:
            return []

    from phantomnet import relabel

    try:
        relabel(workspace)
    except UserError as error:
        return [f"The repaired frames have no verdicts yet. {error}"]
    return []
