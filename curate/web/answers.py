"""Storing what annotators do on the page, so that a retry doubles nothing and all can be undone.

A gesture is one key press: it answers one candidate or a run. Its labels have the keys
`page:GESTURE:CANDIDATE`, and those that take it back `undo:GESTURE:CANDIDATE`.
"""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints
from sqlalchemy import Connection, Row, exists, func, literal, select

from curate.web.common import MAX_ID
from curate.web.pictures import MOST_TILES
from db import schema
from db.store.labels import Label, add_labels

CandidateId = Annotated[int, Field(ge=0, le=MAX_ID)]
Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-z-]{1,40}$")]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")
]


class Answer(BaseModel):
    """`stamp` identifies the echo that was on screen."""

    candidate: CandidateId
    stamp: int
    answer: Literal["y", "n", "unsure"]
    sampled: bool = False


class Gesture(BaseModel):
    """With `undo`, the taking back of the gesture `id`."""

    id: Token
    annotator: Name
    source: Literal["page", "review"] = "page"
    in_run: bool = False
    undo: bool = False
    answers: list[Answer] = Field(default_factory=list, max_length=MOST_TILES)


def stamp(candidate: Row[Any]) -> int:
    """A check number of a row of `candidates`. It changes if a better frame changes the echo."""
    where = f"{candidate.frame_id},{candidate.row},{candidate.col},"
    return zlib.crc32(where.encode() + candidate.pixels)


def store(connection: Connection, gestures: Sequence[Gesture]) -> list[int]:
    """Store the gestures in order. Returns the candidates whose echo is no longer the one shown:
    those get no label, and so come round again.
    """
    refused = []
    for gesture in gestures:
        if gesture.undo:
            _undo(connection, gesture)
        elif not _labels_of(connection, gesture.id):
            refused += _answer(connection, gesture)
    return refused


def last_gesture(connection: Connection, annotator: str) -> dict[str, Any] | None:
    """The annotator's newest gesture that has not been undone: its `id`, its `candidates` with
    any random pick first, and whether there is such a pick (`sampled`).
    """
    labels, undo = schema.labels, schema.labels.alias("undo")
    undone = exists().where(undo.c.key == literal("undo") + func.substr(labels.c.key, 5))
    query = select(labels.c.key).where(labels.c.annotator == annotator, ~undone)
    query = query.where(func.substr(labels.c.key, 1, 5) == "page:")
    key = connection.scalar(query.order_by(labels.c.id.desc()).limit(1))
    if key is None:
        return None
    gesture_id = key.split(":")[1]
    rows = sorted(_labels_of(connection, gesture_id), key=lambda row: not row.sampled)
    candidates = [row.candidate_id for row in rows]
    return {"id": gesture_id, "candidates": candidates, "sampled": rows[0].sampled}


def _answer(connection: Connection, gesture: Gesture) -> list[int]:
    table, ids = schema.candidates, [one.candidate for one in gesture.answers]
    rows = connection.execute(select(table).where(table.c.id.in_(ids), table.c.level > 0))
    stamps = {row.id: stamp(row) for row in rows}
    add_labels(
        connection,
        (
            Label(
                one.candidate,
                one.answer,
                gesture.annotator,
                gesture.source,
                in_run=gesture.in_run,
                sampled=one.sampled,
                key=f"page:{gesture.id}:{one.candidate}",
            )
            for one in gesture.answers
            if stamps.get(one.candidate) == one.stamp
        ),
    )
    return [one.candidate for one in gesture.answers if stamps.get(one.candidate) != one.stamp]


def _undo(connection: Connection, gesture: Gesture) -> None:
    """Give each candidate the answer that it would have without the gesture."""
    table, restored = schema.labels, []
    for label in _labels_of(connection, gesture.id):
        if label.annotator != gesture.annotator:
            continue
        key = f"undo:{gesture.id}:{label.candidate_id}"
        query = select(table).where(table.c.candidate_id == label.candidate_id, ~table.c.derived)
        query = query.where(table.c.annotator == label.annotator).order_by(table.c.id)
        history = connection.execute(query).all()
        undos = {key, *(row.key for row in history if (row.key or "").startswith("undo:"))}
        void = undos | {"page" + one[4:] for one in undos}
        before = next((row for row in reversed(history) if row.key not in void), None)
        like = before or label
        restored.append(
            Label(
                label.candidate_id,
                before.answer if before else "withdrawn",
                label.annotator,
                like.source,
                in_run=like.in_run,
                sampled=like.sampled,
                key=key,
            )
        )
    add_labels(connection, restored)


def _labels_of(connection: Connection, gesture_id: str) -> Sequence[Row[Any]]:
    table = schema.labels
    its = table.c.key.between(f"page:{gesture_id}:", f"page:{gesture_id};")
    return connection.execute(select(table).where(its).order_by(table.c.id)).all()
