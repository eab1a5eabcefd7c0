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
from curate.queue.pool import Basis, Pool, read_columns
from curate.queue_order import Bools, Ints
from curate.web.answers import CandidateId, Gesture, Name, Token, last_gesture, store
from curate.web.cards import cards, standing_answers
from curate.web.common import CurrentBoards, CurrentWorkspace, page
from curate.web.leases import Deal, Hand
from curate.web.snapshot import Board, Boards
from db import schema
from db.store.labels import latest_labels
from db.store.state import recall, remember
from db.support.times import iso
from db.workspace import Workspace

LISTED = 100
REVIEW_HAND = 24
KEPT_ON_REORDER = 2
IDENTITY_KEY = "web.identity"

router = APIRouter()
Ids = Annotated[list[CandidateId], Field(default_factory=list, max_length=200_000)]


class Visit(BaseModel):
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


class Farewell(BaseModel):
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
def review_page(request: Request, boards: CurrentBoards) -> Response:
    board = boards.latest(patient=True)
    pool = board.pool
    listed = [
        {
            "id": pool.id[index],
            "series": pool.series[pool.series_id[index]].name,
            "time": iso(pool.time[index])[:16].replace("T", " "),
            "pixel": f"{pool.row[index]},{pool.col[index]}",
            "why": _why_review(pool, index),
        }
        for index in board.review[:LISTED]
    ]
    values = {"identity": request.app.state.identity, "mode": REVIEW, "total": len(board.review)}
    return page(request, "review.html", values | {"listed": listed, "pairs": board.agreements})


@router.post("/api/visit")
def visit(
    request: Request, asked: Visit, workspace: CurrentWorkspace, boards: CurrentBoards
) -> Response:
    """Renew a page's hand, and tell it how the work stands."""
    _require_same_workspace(request, asked.workspace)
    board, desk = boards.latest(), request.app.state.desk
    pool = board.pool
    ahead = asked.ahead if asked.edition == board.edition else asked.ahead[:KEPT_ON_REORDER]
    hand = Hand(ahead, asked.unsaved, asked.passed)
    with workspace.read() as connection:
        with desk.turn:
            answered = _answered_since(connection, pool)
            offer = _offer(connection, board, asked)
            offer = offer[~answered[offer]]
            if asked.mode == REVIEW:
                deal = _deal_to_all(pool, offer, hand, asked.most)
            else:
                deal = desk.deal(asked.tab, hand, board.queue, offer, most=asked.most)
        offers = [(index, _reason(board, index, asked.mode)) for index in deal.new.tolist()]
        dealt = cards(connection, pool, offers, asked.annotator)
    waiting = offer if asked.mode != "queue" else board.queue.waiting
    progress = {
        "labelled": int(np.count_nonzero(answered | (pool.answers > 0))),
        "waiting": int(np.count_nonzero(~answered[waiting])),
        "review": len(board.review),
        "candidates": len(pool),
        "model": pool.model_id,
        "accuracy": board.accuracy and asdict(board.accuracy),
    }
    hand_now = {"edition": board.edition, "keep": deal.keep, "more": deal.more, "held": deal.held}
    return JSONResponse(dealt | hand_now | {"progress": progress})


@router.post("/api/leave")
def leave(request: Request, farewell: Farewell) -> None:
    request.app.state.desk.leave(farewell.tab)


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
    boards: CurrentBoards,
) -> Response:
    pool, index = _find(boards, candidate_id)
    with workspace.read() as connection:
        return JSONResponse(cards(connection, pool, [(index, "chosen")], annotator))


@router.get("/api/candidates/{candidate_id}/opinions")
def opinions(
    candidate_id: CandidateId, workspace: CurrentWorkspace, boards: CurrentBoards
) -> dict[str, Any]:
    """The model's verdict and everyone's answers. /label asks only when the annotator does."""
    pool, index = _find(boards, candidate_id)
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


def _find(boards: Boards, candidate_id: int) -> tuple[Pool, int]:
    for patient in (False, True):
        pool = boards.latest(patient=patient).pool
        for index in pool.index_of([candidate_id]).tolist():
            return pool, index
    raise HTTPException(404, f"This workspace has no candidate {candidate_id}.")


def _answered_since(connection: Connection, pool: Pool) -> Bools:
    """The candidates with a person's answer that is newer than the pool."""
    labels = schema.labels
    recent = latest_labels().where(labels.c.id > pool.last_label, ~labels.c.derived).subquery()
    return pool.among(read_columns(connection, recent.c.candidate_id)[0])


def _offer(connection: Connection, board: Board, asked: Visit) -> Ints:
    """What is open to this annotator, first to last."""
    if asked.mode == "settled":
        return board.settled
    if asked.mode == REVIEW:
        labels = schema.labels
        mine = latest_labels().where(labels.c.source == REVIEW)
        mine = mine.where(labels.c.annotator == asked.annotator)
        order, done = board.review, read_columns(connection, mine.subquery().c.candidate_id)[0]
    else:
        order, done = board.queue.order, np.array(board.queue.answered.get(asked.annotator, []))
    return order[~board.pool.among(done)[order]]


def _deal_to_all(pool: Pool, offer: Ints, hand: Hand, most: int) -> Deal:
    """Review is not dealt out: a dispute is better for several pairs of eyes."""
    offer = offer[~pool.among([*hand.unsaved, *hand.passed])[offer]]
    ahead = pool.index_of(hand.ahead)
    keep = ahead[np.isin(ahead, offer)][:REVIEW_HAND]
    wanted = offer[~np.isin(offer, keep)][: REVIEW_HAND - len(keep)]
    return Deal(pool.id[keep].tolist(), wanted[:most], len(wanted) > most, 0)


def _reason(board: Board, index: int, mode: str) -> str:
    if mode == REVIEW:
        return _why_review(board.pool, index)
    return Reason(board.queue.reason[index]).name.lower()


def _why_review(pool: Pool, index: int) -> str:
    if pool.disputed[index]:
        return "disputed" if pool.basis[index] == Basis.PEOPLE else "undecided"
    return "contradicted"
