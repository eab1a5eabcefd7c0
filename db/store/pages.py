"""What the web pages read and write, beyond what commands need too.

A gesture is one key press or click: it answers one candidate or a run. Its labels have the keys
`page:GESTURE:CANDIDATE`, and those that take it back `undo:GESTURE:CANDIDATE`.
"""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, literal, select

from db import schema
from db.radar.series import Series
from db.store.labels import Label, add_labels, latest_labels

_labels, _frames = schema.labels.c, schema.frames.c
_IDS: Any = bindparam("ids", expanding=True)
_CANDIDATES = select(schema.candidates).where(
    schema.candidates.c.id.in_(_IDS), schema.candidates.c.level > 0
)
_STANDING = latest_labels().where(_labels.candidate_id.in_(_IDS)).order_by(_labels.id)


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


def standing_labels(connection: Connection, candidate_ids: Sequence[int]) -> Sequence[Row[Any]]:
    return connection.execute(_STANDING, {"ids": candidate_ids}).all()


def answered_after(connection: Connection, label_id: int) -> Sequence[int]:
    """The candidates with a person's standing answer that is newer than this label."""
    recent = latest_labels().where(_labels.id > label_id, ~_labels.derived)
    return connection.scalars(recent.with_only_columns(_labels.candidate_id)).all()


def answered_in(connection: Connection, source: str, annotator: str) -> Sequence[int]:
    """The candidates for which this person's standing answer came from `source`."""
    theirs = latest_labels().where(_labels.source == source, _labels.annotator == annotator)
    return connection.scalars(theirs.with_only_columns(_labels.candidate_id)).all()


def gesture_key(gesture_id: str, candidate_id: int) -> str:
    return f"page:{gesture_id}:{candidate_id}"


def gesture_labels(connection: Connection, gesture_id: str) -> Sequence[Row[Any]]:
    its = _labels.key.between(f"page:{gesture_id}:", f"page:{gesture_id};")
    return connection.execute(select(schema.labels).where(its).order_by(_labels.id)).all()


def last_gesture_id(connection: Connection, annotator: str) -> str | None:
    """The annotator's newest gesture that has not been undone."""
    undo = schema.labels.alias("undo")
    undone = exists().where(undo.c.key == literal("undo") + func.substr(_labels.key, 5))
    query = select(_labels.key).where(_labels.annotator == annotator, ~undone)
    query = query.where(func.substr(_labels.key, 1, 5) == "page:")
    key = connection.scalar(query.order_by(_labels.id.desc()).limit(1))
    return key and key.split(":")[1]


def undo_gesture(connection: Connection, gesture_id: str, annotator: str) -> None:
    """Give each candidate the answer that it would have without the gesture."""
    restored = []
    for label in gesture_labels(connection, gesture_id):
        if label.annotator != annotator:
            continue
        key = f"undo:{gesture_id}:{label.candidate_id}"
        query = select(schema.labels).where(_labels.candidate_id == label.candidate_id)
        query = query.where(~_labels.derived, _labels.annotator == annotator)
        history = connection.execute(query.order_by(_labels.id)).all()
        undos = {key, *(row.key for row in history if (row.key or "").startswith("undo:"))}
        void = undos | {"page" + one[4:] for one in undos}
        before = next((row for row in reversed(history) if row.key not in void), None)
        like = before or label
        restored.append(
            Label(
                label.candidate_id,
                before.answer if before else "withdrawn",
                annotator,
                like.source,
                in_run=like.in_run,
                sampled=like.sampled,
                key=key,
            )
        )
    add_labels(connection, restored)
