"""Storing gestures: what one key press answers. A retry doubles nothing."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints
from sqlalchemy import Connection, Row

from curate.web.pages import MAX_ID
from curate.web.pictures import MOST_TILES
from db.store.labels import Label, add_labels
from db.store.pages import (
    gesture_key,
    gesture_labels,
    last_gesture_id,
    lit_candidates,
    undo_gesture,
)

CandidateId = Annotated[int, Field(ge=0, le=MAX_ID)]
Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-z-]{1,40}$")]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")
]


class CandidateAnswer(BaseModel):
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
    answers: list[CandidateAnswer] = Field(default_factory=list, max_length=MOST_TILES)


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
            undo_gesture(connection, gesture.id, gesture.annotator)
        elif not gesture_labels(connection, gesture.id):
            refused += _answer(connection, gesture)
    return refused


def last_gesture(connection: Connection, annotator: str) -> dict[str, Any] | None:
    """The annotator's newest gesture that has not been undone: its `id`, its `candidates` with
    any random pick first, and whether there is such a pick (`sampled`).
    """
    gesture_id = last_gesture_id(connection, annotator)
    if gesture_id is None:
        return None
    rows = sorted(gesture_labels(connection, gesture_id), key=lambda row: not row.sampled)
    candidates = [row.candidate_id for row in rows]
    return {"id": gesture_id, "candidates": candidates, "sampled": rows[0].sampled}


def _answer(connection: Connection, gesture: Gesture) -> list[int]:
    rows = lit_candidates(connection, [one.candidate for one in gesture.answers])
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
                key=gesture_key(gesture.id, one.candidate),
            )
            for one in gesture.answers
            if stamps.get(one.candidate) == one.stamp
        ),
    )
    return [one.candidate for one in gesture.answers if stamps.get(one.candidate) != one.stamp]
