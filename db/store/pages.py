"""Queries that only the web pages need."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select

from db import schema
from db.radar.series import Series
from db.store.models import current_model_id
from db.store.series import all_series
from db.workspace import Workspace

END_OF_TIME = 2**40

_frames = schema.frames.c
_IDS: Any = bindparam("ids", expanding=True)
_FRAMES = select(_frames.id, _frames.series_id, _frames.time).where(_frames.id.in_(_IDS))
_CANDIDATES = select(schema.candidates).where(schema.candidates.c.id.in_(_IDS))


class ChangeWatcher:
    """Tells cheaply whether the database has changed. One thread may use it at a time.

    Its open connection also speeds up others, as SQLite does extra work when the last closes.
    """

    def __init__(self, workspace: Workspace) -> None:
        stack = ExitStack()
        self._connection, self.close = stack.enter_context(workspace.read()), stack.close
        self._connection.rollback()  # Outside a transaction, each query sees the latest commit.

    def version(self) -> int:
        """A number that changes with each commit."""
        return self._connection.exec_driver_sql("PRAGMA data_version").scalar_one()

    def model_id(self) -> int | None:
        return current_model_id(self._connection)


def locate_frames(connection: Connection, ids: Sequence[int]) -> dict[int, tuple[Series, int]]:
    """The series and time of each of these frames that exists."""
    series = {one.id: one for one in all_series(connection)}
    rows = connection.execute(_FRAMES, {"ids": ids})
    return {frame_id: (series[series_id], time) for frame_id, series_id, time in rows}


def time_before(connection: Connection, series: Series, time: int = END_OF_TIME) -> int | None:
    """The time of the last frame before `time`; by default, of all."""
    query = select(func.max(_frames.time)).where(_frames.series_id == series.id)
    return connection.scalar(query.where(_frames.time < time))


def time_after(connection: Connection, series: Series, time: int = -END_OF_TIME) -> int | None:
    """The time of the first frame after `time`; by default, of all."""
    query = select(func.min(_frames.time)).where(_frames.series_id == series.id)
    return connection.scalar(query.where(_frames.time > time))


def recent_pictures(connection: Connection, series: Series, count: int) -> list[str]:
    """Stored paths of the last `count` frames, keeping only those with the most legend colours."""
    query = select(_frames.path, _frames.colours).where(_frames.series_id == series.id)
    query = query.where(~_frames.composite).order_by(_frames.time.desc()).limit(count)
    rows = connection.execute(query).all()
    fullest = max((row.colours for row in rows), default=0)
    return [row.path for row in rows if row.colours == fullest]


def candidate_rows(connection: Connection, ids: Sequence[int]) -> Sequence[Row[Any]]:
    """The rows of `candidates` with these ids, including any whose labels are all undone."""
    return connection.execute(_CANDIDATES, {"ids": ids}).all()
