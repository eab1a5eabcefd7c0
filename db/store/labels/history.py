"""Batches: each import, pull, autolabel run, key press, rename and undo, in order.

Labels are never changed. Reading skips those of undone batches and applies the renames, so undoing
a mistake leaves exactly what there would be without it.
"""

import math
import time
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.support.arrays import Array, Ints

IMPORT, PULL, AUTOLABEL, RENAME, UNDO = "import", "pull", "autolabel", "rename", "undo"
PAGE_UNDO = "page undo"
# Label Studio tells us only a user's number. Their name as an annotator is this plus the number.
STUDIO_USER = "studio-"

_BATCHES = schema.label_batches


class Batch(NamedTuple):
    id: int
    kind: str
    key: str | None
    annotator: str | None
    created_at: float
    undone: bool
    details: dict[str, Any]


def new_batch(
    connection: Connection,
    kind: str,
    details: dict[str, Any],
    *,
    key: str | None = None,
    annotator: str | None = None,
) -> int:
    values = {"kind": kind, "key": key, "annotator": annotator, "details": details}
    statement = insert(_BATCHES).values(**values, created_at=time.time(), undone=False)
    return connection.execute(statement.returning(_BATCHES.c.id)).scalar_one()


def find_batch(connection: Connection, key: str) -> Batch | None:
    row = connection.execute(select(_BATCHES).where(_BATCHES.c.key == key)).first()
    return Batch(*row) if row else None


def read_batches(connection: Connection, kinds: Iterable[str]) -> list[Batch]:
    """The batches of these kinds, oldest first, undone ones included."""
    query = select(_BATCHES).where(_BATCHES.c.kind.in_(kinds)).order_by(_BATCHES.c.id)
    return [Batch(*row) for row in connection.execute(query)]


def latest_batch(connection: Connection, kind: str, annotator: str) -> Batch | None:
    """The annotator's newest batch of this kind that is not undone."""
    names = Names(connection)
    query = select(_BATCHES).where(_BATCHES.c.kind == kind, ~_BATCHES.c.undone)
    with connection.execute(query.order_by(_BATCHES.c.id.desc())) as rows:
        own = (row for row in rows if same_name(names.now(row.annotator or "", row.id), annotator))
        return next((Batch(*row) for row in own), None)


def set_undone(
    connection: Connection, batch_id: int, undone: bool, *, kind: str = PAGE_UNDO
) -> None:
    """Undo a batch, or restore it. A change is itself recorded, as a new batch of this `kind`."""
    change = update(_BATCHES).where(_BATCHES.c.id == batch_id, _BATCHES.c.undone != undone)
    if connection.execute(change.values(undone=undone)).rowcount:
        new_batch(connection, kind, {"batch": batch_id, "undone": undone})


def revision(connection: Connection) -> int:
    """The id of the newest batch. It grows with every answer, undo and rename."""
    return connection.scalar(select(func.max(_BATCHES.c.id))) or 0


def is_live() -> ColumnElement[bool]:
    """The condition that a row of `labels` has not been undone."""
    return ~exists().where(_BATCHES.c.id == schema.labels.c.batch_id, _BATCHES.c.undone)


def batch_size(connection: Connection, batch_id: int) -> int:
    """How many labels a batch holds."""
    return connection.scalar(select(func.count()).where(schema.labels.c.batch_id == batch_id)) or 0


@lru_cache(1024)
def name_key(name: str) -> str:
    """A name in a form that ignores letter case, spacing and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def same_name(one: str, other: str) -> bool:
    return name_key(one) == name_key(other)


class Names:
    """What annotators are called now.

    A rename applies only to earlier batches, since someone else may take the old name afterwards.
    No one else can take a Label Studio user's number, so their rename applies to later pulls too.
    """

    def __init__(self, connection: Connection) -> None:
        self._renames = [one for one in read_batches(connection, [RENAME]) if not one.undone]

    def now(self, given: str, batch_id: float = math.inf) -> str:
        """The present name of whoever was called `given` in that batch, or in one stored now."""
        since = 0 if given.startswith(STUDIO_USER) else batch_id
        for rename in self._renames:
            if since < rename.id and same_name(given, rename.details["old"]):
                given = rename.details["new"]
        return given

    def of_all(self, given: Array, batch_ids: Ints) -> Array:
        """The present name for each label. A name that is spelt in several ways gets the first."""
        renames = [rename.id for rename in self._renames]
        since = np.array([0, *renames])[np.searchsorted(renames, batch_ids)]
        spellings: dict[str, str] = {}

        @cache
        def spelt(name: str, batch_id: int) -> str:
            name = self.now(name, batch_id)
            return spellings.setdefault(name_key(name), name)

        return np.fromiter(map(spelt, given, since.tolist()), object, len(given))
