"""What the truth rule says of one place, frame by frame."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, func, select

from db import schema
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.state import current_model
from db.store.truth import PHANTOM, RAIN, truth_query
from db.support.arrays import Ints


def settled_frames(
    connection: Connection, settings: Settings, series: Series, place: Place
) -> tuple[Ints, Ints]:
    """The ids of the frames whose candidate at `place` is phantom, and of those with rain."""
    truth = truth_query(settings).subquery()
    here = (truth.c[name] == value for name, value in place._asdict().items())
    query = select(truth.c.frame_id, truth.c.truth).where(truth.c.series_id == series.id, *here)
    rows = connection.execute(query).all()
    phantom, rain = ([id_ for id_, found in rows if found == state] for state in (PHANTOM, RAIN))
    return np.array(phantom, np.int64), np.array(rain, np.int64)


def label_state(connection: Connection, settings: Settings) -> dict[str, Any]:
    """What the truth rule drew on. Labels are append-only, so their number names their state."""
    model = current_model(connection)
    return {
        "labels": connection.scalar(select(func.count()).select_from(schema.labels)),
        "max_phantom_level": settings.max_phantom_level,
        "model": {"id": model.id, "sha256": model.sha256.hex()} if model else None,
    }
