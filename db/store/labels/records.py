"""Storing and reading labels. A label is one answer for a set of pixels in one frame.

The pixels are a square, called a *point*, or a mask of any shape, called a *region*. Labels are
only ever added: a later one overrules an earlier one, and an undo marks a whole batch.
"""

import math
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import zstandard
from sqlalchemy import Connection, Row, bindparam, func, select, update

from db import schema
from db.radar.levels import Levels, lit
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import Echo, add_candidates, pixels_at
from db.store.columns import Columns, Ids, read_columns
from db.store.grids import unpack
from db.store.labels.history import Names, is_live, name_key, new_batch
from db.store.series import series_by_id
from db.store.state import recall
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.workers import chunks

Answer = Literal["y", "n", "unsure", "withdrawn"]
VOTES = {"y": 1, "n": -1, "unsure": 0}

# The source of answers that were given with everyone else's in view.
REVIEW = "review"
# The voter of all derived labels, which have one vote together.
RULE = -1
# What a region has in the columns `row`, `col` and `size`.
NO_PLACE = Place(0, 0, 0)
# The upgrade from release 0.1 or 0.2 remembers the id of the last label under this key.
LAST_UPGRADED_KEY = "labels.last_upgraded"

_labels, _frames = schema.labels.c, schema.frames.c
_SHAPE = struct.Struct("<II")


@dataclass(frozen=True, eq=False)
class Label:
    """A label to store. `pixels` is a square, or a mask as large as the picture.

    `y` is phantom and `n` real rain; `withdrawn` takes back the annotator's earlier answer for
    these pixels. `source` is where it came in, such as `page` or `file`. `in_run` marks one of
    several answers of one key press, and `sampled` a question that was picked at random. A label
    whose `key` is already stored is not stored again.

    A label follows its picture's file, and one that was derived from a twin needs that file too.
    For a point in a picture that is not the frame of its time, `echo` gives the levels it shows.
    """

    frame_id: int
    pixels: Place | Bools
    answer: Answer
    annotator: str
    source: str
    derived: bool = False
    given_at: float | None = None
    in_run: bool = False
    sampled: bool = False
    key: str | None = None
    file_id: int | None = None
    twin_file_id: int | None = None
    echo: bytes | None = None


class StoredLabel(NamedTuple):
    """One row of `Labels`."""

    id: int
    batch_id: int
    frame_id: int
    row: int
    col: int
    size: int
    packed: bytes
    answer: Answer
    annotator: str
    derived: bool
    source: str
    given_at: float
    in_run: bool
    sampled: bool
    changed: bool
    undone: bool
    stored_at: float

    @property
    def place(self) -> Place:
        return Place(self.row, self.col, self.size)

    @property
    def mask(self) -> Bools:
        return unpack_mask(self.packed)

    def overlaps(self, other: "StoredLabel") -> bool:
        """Whether the two share a pixel."""
        if self.frame_id != other.frame_id:
            return False
        if not self.size:
            return bool(self.mask[other.place.slices if other.size else other.mask].any())
        if not other.size:
            return other.overlaps(self)
        offsets = other.row - self.row, other.col - self.col
        return all(-other.size < offset < self.size for offset in offsets)


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Columns):
    """Stored labels as parallel arrays, under their annotators' present names.

    A region has `size` 0 and a `packed` mask. A label is `changed` if its frame now shows other
    echo than it was given for. `batch_id` and `stored_at` are 0 for labels of release 0.1.
    Those that release 0.1 or 0.2 stored are `upgraded`.
    """

    id: Ints
    batch_id: Ints
    frame_id: Ints
    row: Ints
    col: Ints
    size: Ints
    packed: Array
    answer: Array
    annotator: Array
    derived: Bools
    source: Array
    given_at: Floats
    in_run: Bools
    sampled: Bools
    changed: Bools
    undone: Bools
    stored_at: Floats
    upgraded: Bools

    def __iter__(self) -> Iterator[StoredLabel]:
        for start in range(0, len(self), 10_000):
            rows = self[start : start + 10_000].rows(*StoredLabel._fields)
            yield from map(StoredLabel._make, rows)

    @cached_property
    def voter(self) -> Ints:
        """A number for each person, in the order of their names, and RULE for derived labels."""
        keys = {name: name_key(name) for name in set(self.annotator)}
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
        numbers = {name: ranks[key] for name, key in keys.items()}
        return np.where(self.derived, RULE, np.fromiter(map(numbers.get, self.annotator), np.int64))

    @cached_property
    def vote(self) -> Ints:
        return np.fromiter(map(VOTES.get, self.answer), np.int64)

    def standing(self) -> Self:
        """The labels that count, by frame and voter. Where two overlap, the later row prevails.

        Of a voter's points on one square, only the newest counts. A point that was answered by
        itself prevails over runs and regions, and otherwise the newest label does.

        Where points of the same time overlap, rain prevails, as erasing it is the costlier mistake.
        Single points all count as of one time if they are derived, or if they are `upgraded`, so
        that an upgrade changes no cleaned frame.
        """
        square = np.stack([self.size, self.col, self.row, self.voter, self.frame_id])
        order = np.lexsort((self.id, self.given_at, *square))
        last = np.diff(square[:, order], append=-2).any(axis=0)
        kept = self[order[last | (self.size[order] == 0)]]._without_withdrawn()
        point = kept.size > 0
        single = point & ~kept.in_run
        when = np.where(single & (kept.derived | kept.upgraded), 0, kept.given_at)
        rank = -kept.vote * point, when, single
        return kept[np.lexsort((kept.size, kept.col, kept.row, *rank, kept.voter, kept.frame_id))]

    def _without_withdrawn(self) -> Self:
        """A withdrawn region takes its pixels out of its voter's region of the same `given_at`."""
        packed, keep = self.packed.copy(), self.answer != "withdrawn"
        for last in np.flatnonzero(~keep & (self.size == 0)).tolist():
            same = (self.frame_id == self.frame_id[last]) & (self.voter == self.voter[last])
            same &= keep & (self.size == 0) & (self.given_at == self.given_at[last])
            for index in np.flatnonzero(same[:last]).tolist():
                left = unpack_mask(packed[index]) & ~unpack_mask(packed[last])
                packed[index], keep[index] = pack_mask(left), left.any()
        return replace(self, packed=packed)[keep]


def pack_mask(mask: Bools) -> bytes:
    return _SHAPE.pack(*mask.shape) + zstandard.compress(np.packbits(mask).tobytes())


def unpack_mask(packed: bytes) -> Bools:
    rows, cols = _SHAPE.unpack_from(packed)
    bits = np.frombuffer(zstandard.decompress(packed[_SHAPE.size :]), np.uint8)
    return np.unpackbits(bits, count=rows * cols).view(bool).reshape(rows, cols)


_READ = (
    select(*schema.labels.c["id", "frame_id", "row", "col", "size", "answer", "annotator"])
    .add_columns(*schema.labels.c["derived", "source", "given_at", "in_run", "sampled", "changed"])
    .add_columns(
        _labels.mask.label("packed"),
        func.coalesce(_labels.batch_id, 0).label("batch_id"),
        func.coalesce(schema.label_batches.c.undone, False).label("undone"),
        func.coalesce(schema.label_batches.c.created_at, 0).label("stored_at"),
    )
    .join_from(schema.labels, schema.frames)
    .outerjoin(schema.label_batches)
)


def read_labels(
    connection: Connection,
    series: Series | None = None,
    start: int | None = None,
    end: int | None = None,
    *,
    frame_ids: Ids | None = None,
    derived: bool | None = None,
    regions_only: bool = False,
    with_undone: bool = False,
) -> Labels:
    """The labels of these frames, oldest first, overruled ones included. None sets no limit."""
    query = _READ if with_undone else _READ.where(schema.label_batches.c.undone.is_not(True))
    if series is not None:
        query = query.where(_frames.series_id == series.id)
    if start is not None:
        query = query.where(_frames.time >= int(start))
    if end is not None:
        query = query.where(_frames.time <= int(end))
    if derived is not None:
        query = query.where(_labels.derived == derived)
    if regions_only:
        query = query.where(_labels.mask.is_not(None))
    among = None if frame_ids is None else (_labels.frame_id, frame_ids)
    found = read_columns(connection, query, among=among)
    order = np.lexsort((found["id"], found["given_at"]))
    found = {name: found.pop(name)[order] for name in list(found)}
    found["annotator"] = Names(connection).of_all(found["annotator"], found["batch_id"])
    return Labels(**found, upgraded=found["id"] <= (recall(connection, LAST_UPGRADED_KEY) or 0))


def standing_regions(
    connection: Connection, frame_ids: Ids | None = None, *, series: Series | None = None
) -> list[StoredLabel]:
    """The regions that count in these frames, oldest first."""
    regions = read_labels(connection, series, frame_ids=frame_ids, regions_only=True).standing()
    return sorted(regions, key=lambda one: (one.given_at, one.id))


def keyed_labels(connection: Connection, prefix: str) -> Sequence[Row[Any]]:
    """The rows whose key starts with `prefix`, oldest first. Undone ones are not `live`."""
    query = select(schema.labels, is_live().label("live")).order_by(_labels.id)
    return connection.execute(query.where(_labels.key.between(prefix, f"{prefix}~"))).all()


class _Frame(NamedTuple):
    """What storing a label needs of its frame. `newest` is the time of its newest label."""

    id: int
    file_id: int
    grid_sha256: bytes
    newest: float
    levels: Levels

    def echo(self, place: Place) -> bytes:
        """What shows later whether the echo has changed: a point's levels, or the grid's hash."""
        return pixels_at(self.levels, place) if place.size else self.grid_sha256[:7]


_NEWEST = select(func.coalesce(func.max(_labels.given_at), 0)).where(_labels.frame_id == _frames.id)
_FRAMES = (
    select(*schema.frames.c["id", "file_id", "grid_sha256"], _NEWEST.scalar_subquery())
    .add_columns(_frames.series_id, schema.grids.c.data)
    .join_from(schema.frames, schema.grids)
    .where(_frames.id.in_(bindparam("ids", expanding=True)))
)
# Plain SQL, because SQLAlchemy takes as long to prepare a row as SQLite takes to store it.
_ADD = """
    INSERT INTO labels (batch_id, frame_id, row, col, size, mask, answer, annotator, derived,
        source, given_at, in_run, sampled, key, file_id, twin_file_id, echo, changed)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO NOTHING
"""


def _read_frames(connection: Connection, ids: Iterable[int]) -> Iterator[_Frame]:
    known = series_by_id(connection)
    for some in chunks(list(ids), 128):
        for *facts, series_id, packed in connection.execute(_FRAMES, {"ids": some}).all():
            yield _Frame._make((*facts, unpack(packed, known[series_id].picture.shape)))


def add_labels(connection: Connection, labels: Iterable[Label], batch: int | None = None) -> int:
    """Append labels to a batch, by default a new one. Returns how many were stored.

    A region keeps only its pixels with visible echo, and is left out if it has none. A label with
    no `given_at` becomes the newest of its frame, even if the clock says otherwise.
    """
    by_frame = defaultdict(list)
    for label in labels:
        by_frame[label.frame_id].append(label)
    rows, points = [], []
    for frame in _read_frames(connection, by_frame):
        now = max(time.time(), math.nextafter(frame.newest, math.inf))
        for one in by_frame[frame.id]:
            if isinstance(one.pixels, Place):
                place, mask = one.pixels, None
                points.append(Echo(frame.id, place, frame.echo(place)))
            elif (covered := one.pixels & lit(frame.levels)).any():
                place, mask = NO_PLACE, pack_mask(covered)
            else:
                continue
            batch = batch or new_batch(connection, one.source, {})
            answer = one.answer, one.annotator, one.derived, one.source, one.given_at or now
            origin = one.in_run, one.sampled, one.key, one.file_id or frame.file_id
            shown = frame.echo(place)
            echo = one.echo or shown, one.echo not in (None, shown)
            rows.append((batch, frame.id, *place, mask, *answer, *origin, one.twin_file_id, *echo))
    add_candidates(connection, points, for_label=True)
    return connection.exec_driver_sql(_ADD, rows).rowcount if rows else 0


def compare_echoes(connection: Connection, frame_ids: Ids) -> None:
    """Work out again which labels are `changed`, after these frames or their labels have moved."""
    query = select(*schema.labels.c["frame_id", "id", "echo", "changed", "row", "col", "size"])
    found = read_columns(connection, query, among=(_labels.frame_id, frame_ids))
    by_frame = defaultdict(list)
    for frame_id, *label in zip(*(column.tolist() for column in found.values()), strict=True):
        by_frame[frame_id].append(label)
    flipped, points = [], []
    for frame in _read_frames(connection, by_frame):
        for label_id, echo, changed, *square in by_frame[frame.id]:
            place = Place(*square)
            if changed != (echo != frame.echo(place)):
                flipped.append(label_id)
            if place.size:
                points.append(Echo(frame.id, place, frame.echo(place)))
    for some in chunks(flipped, 10_000):
        change = update(schema.labels).values(changed=~_labels.changed)
        connection.execute(change.where(_labels.id.in_(some)))
    add_candidates(connection, points, for_label=True)
