"""The history of a workspace's labels, and taking back what was done to them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from db.store.labels import label_counts, same_name, set_undone
from db.store.labels.history import (
    AUTOLABEL,
    IMPORT,
    PULL,
    RENAME,
    UNDO,
    Batch,
    batch_size,
    new_batch,
    read_batches,
)
from db.support.errors import UserError, unknown_choice
from db.support.times import to_datetime
from db.workspace import Workspace

LONGEST_NAME = 100

_KINDS = IMPORT, PULL, AUTOLABEL, RENAME, UNDO


@dataclass(frozen=True)
class LabelChange:
    """An `import`, `pull`, `autolabel` run, `rename` or `undo`, with the `labels` that it recorded.

    An import brought `frames` in with it. Those stay when it is undone.
    """

    number: int
    time: datetime
    kind: str
    what: str
    labels: int
    frames: int
    undone: bool


def label_history(workspace: Workspace) -> list[LabelChange]:
    """What commands have done to the labels, oldest first. The pages have an undo of their own."""
    with workspace.read() as connection:
        return _history(connection)


def undo_labels(workspace: Workspace, number: int | None = None) -> LabelChange:
    """Take back that entry of `label_history`; by default the latest that stands, undos aside.

    Nothing is deleted, and taking back an undo restores what it took. Returns the undo's own entry.
    """
    with workspace.write() as connection:
        batches = read_batches(connection, _KINDS)
        numbers = {batch.id: at for at, batch in enumerate(batches, 1)}
        if number is None:
            standing = [numbers[one.id] for one in batches if one.kind != UNDO and not one.undone]
            if not standing:
                raise UserError("There is nothing to undo. `curate labels history` shows all.")
            number = standing[-1]
        if not 1 <= number <= len(batches):
            raise UserError(f"There is no change {number}. `curate labels history` lists them.")
        batch, undone = batches[number - 1], True
        if batch.kind == UNDO:
            undone = not batch.details["undone"]
            batch = batches[numbers[batch.details["batch"]] - 1]
        if batch.undone == undone:
            undos = [one for one in batches if one.details.get("batch") == batch.id]
            state, verb = ("is undone", "bring") if undone else ("stands", "take")
            raise UserError(
                f"Change {numbers[batch.id]} {state} already. To {verb} it back, "
                f"run `curate labels undo {numbers[undos[-1].id]}`."
            )
        set_undone(connection, batch.id, undone, kind=UNDO)
        return _history(connection)[-1]


def rename_annotator(workspace: Workspace, old: str, new: str) -> LabelChange:
    """Give the answers of `old` so far to `new`. Returns the entry in `label_history`.

    If `new` has answers too, the two are one voter, and the later answer for a place stands.
    """
    new = " ".join(new.split())
    if not (0 < len(new) <= LONGEST_NAME and new.isprintable()):
        raise UserError(f"A name has 1 to {LONGEST_NAME} printable characters. Choose another.")
    with workspace.write() as connection:
        names = {one.annotator for one in label_counts(connection)}
        known = next((name for name in names if same_name(name, old)), None)
        if known is None:
            raise unknown_choice("annotator", old, names)
        merged = any(same_name(name, new) for name in names) and not same_name(old, new)
        new_batch(connection, RENAME, {"old": known, "new": new, "merged": merged})
        return _history(connection)[-1]


def _history(connection: Connection) -> list[LabelChange]:
    batches = read_batches(connection, _KINDS)
    changes: dict[int, LabelChange] = {}
    for number, batch in enumerate(batches, 1):
        if batch.kind == UNDO:
            target, undone = changes[batch.details["batch"]], batch.details["undone"]
            verb = "took back" if undone else "brought back"
            what = f"{verb} {target.number} ({target.kind} {target.what})"
            rest = what, target.labels, target.frames, target.undone != undone
        else:
            size = batch_size(connection, batch.id)
            rest = _what(batch), size, batch.details.get("frames", 0), batch.undone
        changes[batch.id] = LabelChange(number, to_datetime(batch.created_at), batch.kind, *rest)
    return list(changes.values())


def _what(batch: Batch) -> str:
    details = batch.details
    if batch.kind == IMPORT:
        annotator = f" as {details['annotator']}" if details["annotator"] else ""
        return f"{details['file']}{annotator}{', derived' if details['derived'] else ''}"
    if batch.kind == RENAME:
        return f"{details['old']} {'merged into' if details['merged'] else 'to'} {details['new']}"
    if batch.kind == PULL:
        return f"from Label Studio project {details['project']}"
    return f"of {', '.join(details['series'])}"
