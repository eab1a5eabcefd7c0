"""The rows of a query as arrays, one for each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select

from db.support.arrays import Array, Ints
from db.support.workers import chunks

ROWS_AT_A_TIME = 10_000

Ids = Sequence[int] | Ints

_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}


@dataclass(frozen=True, eq=False)
class Columns:
    """A dataclass of parallel arrays. Indexing it picks the same rows of each."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, which: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows>"

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """These columns row by row, as plain Python values."""
        return zip(*(getattr(self, name).tolist() for name in names), strict=True)

    def joined(self, *others: Self) -> Self:
        names, parts = [field.name for field in fields(self)], (self, *others)
        return type(self)(
            *(np.concatenate([getattr(one, name) for one in parts]) for name in names)
        )


def read_columns(
    connection: Connection,
    query: Select[Any],
    *,
    among: tuple[ColumnElement[int], Ids] | None = None,
) -> dict[str, Array]:
    """Each column by its name. Text and bytes are objects, and a NULL float is NaN.

    `among` keeps the rows in which a column has one of any number of values.
    """
    queries = [query]
    if among:
        column, values = among[0], np.unique(np.asarray(among[1], np.int64))
        if len(values) > ROWS_AT_A_TIME and np.ptp(values) < 4 * len(values):
            # Naming a value costs more than reading a few rows too many.
            span = query.where(column.between(*values[[0, -1]].tolist()))
            found = read_columns(connection, span.add_columns(column.label("among")))
            wanted = np.isin(found.pop("among"), values)
            return {name: one[wanted] for name, one in found.items()}
        queries = [
            query.where(column.in_(some)) for some in chunks(values.tolist(), ROWS_AT_A_TIME)
        ]
    kinds = {name: column.type.python_type for name, column in query.selected_columns.items()}
    dtype = np.dtype([(name, _DTYPES.get(kind, object)) for name, kind in kinds.items()])
    parts, texts = [np.empty(0, dtype)], dict[str, str]()
    for one in queries:
        with connection.execute(one) as result:
            # The driver's plain tuples fill an array several times faster than SQLAlchemy's rows.
            while rows := result.cursor.fetchmany(ROWS_AT_A_TIME):
                parts.append(part := np.array(rows, dtype))
                for name in (name for name, kind in kinds.items() if kind is str):
                    part[name] = list(map(texts.setdefault, part[name], part[name]))  # One copy.
    return {name: np.concatenate([part[name] for part in parts]) for name in kinds}


def positions(ids: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted` is in `ids`, which has no id twice; -1 if it is not there."""
    if not len(ids):
        return np.full(len(wanted), -1)
    order = np.argsort(ids)
    found = order[np.searchsorted(ids[order], wanted).clip(max=len(ids) - 1)]
    return np.where(ids[found] == wanted, found, -1)
