"""Small records that commands keep between runs."""

from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.dialects.sqlite import insert

from db import schema


def recall(connection: Connection, key: str) -> Any:
    """The JSON value kept under `key`, or None."""
    return connection.scalar(select(schema.state.c.value).where(schema.state.c.key == key))


def remember(connection: Connection, key: str, value: Any) -> None:
    record = insert(schema.state).values(key=key, value=value)
    connection.execute(record.on_conflict_do_update(["key"], set_={"value": value}))
