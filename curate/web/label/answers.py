"""Candidates' answers as a page shows them, and the check of new ones against what it showed."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Row

from curate.web.pages import ANSWERED_ELSEWHERE, REPLACED, Id
from db.radar.places import Place
from db.store.labels import Label, StoredLabel, candidate_answers, same_name
from db.store.pages import lit_candidates


class SeenAnswers(BaseModel):
    """The annotator's own answer and, in review, the check number of everyone else's."""

    mine: dict[str, str | bool] | None
    others: int | None


class CandidateAnswer(BaseModel):
    """`stamp` identifies the echo that was on screen."""

    candidate: Id
    stamp: int
    answer: Literal["y", "n", "unsure"]
    sampled: bool = False
    seen: SeenAnswers | None = None


def stamp(candidate: Row[Any]) -> int:
    """A check number of a row of `candidates`. It changes if a better frame changes the echo."""
    where = f"{candidate.frame_id},{candidate.row},{candidate.col},"
    return zlib.crc32(where.encode() + candidate.pixels)


def answer_states(
    connection: Connection, ids: Sequence[int], annotator: str, *, waiting: set[int] | None
) -> dict[int, dict[str, Any]]:
    """What a page shows of each candidate's answers. Only review shows other people's.

    `waiting` is None outside review, and there holds the ids that wait for this reviewer.
    """
    votes, states = candidate_answers(connection, ids), {}
    places = {row.id: _place(row) for row in lit_candidates(connection, list(votes))}
    for one in ids:
        mine, others = _split(votes.get(one, []), annotator)
        states[one] = {
            "mine": _own(mine, places.get(one)),
            "others": [] if waiting is None else [_shown(vote, places[one]) for vote in others],
            "check": None if waiting is None else _check(others),
            "waiting": one in (waiting or ()),
        }
    return states


def checked_labels(
    connection: Connection,
    answers: Sequence[CandidateAnswer],
    annotator: str,
    source: str,
    *,
    in_run: bool,
) -> tuple[list[Label], dict[int, str]]:
    """The labels to store, and by candidate why each of the other answers is refused."""
    ids = [one.candidate for one in answers]
    rows = {row.id: row for row in lit_candidates(connection, ids)}
    votes = candidate_answers(connection, ids)
    labels, refused = [], {}
    for one in answers:
        row, (mine, others) = (
            rows.get(one.candidate),
            _split(votes.get(one.candidate, []), annotator),
        )
        if not row or stamp(row) != one.stamp:
            refused[one.candidate] = REPLACED
        elif one.seen and (
            one.seen.mine != _own(mine, _place(row))
            or one.seen.others not in (None, _check(others))
        ):
            refused[one.candidate] = ANSWERED_ELSEWHERE
        else:
            how: dict[str, Any] = {"in_run": in_run, "sampled": one.sampled}
            labels.append(Label(row.frame_id, _place(row), one.answer, annotator, source, **how))
    return labels, refused


def _place(candidate: Row[Any]) -> Place:
    return Place(candidate.row, candidate.col, candidate.size)


def _split(
    votes: Sequence[StoredLabel], annotator: str
) -> tuple[StoredLabel | None, list[StoredLabel]]:
    own = (vote for vote in votes if not vote.derived and same_name(vote.annotator, annotator))
    mine = next(own, None)
    return mine, [vote for vote in votes if vote is not mine]


def _own(vote: StoredLabel | None, place: Place | None) -> dict[str, str | bool] | None:
    return {"answer": vote.answer, "inRun": vote.in_run or vote.place != place} if vote else None


def _check(others: Sequence[StoredLabel]) -> int:
    return zlib.crc32(repr([(vote.answer, vote.source) for vote in others]).encode())


def _shown(vote: StoredLabel, place: Place) -> dict[str, str]:
    how = ", for a region" if vote.place != place else ", in a run" * vote.in_run
    return {
        "annotator": "Derived by rule" if vote.derived else vote.annotator,
        "answer": vote.answer,
        "how": how + ", before the frame was replaced" * vote.changed,
    }
