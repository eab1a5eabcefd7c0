"""Masks: the pixels of a series that are hidden in every frame, archive and live alike."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sqlalchemy import Connection, func, insert, select

from db import schema
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Target
from db.radar.series import Series
from db.store.frames import Frames, good_frames
from db.store.grids import pack, read_grids, unpack
from db.support.errors import UserError
from db.workspace import Workspace

FRAMES_PER_MONTH = 48


@dataclass(frozen=True, eq=False)
class Mask:
    """`hidden` is (rows, cols) and includes what is off the map or out of range.

    Version 0 hides only that: it serves until a series has archive frames to learn from.
    """

    version: int
    hidden: NDArray[np.bool_]

    def apply(self, levels: Levels) -> Levels:
        return levels | (self.hidden.view(np.uint8) * np.uint8(HIDDEN))


def often_hidden(connection: Connection, series: Series, frames: Frames) -> NDArray[np.bool_]:
    """Pixels hidden in at least half of some month's `frames`.

    Overlays do not move, so an even sample of each month stands for all of it.
    """
    shape = series.picture.shape
    months = frames.time.astype("datetime64[s]").astype("datetime64[M]")
    hidden = np.zeros(shape, bool)
    for month in np.unique(months):
        ids = frames.id[months == month]
        count = min(len(ids), FRAMES_PER_MONTH)
        sample = ids[np.linspace(0, len(ids) - 1, count).round().astype(int)]
        votes = np.zeros(shape, np.uint8)
        for levels in read_grids(connection, sample, shape):
            votes += (levels == HIDDEN).view(np.uint8)
        hidden |= 2 * votes >= count
    return hidden


def learn_mask(connection: Connection, series: Series) -> NDArray[np.bool_] | None:
    """What the overlays of the series' archive frames hide; None if it has no such frames."""
    table = schema.frames
    wanted = (table.c.series_id == series.id, table.c.archive, ~table.c.composite)
    if connection.scalar(select(table.c.id).where(*wanted).limit(1)) is None:
        return None
    frames = good_frames(connection, series)
    return often_hidden(connection, series, frames[frames.archive & ~frames.composite])


def stored_mask(connection: Connection, series: Series, version: int | None = None) -> Mask | None:
    """That version, by default the latest; None if there is no such version."""
    table = schema.masks
    query = select(table).where(table.c.series_id == series.id).order_by(table.c.version.desc())
    if version is not None:
        query = query.where(table.c.version == version)
    row = connection.execute(query.limit(1)).first()
    return Mask(row.version, unpack(row.data, series.picture.shape) > 0) if row else None


def save_mask(
    connection: Connection, series: Series, hidden: NDArray[np.bool_], *, origin: str
) -> Mask:
    """Store the next version. `origin` says in a few words how it was made."""
    table = schema.masks
    last = select(func.max(table.c.version)).where(table.c.series_id == series.id)
    mask = Mask((connection.scalar(last) or 0) + 1, hidden | series.picture.unobserved())
    data = pack(mask.hidden.view(np.uint8))
    connection.execute(
        insert(table).values(series_id=series.id, version=mask.version, origin=origin, data=data)
    )
    return mask


def current_mask(workspace: Workspace, series: Series) -> Mask:
    """The mask that a new dataset or model takes. The first is learnt and stored here."""
    with workspace.read() as connection:
        if mask := stored_mask(connection, series):
            return mask
        hidden = learn_mask(connection, series)
    if hidden is None:
        return Mask(0, series.picture.unobserved())
    with workspace.write() as connection:
        return stored_mask(connection, series) or save_mask(
            connection, series, hidden, origin="learnt from archive frames"
        )


def usually_hidden(connection: Connection, series: Series) -> NDArray[np.bool_]:
    """The mask as it is or would be, and what recent frames hide themselves, such as borders."""
    mask = stored_mask(connection, series)
    overlays = mask.hidden if mask else learn_mask(connection, series)
    frames = good_frames(connection, series)
    recent = often_hidden(connection, series, frames[~frames.composite][-1000:])
    return series.picture.unobserved() | recent | (False if overlays is None else overlays)


def require_visible(target: Target, hidden: NDArray[np.bool_]) -> None:
    """Refuse a target that is wholly hidden, naming the nearest place that is wholly visible."""
    row, col, size = target.place
    if not hidden[target.place.slices].all():
        return
    covered = hidden
    for axis in (0, 1):
        covered = np.logical_or.reduce(sliding_window_view(covered, size, axis), axis=-1)
    clear = np.argwhere(~covered)
    advice = "No place of its size is clear."
    if len(clear):
        nearest = clear[np.argmin(((clear - (row, col)) ** 2).sum(axis=1))]
        advice = f"The nearest visible place is --pixel {nearest[0]},{nearest[1]}."
    raise UserError(
        f"Target '{target.name}' at pixel {row},{col} is wholly hidden: under an overlay, off the "
        f"map or out of the radar's range. {advice}"
    )
