"""The questions of /clean: the next region to answer for, or the next disputed one."""

import threading
import time
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from curate.queue.region_queue import RegionQueue
from curate.web.pages import CurrentWorkspace, Id, Name
from db.store.pages import locate_frames
from db.workspace import Workspace

FRAMES_AT_A_TIME = 40
# The survey rests this many times as long as it has worked, so that the pages stay quick.
REST_TO_WORK = 3
# The survey stops this long after the last sign of an open page.
IDLE_SECONDS = 10

router = APIRouter()


class QuestionRequest(BaseModel):
    """`skip` holds the keys of the questions that this page has already been given.

    In review, the dispute in `frame` comes first.
    """

    annotator: Name
    review: bool = False
    frame: Id | None = None
    skip: list[str] = Field(default_factory=list, max_length=10_000)


class Questions:
    """A `RegionQueue` that surveys the archive in the background while /clean is open."""

    def __init__(self, workspace: Workspace) -> None:
        self.queue = RegionQueue(workspace)
        self._until = 0.0
        self._closing = threading.Event()
        self._surveying = threading.Thread()

    def keep_surveying(self) -> None:
        self._until = time.monotonic() + IDLE_SECONDS
        if not self._surveying.is_alive():
            self._surveying = thread = threading.Thread(target=self._survey, daemon=True)
            thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._surveying.is_alive():
            self._surveying.join()

    def _survey(self) -> None:
        while (started := time.monotonic()) < self._until and self.queue.refresh(FRAMES_AT_A_TIME):
            if self._closing.wait(REST_TO_WORK * (time.monotonic() - started)):
                return


@router.post("/api/questions")
def question(
    request: Request, asked: QuestionRequest, workspace: CurrentWorkspace
) -> dict[str, Any]:
    """The next `offer`, or else a `message` that says why there is none."""
    queue, skip = request.app.state.questions.queue, set(asked.skip)

    def offers() -> list[Any]:
        if asked.review:
            disputes = [one for one in queue.to_review(asked.annotator) if one.key not in skip]
            return sorted(disputes, key=lambda one: one.frame_id != asked.frame)
        return queue.offers(skip=skip)

    while found := offers():
        offer = found[0]
        with workspace.read() as connection:
            for series, _ in locate_frames(connection, [offer.frame_id]).values():
                shown = request.app.state.frame_readers.of(series).shown(connection, offer.frame_id)
                if offer.mask[shown.lit].any():
                    reason = "review" if asked.review else "random" if offer.sampled else "useful"
                    where = {"series": series.name, "frame": offer.frame_id, "time": offer.time}
                    runs = shown.to_runs(offer.mask)
                    return {"offer": where | {"key": offer.key, "reason": reason, "runs": runs}}
        skip.add(offer.key)  # The mask hides all of it.
    if not skip and not asked.review:
        return {"offer": None, "message": "No unfiltered frame has echo that lacks an answer."}
    kind = "dispute" if asked.review else "question"
    again = " Ask again for any that you passed over." if asked.skip else ""
    return {"offer": None, "message": f"There is no other {kind}.{again}"}
