"""Frames follow their files, and answers follow their pictures.

Every change to the record goes through `record_files`: an import, a corrected import, a `forget`
and a changed profile alike. It works out again the frame of each time that the change touches, from
nothing but the files on record, so the order of changes never shows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, exists, func, or_, select, update
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.levels import highest_level
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import Echo, add_candidates, candidate_ids, pixels_at, refresh_candidates
from db.store.files import FileRecord, at_times, files_at, files_by_id
from db.store.grids import read_packed, unpack
from db.store.series import note_archive_change, retire_if_empty, series_by_id
from db.store.state import recall, remember
from db.store.targets import site_targets
from db.support.workers import chunks

Slot = tuple[int, int]

_LAST_FRAME_ID = "frames/last-deleted-id"
_frames, _spares = schema.frames.c, schema.spare_grids.c
_candidates, _labels, _regions = schema.candidates.c, schema.labels.c, schema.regions.c


class Grid(NamedTuple):
    """`pixels` holds the levels at places known beforehand, which saves unpacking it again."""

    packed: bytes
    pixels: Mapping[Place, bytes] = {}


class _Frame(NamedTuple):
    id: int
    series_id: int
    time: int
    path: str
    sha256: bytes
    source: str
    colours: int
    archive: bool
    composite: bool
    file_id: int
    grid_sha256: bytes


def record_files(
    connection: Connection,
    records: Sequence[FileRecord],
    grids: Mapping[bytes, Grid] | None = None,
    *,
    also: Iterable[Slot] = (),
    rebuild: bool = False,
) -> dict[Slot, list[FileRecord]]:
    """Store up to some thousand new or changed records, and bring all else in line with them.

    `grids` holds, by hash, those just decoded. A new record has id 0, and is given one. `also` are
    more slots to work out; `rebuild` renews the candidates of frames that did not change.
    Returns the pictures of each slot that was touched, the best first.
    """
    before = files_by_id(connection, [record.id for record in records if record.id])
    last_id = connection.scalar(select(func.max(schema.files.c.id))) or 0
    for record in records:
        if not record.id:
            record.id = last_id = last_id + 1
    names = [field.name for field in fields(FileRecord)]
    _upsert(connection, schema.files, names, list(map(attrgetter(*names), records)))

    times = defaultdict(set)
    for slot in (*(record.slot for record in (*before.values(), *records)), *also):
        if slot:
            times[slot[0]].add(slot[1])
    known = series_by_id(connection)
    changes = [_Change(connection, known[series_id], some) for series_id, some in times.items()]
    pool = {sha: grid for change in changes for sha, grid in change.grids.items()} | {
        **(grids or {})
    }
    moved = {
        record.id
        for record in records
        if (old := before.get(record.id))
        if (old.slot, old.forgotten) != (record.slot, record.forgotten)
    }
    for change in changes:
        change.choose_frames(pool, rebuild=rebuild)
        moved |= change.unsettled
    new = {record.id for record in records} - before.keys()
    if moved - new:
        _follow_pictures(connection, moved - new)
    for change in changes:
        change.add_target_candidates()
    for series_id in {old.series_id for old in before.values() if old.id in moved} | times.keys():
        if series_id:
            retire_if_empty(connection, series_id)
    return {slot: ranked for change in changes for slot, ranked in change.pictures.items()}


class _Change:
    """Some times of one series, whose frames are to be worked out."""

    def __init__(self, connection: Connection, series: Series, times: set[int]) -> None:
        self.connection, self.series = connection, series
        self.records: dict[int, list[FileRecord]] = {time: [] for time in sorted(times)}
        for record in files_at(connection, series.id, times):
            self.records[record.time or 0].append(record)
        columns = select(*(_frames[name] for name in _Frame._fields))
        here = columns.where(_frames.series_id == series.id, at_times(_frames.time, times))
        self.held = {
            row.time: _Frame(*row) for row in connection.execute(here) if row.time in times
        }
        packed = read_packed(connection, [frame.id for frame in self.held.values()])
        self.held_grids = dict(zip(self.held, packed, strict=True))
        spare = select(_spares.time, _spares.sha256, _spares.data)
        spare = spare.where(_spares.series_id == series.id, at_times(_spares.time, times))
        spares = [row for row in connection.execute(spare) if row.time in times]
        self.spare_times = {row.time for row in spares}
        self.grids = {row.sha256: Grid(row.data) for row in spares}
        self.grids |= {f.grid_sha256: Grid(self.held_grids[t]) for t, f in self.held.items()}
        self.pictures: dict[Slot, list[FileRecord]] = {}
        self.written: list[tuple[_Frame, Grid]] = []
        self.unsettled: set[int] = set()  # The files of times that gained or lost their frame.

    def choose_frames(self, pool: Mapping[bytes, Grid], *, rebuild: bool) -> None:
        connection, series = self.connection, self.series
        last_id = connection.scalar(select(func.max(_frames.id))) or 0
        last_id = max(last_id, recall(connection, _LAST_FRAME_ID) or 0)
        changed, spares, gone, archive = [], [], [], False
        for time, records in self.records.items():
            live = [record for record in records if record.grid_sha256 and not record.forgotten]
            if len(live) > 1:
                live.sort(key=attrgetter("rank"), reverse=True)
            self.pictures[series.id, time] = live
            held, frame = self.held.get(time), None
            if live:
                last_id += held is None
                frame = _frame_of(live[0], held.id if held else last_id)
                grid = pool.get(frame.grid_sha256, Grid(b""))
                changed += [frame] * (frame != held)
                if rebuild or not held or grid.packed != self.held_grids[time] or (
                    frame.composite != held.composite
                ):  # fmt: skip
                    self.written.append((frame, grid))
            elif held:
                gone.append(held.id)
            if frame != held:
                archive |= any(one and one.archive for one in (frame, held))
                if not (frame and held):
                    self.unsettled.update(record.id for record in records)
                if held and all(record.id != held.file_id for record in records):
                    self.unsettled.add(held.file_id)
            unused = {one.grid_sha256 for one in records} - {frame and frame.grid_sha256}
            spares += [(series.id, time, sha, pool[sha].packed) for sha in unused if sha in pool]

        old_spares = _spares.series_id == series.id, _spares.time.in_(self.spare_times)
        connection.execute(delete(schema.spare_grids).where(*old_spares))
        _upsert(connection, schema.spare_grids, ["series_id", "time", "sha256", "data"], spares)
        _upsert(connection, schema.frames, _Frame._fields, changed)
        grids = [(frame.id, grid.packed) for frame, grid in self.written]
        _upsert(connection, schema.grids, ["frame_id", "data"], grids)
        for frame, grid in self.written:
            if frame.time in self.held:
                refresh_candidates(connection, frame.id, unpack(grid.packed, series.picture.shape))
        composites = [frame.id for frame in changed if frame.composite]
        _drop_unlabelled(connection, _candidates.frame_id.in_([*composites, *gone]))
        if gone:
            _delete_frames(connection, gone)
            remember(connection, _LAST_FRAME_ID, last_id)  # An open page may still name one.
        if archive:
            note_archive_change(connection, series)

    def add_target_candidates(self) -> None:
        shape = self.series.picture.shape
        places = [target.place for target in site_targets(self.connection, self.series.site)]
        echoes = []
        for frame, grid in self.written:
            pixels = grid.pixels
            if not all(place in pixels for place in places):
                levels = unpack(grid.packed, shape)
                pixels = {place: pixels_at(levels, place) for place in places}
            echoes += [Echo(frame.id, one, pixels[one]) for one in places if not frame.composite]
        add_candidates(self.connection, echoes)


def _frame_of(file: FileRecord, frame_id: int) -> _Frame:
    assert file.slot and file.grid_sha256
    facts = file.path, file.sha256, file.source, file.colours, file.archive, file.composite
    return _Frame(frame_id, *file.slot, *facts, file.id, file.grid_sha256)


def _drop_unlabelled(connection: Connection, *which: Any) -> None:
    labelled = exists().where(_labels.candidate_id == _candidates.id)
    connection.execute(delete(schema.candidates).where(*which, ~labelled))


def _delete_frames(connection: Connection, ids: list[int]) -> None:
    """Their labelled candidates are set aside."""
    theirs = _candidates.frame_id.in_(ids)
    judged = schema.verdicts.c.candidate_id.in_(select(_candidates.id).where(theirs))
    connection.execute(delete(schema.verdicts).where(judged))
    connection.execute(update(schema.candidates).where(theirs).values(frame_id=None, level=0))
    connection.execute(delete(schema.frames).where(_frames.id.in_(ids)))


def _follow_pictures(connection: Connection, file_ids: Collection[int]) -> None:
    """Put each answer that rests on these files on the frame where its picture now belongs."""
    columns = select(_labels.id, _labels.file_id, _labels.twin_file_id, _labels.candidate_id)
    theirs = or_(_labels.file_id.in_(file_ids), _labels.twin_file_id.in_(file_ids))
    labels = connection.execute(columns.where(theirs)).all()
    drawn = select(_regions.file_id).where(_regions.file_id.in_(file_ids)).distinct()
    regions = connection.scalars(drawn).all()
    homes = _Homes(connection, {*regions, *(one for label in labels for one in label[1:3] if one)})
    for file_id in regions:
        change = update(schema.regions).values(frame_id=homes.frame_id(file_id))
        connection.execute(change.where(_regions.file_id == file_id))

    groups: dict[int | None, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for label_id, file_id, twin_id, candidate_id in labels:
        groups[homes.frame_id(file_id, twin_id)][candidate_id].append(label_id)
    for frame_id, by_candidate in groups.items():
        _move_labels(connection, by_candidate, frame_id, homes.shapes.get(frame_id))


class _Homes:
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
    count = select(func.count()).where(_labels.candidate_id == _candidates.id).scalar_subquery()
    query = select(schema.candidates, count.label("labels"))
    sources = [
        source
        for some in chunks(list(by_candidate), 10_000)
        for source in connection.execute(query.where(_candidates.id.in_(some)))
        if source.frame_id != frame_id
    ]
    if not sources:
        return
    levels, existing = None, {}
    if frame_id and shape:
        levels = unpack(read_packed(connection, [frame_id])[0], shape)
        existing = {place: one for (_, place), one in candidate_ids(connection, [frame_id]).items()}
    for source in sources:
        place, label_ids = Place(source.row, source.col, source.size), by_candidate[source.id]
        pixels = b"" if levels is None else pixels_at(levels, place)
        values = {"frame_id": frame_id, "level": highest_level(pixels), "pixels": pixels}
        target = existing.get(place)
        if target is None:
            target = _candidate_for(connection, source, len(label_ids), values | place._asdict())
            existing |= {place: target} if frame_id else {}
        if target != source.id:
            change = update(schema.labels).where(_labels.id == bindparam("label"))
            moves = [{"label": label_id} for label_id in label_ids]
            connection.execute(change.values(candidate_id=target), moves)
            _share_models(connection, source.id, target)
            unwanted = or_(_candidates.level == 0, _candidates.for_label)
            _drop_unlabelled(connection, _candidates.id == source.id, unwanted)


def _candidate_for(connection: Connection, source: Any, moving: int, values: dict[str, Any]) -> int:
    """A candidate that is set aside keeps its id, if all its labels come back together."""
    if source.frame_id is None and source.labels == moving:
        change = update(schema.candidates).where(_candidates.id == source.id)
        connection.execute(change.values(**values, for_label=True))
        return int(source.id)
    new = insert(schema.candidates).values(**values, for_label=True)
    return int(connection.execute(new.returning(_candidates.id)).scalar_one())


def _share_models(connection: Connection, source_id: int, target_id: int) -> None:
    """A model that learnt from a label must not be tested on it elsewhere."""
    table = schema.model_candidates
    rows = connection.execute(select(table).where(table.c.candidate_id == source_id)).mappings()
    if copies := [{**row, "candidate_id": target_id} for row in rows]:
        connection.execute(insert(table).on_conflict_do_nothing(), copies)


def hand_over_answers(connection: Connection, heirs: Mapping[int, int]) -> None:
    """Let the answers for each file, by id, be those of another copy of its picture."""
    if heirs:
        for column in (_labels.file_id, _labels.twin_file_id, _regions.file_id):
            answered = connection.scalars(select(column).where(column.in_(heirs)).distinct()).all()
            for old in answered:
                change = update(column.table).where(column == old)
                connection.execute(change.values({column: heirs[old]}))
        _follow_pictures(connection, set(heirs.values()))


def answers_set_aside(connection: Connection) -> int:
    """How many labels and regions wait for their pictures to come back."""
    labels = select(func.count()).join_from(schema.labels, schema.candidates)
    counts = (
        labels.where(_candidates.frame_id.is_(None)),
        select(func.count()).where(_regions.frame_id.is_(None)),
    )
    return sum(connection.execute(count).scalar_one() for count in counts)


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
    homes, shape = _Homes(connection, places), series.picture.shape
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


def _upsert(
    connection: Connection, table: Table, names: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> None:
    """These values need no conversion, and SQLAlchemy's would cost as much as the writing."""
    if rows:
        key = table.primary_key.columns.keys()
        changes = ", ".join(f"{name} = excluded.{name}" for name in names if name not in key)
        connection.exec_driver_sql(
            f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}",
            list(rows),
        )
