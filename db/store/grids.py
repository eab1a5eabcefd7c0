"""Level grids as they are stored: compressed, and unmasked."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import zstandard
from sqlalchemy import Connection, select

from db import schema
from db.radar.levels import Levels
from db.support.arrays import Ints
from db.support.errors import UserError
from db.support.workers import chunks, parallel_map

BATCH = 128

FrameIds = Sequence[int] | Ints
Result = TypeVar("Result")


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def pack(levels: Levels) -> bytes:
    return _codec.compress(np.ascontiguousarray(levels).data)


def unpack(packed: bytes, shape: tuple[int, int]) -> Levels:
    """The grid, read-only."""
    try:
        return np.frombuffer(_codec.decompress(packed), np.uint8).reshape(shape)
    except (zstandard.ZstdError, ValueError):
        raise UserError("A stored grid is damaged. Run `curate check` to find it.") from None


def read_packed(connection: Connection, frame_ids: FrameIds) -> list[bytes]:
    """The packed grids of these frames, in the order asked for."""
    table, ids = schema.grids, np.asarray(frame_ids).tolist()
    found: dict[int, bytes] = {}
    for some in chunks(ids, 10_000):
        rows = connection.execute(select(table).where(table.c.frame_id.in_(some))).all()
        found.update((frame_id, data) for frame_id, data in rows)
    return [found.get(frame_id, b"") for frame_id in ids]


def file_grid(
    connection: Connection, series_id: int | None, time: int | None, sha256: bytes | None
) -> bytes | None:
    """The packed grid with this hash, of a picture that need not be the frame of its time."""
    frames, spares = schema.frames.c, schema.spare_grids.c
    of_frame = select(schema.grids.c.data).join_from(schema.frames, schema.grids)
    for table, query in (
        (frames, of_frame.where(frames.grid_sha256 == sha256)),
        (spares, select(spares.data).where(spares.sha256 == sha256)),
    ):
        if packed := connection.scalar(
            query.where(table.series_id == series_id, table.time == time)
        ):
            return bytes(packed)
    return None


def read_grids(
    connection: Connection, frame_ids: FrameIds, shape: tuple[int, int]
) -> Iterator[Levels]:
    """The grids of these frames, unmasked and in order, with few in memory at a time."""
    for some in chunks(np.asarray(frame_ids).tolist(), BATCH):
        for packed in read_packed(connection, some):
            yield unpack(packed, shape)


def map_grids(
    connection: Connection,
    frame_ids: FrameIds,
    shape: tuple[int, int],
    work: Callable[[Levels], Result],
) -> Iterator[Result]:
    """`work(grid)` for each of these frames, in order, on all cores."""
    jobs = (read_packed(connection, some) for some in chunks(np.asarray(frame_ids).tolist(), BATCH))
    for results in parallel_map(lambda job: [work(unpack(one, shape)) for one in job], jobs):
        yield from results
