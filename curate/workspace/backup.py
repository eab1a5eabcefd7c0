"""A consistent copy of a workspace, taken while people work in it, and putting one back."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from curate.labels.exporting import export_labels
from db.options import is_damage
from db.store.files.integrity import DATABASE_ERRORS, count_stored_labels, database_faults
from db.store.frames import count_frames
from db.store.models import ModelStore
from db.support.atomic_writes import SCRATCH_PREFIX, always, holds_all, whole
from db.support.errors import UserError, argument
from db.workspace import (
    BACKUPS,
    DATABASE,
    LOG,
    LOG_INDEX,
    SETTINGS,
    EmptyDatabase,
    Workspace,
    locate,
)

LABELS, MODELS = "labels.csv", "models"


@dataclass(frozen=True)
class Restoration:
    """`kept` is the folder with what the workspace held. If `kept_is_sound`, it can be restored."""

    workspace: Path
    frames: int
    labels: int
    kept: Path | None
    kept_is_sound: bool


def back_up(
    workspace: Workspace, out: str | Path | None = None, *, labels_only: bool = False
) -> Path:
    """Write the folder `out`, by default a dated one in the workspace's `backups`, and return it.

    It holds the settings and the standing labels as CSV. Unless `labels_only`, it also holds the
    database and the models, and so is a workspace itself. Picture files are not copied.
    """
    if out is None and workspace.read_only:
        raise UserError(f"{workspace.root} is read-only. Name a folder elsewhere for the backup.")
    out = Path(out or _dated_folder(workspace.root)).expanduser().resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} exists already, and a backup replaces nothing. Choose a new name.")
    if out.is_relative_to(workspace.root / MODELS):
        raise UserError(f"{out} is among the models that it would hold. Choose another folder.")
    with whole(out) as draft:
        draft.mkdir()
        # The CSV holds relative paths, so it is written as many folders deep as it will end up.
        beside = draft.with_name(f"{draft.name}.csv")
        export_labels(workspace, beside, paths=True)
        beside.rename(draft / LABELS)
        if not labels_only:
            workspace.copy_database(draft / DATABASE)
        _copy(workspace.root, draft, [SETTINGS] if labels_only else [SETTINGS, MODELS])
    return out


def restore_backup(backup: str | Path, folder: str | Path | Workspace | None = None) -> Restoration:
    """Give the workspace at `folder` the database, settings and models of a backup.

    `backup` is a folder that `back_up` wrote, or a database file such as a migration leaves. It is
    checked first, and only read. The workspace may be damaged, missing or in use, and what it held
    is kept in its `backups` folder.
    """
    root = folder.root if isinstance(folder, Workspace) else locate(folder)
    backup = Path(backup).expanduser().resolve()
    if backup in (root, root / DATABASE):
        raise UserError(f"{backup} is the workspace itself. Name one of its backups.")
    is_workspace = any((root / name).exists() for name in (DATABASE, LOG, SETTINGS))
    if (
        not is_workspace
        and _files_in(root / MODELS)
        and not holds_all(root / MODELS, backup / MODELS)
    ):
        raise UserError(
            f"{root} is not a workspace, and has files of its own in {MODELS}/. Nothing has "
            f"changed. Name the workspace, or a new folder, with {argument('folder')}."
        )
    with _opened(backup, root) as source:
        with source.read() as connection:
            counts = count_frames(connection), count_stored_labels(connection)
        present, kept = _if_sound(root), _dated_folder(root, "before-restore-")
        own_models = _own_models(present) if present else []
        _keep(root, present, kept)
        # No model is removed yet, so that both the old and the new database find all their files.
        _copy(backup, root, [MODELS])
        if present:
            present.replace_database(source)
        else:
            with whole(root / DATABASE, supersedes=always) as draft:
                source.copy_database(draft)
                for stale in (LOG, LOG_INDEX):
                    (root / stale).unlink(missing_ok=True)
        _copy(backup, root, [SETTINGS])
    for path in own_models if backup.is_dir() else ():
        if not (backup / path).exists():
            (root / path).unlink(missing_ok=True)
    if isinstance(folder, Workspace):
        folder.settings = Workspace(root).settings
    return Restoration(root, *counts, kept if kept.exists() else None, present is not None)


def _own_models(workspace: Workspace) -> list[Path]:
    """The workspace's model files, relative to it. Others in `models` may be the user's."""
    paths = [version.path for version in ModelStore.phantom(workspace).versions()]
    paths += _files_in(ModelStore.nowcast(workspace).folder)
    root = workspace.root
    return [path.relative_to(root) for path in paths if path.is_relative_to(root / MODELS)]


def _keep(root: Path, sound: Workspace | None, kept: Path) -> None:
    """Save what the restore will replace: as a backup if it is sound, or else as plain copies."""
    parts = [DATABASE, LOG, SETTINGS, MODELS]
    if sound:
        sound.require_writable()
        with sound.undisturbed():  # An answer given meanwhile would be lost by the restore.
            back_up(sound, kept)
    elif any((root / name).exists() for name in parts):
        with whole(kept) as draft:
            draft.mkdir()
            _copy(root, draft, parts)


@contextmanager
def _opened(backup: Path, root: Path) -> Iterator[Workspace]:
    """The backup as a workspace that nothing changes. It is refused unless it is sound."""
    if (backup / LABELS).exists() and not (backup / DATABASE).exists():
        raise UserError(
            f"{backup} holds only labels. Add them with `curate labels import {backup / LABELS}`."
        )
    if not (backup.is_file() or (backup / DATABASE).exists()):
        raise UserError(f"{backup} is no backup. Name a folder that `curate backup` wrote.")
    with TemporaryDirectory() as scratch:
        if backup.is_file():
            shutil.copyfile(backup, Path(scratch, DATABASE))
            _copy(root, Path(scratch), [MODELS])  # Migrating an old database records these.
        try:
            source = Workspace(scratch if backup.is_file() else backup, read_only=True)
            with source.read() as connection:
                cause = next((cause for _, cause in database_faults(connection)), None)
        except DATABASE_ERRORS as error:
            cause = str(getattr(error, "orig", error))
        except EmptyDatabase:
            cause = "it is empty"
        if cause:
            raise UserError(f"{backup} is damaged ({cause}). Nothing has changed: try another.")
        yield source


def _if_sound(root: Path) -> Workspace | None:
    """The workspace, or None if it is damaged or missing. A locked one is an error instead."""
    try:
        with suppress(UserError):
            workspace = Workspace(root)
            with workspace.read() as connection:
                return None if any(database_faults(connection)) else workspace
    except DATABASE_ERRORS as error:
        if not is_damage(error):
            raise
    return None


def _dated_folder(root: Path, prefix: str = "") -> Path:
    name = f"{prefix}{datetime.now(UTC):%Y-%m-%dT%H-%M-%SZ}"
    paths = (root / BACKUPS / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())


def _files_in(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    finished = (one for one in found if SCRATCH_PREFIX not in str(one.relative_to(path)))
    return [one for one in finished if one.is_file()]


def _copy(source: Path, target: Path, names: list[str]) -> None:
    """Each file arrives whole, and writable even if its original is not."""
    for path in (path for name in names for path in _files_in(source / name)):
        with whole(target / path.relative_to(source), supersedes=always) as draft:
            shutil.copyfile(path, draft)
