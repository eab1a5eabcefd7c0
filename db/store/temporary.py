"""Frames that were fetched only for a forecast, and are deleted once they are old."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, delete, select

from db import schema
from db.radar.series import Series
from db.store.files.placement import record_files
from db.store.files.records import IMPORTED, FileRecord, files_at
from db.store.frames import Frames, good_frames
from db.store.state import recall, remember


def temporary_times(connection: Connection, series: Series) -> set[int]:
    return set(recall(connection, _key(series)) or ())


def save_temporary_times(connection: Connection, series: Series, times: Collection[int]) -> None:
    remember(connection, _key(series), sorted(times))


def delete_temporary(
    connection: Connection, series: Series, before: float
) -> tuple[list[FileRecord], Frames] | None:
    """Delete the temporary frames from `before` back. Returns them and the records of their files.

    A frame stays for good if an answer rests on it, if the user has imported a picture of its time,
    or if it is forgotten, so that the `forget` can still be undone. The newest stays for now,
    because a series with no frame is no longer listed, and neither are its site's targets.
    """
    times = temporary_times(connection, series)
    old = {time for time in times if time <= before} - {max(times, default=0)}
    if not old:
        return None
    save_temporary_times(connection, series, times - old)
    records = files_at(connection, series.id, old)
    answered = _answered(connection, [record.id for record in records])
    kept = {r.time for r in records if r.id in answered or r.source == IMPORTED or r.forgotten}
    records = [record for record in records if record.time not in kept]
    frames = good_frames(connection, series, start=min(old), end=max(old))

    # A record with no grid gives no frame, so this deletes the frames and their candidates.
    record_files(connection, [replace(record, grid_sha256=None) for record in records])
    ids = [record.id for record in records]
    connection.execute(delete(schema.files).where(schema.files.c.id.in_(ids)))
    return records, frames[np.isin(frames.file_id, ids)]


def _answered(connection: Connection, file_ids: list[int]) -> set[int]:
    """Those of the files that any table but `frames` links to, as labels do."""
    links = (
        key.parent
        for table in schema.metadata.tables.values()
        for key in table.foreign_keys
        if key.references(schema.files) and table is not schema.frames
    )
    return {
        file_id
        for link in links
        for file_id in connection.scalars(select(link).where(link.in_(file_ids)).distinct())
    }


def _key(series: Series) -> str:
    return f"fetch/temporary/{series.name}"
