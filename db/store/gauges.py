"""The readings of rain gauges, by the import that brought them.

No reading is ever changed or deleted. It stands unless its import is undone, or a later import
that is in force replaces it, so undoing a correction brings back what it corrected.
"""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, exists, func, insert, or_, select, update

from db import schema
from db.radar.cadence import Times
from db.radar.geography import placed_grid
from db.radar.series import Series
from db.store.columns import Columns, read_columns
from db.support.arrays import Bools, Floats, Ints
from db.support.times import DAY, HOUR
from db.support.workers import chunks

# Stations of one name in two tables are taken for the same gauge if they are within about 10 km.
SAME_PLACE_DEGREES = 0.1
ROWS_AT_A_TIME = 50_000
# A station's rows that fill this share of the time from the first to the last are its whole record.
WHOLE_RECORD = 0.75

_imports, _stations = schema.gauge_imports, schema.gauge_stations
_readings, _replaced = schema.gauge_readings, schema.gauge_replacements


class Station(NamedTuple):
    name: str
    lat: float
    lon: float


@dataclass(frozen=True, eq=False, repr=False)
class Readings(Columns):
    """The rain from `start` to `end` seconds. `station` is an index into a list of stations."""

    station: Ints
    start: Times
    end: Times
    rain_mm: Floats

    @property
    def within_a_day(self) -> Bools:
        """The readings of a day or less. A day with a clock change may have 25 hours."""
        return self.end - self.start <= DAY + HOUR

    def day_starts(self) -> Times:
        """When each reading's day starts: at the daily gauges' usual hour, else at 00:00 UTC."""
        daily = abs(self.end - self.start - DAY) <= HOUR
        offset = np.bincount(self.start[daily] % DAY, minlength=1).argmax()
        middle = (self.start + self.end) // 2
        return middle - (middle - offset) % DAY


def _in_force(import_id: ColumnElement[int]) -> ColumnElement[bool]:
    """An import is in force unless it is undone, or the same file came again with other options."""
    own, later = _imports.alias(), _imports.alias()
    again = exists().where(later.c.sha256 == own.c.sha256, later.c.id > own.c.id, ~later.c.undone)
    return import_id.in_(select(own.c.id).where(~own.c.undone, ~again))


def _stands() -> list[ColumnElement[bool]]:
    """Conditions on the readings joined to their stations."""
    replaced = exists().where(
        _replaced.c.station_id == _readings.c.station_id,
        _replaced.c.start < _readings.c.end,
        _replaced.c.end > _readings.c.start,
        _in_force(_replaced.c.import_id),
    )
    return [_in_force(_stations.c.import_id), ~replaced]


def standing_readings(connection: Connection) -> tuple[list[Station], Readings]:
    """The stations in order of their names, and their readings in order of the periods' ends."""
    query = select(_readings).join(_stations).where(*_stands())
    columns = read_columns(connection, query)
    ids, index = np.unique(columns.pop("station_id"), return_inverse=True)
    rows = connection.execute(select(*_stations.c["id", "name", "lat", "lon"]))
    by_id = {row.id: Station(*row[1:]) for row in rows}
    # A station is in several imports, whose spelling and rounding may differ.
    keys = [(by_id[one].name.casefold(), *np.round(by_id[one][1:], 3)) for one in ids.tolist()]
    stations = dict(sorted(zip(keys, (by_id[one] for one in ids.tolist()), strict=True)))
    number = {key: at for at, key in enumerate(stations)}
    readings = Readings(np.array([number[key] for key in keys], np.int64)[index], **columns)
    return list(stations.values()), readings[np.lexsort((readings.station, readings.end))]


def station_pixels(series: Series, stations: list[Station]) -> Ints:
    """Each station's index into the series' flattened picture, or -1 if it is off the map."""
    grid, area = placed_grid(series), series.picture.area
    with np.errstate(invalid="ignore"):  # A projection cannot place the far side of the Earth.
        row, col = grid.row_col(*np.array([(one.lat, one.lon) for one in stations]).T)
    pixels = (row + area.rows[0]) * series.picture.width + col + area.cols[0]
    return np.where(grid.holds(row, col), pixels, -1)


def gauge_imports(connection: Connection) -> list[Row[Any]]:
    """The imports, oldest first, each with how many of its readings are `standing`."""
    standing = select(func.count()).select_from(_readings.join(_stations))
    standing = standing.where(_stations.c.import_id == _imports.c.id, *_stands())
    query = select(_imports, standing.scalar_subquery().label("standing"))
    return list(connection.execute(query.order_by(_imports.c.id)))


def set_undone(connection: Connection, import_id: int, undone: bool) -> None:
    connection.execute(update(_imports).filter_by(id=import_id).values(undone=undone))


def add_import(
    connection: Connection,
    stations: list[Station],
    readings: Readings,
    *,
    file: str,
    sha256: bytes,
    details: dict[str, Any],
) -> int:
    """Record a table, whose readings are in order of station and time. Returns the import's id.

    A reading of NaN is not stored, but it still replaces an earlier one.
    """
    values = {"file": file, "sha256": sha256, "created_at": time.time(), "details": details}
    added = connection.execute(
        insert(_imports).returning(_imports.c.id), values | {"undone": False}
    )
    import_id: int = added.scalar_one()
    limits = np.searchsorted(readings.station, np.arange(len(stations) + 1))
    covered: dict[Any, list[tuple[int, int]]] = {}
    for station, first, stop in zip(stations, limits, limits[1:], strict=False):
        if first == stop:
            continue
        own = readings[first:stop]
        values = station._asdict() | {"import_id": import_id, "key": station.name.casefold()}
        values |= {"start": int(own.start.min()), "end": int(own.end.max())}
        values["total_mm"] = round(float(np.nansum(own.rain_mm)), 3)
        station_id = connection.scalar(insert(_stations).returning(_stations.c.id), values)
        covered[station_id], own = _covered_times(own), own[~np.isnan(own.rain_mm)]
        for some in chunks(range(len(own)), ROWS_AT_A_TIME):
            rows = own[some[0] : some[-1] + 1].rows("start", "end", "rain_mm")
            connection.exec_driver_sql(
                "INSERT INTO gauge_readings (station_id, start, end, rain_mm) VALUES (?, ?, ?, ?)",
                [(station_id, *row) for row in rows],
            )
    _record_replacements(connection, import_id, file, covered)
    return import_id


def _covered_times(own: Readings) -> list[tuple[int, int]]:
    """The starts and ends of the times in which one station's rows replace earlier readings.

    A corrected copy of its record also replaces the rows that were deleted from it. A few scattered
    corrections must leave the readings between them alone.
    """
    start, end = int(own.start.min()), int(own.end.max())
    if (own.end - own.start).sum() >= WHOLE_RECORD * (end - start):
        return [(start, end)]
    gap = own.start[1:] > own.end[:-1]
    starts, ends = own.start[np.append(True, gap)], own.end[np.append(gap, True)]
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _record_replacements(
    connection: Connection, import_id: int, file: str, covered: dict[int, list[tuple[int, int]]]
) -> None:
    """A table replaces what earlier ones said of its stations, in the times `covered` by each.

    A station of the same name is the same one if it is near, or if it has the same rain, as when
    only its position was corrected. A table that was edited in its file also replaces the stations
    that were taken out of it.
    """
    old, new = _stations.alias(), _stations.alias()
    namesakes = [new.c.import_id == import_id, old.c.import_id < import_id, old.c.key == new.c.key]
    near = [func.abs(old.c[name] - new.c[name]) < SAME_PLACE_DEGREES for name in ("lat", "lon")]
    same = or_(near[0] & near[1], old.c.total_mm == new.c.total_mm)
    overlap = old.c.start < new.c.end, old.c.end > new.c.start
    pairs = connection.execute(select(old.c.id, new.c.id).where(*namesakes, same, *overlap))
    replaced = [(earlier, times) for earlier, own in pairs for times in covered[own]]

    edited = (
        select(old.c.import_id).join_from(old, _imports).where(*namesakes, _imports.c.file == file)
    )
    start = min(times[0][0] for times in covered.values())
    end = max(times[-1][1] for times in covered.values())
    in_file = select(_stations.c.id).where(
        _stations.c.import_id.in_(edited), _stations.c.start < end, _stations.c.end > start
    )
    replaced += [(earlier, (start, end)) for earlier in connection.scalars(in_file)]
    rows = [
        {"import_id": import_id, "station_id": earlier, "start": first, "end": last}
        for earlier, (first, last) in replaced
    ]
    if rows:
        connection.execute(insert(_replaced), rows)
