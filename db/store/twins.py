"""Filtered twins: the same radar's pictures with phantom rain removed, such as DPQPE for CAPPI."""

from collections.abc import Iterable

import numpy as np
from sqlalchemy import Connection

from db.radar.series import Series
from db.store.frames import FrameRow, Frames, frames_between, good_frames


def twin_of(series: Series, others: Iterable[Series]) -> Series | None:
    """The filtered series among `others` with the site, scale and geometry of an unfiltered one."""
    twins = (
        other
        for other in others
        if other.filtered and other.site == series.site
        if other.kind | {"product": series.product} == series.kind
    )
    return None if series.filtered else next(twins, None)


def twin_frames(
    connection: Connection, twin: Series | None, start: int, end: int
) -> dict[int, FrameRow]:
    """The twin's frames by time. Composites are left out, as they come from other radars."""
    rows = frames_between(connection, twin, start, end) if twin else ()
    return {row.time: row for row in rows if not row.composite}


def paired_frames(connection: Connection, series: Series, twin: Series) -> tuple[Frames, Frames]:
    """The frames of both series at the times that they share, composites included."""
    ours, theirs = good_frames(connection, series), good_frames(connection, twin)
    _, here, there = np.intersect1d(ours.time, theirs.time, assume_unique=True, return_indices=True)
    return ours[here], theirs[there]
