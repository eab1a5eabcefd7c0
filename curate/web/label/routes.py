"""/label and /review, and the requests that their script makes."""

import secrets
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from curate.labels.review import REVIEW
from curate.queue.lanes import Reason
from curate.queue.pool import Basis, Pool
from curate.web.label.cards import cards, standing_answers
from curate.web.label.gestures import CandidateId, Gesture, Name, Token, last_gesture, store
from curate.web.label.leases import Holding, Lease
from curate.web.pages import CurrentSnapshots, CurrentWorkspace, page
from curate.web.snapshot import Snapshot, Snapshots
from db.store.pages import answered_after, answered_in
from db.store.state import recall, remember
from db.support.arrays import Ints
from db.support.times import iso
from db.workspace import Workspace

LISTED = 100
MOST_HELD_IN_REVIEW = 24
KEPT_ON_REORDER = 2
IDENTITY_KEY = "web.identity"

router = APIRouter()
Ids = Annotated[list[CandidateId], Field(default_factory=list, max_length=200_000)]


class CardRequest(BaseModel):
    """A page says what it holds and asks for up to `most` more cards."""

    workspace: str
    tab: Token
    annotator: Name
    mode: Literal["queue", "settled", "review"] = "queue"
    edition: str | None = None
    most: int = Field(default=8, ge=0, le=32)
    ahead: Ids
    unsaved: Ids
    passed: Ids


class Delivery(BaseModel):
    workspace: str
    gestures: list[Gesture] = Field(max_length=200)


class Leaving(BaseModel):
    tab: Token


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


@router.get("/label")
def label_page(request: Request) -> Response:
    return page(request, "label.html", {"identity": request.app.state.identity, "mode": "queue"})


@router.get("/review")
def review_page(request: Request, snapshots: CurrentSnapshots) -> Response:
    snapshot = snapshots.latest(patient=True)
    pool = snapshot.pool
    listed = [
        {
            "id": pool.id[index],
            "series": pool.series[pool.series_id[index]].name,
            "time": iso(pool.time[index])[:16].replace("T", " "),
            "pixel": f"{pool.row[index]},{pool.col[index]}",
            "why": _why_review(pool, index),
        }
        for index in snapshot.review[:LISTED]
    ]
    values = {"identity": request.app.state.identity, "mode": REVIEW, "total": len(snapshot.review)}
    return page(request, "review.html", values | {"listed": listed, "pairs": snapshot.agreements})


@router.post("/api/visit")
def visit(
    request: Request, asked: CardRequest, workspace: CurrentWorkspace, snapshots: CurrentSnapshots
) -> Response:
    """Renew a page's lease, and tell it how the work stands."""
    _require_same_workspace(request, asked.workspace)
    snapshot, leases = snapshots.latest(), request.app.state.leases
    pool = snapshot.pool
    ahead = asked.ahead if asked.edition == snapshot.edition else asked.ahead[:KEPT_ON_REORDER]
    holding = Holding(ahead, asked.unsaved, asked.passed)
    with workspace.read() as connection:
        with leases.turn:
            answered = pool.among(answered_after(connection, pool.last_label))
            offer = _offer(connection, snapshot, asked)
            offer = offer[~answered[offer]]
            if asked.mode == REVIEW:
                lease = _offer_to_all(pool, offer, holding, asked.most)
            else:
                lease = leases.renew(asked.tab, holding, snapshot.queue, offer, most=asked.most)
        offers = [(index, _reason(snapshot, index, asked.mode)) for index in lease.new.tolist()]
        dealt = cards(connection, pool, offers, asked.annotator)
    waiting = offer if asked.mode != "queue" else snapshot.queue.waiting
    progress = {
        "labelled": int(np.count_nonzero(answered | (pool.answers > 0))),
        "waiting": int(np.count_nonzero(~answered[waiting])),
        "review": len(snapshot.review),
        "candidates": len(pool),
        "model": pool.model_id,
        "accuracy": snapshot.accuracy and asdict(snapshot.accuracy),
    }
    renewed = {
        "edition": snapshot.edition,
        "keep": lease.keep,
        "more": lease.more,
        "held": lease.held,
    }
    return JSONResponse(dealt | renewed | {"progress": progress})


@router.post("/api/leave")
def leave(request: Request, leaving: Leaving) -> None:
    request.app.state.leases.leave(leaving.tab)


@router.post("/api/gestures")
def deliver(request: Request, delivery: Delivery, workspace: CurrentWorkspace) -> Response:
    """Answers only once the labels are committed."""
    _require_same_workspace(request, delivery.workspace)
    with workspace.write() as connection:
        refused = store(connection, delivery.gestures)
    return JSONResponse({"refused": refused})


@router.get("/api/gestures/last")
def last(annotator: Annotated[Name, Query()], workspace: CurrentWorkspace) -> Response:
    """The gesture that undo would take back next, or null."""
    with workspace.read() as connection:
        return JSONResponse(last_gesture(connection, annotator))


@router.get("/api/candidates/{candidate_id}")
def card(
    candidate_id: CandidateId,
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    snapshots: CurrentSnapshots,
) -> Response:
    pool, index = _find(snapshots, candidate_id)
    with workspace.read() as connection:
        return JSONResponse(cards(connection, pool, [(index, "chosen")], annotator))


@router.get("/api/candidates/{candidate_id}/opinions")
def opinions(
    candidate_id: CandidateId, workspace: CurrentWorkspace, snapshots: CurrentSnapshots
) -> dict[str, Any]:
    """The model's verdict and everyone's answers. /label asks only when the annotator does."""
    pool, index = _find(snapshots, candidate_id)
    probability = float(pool.probability[index])
    with workspace.read() as connection:
        return {
            "model": pool.model_id,
            "probability": None if np.isnan(probability) else probability,
            "threshold": pool.threshold,
            "answers": standing_answers(connection, candidate_id),
        }


def _require_same_workspace(request: Request, given: str) -> None:
    if given != request.app.state.identity:
        raise HTTPException(409, "The server now has another workspace. Reload the page.")


def _find(snapshots: Snapshots, candidate_id: int) -> tuple[Pool, int]:
    for patient in (False, True):
        pool = snapshots.latest(patient=patient).pool
        for index in pool.index_of([candidate_id]).tolist():
            return pool, index
    raise HTTPException(404, f"This workspace has no candidate {candidate_id}.")


def _offer(connection: Connection, snapshot: Snapshot, asked: CardRequest) -> Ints:
    """What is open to this annotator, first to last."""
    if asked.mode == "settled":
        return snapshot.settled
    if asked.mode == REVIEW:
        order, done = snapshot.review, answered_in(connection, REVIEW, asked.annotator)
    else:
        order, done = snapshot.queue.order, snapshot.queue.answered.get(asked.annotator, [])
    return order[~snapshot.pool.among(done)[order]]


def _offer_to_all(pool: Pool, offer: Ints, holding: Holding, most: int) -> Lease:
    """Review is not dealt out: a dispute is better for several pairs of eyes."""
    offer = offer[~pool.among([*holding.unsaved, *holding.passed])[offer]]
    ahead = pool.index_of(holding.ahead)
    keep = ahead[np.isin(ahead, offer)][:MOST_HELD_IN_REVIEW]
    wanted = offer[~np.isin(offer, keep)][: MOST_HELD_IN_REVIEW - len(keep)]
    return Lease(pool.id[keep].tolist(), wanted[:most], len(wanted) > most, 0)


def _reason(snapshot: Snapshot, index: int, mode: str) -> str:
    if mode == REVIEW:
        return _why_review(snapshot.pool, index)
    return Reason(snapshot.queue.reason[index]).name.lower()


def _why_review(pool: Pool, index: int) -> str:
    if pool.disputed[index]:
        return "disputed" if pool.basis[index] == Basis.PEOPLE else "undecided"
    return "contradicted"
