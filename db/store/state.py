"""What a workspace keeps between runs beside frames and labels: small records, and its model."""

from typing import Any

from sqlalchemy import Connection, Row, select
from sqlalchemy.dialects.sqlite import insert

from db import schema


def recall(connection: Connection, key: str) -> Any:
    """The JSON value kept under `key`, or None."""
    return connection.scalar(select(schema.state.c.value).where(schema.state.c.key == key))


def remember(connection: Connection, key: str, value: Any) -> None:
    record = insert(schema.state).values(key=key, value=value)
    connection.execute(record.on_conflict_do_update(["key"], set_={"value": value}))


def current_model(connection: Connection) -> Row[Any] | None:
    """The row of the phantom model whose verdicts count."""
    return connection.execute(select(schema.models).where(schema.models.c.current)).first()


def current_model_id(connection: Connection) -> int | None:
    model = current_model(connection)
    return model.id if model else None
