"""Writing a workspace's labels as CSV."""

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection

from curate.labels.cells import RowId, label_token, region_cell, region_checksum
from curate.pictures.names import NameReader
from db.radar.places import Place
from db.store.frames import named_frames
from db.store.labels import REVIEW, Labels, StoredLabel, read_labels
from db.store.series import all_series
from db.support.arrays import Bools
from db.support.atomic_writes import whole
from db.support.errors import UserError
from db.support.parts import join_part, split_part
from db.support.spreadsheets import as_text
from db.support.times import iso
from db.workspace import DATABASE, SETTINGS, Workspace

COLUMNS = [
    *("file", "row", "col", "label", "size", "annotator", "derived", "given_at", "series", "time"),
    *("in_run", "sampled", "reviewed", "first_label", "exported_as", "region", "id"),
]
# A spreadsheet's cell holds 32,767 characters.
LONGEST_CELL = 32_000

_FLAGS = ("false", "true")
_iso = lru_cache(1024)(iso)


def export_labels(workspace: Workspace, path: str | Path, *, paths: bool = False) -> int:
    """Write every standing label, in the form that `import_labels` reads. Returns how many rows.

    Pictures below the file's folder are given by their path from it, and others by name, unless
    `paths` asks for all. A file at `path` that holds anything else is kept beside the new one.
    """
    path = Path(path).expanduser().resolve()
    if path.name.startswith((DATABASE, SETTINGS)):
        raise UserError(f"{path} belongs to a workspace. Choose another name, such as labels.csv.")
    count = 0
    with workspace.read() as connection, whole(path, supersedes=_has_every_row) as draft:
        with draft.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(COLUMNS)
            for row in _rows(workspace, connection, path.parent, paths):
                writer.writerow(row)
                count += 1
        if not count and path.is_file() and not _has_every_row(path, draft):
            raise UserError(
                f"{workspace.root} has no labels, so {path} is left as it is. "
                "To bring its labels in, run `curate labels import` on it."
            )
    return count


def _has_every_row(old: Path, new: Path) -> bool:
    with old.open("rb") as before, new.open("rb") as after:
        was, now = (np.fromiter(map(hash, lines), np.int64) for lines in (before, after))
    return bool(np.isin(was, now).all())


def _rows(
    workspace: Workspace, connection: Connection, folder: Path, paths: bool
) -> Iterator[list[Any]]:
    """By series: its points in order of time and place, then its regions in order of time."""
    for series in all_series(connection):
        labels, reader = read_labels(connection, series), NameReader(series.profile)
        name = series.name
        frames = {
            one.id: (one.time, iso(one.time), _name(workspace, one.path, folder, reader, paths))
            for one in named_frames(connection, ids=labels.frame_id)
        }
        firsts, labels = _before_review(labels), labels.standing()
        time = np.array([frames[one][0] for one in labels.frame_id.tolist()], np.int64)
        keys = labels.id, labels.given_at, labels.size, labels.col, labels.row, time
        labels = labels[np.lexsort(keys)]
        points = ((one, one.place, "", None) for one in labels[labels.size > 0])
        for one, place, cell, checksum in chain(points, _regions(labels[labels.size == 0])):
            _, frame_time, file = frames[one.frame_id]
            reviewed = one.source == REVIEW and not one.derived
            first = firsts.get((one.frame_id, one.place, one.annotator)) if reviewed else None
            sampled = one.sampled or bool(first and first.sampled)
            row_id = RowId(label_token(one, one.annotator, one.derived), one.given_at, checksum)
            yield [
                *(file, place.row, place.col, one.answer, place.size, _annotator(one.annotator)),
                *(_FLAGS[one.derived], _iso(int(one.given_at)), name, frame_time),
                *(_FLAGS[one.in_run], _FLAGS[sampled], _FLAGS[one.source == REVIEW]),
                *(first.answer if first else "", one.answer, cell, row_id),
            ]


@lru_cache(1024)
def _annotator(name: str) -> str:
    return as_text(" ".join(name.splitlines()))


def _name(workspace: Workspace, stored: str, folder: Path, reader: NameReader, paths: bool) -> str:
    """A picture's path from `folder`. Unless `paths`, one outside is cut to what gives its time."""
    picture = workspace.full_path(stored)
    if paths or picture.is_relative_to(folder):
        with suppress(ValueError):  # On another Windows drive, no relative path leads there.
            picture = Path(os.path.relpath(picture, folder))
        name = picture.as_posix()
    else:
        ends = ("/".join(picture.parts[-depth:]) for depth in range(1, len(picture.parts)))
        name = next(filter(reader.read, ends), picture.name)
    return as_text(join_part(name, split_part(stored)[1]))


def _before_review(labels: Labels) -> dict[tuple[int, Place, str], StoredLabel]:
    """By frame, square and person, the point that they gave outside review, in reviewed frames.

    It counts for agreement, and may have been a random pick, so it goes into the export too.
    """
    reviewed = np.isin(labels.frame_id, labels.frame_id[labels.source == REVIEW])
    blind = labels[reviewed & (labels.source != REVIEW) & ~labels.derived & (labels.size > 0)]
    return {(one.frame_id, one.place, one.annotator): one for one in blind.standing()}


def _regions(regions: Labels) -> Iterator[tuple[StoredLabel, Place, str, int | None]]:
    """Each region with its first pixel, its cell and that cell's checksum.

    A region is written without the pixels that its voter answered again later, so that editing one
    row changes no other. What review overruled is kept, as it counts for agreement.
    """
    for _, of_frame in groupby(regions, lambda one: one.frame_id):
        standing, covered = [], dict[object, Bools]()
        for one in reversed(list(of_frame)):
            voter = one.derived or one.annotator, one.source == REVIEW
            mask, later = one.mask, covered.get(voter, np.False_)
            standing.append((one, mask & ~later))
            covered[voter] = mask | later
        for one, left in reversed(standing):
            for mask, cell in _parts(left) if left.any() else ():
                first_pixel = Place(*divmod(int(mask.argmax()), mask.shape[1]))
                yield one, first_pixel, cell, region_checksum(mask)


def _parts(mask: Bools) -> Iterator[tuple[Bools, str]]:
    """The mask with its cell. One that is too long for a cell is split into several."""
    if len(cell := region_cell(mask)) <= LONGEST_CELL:
        yield mask, cell
        return
    first_half = (mask.cumsum() <= mask.sum() // 2).reshape(mask.shape)
    yield from chain(_parts(mask & first_half), _parts(mask & ~first_half))
