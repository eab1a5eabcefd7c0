"""Writing a workspace's labels as CSV."""

import csv
import os
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from curate.labels.files import region_cell
from curate.pictures.names import NameReader
from db.radar.places import Place
from db.store.candidates import Scope
from db.store.columns import positions
from db.store.labels import REVIEW, StoredRegion
from db.store.labels.frames import named_frames
from db.store.labels.history import name_key
from db.store.labels.points import read_labels, read_places
from db.store.labels.regions import read_regions
from db.store.series import all_series
from db.support.arrays import Bools, Ints
from db.support.errors import UserError
from db.support.files import whole
from db.support.spreadsheets import as_text
from db.support.times import iso
from db.workspace import DATABASE, SETTINGS, Workspace

COLUMNS = [
    *("file", "row", "col", "label", "size", "annotator", "derived", "given_at", "series", "time"),
    *("in_run", "sampled", "reviewed", "first_label", "exported_as", "region"),
]
# A spreadsheet's cell holds 32,767 characters.
LONGEST_CELL = 32_000


class _Entry(NamedTuple):
    frame_id: int
    row: int
    col: int
    size: int
    answer: str
    annotator: str
    derived: bool
    given_at: float
    in_run: bool
    sampled: bool
    source: str
    first_label: str
    region: str = ""


_SAID = _Entry._fields[4:11]  # What points and regions have alike.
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
        scope, reader = Scope([series]), None if paths else NameReader(series.profile)
        places, regions = read_places(connection, scope), read_regions(connection, scope)
        ids = np.append(places["frame_id"], [region.frame_id for region in regions])
        frames = {
            one.id: (one.time, _name(workspace.full_path(one.path), folder, reader), iso(one.time))
            for one in named_frames(connection, ids=ids)
        }
        time = np.array([frames[one][0] for one in places["frame_id"].tolist()], np.int64)
        regions.sort(key=lambda region: frames[region.frame_id][0])
        for one in chain(_points(connection, scope, places, time), _regions(regions)):
            _, file, frame_time = frames[one.frame_id]
            yield [
                *(file, one.row, one.col, one.answer, one.size, _annotator(one.annotator)),
                *(_FLAGS[one.derived], _iso(int(one.given_at)), series.name, frame_time),
                *(_FLAGS[one.in_run], _FLAGS[one.sampled], _FLAGS[one.source == REVIEW]),
                *(one.first_label, one.answer, one.region),
            ]


@lru_cache(1024)
def _annotator(name: str) -> str:
    return as_text(" ".join(name.splitlines()))


def _name(picture: Path, folder: Path, reader: NameReader | None) -> str:
    """Its path from `folder`. If that leads outside, only what `reader` needs for the time."""
    if reader and not picture.is_relative_to(folder):
        ends = ("/".join(picture.parts[-depth:]) for depth in range(1, len(picture.parts)))
        return as_text(next(filter(reader.read, ends), picture.name))
    with suppress(ValueError):  # On another Windows drive, no relative path leads there.
        picture = Path(os.path.relpath(picture, folder))
    return as_text(picture.as_posix())


def _points(
    connection: Connection, scope: Scope, places: dict[str, Ints], time: Ints
) -> Iterator[_Entry]:
    labels = read_labels(connection, scope)
    # What a person said before review counts for agreement, and may have been a random pick.
    reviewed = np.isin(labels.candidate_id, labels.candidate_id[labels.source == REVIEW])
    blind = labels[reviewed & (labels.source != REVIEW) & ~labels.derived].standing()
    firsts = {
        row[:2]: row[2:] for row in blind.rows("candidate_id", "annotator", "answer", "sampled")
    }

    labels = labels.standing()
    at = positions(places["id"], labels.candidate_id)
    where = [places[name][at] for name in ("frame_id", *Place._fields)]
    order = np.lexsort((labels.id, labels.given_at, *where[:0:-1], time[at]))
    said = [getattr(labels, name) for name in _SAID]
    for some in np.array_split(order, len(order) // 10_000 + 1):
        columns = (column[some].tolist() for column in (labels.candidate_id, *where, *said))
        for candidate_id, *values in zip(*columns, strict=True):
            entry = _Entry._make((*values, "", ""))
            if entry.source == REVIEW and (first := firsts.get((candidate_id, entry.annotator))):
                entry = entry._replace(first_label=first[0], sampled=entry.sampled or first[1])
            yield entry


def _regions(regions: list[StoredRegion]) -> Iterator[_Entry]:
    """What stands of each, so that an edit changes no other row. Its place is its first pixel."""
    for _, of_frame in groupby(regions, lambda one: one.frame_id):
        standing, covered = [], dict[Hashable, Bools]()
        for one in reversed(list(of_frame)):
            voter = None if one.derived else name_key(one.annotator), one.source == REVIEW
            later = covered.get(voter, np.False_)
            standing.append((one, one.mask & ~later))
            covered[voter] = one.mask | later
        for one, left in reversed(standing):
            said = [getattr(one, name) for name in _SAID]
            for mask, cell in _parts(left) if left.any() else ():
                row, col = divmod(int(mask.argmax()), mask.shape[1])
                yield _Entry._make((one.frame_id, row, col, 1, *said, "", cell))


def _parts(mask: Bools) -> Iterator[tuple[Bools, str]]:
    """The mask and its cell, or else those of as many parts as it takes to fit in cells."""
    if len(cell := region_cell(mask)) <= LONGEST_CELL:
        yield mask, cell
        return
    first_half = (mask.cumsum() <= mask.sum() // 2).reshape(mask.shape)
    yield from chain(_parts(mask & first_half), _parts(mask & ~first_half))
