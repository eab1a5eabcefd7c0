"""/coverage: a calendar of each series' frames and rain, and the frames of one day."""

import calendar
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from curate.queue.pool import Pool
from curate.web.pages import CurrentSnapshots, CurrentWorkspace, page
from curate.web.pictures import frame_url
from db.radar.series import Series
from db.store.candidate_view import Basis
from db.store.frames import damaged_files, frames_between
from db.store.targets import site_targets
from db.support.arrays import Bools, Ints
from db.support.errors import unknown_choice
from db.support.times import DAY, iso, parse_time, to_datetime, to_seconds

EPOCH = date(1970, 1, 1)

router = APIRouter()


class DayCounts(NamedTuple):
    """Frames by their state, then candidates by their truth."""

    good: int
    damaged: int
    missing: int
    rain: int
    phantom: int
    unresolved: int


@dataclass(frozen=True)
class Month:
    """`blanks` weekdays, from Monday, come before the first of its `days`.

    `gaps` are the long gaps that begin in it, as the times of the frames on either side.
    """

    name: str
    blanks: int
    days: list[tuple[date, DayCounts | None]]
    gaps: list[tuple[int, int]]


@router.get("/coverage")
def coverage_page(
    request: Request,
    workspace: CurrentWorkspace,
    snapshots: CurrentSnapshots,
    series: str = "",
    day: str = "",
) -> Response:
    pool = snapshots.latest(patient=True).pool
    known = {one.name: one for one in pool.series.values() if len(pool.coverage[one.id].known)}
    if series and series.upper() not in known:
        raise unknown_choice("series", series, known)
    if not known:
        return page(request, "error.html", {"message": "This workspace has no frames yet."})

    def weight(one: Series) -> tuple[bool, bool, int]:
        usual = one.matches(workspace.settings.site, workspace.settings.product)
        labellable = not one.filtered and pool.on_target[pool.series_id == one.id].any()
        return usual, bool(labellable), len(pool.coverage[one.id].good)

    chosen = known[series.upper()] if series else max(known.values(), key=weight)
    counted = _counted(pool, chosen)
    days = day_counts(pool, chosen, counted)
    with workspace.read() as connection:
        targets = [target.name for target in site_targets(connection, chosen.site)]
        values = {"series": chosen, "names": list(known)}
        values["where"] = ", ".join(targets) if pool.on_target[counted].any() else "any place"
        if day:
            shown = _day(connection, pool, chosen, counted, days, to_seconds(parse_time(day)))
            return page(request, "day.html", values | shown)
    gaps = pool.coverage[chosen.id].long_gaps
    totals = DayCounts(*map(sum, zip(*days.values(), strict=True)))
    return page(request, "coverage.html", values | {"years": _years(days, gaps), "totals": totals})


def day_counts(pool: Pool, series: Series, counted: Bools) -> dict[int, DayCounts]:
    """By UTC day since 1970, for the days that have anything, in order."""
    times, settled = pool.coverage[series.id], pool.basis != Basis.UNRESOLVED
    truths = settled & ~pool.phantom, pool.phantom, ~settled
    kinds: list[Ints] = [times.good, times.damaged, times.missing]
    kinds += [pool.time[counted & truth] for truth in truths]
    first, last = times.known[0] // DAY, times.known[-1] // DAY
    table = np.array([np.bincount(one // DAY - first, minlength=last - first + 1) for one in kinds])
    return {
        int(first + offset): DayCounts(*table[:, offset].tolist())
        for offset in np.flatnonzero(table.any(axis=0))
    }


def _counted(pool: Pool, series: Series) -> Bools:
    """The series' candidates at its targets; all of them where none is a target's."""
    its = pool.series_id == series.id
    return its & pool.on_target if (its & pool.on_target).any() else its


def _years(days: dict[int, DayCounts], gaps: list[tuple[int, int]]) -> dict[int, list[Month]]:
    """Every month that has something. A month left out is part of a long gap."""
    by_date = {EPOCH + timedelta(day): counts for day, counts in days.items()}
    years = defaultdict(list)
    for year, month in dict.fromkeys((one.year, one.month) for one in by_date):
        blanks, length = calendar.monthrange(year, month)
        dates = [date(year, month, number) for number in range(1, length + 1)]
        cells = [(one, by_date.get(one)) for one in dates]
        its = [gap for gap in gaps if to_datetime(gap[0]).date() in dates]
        years[year].append(Month(calendar.month_name[month], blanks, cells, its))
    return dict(years)


def _day(
    connection: Connection,
    pool: Pool,
    series: Series,
    counted: Bools,
    days: dict[int, DayCounts],
    seconds: int,
) -> dict[str, Any]:
    number = seconds // DAY
    start, end = number * DAY, number * DAY + DAY - 1
    missing = pool.coverage[series.id].missing
    slots: dict[int, dict[str, Any]] = {
        time: {"state": "missing"} for time in missing[missing // DAY == number].tolist()
    }
    for file in damaged_files(connection, series):
        if start <= file.time <= end:
            name = PurePath(file.path).name
            slots[file.time] = {"state": "damaged", "health": file.health, "file": name}
    for frame in frames_between(connection, series, start, end):
        slots[frame.time] = {"state": "good", "url": frame_url(frame.id, frame.sha256)}

    names = {target.place: target.name for target in site_targets(connection, series.site)}
    candidates = defaultdict(list)
    for index in np.flatnonzero(counted & (pool.time // DAY == number)).tolist():
        basis = Basis(pool.basis[index])
        truth = "phantom" if pool.phantom[index] else "rain" if basis else "unresolved"
        place = pool.place_of(index)
        where = names.get(place, f"{place.row},{place.col}")
        candidates[int(pool.time[index])].append(
            (int(pool.id[index]), where, truth, basis.name.lower())
        )

    def as_date(day: int | None) -> date | None:
        return None if day is None else EPOCH + timedelta(day)

    return {
        "date": as_date(number),
        "earlier": as_date(max((day for day in days if day < number), default=None)),
        "later": as_date(min((day for day in days if day > number), default=None)),
        "gaps": [
            gap for gap in pool.coverage[series.id].long_gaps if gap[0] <= end and gap[1] >= start
        ],
        "totals": days.get(number, DayCounts(0, 0, 0, 0, 0, 0)),
        "slots": _joined(
            slots[time] | {"time": iso(time), "candidates": candidates[time]}
            for time in sorted(slots)
        ),
    }


def _joined(slots: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The slots, with each run of missing frames joined into one to keep the list short."""
    joined: list[dict[str, Any]] = []
    for missing, group in groupby(slots, lambda slot: slot["state"] == "missing"):
        run = list(group)
        joined += [run[0] | {"count": len(run), "until": run[-1]["time"]}] if missing else run
    return joined
