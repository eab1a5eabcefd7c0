"""Bringing annotations back from Label Studio."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from curate.labels.parsing import LabelRow
from curate.labels.studio_exports import task_rows
from curate.studio.client import Project, connect, find_project, project_title
from curate.studio.tasks import task_key
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import pixels_at
from db.store.frames import frames_between
from db.store.grids import read_grids
from db.store.labels import Label, add_labels, read_labels, same_name
from db.store.labels.history import PULL, Names, new_batch, read_batches
from db.store.labels.records import keyed_labels
from db.store.series import all_series
from db.store.state import recall, remember
from db.support.errors import UserError, argument
from db.support.spreadsheets import time_spans
from db.support.tables import Rejection
from db.support.times import to_datetime
from db.workspace import Workspace

SOURCE = "studio"
TASKS_PER_COMMIT = 200
# The server takes one list for the fields of a task and for those of its annotations.
FIELDS = "id,data,annotations,result,completed_by,was_cancelled,updated_at"
# Each pull reads this far back, as the server dates a change a moment before it commits it.
OVERLAP_SECONDS = 5


@dataclass(frozen=True)
class Pulled:
    """Counts of changed `tasks`, and of the answers `imported` (new or edited) and `withdrawn`."""

    project: int
    tasks: int
    imported: int
    withdrawn: int
    rejected: int
    problems: list[str] = field(repr=False)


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
                f". Run `curate studio push`, or name another with {argument('project')}."
            )
        with workspace.read() as connection:
            # The key changes when a pull is undone, so that what it had read is read again.
            undone = [str(one.id) for one in read_batches(connection, [PULL]) if one.undone]
            since_key = ".".join([f"studio.pulled.{found.tag}", *undone])
            since = None if full else recall(connection, since_key)
            series = {one.name: one for one in all_series(connection)}
        read_until = to_datetime(max(studio.clock(found) - OVERLAP_SECONDS, 0))
        tasks = studio.tasks(found, FIELDS, since=since)
        counts: Counter[str] = Counter()
        problems, batch = [], None
        while some := list(islice(tasks, TASKS_PER_COMMIT)):
            with workspace.write() as connection:
                for task in some:
                    labels, causes = _follow(connection, found, series, task)
                    if labels:
                        batch = batch or new_batch(connection, PULL, {"project": found.id})
                        add_labels(connection, labels, batch)
                    counts.update(label.answer for label in labels)
                    problems += [f"task {task.id}: {cause}" for cause in causes]
            counts["tasks"] += len(some)
    with workspace.write() as connection:
        remember(connection, since_key, f"{read_until:%Y-%m-%dT%H:%M:%S.%fZ}")
    imported = counts["y"] + counts["n"] + counts["unsure"]
    return Pulled(found.id, counts["tasks"], imported, counts["withdrawn"], len(problems), problems)


def _follow(
    connection: Connection, project: Project, series: dict[str, Series], task: Any
) -> tuple[list[Label], list[str]]:
    """The labels that bring the workspace in line with a task, and what could not be used."""
    parsed = task_rows(task.id, task.data, task.annotations or ())
    causes = [row.cause for row in parsed if isinstance(row, Rejection)]
    answers = {row.annotator: row for row in parsed if isinstance(row, LabelRow)}
    prefix = f"{SOURCE}:{project.tag}:{task.id}:"
    record = keyed_labels(connection, prefix)
    last = {row.annotator: row for row in record if row.live}

    def key(name: str) -> str:
        """It holds the id of the task's last label, so an answer that returns gets a new key."""
        return f"{prefix}{record[-1].id if record else 0}:{name}"

    labels = [
        Label(row.frame_id, place, "withdrawn", name, SOURCE, key=key(name))
        for name, row in last.items()
        for place in [Place(row.row, row.col, row.size)]
        if name not in answers and row.answer != "withdrawn" and row.frame_id
        if _latest(connection, row.frame_id, place, name)[0] == row.answer
    ]
    news = [
        row for name, row in answers.items() if name not in last or last[name].answer != row.answer
    ]
    if not news:
        return labels, causes
    try:
        frame_id, place = _locate(connection, series, news[0], task.data.get("key"))
    except UserError as fault:
        return labels, [*causes, str(fault)]
    for row in news:
        # When a deletion brings back an older annotation, that must count as the newest answer.
        times = [start for start, _ in time_spans(row.given_at)]
        newer = times and times[0] >= _latest(connection, frame_id, place, row.annotator)[1]
        labels.append(
            Label(
                frame_id,
                place,
                row.answer,
                row.annotator,
                SOURCE,
                given_at=times[0] if newer else None,
                sampled=row.sampled,
                key=key(row.annotator),
            )
        )
    return labels, causes


def _latest(
    connection: Connection, frame_id: int, place: Place, name: str
) -> tuple[str | None, float]:
    """The user's newest answer for a place, wherever they gave it, and its time."""
    name = Names(connection).now(name)
    for label in read_labels(connection, frame_ids=[frame_id], derived=False)[::-1]:
        if label.place == place and same_name(label.annotator, name):
            return label.answer, label.given_at
    return None, 0


def _locate(
    connection: Connection, known: dict[str, Series], row: LabelRow, key: str | None
) -> tuple[int, Place]:
    """The frame id and the place of the task that has this row and this key."""
    if not time_spans(row.time) or row.pixel is None:
        raise UserError("`curate studio push` did not make it; use `curate labels import`")
    series, place = known.get(row.series), Place(*row.pixel, row.size or 1)
    time = int(time_spans(row.time)[0][0])
    frames = frames_between(connection, series, time, time) if series else []
    if not (series and frames and place.fits(series.picture.shape)):
        raise UserError(
            f"{row.file} is not in this workspace; import it and pull with {argument('full', True)}"
        )
    (levels,) = read_grids(connection, [frames[0].id], series.picture.shape)
    if key != task_key(series.name, time, place, pixels_at(levels, place)):
        raise UserError(f"{row.file} now shows another echo there than the annotator saw")
    return frames[0].id, place
