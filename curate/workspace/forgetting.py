"""Taking files out of a workspace, and bringing them back. The files themselves are not touched."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from curate.workspace.finding import absolute
from curate.workspace.picture_import import decode_stale
from curate.workspace.requests import ImportReport
from db.store.files.forgotten import last_forget, path_and_parents, record_forgotten_paths
from db.store.files.moving_labels import hand_over_labels
from db.store.files.placement import record_files
from db.store.files.records import copies_of, file_paths, files_by_id
from db.store.frames import count_frames
from db.store.labels.queries import labels_set_aside
from db.store.series import matching_series, only_series, series_by_id
from db.support.errors import UserError, argument, listed
from db.support.parts import split_part
from db.support.progress import progress
from db.support.times import When, period_seconds
from db.support.workers import chunks
from db.workspace import Workspace

FILES_AT_A_TIME = 1024


@dataclass(frozen=True)
class Forgetting:
    """How many `files`, `frames` and `labels` were taken out or brought back.

    `series` counts the files of each. A time that has another picture on record keeps a frame.
    """

    files: int
    frames: int
    labels: int
    series: dict[str, int]


def forget_pictures(
    workspace: Workspace,
    paths: str | Path | Iterable[str | Path] = (),
    *,
    series: str | None = None,
    start: When | None = None,
    end: When | None = None,
    undo: bool = False,
) -> Forgetting:
    """Take out the files at or below `paths`, those of a `series`, or those that fit both.

    The workspace is then as if they had never been imported, and their labels are set aside.
    `undo` brings back those that are named, or else those of the latest call, with their labels and
    without reading them. So does importing the very path that was forgotten, but not a folder above
    it. `download`, `repair` and `watch` leave their times alone.
    """
    given: list[str | Path] = listed(paths)
    named = [str(absolute(path)) for path in given]
    first, last = period_seconds(start, end)
    if not (named or series or undo):
        raise UserError(f"Say what to forget: files, folders or {argument('series')}.")
    if series == "":
        raise UserError(f"{argument('series')} is empty. Name a series, or leave the option out.")
    with workspace.write() as connection:
        # Unlike in other commands, the settings must not choose among several series.
        chosen = only_series(matching_series(connection, series, retired=undo)) if series else None
        rows = file_paths(connection, series=chosen, start=first, end=last, forgotten=undo)
        number = last_forget(connection)
        if named:
            ids = _ids_below(workspace, {row.path: row.id for row in rows}, named, undo)
        else:
            ids = [row.id for row in rows if chosen or row.forgotten == number]
        if not ids:
            raise UserError(f"{_no_file(undo)}{' in that period' if start or end else ''}.")
        taken = set(ids)
        files = len({split_part(row.path)[0] for row in rows if row.id in taken})
        before = count_frames(connection), len(labels_set_aside(connection))
        counts = _mark(connection, ids, None if undo else number + 1)
        if not undo:
            # A folder of which only some files go is not forgotten, and may be imported again.
            whole_paths = [] if series or start or end else named
            record_forgotten_paths(
                connection, number + 1, [*map(workspace.stored_path, whole_paths)]
            )
    decode_stale(workspace, ImportReport())
    with workspace.read() as connection:
        frames, labels = count_frames(connection), len(labels_set_aside(connection))
    return Forgetting(files, abs(frames - before[0]), abs(labels - before[1]), counts)


def _no_file(undo: bool) -> str:
    return "There is no forgotten file to bring back" if undo else "There is no file to forget"


def _ids_below(
    workspace: Workspace, ids: dict[str, int], paths: Sequence[str], undo: bool
) -> list[int]:
    """The records at or below each of `paths`, which need not exist any longer."""
    wanted = dict.fromkeys(paths, False)
    found, root = [], os.fspath(workspace.root)
    for stored, file_id in ids.items():
        path = os.path.join(root, stored)  # noqa: PTH118 (a Path for each is slow)
        if named := wanted.keys() & path_and_parents(path):
            wanted |= dict.fromkeys(named, True)
            found.append(file_id)
    # A pattern such as *.gif may match files that were never imported, which is no mistake.
    for path, matched in wanted.items():
        if not matched and not (found and Path(path).exists()):
            raise UserError(
                f"{_no_file(undo)} at or below {path}. Give the path that it was imported from."
            )
    return found


def _mark(connection: Connection, ids: Sequence[int], number: int | None) -> dict[str, int]:
    """Mark records as forgotten by call `number`, or with None as not. Counts files by series."""
    known, files, marked = series_by_id(connection), set[tuple[str, str]](), set(ids)
    with progress("Forgetting" if number else "Bringing back", len(ids)) as advance:
        for some in chunks(ids, FILES_AT_A_TIME):
            records = [
                replace(one, forgotten=number) for one in files_by_id(connection, some).values()
            ]
            files.update(
                (known[one.series_id].name, split_part(one.path)[0])
                for one in records
                if one.series_id
            )
            if number:
                copy_in_use = {
                    record.id: copy.id
                    for record, copy in copies_of(connection, records)
                    if copy.grid_sha256 and not copy.forgotten and copy.id not in marked
                }
                hand_over_labels(connection, copy_in_use)
            record_files(connection, records)
            advance(len(some))
    return dict(Counter(name for name, _ in sorted(files)))
