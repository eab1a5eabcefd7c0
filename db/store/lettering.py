"""A series' echo that is part of the picture, such as lettering in a legend colour."""

import numpy as np
from sqlalchemy import Connection

from db.radar.fixed_echo import fixed_echo
from db.radar.series import Series
from db.store.frames import spread_frames
from db.store.grids import read_grids
from db.support.arrays import Bools

FRAMES_FOR_FIXED_ECHO = 24


def always_lit(connection: Connection, series: Series) -> Bools:
    """(rows, cols). Numeric radar has no lettering."""
    if series.profile.numbers:
        return np.zeros(series.picture.shape, bool)
    frames = spread_frames(connection, series, FRAMES_FOR_FIXED_ECHO)
    frames, shape = frames[~frames.composite], series.picture.shape
    if len(frames) < 2:
        return np.zeros(shape, bool)
    grids = list(read_grids(connection, frames.id, shape))
    return fixed_echo(grids, span_seconds=float(frames.time[-1] - frames.time[0]))
