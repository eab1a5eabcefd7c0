"""What the web pages read, beyond what commands need too."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from db import schema
from db.radar.series import Series

_frames = schema.frames.c
_IDS: Any = bindparam("ids", expanding=True)
_CANDIDATES = select(schema.candidates).where(
    schema.candidates.c.id.in_(_IDS), schema.candidates.c.level > 0
)


class ChangeWatcher:
    """Tells cheaply whether the database has changed. One thread may use it at a time.

    Staying open also spares every other connection the work of being the last to close.
    """

    def __init__(self, database: Path) -> None:
        self._connection = sqlite3.connect(database, check_same_thread=False)
        self.close = self._connection.close

    def version(self) -> int:
        """A number that changes with each commit."""
        return self._ask("PRAGMA data_version")

    def model_id(self) -> int | None:
        return self._ask("SELECT max(id) FROM models WHERE current")

    def _ask(self, question: str) -> int:
        return self._connection.execute(question).fetchall()[0][0]


def series_ids(connection: Connection, frame_ids: Sequence[int]) -> list[int]:
    """The series of each of these frames that exists."""
    return list(connection.scalars(select(_frames.series_id).where(_frames.id.in_(frame_ids))))


def recent_pictures(connection: Connection, series: Series, count: int) -> list[str]:
    """Stored paths of those of the last `count` frames that have the fullest legend."""
    query = select(_frames.path, _frames.colours).where(_frames.series_id == series.id)
    query = query.where(~_frames.composite).order_by(_frames.time.desc()).limit(count)
    rows = connection.execute(query).all()
    fullest = max((row.colours for row in rows), default=0)
    return [row.path for row in rows if row.colours == fullest]


def lit_candidates(connection: Connection, ids: Sequence[int]) -> Sequence[Row[Any]]:
    """Rows of `candidates`, without those whose echo has gone."""
    return connection.execute(_CANDIDATES, {"ids": ids}).all()
