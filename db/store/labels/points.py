"""Labels for single candidates. They are only ever added."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from db import schema
from db.store.candidates import Scope
from db.store.columns import Columns
from db.store.labels.history import Names, is_live, name_key, new_batch
from db.support.arrays import Array, Bools, Floats, Ints

Answer = Literal["y", "n", "unsure", "withdrawn"]

# The source of answers that were given with everyone else's in view.
REVIEW = "review"
# The voter of all derived labels, which have one voice together.
RULE = -1


@dataclass(frozen=True)
class Label:
    """`y` is phantom, `n` real rain; `withdrawn` takes back the annotator's earlier answer.

    `source` is where it came in, such as `page` or `file`. `sampled` marks a candidate that was
    offered at random. A label whose `key` is already stored is not stored again.

    A label follows its picture's file. `file_id` and `pixels` are by default those of the
    candidate's frame. One that was derived from a twin rests on that file as well.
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
    file_id: int | None = None
    pixels: bytes | None = None
    twin_file_id: int | None = None


# The parameters are a label's fields, its batch and the time. SQLAlchemy would take as long to
# prepare them as SQLite takes to store them.
_ADD = """
    INSERT INTO labels (candidate_id, answer, annotator, source, derived, given_at, in_run, sampled,
                        key, file_id, pixels, twin_file_id, batch_id)
    VALUES (
        ?1, ?2, ?3, ?4, ?5,
        coalesce(?6, (SELECT max(?14, max(given_at)) FROM labels WHERE candidate_id = ?1), ?14),
        ?7, ?8, ?9, ?10, coalesce(?11, (SELECT pixels FROM candidates WHERE id = ?1)), ?12, ?13
    )
    ON CONFLICT (key) DO NOTHING
"""


def add_labels(connection: Connection, labels: Iterable[Label], batch: int | None = None) -> int:
    """Append labels to a batch, by default a new one. Returns how many were new.

    A label with no `given_at` is the newest of its candidate, even if the clock says otherwise.
    """
    if not (labels := list(labels)):
        return 0
    batch, now = batch or new_batch(connection, labels[0].source, {}), time.time()
    rows = [(*vars(label).values(), batch, now) for label in labels]
    return connection.exec_driver_sql(_ADD, rows).rowcount


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Columns):
    """Stored labels as parallel arrays, under their annotators' present names.

    One that is `changed` was given for another echo. One that is `by_region` is what a region says
    of the candidate, and has that region's id. `batch_id` is 0 for labels older than batches.
    """

    id: Ints
    candidate_id: Ints
    batch_id: Ints
    answer: Array
    annotator: Array
    derived: Bools
    source: Array
    given_at: Floats
    in_run: Bools
    sampled: Bools
    changed: Bools
    by_region: Bools

    @property
    def voter(self) -> Ints:
        return voter_numbers(self.annotator, self.derived)

    def latest(self) -> Self:
        """Each voter's newest label for each candidate. One given singly ranks above regions."""
        voter = self.voter
        singly = self.by_region.any() & ~self.by_region & ~self.in_run
        order = np.lexsort((self.id, self.given_at, singly, voter, self.candidate_id))
        last = np.ones(len(self), bool)
        last[:-1] = (np.diff(self.candidate_id[order]) != 0) | (np.diff(voter[order]) != 0)
        return self[order[last]]

    def standing(self) -> Self:
        latest = self.latest()
        return latest[latest.answer != "withdrawn"]


def voter_numbers(annotators: Array, derived: Bools) -> Ints:
    """A number for each person, in the order of their names, and RULE for derived labels."""
    keys = {name: name_key(name) for name in set(annotators)}
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
    numbers = {name: ranks[key] for name, key in keys.items()}
    return np.where(derived, RULE, np.fromiter(map(numbers.get, annotators), np.int64))


def keyed_labels(connection: Connection, prefix: str) -> Sequence[Row[Any]]:
    """The rows whose key starts so, oldest first, undone ones included: see their `live`."""
    table = schema.labels
    query = select(table, is_live(table).label("live")).order_by(table.c.id)
    return connection.execute(query.where(table.c.key.between(prefix, f"{prefix}~"))).all()


def in_sight() -> ColumnElement[bool]:
    """The condition that a candidate is wanted for itself, or has a label that is not undone."""
    labels, candidates = schema.labels.alias("own"), schema.candidates.c
    return ~candidates.for_label | exists().where(
        labels.c.candidate_id == candidates.id, is_live(labels)
    )


def read_places(connection: Connection, scope: Scope) -> dict[str, Array]:
    """The `id`, `frame_id`, `row`, `col` and `size` of the candidates in sight, echo or none."""
    table = schema.candidates
    query = select(*table.c["id", "frame_id", "row", "col", "size"]).join_from(table, schema.frames)
    return scope.read(connection, query.where(in_sight()))


def read_labels(
    connection: Connection, scope: Scope, *, derived: bool | None = None, after: int | None = None
) -> Labels:
    """These candidates' labels, oldest first: all that are not undone, superseded ones included.

    `derived` picks one kind, and `after` the batches that follow that one.
    """
    table, candidates = schema.labels, schema.candidates
    query = (
        select(*table.c["id", "candidate_id", "answer", "annotator", "derived", "source"])
        .add_columns(*table.c["given_at", "in_run", "sampled"])
        .add_columns(func.coalesce(table.c.batch_id, 0).label("batch_id"))
        .add_columns((table.c.pixels != candidates.c.pixels).label("changed"))
        .join_from(table, candidates)
        .join_from(candidates, schema.frames)
        .where(is_live(table))
    )
    if derived is not None:
        query = query.where(table.c.derived == derived)
    if after is not None:
        query = query.where(table.c.batch_id > after)
    found = scope.read(connection, query)
    order = np.lexsort((found["id"], found["given_at"]))
    found = {name: found.pop(name)[order] for name in list(found)}
    found["annotator"] = Names(connection).of_all(found["annotator"], found["batch_id"])
    return Labels(**found, by_region=np.zeros(len(order), bool))
