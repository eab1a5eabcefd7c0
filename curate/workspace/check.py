"""Verifying a workspace: database, stored grids, picture files and models."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from sqlalchemy import Connection

from curate.workspace.finding import unreadable
from curate.workspace.importing import read_again
from curate.workspace.picture_import import decode_stale
from curate.workspace.registration import read_ahead
from curate.workspace.remarks import REPEAT_ADVICE, RIVAL_ADVICE, repeated_pictures
from curate.workspace.requests import ImportReport
from db.options import RESTORE
from db.radar.levels import highest_level
from db.radar.series import Series
from db.store.candidates import pixels_at
from db.store.files import integrity
from db.store.files.placement import PackedGrid, record_files
from db.store.frames import count_frames, frame_ids
from db.store.grids import BATCH, unpack
from db.store.masks import mask_versions, stored_mask
from db.store.models import ModelStore
from db.store.series import all_series, series_by_id
from db.store.targets import site_targets
from db.support.errors import UserError
from db.support.parts import content_sha256, part_sha256, split_part
from db.support.progress import progress
from db.support.times import iso
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace
from rainsectors.model.versions import list_models


@dataclass(frozen=True)
class Finding:
    """`kind` is database, frame, grid, candidate, mask, model, file, rival or repeat.

    A rival is a second picture for one time, and a repeat is one picture under two times.
    `frame` is the id of a frame that decoding its picture again would mend.
    """

    kind: str
    what: str
    cause: str
    remedy: str
    frame: int | None = None


@dataclass(frozen=True)
class Checkup:
    """`problems` would give wrong results or errors. `notes` are about picture files that may be
    misnamed, or that changed or vanished, which harms nothing while their grids are stored.
    """

    ok: bool
    frames: int
    labels: int
    models: int
    problems: list[Finding]
    notes: list[Finding]

    def __repr__(self) -> str:
        return (
            f"<Checkup of {self.frames:,} frames, {self.labels:,} labels and {self.models} models: "
            f"{len(self.problems):,} problems, {len(self.notes):,} notes>"
        )


_NOTES = ("file", "rival", "repeat")
_MEND = "Run `curate check --mend`. First import pictures that have moved, or forget lost ones."


def check_workspace(workspace: Workspace, *, mend: bool = False) -> Checkup:
    """Read everything that a workspace holds or points to, on all cores.

    Nothing is changed, unless `mend` has `mend_frames` put right what it can.
    """
    checkup = _check(workspace)
    return _check(workspace) if mend and mend_frames(workspace, checkup) else checkup


def mend_frames(workspace: Workspace, checkup: Checkup) -> int:
    """Make the frames with problems again from their pictures, if unchanged. Returns how many."""
    if any(problem.kind == "database" for problem in checkup.problems):
        return 0
    mended = sum(problem.kind == "frame" for problem in checkup.problems)
    # A picture that was refused and is now to be read again is no frame, so it is no problem yet.
    decode_stale(workspace, decoded := ImportReport(), always=bool(mended))
    mended = mended or decoded.good
    with workspace.read() as connection:
        known = series_by_id(connection)
    digest = cache(content_sha256)
    for frame_id in sorted({problem.frame for problem in checkup.problems if problem.frame}):
        with workspace.write() as connection:
            record = integrity.file_of_frame(connection, frame_id)
            if not (record and record.slot):
                continue
            if _file_fault(_whole_name(workspace, record.path), record.sha256, digest):
                continue
            file = read_again(workspace, known[record.slot[0]], record)
            if file and file.grid_sha256:
                record.grid_sha256 = file.grid_sha256
                grids = {file.grid_sha256: PackedGrid(file.packed)}
                record_files(connection, [record], grids, rebuild=True)
                mended += 1
    return mended


def _check(workspace: Workspace) -> Checkup:
    with workspace.read() as connection:
        faults = integrity.database_faults(connection)
        found = [Finding("database", what, cause, RESTORE) for what, cause in faults]
        if found:
            return Checkup(False, 0, 0, 0, found, [])
        found += _check_record(connection)
        for series in all_series(connection):
            # A file that holds many frames would otherwise be listed once for each.
            found += dict.fromkeys(_check_frames(workspace, connection, series))
            found += _check_masks(connection, series)
        frames, labels = count_frames(connection), integrity.count_stored_labels(connection)
    if not any(finding.kind == "grid" for finding in found):
        for repeat in repeated_pictures(workspace):
            found.append(Finding("repeat", str(repeat), "they are one picture", REPEAT_ADVICE))
    models, faulty = _check_models(workspace)
    found += faulty
    problems = [finding for finding in found if finding.kind not in _NOTES]
    notes = [finding for finding in found if finding.kind in _NOTES]
    return Checkup(not problems, frames, labels, models, problems, notes)


def _check_record(connection: Connection) -> Iterator[Finding]:
    """Where the frames differ from what the recorded files and their profiles would give."""
    known = series_by_id(connection)
    for series_id, time in integrity.misplaced_frames(connection):
        what = f"{known[series_id].name} at {iso(time)}"
        yield Finding("frame", what, "its frame is not that of the files on record", _MEND)
    for kept, other in integrity.rival_pictures(connection):
        yield Finding("rival", kept, f"{other} shows other weather for its time", RIVAL_ADVICE)
    for series in known.values():
        if stale := integrity.stale_frames(connection, series):
            cause = f"{len(stale):,} frames have yet to be decoded again, such as {stale[0]}"
            yield Finding("frame", series.name, cause, _MEND)


def _check_masks(connection: Connection, series: Series) -> Iterator[Finding]:
    for version in mask_versions(connection, series)[-1:]:
        try:
            stored_mask(connection, series, version)
        except UserError:
            remedy = f"Do without it: `curate mask --use 0 --series {series.name}`."
            yield Finding("mask", f"mask {version} of {series.name}", "it is damaged", remedy)


def _check_frames(
    workspace: Workspace, connection: Connection, series: Series
) -> Iterator[Finding]:
    targets = [target.place for target in site_targets(connection, series.site)]
    ids = frame_ids(connection, series).tolist()
    digest = lru_cache(maxsize=8)(content_sha256)  # The frames of one file are stored side by side.
    or_repair = "" if series.profile.numbers else ", or run `curate repair`"
    remedy = f"Its grid is stored. Import it from where it lies now{or_repair}."

    def check(frame: integrity.StoredFrame) -> Iterator[Finding]:
        if cause := _file_fault(_whole_name(workspace, frame.path), frame.sha256, digest):
            yield Finding("file", split_part(frame.path)[0], cause, remedy)
        try:
            levels = unpack(frame.packed or b"", series.picture.shape)
        except UserError:
            yield _mendable("grid", series, frame, "its stored grid is damaged")
            return
        for place in {*frame.echoes, *(() if frame.composite else targets)}:
            pixels, stored = pixels_at(levels, place), frame.echoes.get(place)
            if stored != pixels and (stored is not None or highest_level(pixels)):
                cause = f"its candidate at {place.row},{place.col} does not match its grid"
                yield _mendable("candidate", series, frame, cause)

    def check_all(frames: Sequence[integrity.StoredFrame]) -> tuple[int, list[Finding]]:
        read_ahead(_whole_name(workspace, frame.path) for frame in frames)
        return len(frames), [finding for frame in frames for finding in check(frame)]

    jobs = (integrity.stored_frames(connection, some) for some in chunks(ids, BATCH))
    with progress(f"Checking {series.name}", len(ids)) as advance:
        for count, found in parallel_map(check_all, jobs):
            advance(count)
            yield from found


def _mendable(kind: str, series: Series, frame: integrity.StoredFrame, cause: str) -> Finding:
    return Finding(kind, f"{series.name} at {iso(frame.time)}", cause, _MEND, frame.id)


def _check_models(workspace: Workspace) -> tuple[int, list[Finding]]:
    """How many model files there are, and what is wrong with them."""
    phantom = ModelStore.phantom(workspace).versions()
    remedy = "Copy the model back from a backup, or run `{} train`."
    found = [
        Finding("model", workspace.stored_path(version.path), cause, remedy.format("phantomnet"))
        for version in phantom
        if (cause := _file_fault(str(version.path), bytes.fromhex(version.sha256)))
    ]
    nowcasters = list_models(workspace)
    found += [
        Finding("model", "A nowcaster", problem, remedy.format("rainsectors"))
        for problem in nowcasters.problems
    ]
    return len(phantom) + len(nowcasters.versions), found


def _whole_name(workspace: Workspace, stored: str) -> str:
    """The absolute path, followed by the part if the frame is one of several in its file."""
    return os.path.join(workspace.root, stored)  # noqa: PTH118 (a Path for each of 250,000 is slow)


def _file_fault(
    name: str, sha256: bytes, digest: Callable[[Path], bytes] = content_sha256
) -> str | None:
    """Why a file does not have this hash; None if it does. `digest` may keep a cache."""
    path, part = split_part(name)
    try:
        return None if part_sha256(digest(Path(path)), part) == sha256 else "it has changed"
    except OSError as error:
        return unreadable(error)
