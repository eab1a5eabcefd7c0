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

from curate.web.label.answers import CandidateAnswer, checked_labels
from curate.web.pages import CurrentWorkspace, Name, Token, clock
from curate.web.pictures import MOST_TILES
from db.store.labels import (
    Batch,
    add_labels,
    batch_candidates,
    candidate_answers,
    find_batch,
    latest_batch,
    open_batch,
    same_name,
    set_undone,
)
from db.store.state import recall, remember
from db.workspace import Workspace

IDENTITY_KEY = "web.identity"

router = APIRouter()


class Gesture(BaseModel):
    """With `undo` or `redo`, the taking back or putting back of the gesture `id`."""

    id: Token
    annotator: Name
    source: Literal["page", "review"] = "page"
    in_run: bool = False
    undo: bool = False
    redo: bool = False
    answers: list[CandidateAnswer] = Field(default_factory=list, max_length=MOST_TILES)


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
    with workspace.write() as connection:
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
    refused: dict[int, str] = {}
    with workspace.write() as connection:
        for gesture in delivery.gestures:
            refused |= _store(connection, gesture)
    causes = Counter(refused.values()).items()
    message = " ".join(f"{count} not stored: {cause}." for cause, count in causes)
    return {"refused": list(refused), "message": message}


@router.get("/api/gestures/last")
def last(
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    source: Literal["page", "review"] = "page",
) -> dict[str, Any] | None:
    """The annotator's newest gesture on this kind of page that has not been undone."""
    with workspace.read() as connection:
        batch = latest_batch(connection, source, annotator)
        return _describe(connection, batch) if batch and batch.key else None


def _store(connection: Connection, gesture: Gesture) -> dict[int, str]:
    if gesture.undo or gesture.redo:
        batch = find_batch(connection, gesture.id)
        if batch and same_name(batch.annotator or "", gesture.annotator):
            set_undone(connection, batch.id, gesture.undo)
        return {}
    if find_batch(connection, gesture.id):
        return {}
    labels, refused = checked_labels(
        connection, gesture.answers, gesture.annotator, gesture.source, in_run=gesture.in_run
    )
    if labels:
        batch_id = open_batch(
            connection, gesture.source, key=gesture.id, annotator=gesture.annotator
        )
        add_labels(connection, labels, batch_id)
    return refused


def _describe(connection: Connection, batch: Batch) -> dict[str, Any]:
    """The gesture as a step of the page's undo stack."""
    candidates = batch_candidates(connection, batch.id)
    votes = candidate_answers(connection, candidates[:1]).get(candidates[0], [])
    sampled = any(vote.sampled and vote.batch_id == batch.id for vote in votes)
    what = f"a run of {len(candidates)} frames" if len(candidates) > 1 else "one answer"
    return {
        "id": batch.key,
        "text": f"{what}, given at {clock(batch.created_at)}",
        "where": {"candidate": candidates[0], "sampled": sampled},
    }
