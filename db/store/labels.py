"""Labels: answers for candidates. They are only ever added."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, bindparam, exists, select
from sqlalchemy.dialects.sqlite import insert

from db import schema

Answer = Literal["y", "n", "unsure", "withdrawn"]


@dataclass(frozen=True)
class Label:
    """`y` is phantom, `n` real rain; `withdrawn` takes back the annotator's earlier answer.

    `source` is where it came in, such as `page` or `file`. `sampled` marks a candidate that was
    offered at random. A label whose `key` is already stored is not stored again.
    """

    candidate_id: int
    answer: Answer
    annotator: str
    source: str
    derived: bool = False
    given_at: float | None = None
    in_run: bool = False
    sampled: bool = False
    key: str | None = None


def add_labels(connection: Connection, labels: Iterable[Label]) -> int:
    """Append labels, each with the echo that it answers for. Returns how many were new."""
    now, candidates = time.time(), schema.candidates
    rows = [
        {**vars(label), "given_at": label.given_at or now, "candidate": label.candidate_id}
        for label in labels
    ]
    if not rows:
        return 0
    echo = select(candidates.c.pixels).where(candidates.c.id == bindparam("candidate"))
    statement = insert(schema.labels).values(pixels=echo.scalar_subquery())
    return connection.execute(statement.on_conflict_do_nothing(["key"]), rows).rowcount


def latest_labels() -> Select[Any]:
    """Rows of `labels` that stand: for a candidate, each person's last and the last derived one."""
    labels, later = schema.labels, schema.labels.alias("later")
    superseded = exists().where(
        later.c.candidate_id == labels.c.candidate_id,
        later.c.derived == labels.c.derived,
        labels.c.derived | (later.c.annotator == labels.c.annotator),
        later.c.id > labels.c.id,
    )
    return select(labels).where(~superseded, labels.c.answer != "withdrawn")
