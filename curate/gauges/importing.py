"""Importing gauge tables, listing the imports, and taking one back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Row

from curate.gauges.reading import TableOptions, read_table
from curate.gauges.stamps import DATE_ORDERS
from db.radar.geography import check_position, projection
from db.store.gauges import add_import, gauge_imports, set_undone, station_pixels
from db.store.series import all_series
from db.support.atomic_writes import sha256_of
from db.support.errors import UserError, unknown_choice
from db.support.tables import Rejection
from db.support.times import MINUTE, iso
from db.workspace import Workspace


@dataclass(frozen=True)
class GaugeImport:
    """One imported table. Of its `readings`, `standing` are neither undone nor replaced since.

    `start` and `end` span their periods, of which most are `period_minutes` long.
    """

    number: int
    file: str
    stations: int
    readings: int
    standing: int
    start: str
    end: str
    period_minutes: int
    undone: bool


@dataclass(frozen=True)
class GaugeImportReport(GaugeImport):
    """It was `known` if the same import stood already. It `replaced` so many earlier readings.

    `blank` rows have no amount, and `problems` are the rows that were set aside. With `by_day`,
    the stamps were dates with no time. `off_map` stations are on no series' map.
    """

    known: bool
    replaced: int
    blank: int
    by_day: bool
    off_map: list[str]
    problems: list[Rejection] = field(repr=False)


def import_gauges(
    workspace: Workspace,
    path: str | Path,
    *,
    encoding: str = "utf-8",
    station: str | None = None,
    position: tuple[float, float] | None = None,
    timezone: str | None = None,
    day_starts: str | None = None,
    period: str | None = None,
    stamp: str | None = None,
    units: str | None = None,
    dates: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> GaugeImportReport:
    """Add a CSV table of station, latitude, longitude, time and amount. Bad rows are set aside.

    A time ends its reading's period, whose length the steps between times show. A bare date is the
    day itself, from `day_starts`. `stamp` (`start` or `end`) and `period` (such as `1h`) say
    otherwise. `timezone` is for stamps with no offset, and `dates` is `day-first` or `month-first`.
    A table of one gauge may have its `station` name and `position` given here. `columns` names a
    column for any of station, lat, lon, date, time and amount.

    The table replaces earlier readings of its stations in the times that it covers. The same file
    with other options replaces its earlier import.
    """
    for name, value, valid in (("stamp", stamp, ("start", "end")), ("dates", dates, DATE_ORDERS)):
        if value not in (None, *valid):
            raise unknown_choice(f"value of {name}", str(value), valid)
    if position:
        check_position(*position)
    path = Path(path).expanduser().resolve()
    named = dict(columns or {})
    options = TableOptions(
        encoding, station, position, timezone, day_starts, period, stamp, units, dates, named
    )
    table = read_table(path, options)
    readings, sha256 = table.readings, sha256_of(path)
    given = readings[~np.isnan(readings.rain_mm)]
    details = {
        "options": repr(asdict(options)),
        "stations": len(np.unique(given.station)),
        "readings": len(given),
        "start": iso(given.start.min()),
        "end": iso(given.end.max()),
        "period_minutes": int(np.median(given.end - given.start)) // MINUTE,
    }
    with workspace.write() as connection:
        before = gauge_imports(connection)
        same = [
            one.id
            for one in before
            if (one.sha256, one.details, one.standing) == (sha256, details, len(given))
        ]
        file = workspace.stored_path(path)
        number = max(same, default=0) or add_import(
            connection, table.stations, readings, file=file, sha256=sha256, details=details
        )
        after = gauge_imports(connection)
        placed = [one for one in all_series(connection) if projection(one)]
    on_map = np.any([station_pixels(one, table.stations) >= 0 for one in placed], axis=0)
    return GaugeImportReport(
        **vars(_described(after[number - 1])),
        known=bool(same),
        replaced=sum(
            max(old.standing - now.standing, 0) for old, now in zip(before, after, strict=False)
        ),
        blank=table.blank,
        by_day=table.by_day,
        off_map=[table.stations[at].name for at in np.flatnonzero(~on_map) if placed],
        problems=table.problems,
    )


def list_gauges(workspace: Workspace) -> list[GaugeImport]:
    """The imports of gauge tables, oldest first."""
    with workspace.read() as connection:
        return list(map(_described, gauge_imports(connection)))


def undo_gauges(
    workspace: Workspace, number: int | None = None, *, redo: bool = False
) -> GaugeImport:
    """Take back that import, by default the latest. What it had replaced stands again.

    Nothing is deleted, and `redo` brings an undone import back.
    """
    with workspace.write() as connection:
        open_to_it = [one.id for one in gauge_imports(connection) if one.undone == redo]
        number = max(open_to_it, default=0) if number is None else number
        if number not in open_to_it:
            which = f"no import {number}" if number else "no import"
            raise UserError(
                f"There is {which} to {'redo' if redo else 'undo'}. "
                f"`{workspace.command('curate gauges list')}` shows them all."
            )
        set_undone(connection, number, not redo)
        return _described(gauge_imports(connection)[number - 1])


def _described(row: Row[Any]) -> GaugeImport:
    facts = {name: value for name, value in row.details.items() if name != "options"}
    return GaugeImport(row.id, row.file, standing=row.standing, undone=row.undone, **facts)
