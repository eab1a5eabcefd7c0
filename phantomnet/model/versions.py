"""A workspace's models: each is kept, with its verdicts, and one is current."""

import hashlib
import shutil
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, func, insert, select, update

from db import schema
from db.store.state import current_model_id
from db.support.errors import UserError, unknown_choice
from db.support.files import whole
from db.support.times import to_datetime
from db.workspace import Workspace
from phantomnet.data.points import labelled_points
from phantomnet.model.classifier import Model
from phantomnet.model.files import load_model

ModelChoice = int | str | Path | None
"""A model's number in the workspace, `previous`, or a model file. None is the current model."""


@dataclass(frozen=True)
class ModelVersion:
    """`held_out` has its scores, from training, on days that were held out; `phantoms` is how
    many of its `verdicts` say phantom.
    """

    id: int
    arch: str
    path: Path
    current: bool
    created_at: datetime
    threshold: float
    labels: int
    held_out: dict[str, Any] | None
    verdicts: int
    phantoms: int


def list_models(workspace: Workspace) -> list[ModelVersion]:
    """Every model of the workspace, oldest first."""
    models, verdicts = schema.models, schema.verdicts
    called = func.count().filter(verdicts.c.probability >= models.c.threshold)
    tally = select(models.c.id, func.count(), called).join(verdicts).group_by(models.c.id)
    with workspace.read() as connection:
        counts = {model_id: rest for model_id, *rest in connection.execute(tally)}
        return [
            ModelVersion(
                row.id,
                row.arch,
                workspace.full_path(row.path),
                row.current,
                to_datetime(int(row.created_at)),
                row.threshold,
                row.details.get("labels", 0),
                row.details.get("held_out"),
                *counts.get(row.id, (0, 0)),
            )
            for row in connection.execute(select(models).order_by(models.c.id))
        ]


def open_model(workspace: Workspace, choice: ModelChoice = None) -> tuple[Model, int | None]:
    """The model meant, and its number if the workspace has it."""
    if path := file_named(choice):
        model = load_model(path)
        with workspace.read() as connection:
            return model, _id_by_hash(connection, _hash(path))
    with workspace.read() as connection:
        row = _find(connection, choice)
    path = workspace.full_path(row.path)
    if not path.is_file() or _hash(path) != row.sha256:
        raise UserError(
            f"The file of model {row.id}, {path}, is missing or has changed. Put it back, "
            "choose another with `phantomnet use`, or run `phantomnet train`."
        )
    return load_model(path), row.id


def register(
    workspace: Workspace, model: Model, file: Path, held_out: dict[str, Any] | None = None
) -> int:
    """Keep a copy of the model's file and return its number. The first model becomes current."""
    sha256, path = _hash(file), stored_file(workspace, file)
    with whole(path) as draft:
        shutil.copyfile(file, draft)
    with workspace.read() as connection:
        labelled = labelled_points(connection, workspace.settings)
    trained_on = labelled.id[np.isin(labelled.keys, model.trained_on)].tolist()

    with workspace.write() as connection:
        if known := _id_by_hash(connection, sha256):
            return known
        new = insert(schema.models).values(
            path=workspace.stored_path(path),
            sha256=sha256,
            arch=model.design.arch,
            threshold=model.threshold,
            current=current_model_id(connection) is None,
            created_at=time.time(),
            details={"labels": len(model.trained_on), "held_out": held_out},
        )
        model_id: int = connection.execute(new.returning(schema.models.c.id)).scalar_one()
        if trained_on:
            connection.execute(
                insert(schema.model_candidates).values(model_id=model_id, role="train"),
                [{"candidate_id": candidate_id} for candidate_id in trained_on],
            )
    return model_id


def stored_file(workspace: Workspace, file: Path) -> Path:
    """Where the workspace keeps its copy of a model file."""
    return workspace.root / "models" / f"phantom-{_hash(file).hex()[:12]}.keras"


def set_current(workspace: Workspace, model_id: int) -> None:
    models = schema.models
    with workspace.write() as connection:
        before = current_model_id(connection)
        if before == model_id:
            return
        details = connection.execute(select(models.c.details).where(models.c.id == model_id))
        changes = {"current": True, "details": {**details.scalar_one(), "replaced": before}}
        connection.execute(update(models).where(models.c.current).values(current=False))
        connection.execute(update(models).where(models.c.id == model_id).values(changes))


def file_named(choice: ModelChoice) -> Path | None:
    """The file that `choice` names; None if it stands for one of the workspace's models."""
    if isinstance(choice, str) and not choice.isdecimal():
        return None if choice.lower() in ("current", "previous") else Path(choice).expanduser()
    return choice if isinstance(choice, Path) else None


def _find(connection: Connection, choice: ModelChoice) -> Row[Any]:
    rows = {row.id: row for row in connection.execute(select(schema.models))}
    current = rows.get(current_model_id(connection))
    if not current:
        raise UserError(
            "This workspace has no phantom model. Run `phantomnet train`, or name a model file."
        )
    word = "current" if choice is None else str(choice).lower()
    if word == "current":
        return current
    wanted = current.details.get("replaced") if word == "previous" else int(word)
    if wanted not in rows:
        raise unknown_choice("model", word, map(str, rows))
    return rows[wanted]


def _id_by_hash(connection: Connection, sha256: bytes) -> int | None:
    return connection.scalar(select(schema.models.c.id).where(schema.models.c.sha256 == sha256))


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
