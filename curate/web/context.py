"""The frames that help to judge a candidate: those around it, and its filtered twin."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from db import schema
from db.radar.series import Series
from db.support.times import MINUTE

LOOP_SECONDS = 30 * MINUTE
CROP_REACH, LOOP_REACH = 40, 80

_frames = schema.frames.c
_BETWEEN = (
    select(_frames.id, _frames.time, _frames.sha256, _frames.composite)
    .where(_frames.series_id == bindparam("series"))
    .where(_frames.time.between(bindparam("start"), bindparam("end")))
    .order_by(_frames.time)
)


def frames_between(connection: Connection, series: Series, start: int, end: int) -> Sequence[Any]:
    """`id`, `time`, `sha256` and `composite` of the frames from `start` to `end`, both included."""
    return connection.execute(_BETWEEN, {"series": series.id, "start": start, "end": end}).all()


def twin_of(series: Series, others: Iterable[Series]) -> Series | None:
    """The site's series that shows the same with phantom rain removed, such as DPQPE for CAPPI."""
    twins = (
        other
        for other in others
        if other.site == series.site and other.filtered and other.scale == series.scale
    )
    return None if series.filtered else next(twins, None)


def twin_frames(
    connection: Connection, twin: Series | None, start: int, end: int
) -> dict[int, Any]:
    """The twin's frames by time. Composites of other radars say nothing about this one."""
    rows = frames_between(connection, twin, start, end) if twin else ()
    return {row.time: row for row in rows if not row.composite}
