"""Candidates' answers as a page shows them, and the check of new ones against what it showed."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Row

from curate.web.pages import ANSWERED_ELSEWHERE, REPLACED, Id
from db.store.labels import Label, Vote, candidate_answers, same_name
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
    for one in ids:
        mine, others = _split(votes.get(one, []), annotator)
        states[one] = {
            "mine": _own(mine),
            "others": [] if waiting is None else [_shown(vote) for vote in others],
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
    stamps = {row.id: stamp(row) for row in lit_candidates(connection, ids)}
    votes = candidate_answers(connection, ids)
    labels, refused = [], {}
    for one in answers:
        mine, others = _split(votes.get(one.candidate, []), annotator)
        if stamps.get(one.candidate) != one.stamp:
            refused[one.candidate] = REPLACED
        elif one.seen and (
            one.seen.mine != _own(mine) or one.seen.others not in (None, _check(others))
        ):
            refused[one.candidate] = ANSWERED_ELSEWHERE
        else:
            labels.append(
                Label(
                    one.candidate, one.answer, annotator, source, in_run=in_run, sampled=one.sampled
                )
            )
    return labels, refused


def _split(votes: Sequence[Vote], annotator: str) -> tuple[Vote | None, list[Vote]]:
    own = (vote for vote in votes if not vote.derived and same_name(vote.annotator, annotator))
    mine = next(own, None)
    return mine, [vote for vote in votes if vote is not mine]


def _own(vote: Vote | None) -> dict[str, str | bool] | None:
    return {"answer": vote.answer, "inRun": vote.in_run or vote.by_region} if vote else None


def _check(others: Sequence[Vote]) -> int:
    return zlib.crc32(repr([(vote.answer, vote.source) for vote in others]).encode())


def _shown(vote: Vote) -> dict[str, str]:
    how = ", for a region" if vote.by_region else ", in a run" * vote.in_run
    return {
        "annotator": "Derived by rule" if vote.derived else vote.annotator,
        "answer": vote.answer,
        "how": how + ", before the frame was replaced" * vote.changed,
    }
