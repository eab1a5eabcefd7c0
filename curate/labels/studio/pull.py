"""Bringing annotations back from Label Studio."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from sqlalchemy import Connection, select

from curate.labels.files import LabelRow, Rejection
from curate.labels.studio.client import Project, connect, find_project, project_title
from curate.labels.studio.exports import task_rows
from curate.labels.studio.tasks import task_key
from db import schema
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import ensure_candidates
from db.store.labels import Label, add_labels
from db.store.series import all_series
from db.store.state import recall, remember
from db.support.errors import UserError
from db.support.times import to_datetime
from db.workspace import Workspace

SOURCE = "studio"
TASKS_PER_COMMIT = 200
# The one list picks the fields of a task and those of its annotations.
FIELDS = "id,data,annotations,result,completed_by,was_cancelled,updated_at"
# A change is stamped a moment before the server commits it.
OVERLAP_SECONDS = 5


@dataclass(frozen=True)
class Pulled:
    """Of the `tasks` that had changed, answers `imported` (new or edited) and `withdrawn`."""

    project: int
    tasks: int
    imported: int
    withdrawn: int
    rejected: int
    problems: list[str]


def pull(
    workspace: Workspace, *, url: str | None = None, project: str | None = None, full: bool = False
) -> Pulled:
    """Follow what has changed in the project since the last pull, or with `full` all of it.

    Each user's newest annotation of a task is their answer. When they have none left, because it
    was deleted or became a skip, their answer is withdrawn.
    """
    with connect(url) as studio:
        found = find_project(studio, workspace, project)
        if not found:
            raise UserError(
                f"Label Studio at {studio.url} has no project '{project_title(workspace, project)}'"
                ". Run `curate studio push`, or name another with --project."
            )
        with workspace.read() as connection:
            since = None if full else recall(connection, f"studio.pulled.{found.tag}")
            series = {one.name: one for one in all_series(connection)}
        mark = to_datetime(max(studio.clock(found) - OVERLAP_SECONDS, 0))
        tasks = studio.tasks(found, FIELDS, since=since)
        counts: Counter[str] = Counter()
        problems = []
        while some := list(islice(tasks, TASKS_PER_COMMIT)):
            with workspace.write() as connection:
                for task in some:
                    labels, causes = _follow(connection, found, series, task)
                    add_labels(connection, labels)
                    counts.update(label.answer for label in labels)
                    problems += [f"task {task.id}: {cause}" for cause in causes]
            counts["tasks"] += len(some)
    with workspace.write() as connection:
        remember(connection, f"studio.pulled.{found.tag}", f"{mark:%Y-%m-%dT%H:%M:%S.%fZ}")
    imported = counts["y"] + counts["n"] + counts["unsure"]
    return Pulled(found.id, counts["tasks"], imported, counts["withdrawn"], len(problems), problems)


def _follow(
    connection: Connection, project: Project, series: dict[str, Series], task: Any
) -> tuple[list[Label], list[str]]:
    """The labels that bring the workspace in line with a task, and what could not be used."""
    parsed = task_rows(task.id, task.data, task.annotations or ())
    causes = [row.cause for row in parsed if isinstance(row, Rejection)]
    answers = {str(row.annotator): row for row in parsed if isinstance(row, LabelRow)}
    table, prefix = schema.labels, f"{SOURCE}:{project.tag}:{task.id}:"
    its = select(table).where(table.c.key.between(prefix, prefix + "~")).order_by(table.c.id)
    last = {row.annotator: row for row in connection.execute(its)}

    labels = [
        Label(row.candidate_id, "withdrawn", name, SOURCE, key=f"{prefix}{row.id}:{name}")
        for name, row in last.items()
        if name not in answers and row.answer != "withdrawn" and _stands(connection, row)
    ]
    news = [
        row for name, row in answers.items() if name not in last or last[name].answer != row.answer
    ]
    try:
        candidate_id = _candidate(connection, series, news, task.data.get("key"))
    except UserError as fault:
        return labels, [*causes, str(fault)]
    for row in news:
        name = str(row.annotator)
        # Naming the label that it follows makes the key new even when an answer returns.
        key = f"{prefix}{last[name].id if name in last else 0}:{name}"
        label = Label(candidate_id, row.answer, name, SOURCE, sampled=row.sampled, key=key)
        labels.append(replace(label, given_at=row.given_at))
    return labels, causes


def _stands(connection: Connection, label: Any) -> bool:
    """Whether the annotator has not answered that candidate otherwise since, elsewhere."""
    table = schema.labels
    query = select(table.c.answer).where(table.c.candidate_id == label.candidate_id)
    query = query.where(table.c.annotator == label.annotator, ~table.c.derived)
    return connection.scalar(query.order_by(table.c.id.desc()).limit(1)) == label.answer


def _candidate(
    connection: Connection, known: dict[str, Series], rows: Sequence[LabelRow], key: str | None
) -> int:
    """The candidate that a task's rows are about; 0 if there are none."""
    if not rows:
        return 0
    row, frames, candidates = rows[0], schema.frames, schema.candidates
    if row.time is None or row.pixel is None:
        raise UserError("`curate studio push` did not make it; use `curate labels import`")
    series, place = known.get(row.series or ""), Place(*row.pixel, row.size or 1)
    query = select(frames.c.id).where(frames.c.time == row.time)
    frame_id = series and connection.scalar(query.where(frames.c.series_id == series.id))
    if not (series and frame_id and place.fits(series.picture.shape)):
        raise UserError(f"{row.file} is not in this workspace; import it, then pull with --full")
    found = ensure_candidates(connection, series, [(frame_id, place)]).get((frame_id, place))
    pixels = connection.scalar(select(candidates.c.pixels).where(candidates.c.id == found))
    if not found or key != task_key(series.name, row.time, place, pixels or b""):
        raise UserError(f"{row.file} now shows another echo there than the annotator saw")
    return found
