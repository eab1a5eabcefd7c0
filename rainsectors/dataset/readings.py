"""What a place showed in each frame, joined with the truth of its candidates."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, func, select

from db import schema
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.frames import Frames
from db.store.state import current_model
from db.store.truth import PHANTOM, RAIN, truth_query
from rainsectors.dataset.outcomes import Readings


def place_readings(
    connection: Connection,
    settings: Settings,
    series: Series,
    place: Place,
    *,
    frames: Frames,
    levels: Levels,
) -> Readings:
    """`levels` is the place's level in each of `frames`. Echo with no candidate is unresolved."""
    truth = truth_query(settings).subquery()
    here = (truth.c[name] == value for name, value in place._asdict().items())
    query = select(truth.c.truth, func.group_concat(truth.c.frame_id)).group_by(truth.c.truth)
    rows = connection.execute(query.where(truth.c.series_id == series.id, *here))
    frame_ids = {state: np.fromstring(ids, np.int64, sep=",") for state, ids in rows}
    seen = levels != HIDDEN
    ids, levels = frames.id[seen], levels[seen]
    phantom, rain = (np.isin(ids, frame_ids.get(state, [])) for state in (PHANTOM, RAIN))
    echo = levels > 0
    return Readings(frames.time[seen], levels, echo & phantom, echo & ~phantom & ~rain)


def label_state(connection: Connection, settings: Settings) -> dict[str, Any]:
    """What the truth rule drew on. Labels are append-only, so their number names their state."""
    model = current_model(connection)
    return {
        "labels": connection.scalar(select(func.count()).select_from(schema.labels)),
        "max_phantom_level": settings.max_phantom_level,
        "model": {"id": model.id, "sha256": model.sha256.hex()} if model else None,
    }
