"""The picture files on record."""

import json
import sys
from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from db import schema
from db.radar.series import Series
from db.store.frames import GOOD
from db.support.parts import SEPARATOR
from db.support.times import DAY, HOUR
from db.support.workers import chunks

IMPORTED = "import"


@dataclass(slots=True)
class FileRecord:
    """An imported or downloaded file as it was last checked. A damaged one may have no time.

    `grid_sha256` names the grid that it decodes to. If the file is damaged later, that and `sha256`
    stay those of the good picture. A `stale` one was decoded by an earlier profile, or not yet.
    `forgotten` is the number of the `forget` that took it out.

    A file of several frames has a record for each, whose `path` is as `db.support.parts` makes it.
    `detail` says what is wrong with a damaged file, and how a good numeric one was read.
    """

    path: str
    size: int
    mtime_ns: int
    sha256: bytes
    series_id: int | None
    time: int | None
    health: str
    detail: str
    source: str
    grid_sha256: bytes | None
    colours: int
    archive: bool
    composite: bool
    stale: bool = False
    forgotten: int | None = None
    id: int = 0

    @property
    def slot(self) -> tuple[int, int] | None:
        """Its series and time."""
        return None if self.series_id is None or self.time is None else (self.series_id, self.time)

    @property
    def quality(self) -> tuple[bool, int, bool]:
        """The site's own picture beats a composite; then more colours; then live beats archive."""
        return not self.composite, self.colours, not self.archive

    @property
    def rank(self) -> tuple[Any, ...]:
        """Of one time's files, the highest is the frame. No two tie, so order never matters."""
        return self.quality, self.sha256, self.health == GOOD, -len(self.path), self.path

    def is_copy_of(self, other: "FileRecord") -> bool:
        """Equal bytes alone prove nothing, as some agencies' dry pictures are all the same."""
        return (self.sha256, self.time) == (other.sha256, other.time) and (
            self.series_id == other.series_id or _name(self.path) == _name(other.path)
        )


def _name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower()


_files = schema.files.c
_RECORDS = select(*(_files[field.name] for field in fields(FileRecord)))
_LIVE = _files.forgotten.is_(None)


def _records(connection: Connection, *conditions: ColumnElement[bool]) -> list[FileRecord]:
    return [FileRecord(*row) for row in connection.execute(_RECORDS.where(*conditions))]


def files_by_id(connection: Connection, ids: Collection[int]) -> dict[int, FileRecord]:
    groups = (_records(connection, _files.id.in_(some)) for some in chunks(list(ids), 10_000))
    return {record.id: record for group in groups for record in group}


def files_by_path(connection: Connection, paths: Collection[str]) -> dict[str, FileRecord]:
    """The records of up to some thousand stored paths, forgotten ones included."""
    between = _files.path.between(min(paths, default=""), max(paths, default=""))
    if not connection.scalar(select(exists().where(between))):  # A new folder, as is usual.
        return {}
    return {record.path: record for record in _records(connection, _files.path.in_(paths))}


def records_of_file(connection: Connection, path: str) -> list[FileRecord]:
    """The record of a stored path, and those of the frames within it, forgotten ones included."""
    within = _files.path.between(path + SEPARATOR, path + SEPARATOR + chr(sys.maxunicode))
    return _records(connection, (_files.path == path) | within)


def import_options(connection: Connection, series: Series) -> list[dict[str, Any]]:
    """Each set of options with which the series' numeric files were imported; none for pictures."""
    if not series.profile.numbers:
        return []
    query = select(_files.detail).where(_files.series_id == series.id, _LIVE).distinct()
    return [json.loads(text or "{}") for text in sorted(connection.scalars(query))]


def at_times(column: ColumnElement[int], times: Collection[int]) -> ColumnElement[bool]:
    """A condition that holds at these times, and perhaps at some between them.

    An import's times lie close together, and a range is far quicker to bind than a long list.
    """
    first, last = min(times), max(times)
    return column.between(first, last) if last - first <= len(times) * HOUR else column.in_(times)


def files_at(connection: Connection, series_id: int, times: Set[int]) -> list[FileRecord]:
    """The series' records of up to some thousand times, forgotten ones included."""
    found = _records(connection, at_times(_files.time, times), _files.series_id == series_id)
    return [record for record in found if record.time in times]


def copies_of(
    connection: Connection, records: Collection[FileRecord]
) -> Iterator[tuple[FileRecord, FileRecord]]:
    """Each of up to some thousand records, with each record of its picture at another path."""
    times = {record.time for record in records if record.time is not None}
    same: dict[tuple[bytes, int | None], list[FileRecord]] = {}
    if times and connection.scalar(select(exists().where(near := at_times(_files.time, times)))):
        hashes = {record.sha256 for record in records}
        for other in _records(connection, near, _files.sha256.in_(hashes)):
            same.setdefault((other.sha256, other.time), []).append(other)
    for record in records if same else ():
        for other in same.get((record.sha256, record.time), ()):
            if other.path != record.path and other.is_copy_of(record):
                yield record, other


def stale_files(connection: Connection) -> list[FileRecord]:
    return _records(connection, _files.stale, _LIVE, _files.series_id.is_not(None))


def file_paths(
    connection: Connection,
    *,
    series: Series | None = None,
    start: int | None = None,
    end: int | None = None,
    forgotten: bool = False,
) -> list[Row[Any]]:
    """`id`, `path` and `forgotten` of the files on record, or else of the forgotten ones."""
    query = select(_files.id, _files.path, _files.forgotten).where(~_LIVE if forgotten else _LIVE)
    if series:
        query = query.where(_files.series_id == series.id)
    if start is not None:
        query = query.where(_files.time >= start)
    if end is not None:
        query = query.where(_files.time <= end)
    return list(connection.execute(query.order_by(_files.time)))


def frame_files(connection: Connection, series: Series, period: range) -> list[FileRecord]:
    """The record of each frame in a period of seconds."""
    frames = schema.frames.c
    in_period = frames.time.between(period.start, period.stop - 1)
    ids = select(frames.file_id).where(frames.series_id == series.id, in_period)
    return _records(connection, _files.id.in_(ids))


def repeated_files(
    connection: Connection, span: tuple[int, int] | None = None
) -> list[list[FileRecord]]:
    """Groups of good files with the same bytes under different times, each in time order.

    With `span`, only files from a day before it to a day after: that covers every time zone.
    """
    wanted = [_LIVE, _files.grid_sha256.is_not(None)]
    if span:
        wanted.append(_files.time.between(span[0] - DAY, span[1] + DAY))
    repeated = select(_files.sha256).where(*wanted).group_by(_files.sha256)
    repeated = repeated.having(func.min(_files.time) < func.max(_files.time))
    groups: dict[bytes, list[FileRecord]] = {}
    found = _records(connection, *wanted, _files.sha256.in_(repeated))
    for record in sorted(found, key=lambda record: (record.time, record.path)):
        groups.setdefault(record.sha256, []).append(record)
    return list(groups.values())
