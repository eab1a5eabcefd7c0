"""Candidates' answers as a page shows them, and the check of new ones against what it showed."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Row

from curate.web.pages import ANSWERED_ELSEWHERE, REPLACED, Id
from db.radar.places import Place
from db.store.labels import candidate_answers, same_name
from db.store.pages import candidate_rows


class SeenAnswers(BaseModel):
    """The annotator's own answer and, in review, a checksum of everyone else's."""

    mine: dict[str, str | bool] | None
    others: int | None


class CandidateAnswer(BaseModel):
    """`stamp` identifies the echo that was on screen."""

    candidate: Id
    stamp: int
    answer: Literal["y", "n", "unsure"]
    sampled: bool = False
    seen: SeenAnswers | None = None

    @property
    def subject(self) -> tuple[str, int]:
        return "candidate", self.candidate


def stamp(candidate: Row[Any]) -> int:
    """A checksum of a row of `candidates`. It changes if a better frame changes the echo."""
    where = f"{candidate.frame_id},{candidate.row},{candidate.col},"
    return zlib.crc32(where.encode() + candidate.pixels)


def answer_states(
    connection: Connection, ids: Sequence[int], annotator: str, *, waiting: set[int] | None
) -> dict[int, dict[str, Any]]:
    """What a page shows of each candidate's answers. Only review shows other people's.

    `waiting` is None outside review, and there holds the ids that wait for this reviewer.
    """
    votes, states = candidate_answers(connection, ids), {}
    places = {row.id: _place(row) for row in candidate_rows(connection, list(votes))}
    for one in ids:
        mine, others, check = None, [], []
        for vote in votes.get(one, []):
            elsewhere = vote.place != places[one]
            if not vote.derived and same_name(vote.annotator, annotator):
                mine = {"answer": vote.answer, "inRun": vote.in_run or elsewhere}
            elif waiting is not None:
                how = ", for a region" if elsewhere else ", in a run" * vote.in_run
                how += ", before the frame was replaced" * vote.changed
                name = "Derived by rule" if vote.derived else vote.annotator
                others.append({"annotator": name, "answer": vote.answer, "how": how})
                check.append((vote.answer, vote.source))
        states[one] = {
            "mine": mine,
            "others": others,
            "check": None if waiting is None else zlib.crc32(repr(check).encode()),
            "waiting": one in (waiting or ()),
        }
    return states


def check_candidates(
    connection: Connection, answers: Sequence[CandidateAnswer], annotator: str
) -> Iterator[tuple[int, Place] | str]:
    """For each answer, its frame id and place, or else the reason why it is refused."""
    ids = [one.candidate for one in answers]
    rows = {row.id: row for row in candidate_rows(connection, ids)}
    states = answer_states(connection, ids, annotator, waiting=set())
    for one in answers:
        row, state, seen = rows.get(one.candidate), states[one.candidate], one.seen
        if not row or stamp(row) != one.stamp:
            yield REPLACED
        elif seen and (seen.mine != state["mine"] or seen.others not in (None, state["check"])):
            yield ANSWERED_ELSEWHERE
        else:
            yield row.frame_id, _place(row)


def _place(candidate: Row[Any]) -> Place:
    return Place(candidate.row, candidate.col, candidate.size)
