"""Writing a workspace's labels as CSV."""

import csv
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from db import schema
from db.store.labels import latest_labels
from db.support.errors import UserError
from db.support.files import whole
from db.support.spreadsheets import as_text
from db.support.times import iso
from db.workspace import DATABASE, SETTINGS, Workspace

COLUMNS = "file row col label size annotator derived given_at series time in_run sampled"


def export_labels(workspace: Workspace, path: str | Path) -> int:
    """Write every standing label, in the form that `import_labels` reads. Returns how many."""
    path = Path(path).resolve()
    if path.name in (DATABASE, SETTINGS):
        raise UserError(f"{path} belongs to a workspace. Choose another name, such as labels.csv.")
    frames, candidates, series = schema.frames, schema.candidates, schema.series
    place = candidates.c.row, candidates.c.col, candidates.c.size
    query = (
        latest_labels()
        .add_columns(frames.c.path, frames.c.time, series.c.site, series.c.product, *place)
        .join_from(schema.labels, candidates)
        .join(frames)
        .join(series)
        .order_by(series.c.site, series.c.product, frames.c.time, *place, schema.labels.c.id)
    )

    @lru_cache(1)
    def seen_from_file(stored: str) -> str:
        picture = workspace.full_path(stored)
        with suppress(ValueError):  # On another Windows drive, no relative path leads there.
            picture = Path(os.path.relpath(picture, path.parent))
        return picture.as_posix()

    count = 0
    with (
        workspace.read() as connection,
        whole(path) as draft,
        draft.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.writer(stream)
        writer.writerow(COLUMNS.split())
        for row in connection.execute(query):
            writer.writerow(
                [
                    as_text(seen_from_file(row.path)),
                    *(row.row, row.col, row.answer, row.size),
                    as_text(" ".join(row.annotator.splitlines())),
                    str(row.derived).lower(),
                    iso(row.given_at),
                    f"{row.site}/{row.product}",
                    iso(row.time),
                    str(row.in_run).lower(),
                    str(row.sampled).lower(),
                ]
            )
            count += 1
    return count
