"""What a file on record shows, even where another picture is the frame of its time."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, select
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.levels import highest_level
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import candidate_ids, pixels_at
from db.store.files.answers import Homes
from db.store.files.records import FileRecord, files_by_id
from db.store.grids import read_packed, unpack

_frames, _spares = schema.frames.c, schema.spare_grids.c


def file_grid(connection: Connection, file: FileRecord) -> bytes | None:
    """The packed grid of a picture, whether or not it is the frame of its time."""
    own = select(schema.grids.c.data).join_from(schema.frames, schema.grids)
    for table, sha256, query in (
        (_frames, _frames.grid_sha256, own),
        (_spares, _spares.sha256, select(_spares.data)),
    ):
        same = (table.series_id == file.series_id, table.time == file.time)
        if packed := connection.scalar(query.where(*same, sha256 == file.grid_sha256)):
            return bytes(packed)
    return None


def candidates_in_files(
    connection: Connection, series: Series, wanted: Iterable[tuple[int, Place]]
) -> dict[tuple[int, Place], tuple[int, bytes]]:
    """By file id and place: the candidate to label, and the pixels that this file shows there.

    The candidate is on the frame of the file's time, which another picture may hold. A place gets
    none where the file shows no echo, unless its frame has a candidate there already.
    """
    places = defaultdict(list)
    for file_id, place in wanted:
        places[file_id].append(place)
    homes, shape = Homes(connection, places), series.picture.shape
    frame_ids = {file_id: home for file_id in places if (home := homes.frame_id(file_id))}
    known = candidate_ids(connection, sorted(set(frame_ids.values())))
    shown, new = {}, []
    for file in files_by_id(connection, frame_ids).values():
        frame_id = frame_ids[file.id]
        (held,) = read_packed(connection, [frame_id])
        own = file_grid(connection, file) or held
        frame_levels = unpack(held, shape)
        levels = frame_levels if own == held else unpack(own, shape)
        for place in places[file.id]:
            pixels = pixels_at(levels, place)
            if (frame_id, place) in known or highest_level(pixels):
                shown[file.id, place] = pixels
                if (frame_id, place) not in known:
                    there = pixels_at(frame_levels, place)
                    facts = {"level": highest_level(there), "pixels": there, "for_label": True}
                    new.append({"frame_id": frame_id, **place._asdict(), **facts})
    if new:
        connection.execute(insert(schema.candidates).on_conflict_do_nothing(), new)
        known = candidate_ids(connection, sorted(set(frame_ids.values())))
    return {key: (known[frame_ids[key[0]], key[1]], pixels) for key, pixels in shown.items()}
