"""Gestures: what one key press or click answers. Each is stored once, as a batch of labels.

An answer says what the page showed when it was given. If the echo or the answers have changed
since, it is refused, so that nothing is changed unseen.
"""

import secrets
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from curate.web.clean.answers import MOST_CARRIED, RegionAnswer, checked_regions, frame_cleaners
from curate.web.clean.frames import SeriesCleaner
from curate.web.label.answers import CandidateAnswer, checked_labels
from curate.web.pages import CurrentWorkspace, Name, Token
from curate.web.pictures import MOST_TILES
from db.store.labels import add_labels, read_labels, same_name, set_undone
from db.store.labels.history import Batch, find_batch, latest_batch, new_batch
from db.store.labels.queries import batch_labels
from db.store.pages import locate_frames
from db.store.state import recall, remember
from db.support.times import utc_text
from db.workspace import Workspace

IDENTITY_KEY = "web.identity"
# The kind of batch for regions. For candidates it is their source.
CLEAN = "clean"

router = APIRouter()


class Gesture(BaseModel):
    """With `undo` or `redo`, the taking back or putting back of the gesture `id`."""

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
    """A number of this workspace alone, so that pending labels never land in another one that is
    later served at the same address.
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

    The reply lists the candidates whose answers were `refused` and the undos and redos that
    `failed`, with a `message` that says why.
    """
    require_same_workspace(request, delivery.workspace)
    regions = (region for gesture in delivery.gestures for region in gesture.regions)
    cleaners = frame_cleaners(workspace, request.app.state.cleaners, regions)
    candidates: dict[int, str] = {}
    frames: dict[int, str] = {}
    failed: dict[str, str] = {}
    with workspace.write() as connection:
        for gesture in delivery.gestures:
            batch = find_batch(connection, gesture.id)
            if gesture.undo or gesture.redo:
                if cause := _undo_or_redo(connection, gesture, batch):
                    failed[gesture.id] = cause
            elif not batch:
                refused_points, refused_regions = _store(connection, gesture, cleaners)
                candidates |= refused_points
                frames |= refused_regions
    causes = Counter([*candidates.values(), *frames.values()]).items()
    messages = [f"{count} not stored: {cause}." for cause, count in causes]
    message = " ".join([*messages, *dict.fromkeys(failed.values())])
    return {"refused": list(candidates), "failed": list(failed), "message": message}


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
    connection: Connection, gesture: Gesture, cleaners: dict[int, SeriesCleaner]
) -> tuple[dict[int, str], dict[int, str]]:
    """Store a gesture's answers. Returns why any were refused, by candidate and by frame."""
    name, source, in_run = gesture.annotator, gesture.source, gesture.in_run
    points, candidates = checked_labels(connection, gesture.answers, name, source, in_run=in_run)
    regions, frames = checked_regions(
        connection, gesture.regions, cleaners, name, source, in_run=in_run
    )
    if points or regions:
        kind = CLEAN if regions else source
        batch = new_batch(connection, kind, {}, key=gesture.id, annotator=name)
        add_labels(connection, points + regions, batch)
    return candidates, frames


def _undo_or_redo(connection: Connection, gesture: Gesture, batch: Batch | None) -> str | None:
    """Take a stored gesture back, or put it back. Returns why not, if that cannot be done."""
    if not (batch and same_name(batch.annotator or "", gesture.annotator)):
        return (
            f"That answer was never stored, so it cannot be {'un' if gesture.undo else 're'}done."
        )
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
