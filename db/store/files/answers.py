"""Answers follow their pictures: each stands on the frame at its file's series and time."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, func, or_, select, update
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.levels import highest_level
from db.radar.places import Place
from db.store.candidates import candidate_ids, pixels_at
from db.store.grids import read_packed, unpack
from db.store.series import series_by_id
from db.support.workers import chunks

_frames = schema.frames.c
_candidates, _labels, _regions = schema.candidates.c, schema.labels.c, schema.regions.c
_UNLABELLED = ~exists().where(_labels.candidate_id == _candidates.id)

# These may run for each of 100,000 labels, and making a statement takes longer than running it.
_LABELS_HELD = select(func.count()).where(_labels.candidate_id == _candidates.id).scalar_subquery()
_WITH_LABELS = select(schema.candidates, _LABELS_HELD.label("labels")).where(
    _candidates.id.in_(bindparam("ids", expanding=True))
)
_ADD = insert(schema.candidates).returning(_candidates.id)
_CHANGE = update(schema.candidates).where(_candidates.id == bindparam("source"))
_MOVE = update(schema.labels).where(_labels.id == bindparam("label"))
_DROP = delete(schema.candidates).where(
    _candidates.id == bindparam("source"),
    or_(_candidates.level == 0, _candidates.for_label),
    _UNLABELLED,
)
# A model that learnt from a label must not be tested on it elsewhere.
_SHARE_MODELS = """
    INSERT OR IGNORE INTO model_candidates (model_id, candidate_id, role)
    SELECT model_id, :target, role FROM model_candidates WHERE candidate_id = :source
"""


def drop_unlabelled(connection: Connection, *which: Any) -> None:
    connection.execute(delete(schema.candidates).where(*which, _UNLABELLED))


def follow_pictures(connection: Connection, file_ids: Collection[int]) -> None:
    """Put each answer that rests on these files on the frame where its picture now belongs."""
    columns = select(_labels.id, _labels.file_id, _labels.twin_file_id, _labels.candidate_id)
    theirs = or_(_labels.file_id.in_(file_ids), _labels.twin_file_id.in_(file_ids))
    labels = connection.execute(columns.where(theirs)).all()
    drawn = select(_regions.file_id).where(_regions.file_id.in_(file_ids)).distinct()
    regions = connection.scalars(drawn).all()
    homes = Homes(connection, {*regions, *(one for label in labels for one in label[1:3] if one)})
    for file_id in regions:
        change = update(schema.regions).values(frame_id=homes.frame_id(file_id))
        connection.execute(change.where(_regions.file_id == file_id))

    groups: dict[int | None, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for label_id, file_id, twin_id, candidate_id in labels:
        groups[homes.frame_id(file_id, twin_id)][candidate_id].append(label_id)
    for frame_id, by_candidate in groups.items():
        _move_labels(connection, by_candidate, frame_id, homes.shapes.get(frame_id))


class Homes:
    """The frames that the answers for some files stand on."""

    def __init__(self, connection: Connection, file_ids: Collection[int]) -> None:
        files, known = schema.files.c, series_by_id(connection)
        same_slot = (_frames.series_id == files.series_id) & (_frames.time == files.time)
        query = select(files.id, _frames.id, _frames.series_id, _frames.time)
        query = query.join_from(schema.files, schema.frames, same_slot)
        self._frames = {
            file_id: (frame_id, known[series_id], time)
            for some in chunks(list(file_ids), 10_000)
            for file_id, frame_id, series_id, time in connection.execute(
                query.where(files.id.in_(some), files.forgotten.is_(None))
            )
        }
        self.shapes: dict[int | None, tuple[int, int]] = {
            frame_id: series.picture.shape for frame_id, series, _ in self._frames.values()
        }

    def frame_id(self, file_id: int, twin_id: int | None = None) -> int | None:
        """None while the file is forgotten, or while the twin is no longer its twin."""
        if file_id not in self._frames or (twin_id and twin_id not in self._frames):
            return None
        frame_id, series, time = self._frames[file_id]
        if twin_id:
            _, twin, twin_time = self._frames[twin_id]
            if (twin.site, twin_time) != (series.site, time) or series.filtered >= twin.filtered:
                return None
        return frame_id


def _move_labels(
    connection: Connection,
    by_candidate: Mapping[int, list[int]],
    frame_id: int | None,
    shape: tuple[int, int] | None,
) -> None:
    """Put labels on the same places of another frame, or set them aside."""
    sources = [
        source
        for some in chunks(list(by_candidate), 10_000)
        for source in connection.execute(_WITH_LABELS, {"ids": some})
        if source.frame_id != frame_id
    ]
    if not sources:
        return
    levels, existing = None, {}
    if frame_id and shape:
        levels = unpack(read_packed(connection, [frame_id])[0], shape)
        existing = {place: one for (_, place), one in candidate_ids(connection, [frame_id]).items()}
    moves, pairs = [], []
    for source in sources:
        place, label_ids = Place(source.row, source.col, source.size), by_candidate[source.id]
        pixels = b"" if levels is None else pixels_at(levels, place)
        values = {"frame_id": frame_id, "level": highest_level(pixels), "pixels": pixels}
        target = existing.get(place)
        if target is None:
            target = _candidate_for(connection, source, len(label_ids), values | place._asdict())
            existing |= {place: target} if frame_id else {}
        if target != source.id:
            moves += [{"label": label_id, "candidate_id": target} for label_id in label_ids]
            pairs.append({"source": source.id, "target": target})
    if moves:
        connection.execute(_MOVE, moves)
        connection.exec_driver_sql(_SHARE_MODELS, pairs)
        connection.execute(_DROP, pairs)


def _candidate_for(connection: Connection, source: Any, moving: int, values: dict[str, Any]) -> int:
    """A candidate that is set aside keeps its id, if all its labels come back together."""
    if source.frame_id is None and source.labels == moving:
        connection.execute(_CHANGE, values | {"for_label": True, "source": source.id})
        return int(source.id)
    return int(connection.execute(_ADD, values | {"for_label": True}).scalar_one())


def hand_over_answers(connection: Connection, heirs: Mapping[int, int]) -> None:
    """Let the answers for each file, by id, be those of another copy of its picture."""
    if heirs:
        for column in (_labels.file_id, _labels.twin_file_id, _regions.file_id):
            answered = connection.scalars(select(column).where(column.in_(heirs)).distinct()).all()
            for old in answered:
                change = update(column.table).where(column == old)
                connection.execute(change.values({column: heirs[old]}))
        follow_pictures(connection, set(heirs.values()))


def answers_set_aside(connection: Connection) -> int:
    """How many labels and regions wait for their pictures to come back."""
    labels = select(func.count()).join_from(schema.labels, schema.candidates)
    counts = (
        labels.where(_candidates.frame_id.is_(None)),
        select(func.count()).where(_regions.frame_id.is_(None)),
    )
    return sum(connection.execute(count).scalar_one() for count in counts)
