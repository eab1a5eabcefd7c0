"""/label and /review, and the requests that their script makes."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from curate.labels.review import REASONS, REGIONS, region_disputes
from curate.queue.lanes import Reason
from curate.queue.pool import Pool
from curate.web.gestures import require_same_workspace
from curate.web.label.answers import answer_states
from curate.web.label.cards import cards, series_facts
from curate.web.label.leases import Holding, Leases
from curate.web.pages import CurrentSnapshots, CurrentWorkspace, Id, Name, Token, page
from curate.web.pictures import MOST_TILES
from curate.web.snapshot import Snapshot, Snapshots
from db.store.labels import REVIEW, answered_since, reviewed_by
from db.store.pages import locate_frames
from db.support.arrays import Bools, Ints
from db.support.models.versions import model_name

LISTED = 100
KEPT_ON_REORDER = 2

router = APIRouter()
Mode = Literal["queue", "settled", "review"]
IdList = Annotated[list[Id], Field(default_factory=list, max_length=200_000)]


class CardRequest(BaseModel):
    """A page says what it holds and what it shows, and asks for up to `most` more cards."""

    workspace: str
    tab: Token
    annotator: Name
    mode: Mode = "queue"
    edition: str | None = None
    most: int = Field(default=8, ge=0, le=32)
    ahead: IdList
    unsaved: IdList
    passed: IdList
    shown: list[Id] = Field(default_factory=list, max_length=MOST_TILES)
    series: Id | None = None


class Leaving(BaseModel):
    tab: Token


@router.get("/label")
def label_page(request: Request) -> Response:
    return page(request, "label.html", {"mode": "queue"})


@router.get("/review")
def review_page(request: Request, snapshots: CurrentSnapshots) -> Response:
    snapshots.latest(patient=True)  # So that the page's first list has the newest answers.
    return page(request, "review.html", {"mode": REVIEW})


@router.post("/api/visit")
def renew(
    request: Request, asked: CardRequest, workspace: CurrentWorkspace, snapshots: CurrentSnapshots
) -> Response:
    """Renew a page's lease, and tell it how the work and the candidates on its screen stand."""
    require_same_workspace(request, asked.workspace)
    snapshot, leases = snapshots.latest(), request.app.state.leases
    pool, reviewing = snapshot.pool, asked.mode == REVIEW
    ahead = asked.ahead if asked.edition == snapshot.edition else asked.ahead[:KEPT_ON_REORDER]
    holding = Holding(ahead, asked.unsaved, asked.passed)
    with workspace.read() as connection:
        with leases.lock:
            answered = pool.among(answered_since(connection, pool.revision))
            offer = _offer(connection, snapshot, asked.annotator, asked.mode, answered)
            # Reviewers do not keep candidates from each other: a dispute needs several answers.
            dealer = Leases() if reviewing else leases
            lease = dealer.renew(asked.tab, holding, snapshot.queue, offer, most=asked.most)
        offers = [(index, _reason(snapshot, index, asked.mode)) for index in lease.new.tolist()]
        waiting = set(pool.id[offer].tolist()) if reviewing else None
        reply = cards(connection, pool, offers, asked.annotator, waiting=waiting)
        shown = answer_states(connection, asked.shown, asked.annotator, waiting=waiting)
        frames = snapshot.review.frames.tolist()
        if reviewing and frames:
            frames = [one for one, _ in region_disputes(connection, asked.annotator, frames)]
        listed = _listed(connection, snapshot, offer, frames) if reviewing else None
        on_screen = pool.series.keys() & {asked.series}
        reply["series"] |= series_facts(connection, pool, on_screen - reply["series"].keys())
    reply |= {
        "edition": snapshot.edition,
        "order": lease.order,
        "more": lease.more,
        "held": lease.held,
        "shown": [{"id": one, "state": state} for one, state in shown.items()],
        "listed": listed,
        "agreements": [asdict(pair) for pair in snapshot.agreements] if reviewing else None,
    }
    to_do = snapshot.queue.waiting if asked.mode == "queue" else offer
    return JSONResponse(reply | {"progress": _progress(snapshot, to_do, answered, len(frames))})


@router.post("/api/leave")
def leave(request: Request, leaving: Leaving) -> None:
    request.app.state.leases.leave(leaving.tab)


@router.get("/api/candidates/{candidate}")
def card(
    candidate: str,
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    snapshots: CurrentSnapshots,
    mode: Mode = "queue",
) -> Response:
    snapshot, index = _find(snapshots, candidate)
    pool, waiting = snapshot.pool, None
    with workspace.read() as connection:
        if mode == REVIEW:
            answered = pool.among(answered_since(connection, pool.revision))
            waiting = set(pool.id[_offer(connection, snapshot, annotator, mode, answered)].tolist())
        return JSONResponse(
            cards(connection, pool, [(index, "chosen")], annotator, waiting=waiting)
        )


@router.get("/api/candidates/{candidate}/opinions")
def opinion(candidate: str, snapshots: CurrentSnapshots) -> dict[str, Any]:
    """The model's verdict. /label asks only when the annotator does."""
    snapshot, index = _find(snapshots, candidate)
    probability = float(snapshot.pool.probability[index])
    return {
        "model": _model(snapshot.pool),
        "probability": None if np.isnan(probability) else probability,
        "threshold": snapshot.pool.threshold,
    }


def _find(snapshots: Snapshots, candidate: str) -> tuple[Snapshot, int]:
    ids = [int(candidate)] if candidate.isdecimal() and len(candidate) < 16 else []
    for patient in (False, True):
        snapshot = snapshots.latest(patient=patient)
        for index in snapshot.pool.index_of(ids).tolist():
            return snapshot, index
    raise HTTPException(404, f"This workspace has no candidate '{candidate[:40]}'.")


def _offer(
    connection: Connection, snapshot: Snapshot, annotator: str, mode: Mode, answered: Bools
) -> Ints:
    """What is open to this annotator, in order, less what was `answered` since the snapshot."""
    if mode == "settled":
        order, done = snapshot.settled, []
    elif mode == REVIEW:
        order, done = snapshot.review.candidates, reviewed_by(connection, annotator).tolist()
    else:
        order, done = snapshot.queue.order, snapshot.queue.answered_by(annotator)
    return order[~(answered | snapshot.pool.among(done))[order]]


def _reason(snapshot: Snapshot, index: int, mode: str) -> str:
    if mode == REVIEW:
        return REASONS[snapshot.review.urgency[snapshot.review.index == index].item()]
    return Reason(snapshot.queue.reason[index]).name.lower()


def _listed(
    connection: Connection, snapshot: Snapshot, offer: Ints, frames: list[int]
) -> list[dict[str, Any]]:
    """The first rows of the review list that are among this user's candidates and frames."""
    pool, review = snapshot.pool, snapshot.review
    theirs = np.where(
        review.index == REGIONS, np.isin(review.frame_id, frames), np.isin(review.index, offer)
    )
    review, rows = review[theirs][:LISTED], []
    located = locate_frames(connection, review.frame_id.tolist())
    for frame_id, index, urgency in review.rows("frame_id", "index", "urgency"):
        if frame_id not in located:  # It was forgotten after the snapshot was made.
            continue
        series, time = located[frame_id]
        if index == REGIONS:
            link, pixel = f"/clean?review&frame={frame_id}", "regions"
        else:
            link, pixel = (
                f"/review?candidate={pool.id[index]}",
                f"{pool.row[index]},{pool.col[index]}",
            )
        why = REASONS[urgency]
        rows.append({"link": link, "series": series.name, "time": time, "pixel": pixel, "why": why})
    return rows


def _progress(snapshot: Snapshot, to_do: Ints, answered: Bools, frames: int) -> dict[str, Any]:
    """`review` counts candidates and disputed frames. `frames` of those wait for this user."""
    pool, review = snapshot.pool, snapshot.review
    return {
        "labelled": int(np.count_nonzero(answered | (pool.answers > 0))),
        "waiting": int(np.count_nonzero(~answered[to_do])),
        "review": len(review) - int(np.count_nonzero(answered[review.candidates])),
        "frames": frames,
        "candidates": len(pool),
        "model": _model(pool),
        "accuracy": snapshot.accuracy and asdict(snapshot.accuracy),
    }


def _model(pool: Pool) -> str | None:
    return None if pool.model_id is None else model_name(pool.model_id).capitalize()
