"""A consistent copy of a workspace, taken while people work in it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from curate.labels.exporting import export_labels
from db.support.errors import UserError
from db.support.files import SCRATCH_PREFIX, whole
from db.workspace import DATABASE, SETTINGS, Workspace

LABELS, MODELS = "labels.csv", "models"


def back_up(
    workspace: Workspace, out: str | Path | None = None, *, labels_only: bool = False
) -> Path:
    """Write the folder `out`, by default a dated one in the workspace's `backups`, and return it.

    It holds the settings and the standing labels as CSV. Unless `labels_only`, it also holds the
    database and the models, and so is a workspace itself. Picture files are not copied.
    """
    dated = workspace.root / "backups" / f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%SZ}"
    out = Path(out or dated).resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} exists already, and a backup replaces nothing. Choose a new name.")
    with whole(out) as draft:
        draft.mkdir()
        if (workspace.root / SETTINGS).exists():
            shutil.copyfile(workspace.root / SETTINGS, draft / SETTINGS)
        # Written as deep in the tree as it will lie, so that its relative paths hold.
        beside = draft.with_name(f"{draft.name}.csv")
        export_labels(workspace, beside)
        beside.rename(draft / LABELS)
        if not labels_only:
            workspace.copy_database(draft / DATABASE)
            if (workspace.root / MODELS).is_dir():
                unfinished = shutil.ignore_patterns(f"{SCRATCH_PREFIX}*")
                shutil.copytree(workspace.root / MODELS, draft / MODELS, ignore=unfinished)
    return out
