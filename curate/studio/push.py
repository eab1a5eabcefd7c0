"""Sending the queue to Label Studio."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from sqlalchemy import Connection

from curate.queue.lanes import Queue, Reason, labelling_queue
from curate.queue.pool import Pool
from curate.studio.client import Project, Studio, connect, find_project, project_title
from curate.studio.picture import context_picture
from curate.studio.tasks import CONFIG, GUIDE, prediction, task_key
from curate.web.drawing import Painters, png
from db.store.frames import named_frames
from db.store.state import remember
from db.store.twins import twin_of
from db.support.errors import UserError
from db.support.progress import progress
from db.support.times import iso
from db.support.workers import chunks
from db.workspace import Workspace

BATCH = 50
# Do not retry: a request that timed out may have been carried out, and its tasks would be doubled.
_ONCE: Any = {"max_retries": 0}


@dataclass(frozen=True)
class Pushed:
    """Candidates that were `pushed` as tasks, were `known` as tasks, or are `left` in the queue.

    `predictions` counts the older tasks that were given a new model's prediction.
    """

    project: int
    url: str
    pushed: int
    known: int
    left: int
    predictions: int


def push(
    workspace: Workspace, *, url: str | None = None, project: str | None = None, limit: int = 1000
) -> Pushed:
    """Make tasks of the first `limit` candidates of the queue, in order, unless they are tasks.

    The project is created if need be. After an interruption, run it again.
    """
    with connect(url) as studio:
        found = find_project(studio, workspace, project)
        queue = labelling_queue(workspace)
        keys, head = _keys(queue.pool), queue.waiting[:limit].tolist()
        if not (found or head):
            raise UserError("No candidate needs a label. `curate status` names the next step.")
        found = found or _create(studio, project_title(workspace, project))
        with workspace.write() as connection:
            remember(connection, "studio.project", found.tag)

        tasks = {str(task.data.get("key")): task.id for task in studio.tasks(found, "id,data")}
        older = {index: tasks[key] for index, key in enumerate(keys) if key in tasks}
        predicted = _predict_again(studio, found, queue.pool, older)
        new = [index for index in head if index not in older]
        painters = Painters(workspace)
        with progress("Pushing", len(new)) as advance:
            for some in chunks(new, BATCH):
                with workspace.read() as connection:
                    pictures, batch = _tasks(connection, painters, queue, some, keys)
                addresses = studio.upload(found, pictures)
                for task in batch:
                    task["data"]["image"] = addresses[task["data"]["image"]]
                studio.sdk.projects.import_tasks(found.id, request=batch, request_options=_ONCE)
                advance(len(some))
        left = len(queue.waiting) - len(head)
        return Pushed(found.id, studio.link(found), len(new), len(head) - len(new), left, predicted)


def _create(studio: Studio, title: str) -> Project:
    created: Any = studio.sdk.projects.create(
        title=title,
        label_config=CONFIG,
        expert_instruction=GUIDE,
        sampling="Sequential sampling",
        # Label Studio would preselect the predicted answer, and its hotkey would then deselect it.
        show_collab_predictions=False,
        request_options=_ONCE,
    )
    return Project.of(studio.sdk.projects.get(created.id))


def _keys(pool: Pool) -> list[str]:
    """The task key of each of the pool's candidates."""
    return [
        task_key(pool.series[series_id].name, time, pool.place_of(index), echo)
        for index, (series_id, time, echo) in enumerate(pool.rows("series_id", "time", "pixels"))
    ]


def _predictions(pool: Pool, index: int) -> list[dict[str, Any]]:
    probability = float(pool.probability[index])
    if np.isnan(probability):
        return []
    return [prediction(probability, pool.threshold, f"phantomnet {pool.model_id}")]


def _predict_again(studio: Studio, project: Project, pool: Pool, tasks: dict[int, int]) -> int:
    """Add the current model's predictions to the `tasks`, by index, if it is new to the project."""
    calls: list[Any] = [
        call | {"task": task_id}
        for index, task_id in tasks.items()
        for call in _predictions(pool, index)
        if call["model_version"] != project.model_version
    ]
    for some in chunks(calls, 1000):
        studio.sdk.projects.import_predictions(project.id, request=some, request_options=_ONCE)
    if calls:
        studio.sdk.projects.update(project.id, model_version=calls[0]["model_version"])
    return len(calls)


def _tasks(
    connection: Connection,
    painters: Painters,
    queue: Queue,
    indices: Sequence[int],
    keys: Sequence[str],
) -> tuple[dict[str, bytes], list[Any]]:
    """Pictures by file name, and tasks whose `image` is such a name."""
    pool = queue.pool
    paths = {one.id: one.path for one in named_frames(connection, ids=pool.frame_id[list(indices)])}
    pictures, tasks = {}, []
    for index in indices:
        painter = painters.of(connection, int(pool.series_id[index]))
        series, time, place = painter.series, int(pool.time[index]), pool.place_of(index)
        twin = twin_of(series, pool.series.values())
        name = f"candidate{pool.id[index]}.png"
        pictures[name] = png(context_picture(connection, painter, twin, time, place), effort=3)
        data = {
            "image": name,
            "key": keys[index],
            "file": PurePath(paths[pool.frame_id[index]]).name,
            "series": series.name,
            "time": iso(time),
            **place._asdict(),
            "sampled": bool(queue.reason[index] == Reason.RANDOM),
        }
        tasks.append({"data": data, "predictions": _predictions(pool, index)})
    return pictures, tasks
