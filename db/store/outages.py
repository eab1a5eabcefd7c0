"""What downloads learnt of the frames that a series lacks: outages, and failures."""

import time as clock
from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.series import Series
from db.store.state import recall, remember


def outages(connection: Connection, series: Series) -> defaultdict[str, set[int]]:
    """By source, the times that it was asked for and did not have."""
    table, found = schema.outages, defaultdict(set)
    query = select(table.c.source, table.c.time).where(table.c.series_id == series.id)
    for source, time in connection.execute(query):
        found[source].add(time)
    return found


def add_outages(
    connection: Connection, series: Series, absent: Collection[tuple[int, str]]
) -> None:
    """`absent` are pairs of a time and a source."""
    known = {"series_id": series.id, "asked_at": int(clock.time())}
    if rows := [{**known, "time": time, "source": source} for time, source in absent]:
        connection.execute(insert(schema.outages).on_conflict_do_nothing(), rows)


def end_outages(connection: Connection, series: Series, times: Collection[int]) -> None:
    table = schema.outages
    connection.execute(delete(table).where(table.c.series_id == series.id, table.c.time.in_(times)))


def failed_times(connection: Connection, series: Series) -> set[int]:
    """Times that earlier runs asked for and got no usable answer about."""
    return set(recall(connection, _failed_key(series)) or ())


def save_failed_times(connection: Connection, series: Series, times: Collection[int]) -> None:
    remember(connection, _failed_key(series), sorted(times))


def _failed_key(series: Series) -> str:
    return f"fetch/failed/{series.name}"
