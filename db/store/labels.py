"""Labels: answers for candidates. They are only ever added."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sqlalchemy import Connection, Select, bindparam, exists, select
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.store.candidates import Scope
from db.store.columns import Columns
from db.support.arrays import Array, Bools, Floats, Ints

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


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Columns):
    """Stored labels as parallel arrays. One that is `changed` was given for another echo."""

    id: Ints
    candidate_id: Ints
    answer: Array
    annotator: Array
    derived: Bools
    source: Array
    given_at: Floats
    in_run: Bools
    sampled: Bools
    changed: Bools

    @property
    def voter(self) -> Ints:
        """A number for each person, and -1 for derived labels, which have one voice together."""
        numbers = {name: number for number, name in enumerate(set(self.annotator))}
        return np.where(self.derived, -1, np.fromiter(map(numbers.get, self.annotator), np.int64))

    def latest(self) -> "Labels":
        """Each voter's last label for each candidate."""
        voter = self.voter
        order = np.lexsort((self.id, voter, self.candidate_id))
        last = np.ones(len(self), bool)
        last[:-1] = (np.diff(self.candidate_id[order]) != 0) | (np.diff(voter[order]) != 0)
        return self[order[last]]

    def standing(self) -> "Labels":
        latest = self.latest()
        return latest[latest.answer != "withdrawn"]


def read_labels(connection: Connection, scope: Scope) -> Labels:
    """Every label of these candidates, superseded ones included."""
    labels, candidates = schema.labels, schema.candidates
    changed = (labels.c.pixels != candidates.c.pixels).label("changed")
    query = select(
        *(labels.c[name] for name in Labels.__annotations__ if name in labels.c), changed
    )
    return Labels(**scope.read(connection, query.join_from(labels, candidates).join(schema.frames)))


def count_labels(connection: Connection) -> int:
    """How many labels stand."""
    return len(read_labels(connection, Scope()).standing())
