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
from db.store.labels import (
    Batch,
    add_labels,
    add_regions,
    batch_candidates,
    candidate_answers,
    find_batch,
    latest_batch,
    open_batch,
    same_name,
    set_undone,
)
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
    """Answers once the labels are committed, with the candidates `refused` and a `message` why."""
    require_same_workspace(request, delivery.workspace)
    regions = (region for gesture in delivery.gestures for region in gesture.regions)
    cleaners = frame_cleaners(workspace, request.app.state.cleaners, regions)
    candidates: dict[int, str] = {}
    frames: dict[int, str] = {}
    with workspace.write() as connection:
        for gesture in delivery.gestures:
            batch = find_batch(connection, gesture.id)
            if gesture.undo or gesture.redo:
                if batch and same_name(batch.annotator or "", gesture.annotator):
                    set_undone(connection, batch.id, gesture.undo)
            elif not batch and gesture.regions:
                frames |= _store_regions(connection, gesture, cleaners)
            elif not batch:
                candidates |= _store_points(connection, gesture)
    causes = Counter([*candidates.values(), *frames.values()]).items()
    message = " ".join(f"{count} not stored: {cause}." for cause, count in causes)
    return {"refused": list(candidates), "message": message}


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


def _store_points(connection: Connection, gesture: Gesture) -> dict[int, str]:
    name, source = gesture.annotator, gesture.source
    labels, refused = checked_labels(
        connection, gesture.answers, name, source, in_run=gesture.in_run
    )
    if labels:
        add_labels(
            connection, labels, open_batch(connection, source, key=gesture.id, annotator=name)
        )
    return refused


def _store_regions(
    connection: Connection, gesture: Gesture, cleaners: dict[int, SeriesCleaner]
) -> dict[int, str]:
    name, source = gesture.annotator, gesture.source
    regions, refused = checked_regions(
        connection, gesture.regions, cleaners, name, source, in_run=gesture.in_run
    )
    if regions:
        details = {"frames": sorted({region.frame_id for region in regions})}
        batch = open_batch(connection, CLEAN, key=gesture.id, annotator=name, details=details)
        add_regions(connection, regions, batch)
    return refused


def _as_step(connection: Connection, batch: Batch) -> dict[str, Any]:
    """The gesture as the page's undo stack holds it. It is nowhere if its frames have gone."""
    where: dict[str, Any] | None = None
    if frames := batch.details.get("frames"):
        count = len(frames)
        for series, time in locate_frames(connection, frames[:1]).values():
            where = {"series": series.name, "time": time}
    else:
        candidates = batch_candidates(connection, batch.id)
        count = len(candidates)
        for candidate, votes in candidate_answers(connection, candidates[:1]).items():
            sampled = any(vote.sampled and vote.batch_id == batch.id for vote in votes)
            where = {"candidate": candidate, "sampled": sampled}
    what = f"a run of {count} frames" if count > 1 else "an answer for one frame"
    return {
        "id": batch.key,
        "text": f"{what}, given at {utc_text(batch.created_at)}",
        "where": where,
    }
