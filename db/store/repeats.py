"""Finding the frames of a frozen feed, which gives one picture again and again under new times."""

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from db import schema
from db.radar.levels import HIDDEN
from db.radar.series import Series
from db.store.columns import read_columns
from db.store.frames import Frames
from db.store.grids import read_grids
from db.support.arrays import Bools
from db.support.times import DAY

# Ground clutter may light a few pixels in just the same way twice, but not this many.
FEWEST_LIT_PIXELS = 20
# If one map comes in this many different files, the agency prints the time on its pictures.
FILES_THAT_SHOW_A_CLOCK = 3

_frames = schema.frames.c


def repeats(connection: Connection, series: Series, frames: Frames, hidden: Bools) -> Bools:
    """Which of the consecutive `frames` only repeat the one before. `hidden` is the series' mask.

    An unchanged map is a repeat if it has much echo, or if it has any and the file is unchanged
    too. A map with no echo is one only if the file is unchanged although the agency prints the time
    on its pictures, because some agencies give the same file for every dry time.
    """
    found = np.zeros(len(frames), bool)
    same_map = 1 + np.flatnonzero((frames.sha256[1:] == frames.sha256[:-1]).all(axis=1))
    if not len(same_map):
        return found

    _, first, which = np.unique(
        frames.sha256[same_map], axis=0, return_index=True, return_inverse=True
    )
    grids = read_grids(connection, frames.id[same_map[first]], series.picture.shape)
    lit_by_map = [np.count_nonzero((one > 0) & (one != HIDDEN) & ~hidden) for one in grids]
    lit = np.array(lit_by_map)[which.ravel()]

    start, end = frames.time[[0, -1]].tolist()
    query = select(_frames.time, _frames.sha256).order_by(_frames.time)
    files = read_columns(connection, query.where(*_between(series, start, end)))
    digests = files["sha256"][np.searchsorted(files["time"], frames.time)]
    same_file = digests[same_map] == digests[same_map - 1]
    if (same_file & (lit == 0)).any() and not _prints_time(connection, series, start, end):
        same_file &= lit > 0
    found[same_map] = same_file | (lit >= FEWEST_LIT_PIXELS)
    return found


def _prints_time(connection: Connection, series: Series, start: int, end: int) -> bool:
    query = select(_frames.grid_sha256).where(*_between(series, start - 7 * DAY, end))
    files = func.count(_frames.sha256.distinct())
    query = query.group_by(_frames.grid_sha256).having(files >= FILES_THAT_SHOW_A_CLOCK)
    return connection.scalar(query.limit(1)) is not None


def _between(series: Series, start: int, end: int) -> tuple[ColumnElement[bool], ...]:
    return _frames.series_id == series.id, _frames.time.between(start, end)
