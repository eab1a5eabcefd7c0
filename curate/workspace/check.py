"""Verifying a workspace: database, stored grids, picture files and models."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, func, select

from curate.pictures.decoding import Decoder
from curate.pictures.names import Identity
from curate.workspace.registration import check_file, read_ahead, store_frames
from db import schema
from db.radar.levels import highest_level
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import pixels_at
from db.store.frames import GOOD, good_frames
from db.store.grids import BATCH, read_packed, unpack
from db.store.masks import stored_mask
from db.store.series import all_series
from db.store.targets import site_targets
from db.support.errors import UserError
from db.support.model_files import SUFFIX
from db.support.progress import progress
from db.support.times import iso
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace
from rainsectors.model.files import load_model, model_files


@dataclass(frozen=True)
class Finding:
    """`kind` is database, grid, candidate, mask, model or file. `frame` is a frame's id."""

    kind: str
    what: str
    cause: str
    remedy: str
    frame: int | None = None


@dataclass(frozen=True)
class Checkup:
    """`problems` would give wrong results or errors. `notes` are about picture files that changed
    or vanished, which harms nothing while their grids are stored.
    """

    ok: bool
    frames: int
    labels: int
    models: int
    problems: list[Finding]
    notes: list[Finding]


_RESTORE = "Go back to a copy made by `curate backup`."
_REREAD = "With its picture in place, run `curate check --mend`."


def check_workspace(workspace: Workspace) -> Checkup:
    """Read everything that a workspace holds or points to, on all cores. Nothing is changed."""
    with workspace.read() as connection:
        found = list(_check_database(connection))
        if found:
            return Checkup(False, 0, 0, 0, found, [])
        frames = 0
        for series in all_series(connection):
            ids = good_frames(connection, series).id.tolist()
            frames += len(ids)
            found += _check_frames(workspace, connection, series, ids)
            found += _check_masks(connection, series)
        models = connection.execute(select(schema.models)).all()
        labels = connection.scalar(select(func.count()).select_from(schema.labels)) or 0
    for model in models:
        if cause := _file_fault(workspace.full_path(model.path), model.sha256):
            remedy = "Copy it back from a backup, or run `phantomnet train`."
            found.append(Finding("model", model.path, cause, remedy))
    nowcasters = [path for path in model_files(workspace) if path.suffix == SUFFIX]
    found += _check_nowcasters(workspace, nowcasters)
    problems = [finding for finding in found if finding.kind != "file"]
    notes = [finding for finding in found if finding.kind == "file"]
    return Checkup(not problems, frames, labels, len(models) + len(nowcasters), problems, notes)


def mend_frames(workspace: Workspace, checkup: Checkup) -> int:
    """Decode the pictures of the frames with problems again, if unchanged. Returns how many."""
    frames, mended = schema.frames, 0
    with workspace.read() as connection:
        known = {series.id: series for series in all_series(connection)}
    decoders = {series.id: Decoder(series.profile) for series in known.values()}
    for frame_id in sorted({finding.frame for finding in checkup.problems if finding.frame}):
        with workspace.write() as connection:
            frame = connection.execute(select(frames).where(frames.c.id == frame_id)).one()
            path, series = workspace.full_path(frame.path), known[frame.series_id]
            if _file_fault(path, frame.sha256):
                continue
            identity = Identity(series.site, series.product, frame.time, frame.composite)
            file = check_file(str(path), identity, decoders[series.id])
            if file.health == GOOD:
                store_frames(workspace, connection, series, {frame.time: file}, frame.source)
                mended += 1
    return mended


def _check_database(connection: Connection) -> Iterator[Finding]:
    for verdict in connection.exec_driver_sql("PRAGMA integrity_check(10)").scalars():
        if verdict != "ok":
            yield Finding("database", "curate.db", verdict, _RESTORE)
    for table, row, parent, _ in connection.exec_driver_sql("PRAGMA foreign_key_check"):
        yield Finding("database", f"row {row} of {table}", f"its row in {parent} is gone", _RESTORE)


def _check_masks(connection: Connection, series: Series) -> Iterator[Finding]:
    versions = select(schema.masks.c.version).where(schema.masks.c.series_id == series.id)
    for version in connection.scalars(versions).all():
        try:
            stored_mask(connection, series, version)
        except UserError:
            what = f"mask {version} of {series.name}"
            yield Finding("mask", what, "it is damaged", "Make another with `curate mask`.")


def _check_frames(
    workspace: Workspace, connection: Connection, series: Series, frame_ids: list[int]
) -> Iterator[Finding]:
    frames, candidates = schema.frames, schema.candidates
    targets = [target.place for target in site_targets(connection, series.site)]

    def read(ids: Sequence[int]) -> list[tuple[Row[Any], bytes, dict[Place, bytes]]]:
        rows = connection.execute(select(frames).where(frames.c.id.in_(ids))).all()
        read_ahead(workspace.full_path(row.path) for row in rows)
        echoes: dict[int, dict[Place, bytes]] = defaultdict(dict)
        for one in connection.execute(select(candidates).where(candidates.c.frame_id.in_(ids))):
            echoes[one.frame_id][Place(one.row, one.col, one.size)] = one.pixels
        grids = read_packed(connection, [row.id for row in rows])
        return [(row, packed, echoes[row.id]) for row, packed in zip(rows, grids, strict=True)]

    def check(frame: Row[Any], packed: bytes, echoes: dict[Place, bytes]) -> Iterator[Finding]:
        if cause := _file_fault(workspace.full_path(frame.path), frame.sha256):
            remedy = "Its grid is stored. Import it from where it lies now, or run `curate repair`."
            yield Finding("file", frame.path, cause, remedy)
        what = f"{series.name} at {iso(frame.time)}"
        try:
            levels = unpack(packed, series.picture.shape)
        except UserError:
            yield Finding("grid", what, "its stored grid is damaged", _REREAD, frame.id)
            return
        for place in {*echoes, *(() if frame.composite else targets)}:
            pixels = pixels_at(levels, place)
            if echoes.get(place) != pixels and (place in echoes or highest_level(pixels)):
                cause = f"its candidate at {place.row},{place.col} does not match its grid"
                yield Finding("candidate", what, cause, _REREAD, frame.id)

    jobs = map(read, chunks(frame_ids, BATCH))
    with progress(f"Checking {series.name}", len(frame_ids)) as advance:
        for count, found in parallel_map(
            lambda job: (len(job), [finding for one in job for finding in check(*one)]), jobs
        ):
            advance(count)
            yield from found


def _check_nowcasters(workspace: Workspace, paths: list[Path]) -> Iterator[Finding]:
    for path in paths:
        try:
            load_model(path)
        except UserError as error:
            remedy = "Copy it back from a backup, or run `rainsectors train`."
            yield Finding("model", workspace.stored_path(path), str(error), remedy)


def _file_fault(path: Path, sha256: bytes) -> str | None:
    try:
        with path.open("rb") as stream:
            same = hashlib.file_digest(stream, "sha256").digest() == sha256
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    return None if same else "it has changed"
