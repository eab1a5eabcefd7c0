"""Queries that look for damage in a database."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, and_, exists, func, select
from sqlalchemy.exc import DatabaseError

from db import schema
from db.radar.places import Place
from db.radar.series import Series
from db.store.files.records import FileRecord, files_by_id

DATABASE_ERRORS = (sqlite3.DatabaseError, DatabaseError)

_frames, _files = schema.frames.c, schema.files.c


class StoredFrame(NamedTuple):
    """All that is stored of a frame. `echoes` are its candidates' pixels."""

    id: int
    time: int
    path: str
    sha256: bytes
    composite: bool
    packed: bytes | None
    echoes: dict[Place, bytes]


def database_faults(connection: Connection) -> Iterator[tuple[str, str]]:
    """What SQLite finds wrong, as pairs of the thing and the cause."""
    for verdict in connection.exec_driver_sql("PRAGMA integrity_check(10)").scalars():
        if verdict != "ok":
            yield "curate.db", verdict
    for table, row, parent, _ in connection.exec_driver_sql("PRAGMA foreign_key_check"):
        yield f"row {row} of {table}", f"its row in {parent} is gone"


def stored_frames(connection: Connection, ids: Sequence[int]) -> list[StoredFrame]:
    candidates = schema.candidates.c
    places = select(candidates.frame_id, candidates.pixels, *(candidates[n] for n in Place._fields))
    echoes: dict[int, dict[Place, bytes]] = defaultdict(dict)
    for frame_id, pixels, *place in connection.execute(places.where(candidates.frame_id.in_(ids))):
        echoes[frame_id][Place(*place)] = pixels
    query = select(*(_frames[name] for name in StoredFrame._fields[:5]), schema.grids.c.data)
    query = query.outerjoin_from(schema.frames, schema.grids).where(_frames.id.in_(ids))
    return [StoredFrame._make((*row, echoes[row[0]])) for row in connection.execute(query)]


def file_of_frame(connection: Connection, frame_id: int) -> FileRecord | None:
    file_id = connection.scalar(select(_frames.file_id).where(_frames.id == frame_id)) or 0
    return files_by_id(connection, [file_id]).get(file_id)


def misplaced_frames(connection: Connection) -> list[tuple[int, int]]:
    """The series ids and times whose frames do not follow from the files on record."""
    same_slot = and_(_files.time == _frames.time, _files.series_id == _frames.series_id)
    is_picture = and_(_files.forgotten.is_(None), _files.grid_sha256.is_not(None))
    its_own = exists().where(_files.id == _frames.file_id, same_slot, is_picture)
    orphans = select(_frames.series_id, _frames.time).where(~its_own)
    unused = select(_files.series_id, _files.time).where(is_picture, ~exists().where(same_slot))
    return [(series_id, time) for series_id, time in connection.execute(orphans.union(unused))]


def rival_pictures(connection: Connection) -> list[tuple[str, str]]:
    """Pairs of paths, the frame's first, of different pictures of one time and equal quality."""
    alike = (
        _files[name] == _frames[name]
        for name in ("series_id", "time", "colours", "archive", "composite")
    )
    query = select(_frames.path, _files.path).join_from(schema.files, schema.frames, and_(*alike))
    query = query.where(_files.forgotten.is_(None), _files.grid_sha256 != _frames.grid_sha256)
    return [(kept, other) for kept, other in connection.execute(query.order_by(_files.time))]


def stale_frames(connection: Connection, series: Series) -> list[str]:
    """The paths of the frames that have the grid of an earlier profile."""
    same_slot = and_(_frames.series_id == _files.series_id, _frames.time == _files.time)
    is_frame = exists().where(same_slot, _frames.file_id == _files.id)
    query = select(_files.path).where(_files.series_id == series.id, _files.stale, is_frame)
    return list(connection.scalars(query))


def count_stored_labels(connection: Connection) -> int:
    """Superseded and undone ones included."""
    return connection.execute(select(func.count(schema.labels.c.id))).scalar_one()
