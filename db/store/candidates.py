"""Candidates: a frame and a place with visible echo on it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, and_, delete, exists, select, update
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.levels import Levels, highest_level
from db.radar.places import Place
from db.radar.series import Series
from db.store.columns import Columns, Ids, read_columns
from db.store.grids import read_grids
from db.support.arrays import Array, Ints
from db.support.workers import chunks

_candidates, _labels, _batches = schema.candidates.c, schema.labels.c, schema.label_batches.c

# SQL conditions: that a label is a point on just a candidate's place, and that a candidate is
# wanted for itself or has such a label that is not undone.
AT_CANDIDATE = and_(*(_labels[name] == _candidates[name] for name in ("frame_id", *Place._fields)))
IN_SIGHT = ~_candidates.for_label | exists().where(
    AT_CANDIDATE, ~exists().where(_batches.id == _labels.batch_id, _batches.undone)
)


class Echo(NamedTuple):
    """What a frame shows at a place: `pixels` are its levels, row by row."""

    frame_id: int
    place: Place
    pixels: bytes


@dataclass(frozen=True)
class Scope:
    """Which candidates are meant. What is None is no limit; `start` and `end` are seconds."""

    series: Sequence[Series] | None = None
    start: int | None = None
    end: int | None = None
    ids: Ids | None = None
    frame_ids: Ids | None = None

    def read(self, connection: Connection, query: Select[Any]) -> dict[str, Array]:
        """The columns of a query that joins `candidates` and `frames`, for these candidates."""
        candidates, frames = schema.candidates.c, schema.frames.c
        if self.series is not None:
            query = query.where(frames.series_id.in_([series.id for series in self.series]))
        if self.start is not None:
            query = query.where(frames.time >= int(self.start))
        if self.end is not None:
            query = query.where(frames.time <= int(self.end))
        if self.ids is not None:
            return read_columns(connection, query, among=(candidates.id, self.ids))
        if self.frame_ids is not None:
            return read_columns(connection, query, among=(frames.id, self.frame_ids))
        return read_columns(connection, query)


@dataclass(frozen=True, eq=False, repr=False)
class Places(Columns):
    """Candidates' places as parallel arrays. `pixels` holds the levels of each, as bytes."""

    id: Ints
    frame_id: Ints
    row: Ints
    col: Ints
    size: Ints
    pixels: Array


def candidate_places(connection: Connection, scope: Scope) -> Places:
    query = select(*schema.candidates.c["id", "frame_id", "row", "col", "size", "pixels"])
    return Places(**scope.read(connection, query.join(schema.frames).where(IN_SIGHT)))


def pixels_at(levels: Levels, place: Place) -> bytes:
    return levels[place.slices].tobytes()


def add_candidates(
    connection: Connection, echoes: Iterable[Echo], *, for_label: bool = False
) -> None:
    """Make a candidate of each one that shows visible echo and is not one already.

    One that is wanted only `for_label` goes out of sight when its labels are undone.
    """
    rows = [
        {"frame_id": frame_id, **place._asdict(), "level": level, "pixels": pixels}
        for frame_id, place, pixels in echoes
        if (level := highest_level(pixels))
    ]
    table = schema.candidates
    statement = insert(table).values(for_label=for_label)
    statement = statement.on_conflict_do_update(
        ["frame_id", "row", "col", "size"],
        set_={"for_label": False},
        where=table.c.for_label & ~statement.excluded.for_label,
    )
    if rows:
        connection.execute(statement, rows)


def candidate_ids(connection: Connection, frame_ids: Sequence[int]) -> dict[tuple[int, Place], int]:
    """The id of each candidate in these frames, by frame and place."""
    columns = select(*schema.candidates.c["id", "frame_id", "row", "col", "size"])
    return {
        (frame_id, Place(*place)): candidate_id
        for some in chunks(frame_ids, 10_000)
        for candidate_id, frame_id, *place in connection.execute(
            columns.where(_candidates.frame_id.in_(some))
        )
    }


def ensure_candidates(
    connection: Connection, series: Series, wanted: Iterable[tuple[int, Place]]
) -> dict[tuple[int, Place], int]:
    """Candidate ids by frame and place, made where needed. Places without echo get none."""
    by_frame = defaultdict(list)
    for frame_id, place in wanted:
        by_frame[frame_id].append(place)
    grids = read_grids(connection, list(by_frame), series.picture.shape)
    echoes = (
        Echo(frame_id, place, pixels_at(levels, place))
        for (frame_id, places), levels in zip(by_frame.items(), grids, strict=True)
        for place in places
    )
    add_candidates(connection, echoes)
    return candidate_ids(connection, list(by_frame))


def refresh_candidates(connection: Connection, frame_id: int, levels: Levels) -> None:
    """Bring a frame's candidates in line with its new grid. Their verdicts go."""
    table, verdicts = schema.candidates, schema.verdicts
    in_frame = table.c.frame_id == frame_id
    for (_, place), candidate_id in candidate_ids(connection, [frame_id]).items():
        pixels = pixels_at(levels, place)
        change = update(table).values(level=highest_level(pixels), pixels=pixels)
        connection.execute(change.where(table.c.id == candidate_id))
    stale = verdicts.c.candidate_id.in_(select(table.c.id).where(in_frame))
    connection.execute(delete(verdicts).where(stale))
    connection.execute(delete(table).where(in_frame, table.c.level == 0))
