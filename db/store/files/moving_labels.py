"""Labels follow their pictures: each stands on the frame at its file's series and time."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, or_, select, update

from db import schema
from db.store.labels.records import compare_echoes
from db.store.series import series_by_id
from db.support.workers import chunks

_frames, _files, _labels = schema.frames.c, schema.files.c, schema.labels.c
_MOVE = update(schema.labels).where(_labels.id == bindparam("label"))


def follow_pictures(connection: Connection, file_ids: Collection[int]) -> None:
    """Put each label that rests on these files on the frame where its picture now belongs.

    It has no frame while its file is forgotten, or while the twin that it was derived from is no
    longer that picture's twin.
    """
    columns = select(_labels.file_id, _labels.twin_file_id, _labels.id, _labels.frame_id)
    theirs = or_(_labels.file_id.in_(file_ids), _labels.twin_file_id.in_(file_ids))
    labels = connection.execute(columns.where(theirs)).all()
    known = series_by_id(connection)
    same_slot = (_frames.series_id == _files.series_id) & (_frames.time == _files.time)
    query = select(_files.id, _frames.id, _frames.series_id, _frames.time)
    query = query.join_from(schema.files, schema.frames, same_slot)
    frames = {
        file_id: (frame_id, known[series_id], time)
        for some in chunks(list({one for label in labels for one in label[:2]}), 10_000)
        for file_id, frame_id, series_id, time in connection.execute(
            query.where(_files.id.in_(some), _files.forgotten.is_(None))
        )
    }

    def frame_of(file_id: int, twin_id: int | None) -> int | None:
        if file_id not in frames or (twin_id and twin_id not in frames):
            return None
        frame_id, series, time = frames[file_id]
        if twin_id:
            _, twin, twin_time = frames[twin_id]
            if (twin.site, twin_time) != (series.site, time) or series.filtered >= twin.filtered:
                return None
        return frame_id

    moves = [
        {"label": label_id, "frame_id": new}
        for file_id, twin_id, label_id, old in labels
        if (new := frame_of(file_id, twin_id)) != old
    ]
    if moves:
        connection.execute(_MOVE, moves)
        compare_echoes(connection, [one["frame_id"] for one in moves if one["frame_id"]])


def hand_over_labels(connection: Connection, heirs: Mapping[int, int]) -> None:
    """Give the labels of each file, by id, to another copy of its picture."""
    if heirs:
        for column in (_labels.file_id, _labels.twin_file_id):
            answered = connection.scalars(select(column).where(column.in_(heirs)).distinct()).all()
            for old in answered:
                change = update(schema.labels).where(column == old)
                connection.execute(change.values({column: heirs[old]}))
        follow_pictures(connection, set(heirs.values()))
