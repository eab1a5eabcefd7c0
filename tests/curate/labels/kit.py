"""Label files for the frames of the `workspace` fixture, and what its labels then are."""

import csv

from curate.labels.exporting import export_labels
from curate.labels.importing import import_labels
from db.store.candidate_view import load_candidates
from tests.curate.web.workspaces import label_candidates
from tests.pictures import frame_name


def give(workspace, answers, *, name="l.csv", place="", **options):
    """Import a file with an answer for each frame in turn, such as "y-n", where "-" is none."""
    path = workspace.root / name
    path.parent.mkdir(exist_ok=True)
    lines = (
        f"{frame_name(10 * at)} {place} {one}\n" for at, one in enumerate(answers) if one != "-"
    )
    path.write_text("".join(lines))
    return import_labels(workspace, path, **options)


def press(workspace, candidate, answer, annotator, source="page", **facts):
    with workspace.write() as connection:
        label_candidates(connection, annotator, {candidate: answer}, source, **facts)


def truths(workspace):
    """Like the answers of `give`, for all candidates, by labels alone."""
    with workspace.read() as connection:
        found = load_candidates(connection, workspace.settings)
    return "".join("-yn"[one] for one in (found.phantom + 2 * found.rain) * found.labelled)


def exported(workspace, *, without=()):
    path = workspace.root / "exported.csv"
    export_labels(workspace, path)
    with path.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    path.unlink()
    return [{name: cell for name, cell in row.items() if name not in without} for row in rows]


def load_rows(workspace, rows, path=None):
    path = path or workspace.root / "edited.csv"
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return import_labels(workspace, path)
