"""Answers for regions, and their check against what the page showed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from curate.web.clean.frames import (
    MINE,
    FrameReader,
    FrameReaders,
    answer_states,
    latest_answers,
)
from curate.web.pages import ANSWERED_ELSEWHERE, REPLACED, Id
from db.store.labels import standing_regions
from db.store.pages import locate_frames
from db.support.arrays import Bools
from db.workspace import Workspace

MOST_CARRIED = 120


class RegionAnswer(BaseModel):
    """`runs` are as `ShownFrame.to_runs` gives them, for the frame that had this `stamp`.

    `seen` is the sum over those pixels of the annotator's answers, and in review of everyone's.
    """

    frame: Id
    stamp: int
    answer: Literal["y", "n", "unsure"]
    runs: list[Annotated[int, Field(ge=0)]]
    seen: int
    sampled: bool = False

    @property
    def subject(self) -> tuple[str, int]:
        return "frame", self.frame


def readers_by_frame(
    workspace: Workspace, readers: FrameReaders, answers: Iterable[RegionAnswer]
) -> dict[int, FrameReader]:
    """Each frame's reader. Making one may write, so call this before a transaction begins."""
    if not (ids := [one.frame for one in answers]):
        return {}
    with workspace.read() as connection:
        found = locate_frames(connection, ids)
    return {frame_id: readers.of(series) for frame_id, (series, _) in found.items()}


def check_regions(
    connection: Connection,
    answers: Sequence[RegionAnswer],
    readers: Mapping[int, FrameReader],
    annotator: str,
    *,
    in_review: bool,
) -> list[tuple[int, Bools] | str]:
    """For each answer, its frame id and mask, or else the reason why its whole frame is refused."""
    checked, refused = [], {}
    for one in answers:
        shown = readers[one.frame].shown(connection, one.frame) if one.frame in readers else None
        if not shown or (shown.stamp, shown.lit.sum()) != (one.stamp, sum(one.runs)):
            refused[one.frame] = REPLACED
            continue
        mask = shown.from_runs(one.runs)
        said = latest_answers(standing_regions(connection, [one.frame]), mask)
        states = answer_states(said, annotator, mask)[mask]
        if (states if in_review else states & MINE).sum() != one.seen:
            refused[one.frame] = ANSWERED_ELSEWHERE
        checked.append((one.frame, mask))
    accepted = (one for one in checked if one[0] not in refused)
    return [refused.get(one.frame) or next(accepted) for one in answers]
