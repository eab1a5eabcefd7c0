"""Which frames a series has, and which it lacks."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, bindparam, exists, select

from db import schema
from db.radar.cadence import Times, cadences, long_gaps, missing_times
from db.radar.series import Series

GOOD = "good"


@dataclass(frozen=True)
class Frames:
    """Good frames of one series in time order, as parallel arrays. `sha256` is (n, 32)."""

    id: NDArray[np.int64]
    time: Times
    sha256: NDArray[np.uint8]
    archive: NDArray[np.bool_]
    composite: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))


def good_frames(
    connection: Connection, series: Series, *, start: int | None = None, end: int | None = None
) -> Frames:
    """The frames from `start` to `end` seconds, both included."""
    table = schema.frames
    query = select(table.c.id, table.c.time, table.c.sha256, table.c.archive, table.c.composite)
    query = query.where(table.c.series_id == series.id).order_by(table.c.time)
    if start is not None:
        query = query.where(table.c.time >= int(start))
    if end is not None:
        query = query.where(table.c.time <= int(end))
    rows = connection.execute(query).all()
    ids, times, hashes, archive, composite = zip(*rows, strict=True) if rows else [()] * 5
    return Frames(
        np.array(ids, np.int64),
        np.array(times, np.int64),
        np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, 32),
        np.array(archive, bool),
        np.array(composite, bool),
    )


class FrameRow(NamedTuple):
    id: int
    time: int
    sha256: bytes
    composite: bool


_BETWEEN = (
    select(*(schema.frames.c[name] for name in FrameRow._fields))
    .where(schema.frames.c.series_id == bindparam("series"))
    .where(schema.frames.c.time.between(bindparam("start"), bindparam("end")))
    .order_by(schema.frames.c.time)
)


def frames_between(connection: Connection, series: Series, start: int, end: int) -> list[FrameRow]:
    """The few frames from `start` to `end` seconds, both included, one by one."""
    rows = connection.execute(_BETWEEN, {"series": series.id, "start": start, "end": end})
    return list(map(FrameRow._make, rows))


def frame_times(connection: Connection, series: Series) -> Times:
    """The sorted times of the good frames; several times quicker than `good_frames`."""
    table = schema.frames
    query = select(table.c.time).where(table.c.series_id == series.id).order_by(table.c.time)
    return np.array(connection.scalars(query).all(), np.int64)


def damaged_files(connection: Connection, series: Series | None) -> list[Row[Any]]:
    """Rows of `files` that are not good, at times with no good frame. None: those of no series."""
    files, frames = schema.files, schema.frames
    covered = exists().where(frames.c.series_id == files.c.series_id, frames.c.time == files.c.time)
    query = select(files).where(
        (files.c.health < GOOD) | (files.c.health > GOOD),  # Unlike !=, this uses the index.
        files.c.series_id == (series.id if series else None),
        ~covered,
    )
    return list(connection.execute(query.order_by(files.c.time, files.c.path)))


@dataclass(frozen=True)
class Coverage:
    """The times of a series by their state. `cadence` holds after each of `known`."""

    good: Times
    damaged: Times
    missing: Times
    long_gaps: list[tuple[int, int]]
    known: Times
    cadence: Times


def coverage(connection: Connection, series: Series) -> Coverage:
    """`known` are the good and damaged times. `missing` leaves out gaps of over seven days."""
    good = frame_times(connection, series)
    damaged = np.unique(np.array([row.time for row in damaged_files(connection, series)], np.int64))
    known = np.sort(np.concatenate([good, damaged]))
    cadence = cadences(known, usual_minutes=series.profile.cadence_minutes)
    return Coverage(good, damaged, missing_times(known, cadence), long_gaps(known), known, cadence)
