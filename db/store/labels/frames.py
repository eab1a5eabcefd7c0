"""Looking frames up by id or by time, with the paths by which label files name them."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, select

from db import schema
from db.store.columns import Ids, read_columns


class NamedFrame(NamedTuple):
    id: int
    series_id: int
    time: int
    path: str
    file_id: int


def named_frames(
    connection: Connection, *, ids: Ids | None = None, times: Ids = ()
) -> Iterator[NamedFrame]:
    """The frames with these `ids`, or else those of any series at these `times`."""
    table = schema.frames
    query = select(*(table.c[name] for name in NamedFrame._fields))
    # This always holds, but lets SQLite search its index on series and time.
    query = query.where(table.c.series_id.in_(select(schema.series.c.id)))
    among = (table.c.time, times) if ids is None else (table.c.id, ids)
    columns = read_columns(connection, query, among=among).values()
    return map(NamedFrame._make, zip(*(column.tolist() for column in columns), strict=True))
