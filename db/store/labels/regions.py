"""Labels for a set of pixels in one frame. They too are only ever added."""

import struct
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import zstandard
from sqlalchemy import Connection, func, insert, select

from db import schema
from db.radar.levels import HIDDEN
from db.store.candidates import Scope
from db.store.columns import Ids
from db.store.grids import read_grids
from db.store.labels.history import Names, is_live, new_batch
from db.store.labels.points import Answer
from db.support.arrays import Bools

_SHAPE = struct.Struct("<II")


@dataclass(frozen=True, eq=False)
class Region:
    """An answer for the pixels of `mask`, which covers the whole picture. The rest is as `Label`.

    Where one person's regions overlap, the later one holds.
    """

    frame_id: int
    mask: Bools
    answer: Answer
    annotator: str
    source: str
    derived: bool = False
    given_at: float | None = None
    in_run: bool = False
    sampled: bool = False
    file_id: int | None = None


class StoredRegion(NamedTuple):
    """A region under its annotator's present name. It is `changed` if its frame is, since."""

    id: int
    batch_id: int
    frame_id: int
    answer: Answer
    annotator: str
    derived: bool
    source: str
    given_at: float
    in_run: bool
    sampled: bool
    changed: bool
    packed: bytes

    @property
    def mask(self) -> Bools:
        return unpack_mask(self.packed)


def pack_mask(mask: Bools) -> bytes:
    return _SHAPE.pack(*mask.shape) + zstandard.compress(np.packbits(mask).tobytes())


def unpack_mask(packed: bytes) -> Bools:
    rows, cols = _SHAPE.unpack_from(packed)
    bits = np.frombuffer(zstandard.decompress(packed[_SHAPE.size :]), np.uint8)
    return np.unpackbits(bits, count=rows * cols).view(bool).reshape(rows, cols)


def add_regions(connection: Connection, regions: Iterable[Region], batch: int | None = None) -> int:
    """Append regions to a batch, by default a new one. Returns how many were stored.

    Each keeps only its pixels with visible echo, and one that has none is left out.
    """
    table, frames, stored = schema.regions, schema.frames, 0
    for region in regions:
        (levels,) = read_grids(connection, [region.frame_id], region.mask.shape)
        mask = region.mask & (levels > 0) & (levels != HIDDEN)
        if not mask.any():
            continue
        batch = batch or new_batch(connection, region.source, {})
        frame = connection.execute(select(frames).where(frames.c.id == region.frame_id)).one()
        newest = select(func.max(table.c.given_at)).where(table.c.frame_id == frame.id)
        values = vars(region) | {
            "batch_id": batch,
            "mask": pack_mask(mask),
            "echo": _checksum(frame.grid_sha256),
            "given_at": region.given_at or max(time.time(), connection.scalar(newest) or 0),
        }
        stored += connection.execute(insert(table).values(values)).rowcount
    return stored


def standing_regions(connection: Connection, frame_ids: Ids) -> list[StoredRegion]:
    """The regions of these frames that are not undone, oldest first."""
    return read_regions(connection, Scope(frame_ids=frame_ids))


def read_regions(connection: Connection, scope: Scope) -> list[StoredRegion]:
    """`standing_regions` of the frames in `scope`, which names no place or candidate."""
    table, frames = schema.regions, schema.frames
    names = tuple(column.name for column in table.c if column.name != "file_id")
    query = (
        select(*table.c[names], frames.c.grid_sha256).join_from(table, frames).where(is_live(table))
    )
    found = scope.read(connection, query)
    order = np.lexsort((found["id"], found["given_at"]))
    found = {name: column[order] for name, column in found.items()}
    found["annotator"] = Names(connection).of_all(found["annotator"], found["batch_id"])
    found["changed"] = found["echo"] != [_checksum(one) for one in found["grid_sha256"]]
    found["packed"] = found["mask"]
    columns = (found[name].tolist() for name in StoredRegion._fields)
    return list(map(StoredRegion._make, zip(*columns, strict=True)))


def _checksum(sha256: bytes) -> int:
    return int.from_bytes(sha256[:7])
