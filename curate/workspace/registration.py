"""Checking picture files and putting them on record."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from curate.pictures.decoding import Decoder
from curate.pictures.formats import MAX_PICTURE_BYTES, DamagedPicture
from curate.pictures.names import Identity
from db.radar.places import Place
from db.radar.profile import Profile
from db.radar.series import Series
from db.store.candidates import pixels_at
from db.store.files.forgotten import ReturnRule
from db.store.files.placement import PackedGrid, record_files
from db.store.files.records import IMPORTED, FileRecord, copies_of, files_by_path, frame_files
from db.store.frames import GOOD
from db.store.grids import pack
from db.store.series import ensure_series, retire_if_empty, series_by_id
from db.support.parts import split_part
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
    grid_sha256: bytes | None = None
    colours: int = 0
    archive: bool = False
    hidden: int = 0
    pixels: dict[Place, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Conflict:
    """Two good files with different pictures for one time."""

    series: str
    time: str
    kept: str
    passed_over: str


@dataclass(repr=False)
class Tally:
    """How many files were new and good, new and damaged, or known already.

    Among the good, `moved` were on record under another time or in the series of `moved_from`,
    and `decoded_again` give another grid now that their profile has changed. `forgotten` are the
    paths of forgotten pictures that were met again, and stay out.
    """

    good: int = 0
    damaged: int = 0
    skipped: int = 0
    moved: int = 0
    decoded_again: int = 0
    moved_from: list[str] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    damage: list[dict[str, str]] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = {n: len(v) if isinstance(v, list) else v for n, v in vars(self).items()}
        shown = (f"{name}: {count:,}" for name, count in counts.items() if count or name == "good")
        return f"<{type(self).__name__} {', '.join(shown)}>"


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
        levels = decoded.levels
        if identity and identity.composite and identity.site and identity.product:
            from db.radar.composites import hide_unseen  # Only composites need its map projections.

            series = Series(0, identity.site, identity.product, decoder.profile)
            levels = hide_unseen(levels, series, identity.time)
        file.packed = pack(levels)
        file.grid_sha256 = hashlib.sha256(file.packed).digest()
        file.colours, file.archive, file.hidden = decoded.colours, decoded.archive, decoded.hidden
        file.pixels = {place: pixels_at(levels, place) for place in places}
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
    """Ask the system to start reading files that a worker will need soon."""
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
    profile: Profile | None,
    files: Sequence[CheckedFile],
    tally: Tally,
    *,
    source: str = IMPORTED,
    lost: Collection[int] = (),
    returns: ReturnRule | None = None,
) -> None:
    """Record up to some thousand files in one transaction, and count them in `tally`.

    `profile` is that of their series, and None if they are damaged files that have no series.
    At the `lost` times, a frame's file has gone, and the new file takes over its record.
    Forgotten pictures stay out, but for those that the rule `returns` brings back.
    """
    groups: dict[tuple[str | None, str | None], dict[str, CheckedFile]] = defaultdict(dict)
    for file in files:
        key = file.identity[:2] if file.identity else (None, None)
        groups[key][workspace.stored_path(file.path)] = file
    if not groups:
        return
    with workspace.write() as connection:
        for (site, product), group in groups.items():
            series = None
            if profile and site and product:
                series = ensure_series(connection, profile, site, product)
            rule = returns or ReturnRule()
            _register(workspace, connection, series, group, tally, source, lost, rule)
            if series and tally.forgotten:  # All of its files may have stayed out.
                retire_if_empty(connection, series.id)


def _register(
    workspace: Workspace,
    connection: Connection,
    series: Series | None,
    group: dict[str, CheckedFile],
    tally: Tally,
    source: str,
    lost: Collection[int],
    returns: ReturnRule,
) -> None:
    """Record the files of one series, or those of none. `group` has them by their stored paths."""
    offered = [_record(path, file, series, source) for path, file in group.items()]
    earlier, kept_out = _earlier_records(workspace, connection, series, offered, lost, returns)
    tally.forgotten += [str(workspace.full_path(old.path)) for old in kept_out.values()]
    offered = [record for record in offered if record.path not in kept_out]
    known = series_by_id(connection)
    shapes = {one.id: one.picture.shape for one in known.values()}
    records = [_merged(new, earlier.get(new.path), shapes) for new in offered]
    grids = {
        file.grid_sha256: PackedGrid(file.packed, file.pixels)
        for file in group.values()
        if file.grid_sha256
    }
    pictures = record_files(connection, records, grids)
    changed = {one.path for one in records if _has_changed(one, earlier.get(one.path))}
    for record in records:
        same_time = pictures[record.slot] if record.slot else []
        _count(workspace, tally, record, earlier.get(record.path), same_time, changed)
    left = {old.series_id for old in earlier.values() if not old.forgotten} - {series and series.id}
    tally.moved_from = sorted({*tally.moved_from, *(known[one].name for one in left if one)})
    for (_, time), ranked in pictures.items():
        if series and len(ranked) > 1:
            tally.conflicts += _conflicts(workspace, series, time, ranked, changed)


def _record(path: str, file: CheckedFile, series: Series | None, source: str) -> FileRecord:
    time, composite = file.identity[2:] if file.identity else (None, False)
    return FileRecord(
        *(path, file.size, file.mtime_ns, file.sha256, series.id if series else None, time),
        *(file.health, file.detail, source, file.grid_sha256, file.colours, file.archive),
        composite,
    )


def _earlier_records(
    workspace: Workspace,
    connection: Connection,
    series: Series | None,
    offered: Sequence[FileRecord],
    lost: Collection[int],
    returns: ReturnRule,
) -> tuple[dict[str, FileRecord], dict[str, FileRecord]]:
    """By path, the existing record that each file takes over, so that its labels stay with it.

    That is the record of its own path, of a lost file that it replaces, or of the path that it had
    before it was moved.
    The second result holds, by path, the forgotten record of each file that must stay out.
    """
    earlier = files_by_path(connection, [record.path for record in offered])
    taken = {record.id for record in earlier.values()}
    new = [record for record in offered if record.path not in earlier and record.grid_sha256]
    takeovers = [
        (record, gone)
        for record in new
        if series and record.time is not None and record.time in lost
        for gone in frame_files(connection, series, range(record.time, record.time + 1))
    ]
    kept_out = {
        path: old
        for path, old in earlier.items()
        if old.forgotten and not returns.brings_back(path, old)
    }
    taken_in = set()
    for record, copy in copies_of(connection, new):
        if copy.forgotten and not returns.brings_back(record.path, copy):
            kept_out[record.path] = copy
            continue
        taken_in.add(record.path)
        if copy.forgotten or not workspace.full_path(copy.path).exists():
            takeovers.append((record, copy))
    for record, old in takeovers:
        if record.path not in earlier and old.id not in taken:
            earlier[record.path] = old
            taken.add(old.id)
    return earlier, {path: old for path, old in kept_out.items() if path not in taken_in}


def _merged(
    new: FileRecord, old: FileRecord | None, shapes: dict[int, tuple[int, int]]
) -> FileRecord:
    """The new record of a file. It keeps its earlier grid if it is now damaged, or poorer."""
    if old is None:
        return new
    new = replace(new, id=old.id)
    if old.sha256 == new.sha256 and new.source == IMPORTED:
        return replace(new, source=old.source)
    if old.forgotten or not old.grid_sha256 or old.sha256 == new.sha256:
        return new
    picture = {name: getattr(old, name) for name in ("grid_sha256", "colours", "archive", "stale")}
    if new.health != GOOD and shapes.get(new.series_id or 0) == shapes[old.series_id or 0]:
        return replace(new, **picture, sha256=old.sha256, source=old.source)
    if new.source != IMPORTED and old.slot == new.slot and old.quality > new.quality:
        return replace(new, **picture, composite=old.composite)
    return new


def _has_changed(record: FileRecord, old: FileRecord | None) -> bool:
    if old is None or old.forgotten:
        return True
    first_grid = old.stale and not old.grid_sha256  # The first release kept only the frames' grids.
    # When a file of many frames grows, the hash of each changes, but the earlier ones are no news.
    other_bytes = old.sha256 != record.sha256 and not split_part(record.path)[1]
    other_grid = old.grid_sha256 != record.grid_sha256 and not first_grid
    return other_bytes or other_grid or (old.slot, old.health) != (record.slot, record.health)


def _count(
    workspace: Workspace,
    tally: Tally,
    record: FileRecord,
    old: FileRecord | None,
    same_time: Sequence[FileRecord],
    changed: Collection[str],
) -> None:
    copies = [one for one in same_time if one.grid_sha256 == record.grid_sha256]
    if record.path not in changed:
        tally.skipped += 1
    elif record.health != GOOD:
        tally.damaged += 1
        path = str(workspace.full_path(record.path))
        tally.damage.append({"file": path, "health": record.health, "detail": record.detail})
    elif old and not old.forgotten and old.grid_sha256 and old.slot != record.slot:
        tally.good += 1
        tally.moved += 1
    elif copies[0].id != record.id or any(one.path not in changed for one in copies):
        tally.skipped += 1
    else:
        tally.good += 1
        tally.decoded_again += bool(old and old.stale and old.sha256 == record.sha256)


def _conflicts(
    workspace: Workspace,
    series: Series,
    time: int,
    ranked: Sequence[FileRecord],
    changed: Collection[str],
) -> list[Conflict]:
    best = ranked[0]
    return [
        Conflict(series.name, iso(time), *(str(workspace.full_path(f.path)) for f in (best, other)))
        for other in ranked
        if other.grid_sha256 != best.grid_sha256 and best.series_id == series.id
        if best.path in changed or other.path in changed
    ]
