"""Gestures: what one key press or click answers. Each is stored once, as a batch of labels.

/label, /review and /clean all save, undo and redo through these routes. An answer comes with what
the page showed when it was given, and is refused if the echo or the answers have changed since.
"""

import secrets
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from curate.web.clean.answers import MOST_CARRIED, RegionAnswer, check_regions, readers_by_frame
from curate.web.clean.frames import FrameReader
from curate.web.label.answers import CandidateAnswer, check_candidates
from curate.web.pages import CurrentWorkspace, Name, Token
from curate.web.pictures import MOST_TILES
from db.radar.places import Place
from db.store.labels import REVIEW, Label, add_labels, read_labels, same_name, set_undone
from db.store.labels.history import Batch, find_batch, latest_batch, new_batch
from db.store.labels.queries import batch_labels
from db.store.pages import locate_frames
from db.store.state import recall, remember
from db.support.arrays import Bools
from db.support.times import utc_text
from db.workspace import Workspace

IDENTITY_KEY = "web.identity"
# The kind of batch for answers from /clean. Other batches are named after their source.
CLEAN = "clean"

router = APIRouter()


class Gesture(BaseModel):
    """The answers of one key press. With `undo` or `redo`, it refers to the earlier one `id`."""

    id: Token
    annotator: Name
    source: Literal["page", "review", "clean", "confirm"] = "page"
    in_run: bool = False
    undo: bool = False
    redo: bool = False
    answers: list[CandidateAnswer] = Field(default_factory=list, max_length=MOST_TILES)
    regions: list[RegionAnswer] = Field(default_factory=list, max_length=MOST_CARRIED)


class Delivery(BaseModel):
    workspace: str
    gestures: list[Gesture] = Field(max_length=200)


def identity(workspace: Workspace) -> str:
    """A random name for this workspace.

    Pages send it along, so that unsaved answers never land in another workspace that is later
    served at the same address.
    """
    with workspace.read() as connection:
        if known := recall(connection, IDENTITY_KEY):
            return known
    with workspace.write(derived=True) as connection:
        known = recall(connection, IDENTITY_KEY) or f"w{secrets.token_hex(8)}"
        remember(connection, IDENTITY_KEY, known)
    return known


def require_same_workspace(request: Request, given: str) -> None:
    if given != request.app.state.identity:
        raise HTTPException(409, "The server now has another workspace. Reload the page.")


@router.post("/api/gestures")
def deliver(request: Request, delivery: Delivery, workspace: CurrentWorkspace) -> dict[str, Any]:
    """Replies once the labels are committed.

    The reply lists the candidates whose answers were `refused`, the gestures that are `incomplete`
    for a refused answer, and the undos and redos that `failed`, with a `message` that says why.
    """
    require_same_workspace(request, delivery.workspace)
    regions = (region for gesture in delivery.gestures for region in gesture.regions)
    readers = readers_by_frame(workspace, request.app.state.frame_readers, regions)
    refused: dict[tuple[str, int], str] = {}
    failed: dict[str, str] = {}
    incomplete = []
    with workspace.write() as connection:
        for gesture in delivery.gestures:
            batch = find_batch(connection, gesture.id)
            if gesture.undo or gesture.redo:
                if cause := _undo_or_redo(connection, gesture, batch):
                    failed[gesture.id] = cause
            elif not batch and (left_out := _store(connection, gesture, readers)):
                refused |= left_out
                incomplete.append(gesture.id)
    causes = Counter(refused.values()).items()
    messages = [f"{count} not stored: {cause}." for cause, count in causes]
    message = " ".join([*messages, *dict.fromkeys(failed.values())])
    candidates = [number for kind, number in refused if kind == "candidate"]
    return {
        "refused": candidates,
        "incomplete": incomplete,
        "failed": list(failed),
        "message": message,
    }


@router.get("/api/gestures/last")
def last(
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    source: Literal["page", "review", "clean"] = "page",
) -> dict[str, Any] | None:
    """The annotator's newest gesture on this kind of page that has not been undone."""
    with workspace.read() as connection:
        batch = latest_batch(connection, source, annotator)
        return _as_step(connection, batch) if batch and batch.key else None


def _store(
    connection: Connection, gesture: Gesture, readers: dict[int, FrameReader]
) -> dict[tuple[str, int], str]:
    """Store a gesture's answers. Returns why any were refused, for each candidate or frame."""
    name, source = gesture.annotator, gesture.source
    answers: list[CandidateAnswer | RegionAnswer] = [*gesture.answers, *gesture.regions]
    checked: list[tuple[int, Place | Bools] | str] = [
        *check_candidates(connection, gesture.answers, name),
        *check_regions(connection, gesture.regions, readers, name, in_review=source == REVIEW),
    ]
    labels, refused = [], {}
    for one, where in zip(answers, checked, strict=True):
        if isinstance(where, str):
            refused[one.subject] = where
        else:
            how: dict[str, Any] = {"in_run": gesture.in_run, "sampled": one.sampled}
            labels.append(Label(*where, one.answer, name, source, **how))
    if labels:
        kind = CLEAN if gesture.regions else source
        add_labels(
            connection, labels, new_batch(connection, kind, {}, key=gesture.id, annotator=name)
        )
    return refused


def _undo_or_redo(connection: Connection, gesture: Gesture, batch: Batch | None) -> str | None:
    """Take a stored gesture back, or put it back. Returns why not, if that cannot be done."""
    if not (batch and same_name(batch.annotator or "", gesture.annotator)):
        return "That answer was never stored, so there is nothing to undo or redo."
    if gesture.redo and batch.undone and _answered_again(connection, batch):
        return "That answer was not put back, as you have answered for its echo again since."
    set_undone(connection, batch.id, gesture.undo)
    return None


def _answered_again(connection: Connection, batch: Batch) -> bool:
    frame_ids = [frame_id for frame_id, _, _ in batch_labels(connection, batch.id) if frame_id]
    labels = read_labels(connection, frame_ids=frame_ids, derived=False, with_undone=True)
    later = list(labels[(labels.batch_id > batch.id) & ~labels.undone])
    return any(
        new.annotator == old.annotator and new.overlaps(old)
        for old in labels[labels.batch_id == batch.id]
        for new in later
    )


def _as_step(connection: Connection, batch: Batch) -> dict[str, Any]:
    """The gesture as the page's undo stack holds it. `where` is None if its frames have gone."""
    labels = batch_labels(connection, batch.id)
    frame_ids = sorted({frame_id for frame_id, _, _ in labels if frame_id})
    _, candidate, sampled = labels[0] if labels else (None, None, False)
    where: dict[str, Any] | None = None
    if candidate:
        where = {"candidate": candidate, "sampled": sampled}
    elif batch.kind == CLEAN:
        for series, time in locate_frames(connection, frame_ids[:1]).values():
            where = {"series": series.name, "time": time}
    count = len(frame_ids)
    what = f"a run of {count} frames" if count > 1 else "an answer for one frame"
    return {
        "id": batch.key,
        "text": f"{what}, given at {utc_text(batch.created_at)}",
        "where": where,
    }
