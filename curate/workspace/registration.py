"""Recording checked picture files, and choosing the frame of each time."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, func, select
from sqlalchemy.dialects.sqlite import insert

from curate.pictures.decoding import Decoder
from curate.pictures.formats import MAX_PICTURE_BYTES, DamagedPicture
from curate.pictures.names import Identity
from db import schema
from db.radar.places import Place
from db.radar.profile import Profile
from db.radar.series import Series
from db.store.candidates import Echo, add_candidates, pixels_at, refresh_candidates
from db.store.frames import GOOD
from db.store.grids import pack, unpack
from db.store.series import ensure_series
from db.store.targets import site_targets
from db.support.times import iso
from db.workspace import Workspace


@dataclass
class CheckedFile:
    """A file at an absolute `path`, with its health and, if good, its packed grid.

    `pixels` holds the levels at places known beforehand, which saves unpacking the grid again.
    """

    path: str
    identity: Identity | None
    size: int
    sha256: bytes
    mtime_ns: int = 0
    health: str = GOOD
    detail: str = ""
    packed: bytes = b""
    colours: int = 0
    archive: bool = False
    pixels: dict[Place, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Conflict:
    """Two good files with different bytes for one time."""

    series: str
    time: str
    kept: str
    passed_over: str


@dataclass
class Tally:
    """How many files were new and good, new and damaged, or known already."""

    good: int = 0
    damaged: int = 0
    skipped: int = 0
    conflicts: list[Conflict] = field(default_factory=list)
    damage: list[dict[str, str]] = field(default_factory=list)


def check_bytes(
    data: bytes,
    path: str,
    identity: Identity | None,
    decoder: Decoder,
    places: Sequence[Place] = (),
) -> CheckedFile:
    """Check and decode a picture that lies, or is about to be written, at `path`."""
    file = CheckedFile(path, identity, len(data), hashlib.sha256(data).digest())
    try:
        decoded = decoder.decode(data, composite=bool(identity and identity.composite))
    except DamagedPicture as damage:
        file.health, file.detail = damage.health, damage.detail
    else:
        file.packed = pack(decoded.levels)
        file.colours, file.archive = decoded.colours, decoded.archive
        file.pixels = {place: pixels_at(decoded.levels, place) for place in places}
    return file


def check_file(
    path: str, identity: Identity | None, decoder: Decoder, places: Sequence[Place] = ()
) -> CheckedFile:
    """Read, check and decode a file. OSError if it cannot be read."""
    with open(path, "rb") as stream:  # noqa: PTH123 (a Path for each of 250,000 files is slow)
        status = os.fstat(stream.fileno())
        data = stream.read(min(status.st_size, MAX_PICTURE_BYTES + 1))
    file = check_bytes(data, path, identity, decoder, places)
    file.size, file.mtime_ns = status.st_size, status.st_mtime_ns
    return file


def read_ahead(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Have the disk fetch a job's files while it waits its turn, so that no core waits for them."""
    if sys.platform == "linux":
        for path in paths:
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.posix_fadvise(descriptor, 0, 1 << 20, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)


def register(
    workspace: Workspace,
    profile: Profile,
    files: Sequence[CheckedFile],
    tally: Tally,
    *,
    source: str = "import",
) -> None:
    """Record up to some thousand files in one transaction, and count them in `tally`.

    A good file becomes the frame of its time unless that has a better one. The candidates of the
    site's targets are added, and those of a replaced frame refreshed.
    """
    groups = defaultdict(list)
    for file in files:
        groups[file.identity[:2] if file.identity else (None, None)].append(file)
    with workspace.write() as connection:
        for (site, product), group in groups.items():
            series = ensure_series(connection, profile, site, product) if site and product else None
            new = _record_files(workspace, connection, series, group, tally)
            if series:
                chosen = _choose_frames(workspace, connection, series, new, tally)
                store_frames(workspace, connection, series, chosen, source)


def _record_files(
    workspace: Workspace,
    connection: Connection,
    series: Series | None,
    files: list[CheckedFile],
    tally: Tally,
) -> list[CheckedFile]:
    """Returns the good ones among those that are new or changed."""
    table = schema.files
    rows: list[dict[str, Any]] = [
        {
            "path": workspace.stored_path(file.path),
            "sha256": file.sha256,
            "series_id": series.id if series else None,
            "health": file.health,
            "size": file.size,
            "mtime_ns": file.mtime_ns,
            "time": file.identity.time if file.identity else None,
            "detail": file.detail,
        }
        for file in files
    ]
    columns = select(table.c.path, table.c.sha256, table.c.series_id, table.c.health)
    same_path = table.c.path.in_([row["path"] for row in rows])
    known = set(map(tuple, connection.execute(columns.where(same_path))))
    good = []
    for file, row in zip(files, rows, strict=True):
        if tuple(row.values())[:4] in known:
            tally.skipped += 1
        elif file.health == GOOD:
            good.append(file)
        else:
            tally.damaged += 1
            tally.damage.append({"file": file.path, "health": file.health, "detail": file.detail})
    _upsert(connection, table, ["path"], rows)
    return good


def _choose_frames(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    files: list[CheckedFile],
    tally: Tally,
) -> dict[int, CheckedFile]:
    """By time, the files that beat the frame held so far."""
    table = schema.frames
    times = [file.identity.time for file in files if file.identity]
    query = select(table).where(table.c.series_id == series.id, table.c.time.in_(times))
    held = {
        row.time: CheckedFile(
            str(workspace.full_path(row.path)),
            Identity(series.site, series.product, row.time, row.composite),
            size=0,
            sha256=row.sha256,
            colours=row.colours,
            archive=row.archive,
        )
        for row in connection.execute(query)
    }
    chosen = {}
    for time, file in zip(times, files, strict=True):
        rival = held.get(time)
        wins = True
        if rival and rival.sha256 == file.sha256:
            tally.skipped += 1
            if not os.path.exists(rival.path):  # noqa: PTH110
                moved = table.update().values(path=workspace.stored_path(file.path))
                connection.execute(
                    moved.where(table.c.series_id == series.id, table.c.time == time)
                )
            continue
        if rival and rival.path == file.path:
            wins = _quality(file) >= _quality(rival)
        elif rival:
            # The hash breaks a tie, so that the order of import never matters.
            wins = (_quality(file), file.sha256) > (_quality(rival), rival.sha256)
            kept, other = (file, rival) if wins else (rival, file)
            tally.conflicts.append(Conflict(series.name, iso(time), kept.path, other.path))
        tally.good += 1
        if wins:
            held[time] = chosen[time] = file
    return chosen


def _quality(file: CheckedFile) -> tuple[bool, int, bool]:
    """The site's own picture beats a composite; then more colours; then live beats archive."""
    return not (file.identity and file.identity.composite), file.colours, not file.archive


def store_frames(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    chosen: dict[int, CheckedFile],
    source: str,
) -> None:
    """Make each good file the frame of its time, with its grid and candidates."""
    table, shape = schema.frames, series.picture.shape
    places = [target.place for target in site_targets(connection, series.site)]
    same_time = (table.c.series_id == series.id, table.c.time.in_(list(chosen)))
    ids = dict(connection.execute(select(table.c.time, table.c.id).where(*same_time)).all())
    last_id = connection.scalar(select(func.max(table.c.id))) or 0
    frames, grids, echoes = [], [], []
    for time, file in chosen.items():
        if frame_id := ids.get(time):
            refresh_candidates(connection, frame_id, unpack(file.packed, shape))
        else:
            frame_id = last_id = last_id + 1
        composite = bool(file.identity and file.identity.composite)
        frames.append(
            {
                "id": frame_id,
                "series_id": series.id,
                "time": time,
                "path": workspace.stored_path(file.path),
                "sha256": file.sha256,
                "source": source,
                "colours": file.colours,
                "archive": file.archive,
                "composite": composite,
            }
        )
        grids.append({"frame_id": frame_id, "data": file.packed})
        for place in () if composite else places:
            pixels = file.pixels.get(place) or pixels_at(unpack(file.packed, shape), place)
            echoes.append(Echo(frame_id, place, pixels))
    _upsert(connection, table, ["id"], frames)
    _upsert(connection, schema.grids, ["frame_id"], grids)
    add_candidates(connection, echoes)


def _upsert(
    connection: Connection, table: Table, key: list[str], rows: list[dict[str, Any]]
) -> None:
    if rows:
        statement = insert(table)
        changes = {name: statement.excluded[name] for name in rows[0] if name not in key}
        upsert = statement.on_conflict_do_update(key, set_=changes)
        compiled = upsert.compile(connection, column_keys=list(rows[0]))
        # These values need no conversion, and SQLAlchemy's costs as much as the writing.
        in_order = itemgetter(*compiled.positiontup or ())
        connection.exec_driver_sql(str(compiled), list(map(in_order, rows)))
