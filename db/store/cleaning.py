"""Taking phantom rain out of stored frames."""

from collections import defaultdict

import numpy as np
from sqlalchemy import Connection

from db import schema
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.frames import Frames
from db.store.truth import PHANTOM, RAIN, truth_query

Truths = dict[int, dict[str | None, list[Place]]]


def frame_truths(
    connection: Connection, settings: Settings, series: Series, frames: Frames
) -> Truths:
    """By frame, the places of its candidates by their truth."""
    table = schema.frames
    query = truth_query(settings).where(
        table.c.series_id == series.id, table.c.time.between(*frames.time[[0, -1]].tolist())
    )
    truths: Truths = defaultdict(dict)
    for row in connection.execute(query):
        truths[row.frame_id].setdefault(row.truth, []).append(Place(row.row, row.col, row.size))
    return truths


def without_phantoms(levels: Levels, places: dict[str | None, list[Place]]) -> Levels:
    """Where a phantom place overlaps one of real rain, the rain stays."""
    if PHANTOM not in places:
        return levels
    phantom = np.zeros(levels.shape, bool)
    for truth in (PHANTOM, RAIN):
        for place in places.get(truth, ()):
            phantom[place.slices] = truth == PHANTOM
    return np.where(phantom & (levels != HIDDEN), np.uint8(0), levels)
