"""/clean, and the requests that its script makes."""

import zlib
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy import Connection

from curate.web.clean.frames import FrameReaders
from curate.web.pages import CurrentWorkspace, Id, Name, choose_series, page
from curate.web.pictures import describe_series, frame_url
from db.radar.series import Series
from db.store.frames import FrameRow, frames_between
from db.store.labels import same_name, standing_regions
from db.store.models import current_model_id
from db.store.pages import END_OF_TIME, locate_frames, time_after, time_before
from db.store.series import all_series, find_series
from db.store.twins import twin_frames, twin_of
from db.support.errors import UserError
from db.support.models.versions import model_name
from db.support.times import HOUR, parse_time, period_seconds, to_seconds, utc_text

# Unless its ends are given, a period reaches this far each way, and stops at a longer gap.
REACH, LONGEST_GAP = 6 * HOUR, HOUR
MOST_FRAMES = 2000

router = APIRouter()


@router.get("/clean")
def clean_page(request: Request, workspace: CurrentWorkspace, series: str = "") -> Response:
    with workspace.read() as connection:
        chosen, names = choose_series(workspace, connection, series)
    return page(request, "clean.html", {"series": chosen, "names": names})


@router.get("/api/period")
def period(
    series: str,
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    time: str = "",
    start: Annotated[str, Query(alias="from")] = "",
    end: Annotated[str, Query(alias="to")] = "",
) -> Response:
    """The frames `from` and `to`, or else those around `time`, or else the latest."""
    first, last = period_seconds(start or None, end or None)
    wanted = to_seconds(parse_time(time)) if time else None
    with workspace.read() as connection:
        its = find_series(connection, series)
        if first is None and last is None:
            frames = _around(connection, its, END_OF_TIME if wanted is None else wanted)
        else:
            frames = _between(connection, its, first, last)
        ends = frames[0].time, frames[-1].time
        twins = twin_frames(connection, twin_of(its, all_series(connection)), *ends)
        twin_urls = {at: frame_url(twin.id, twin.sha256) for at, twin in twins.items()}
        regions = standing_regions(connection, [frame.id for frame in frames])
        answered = {one.frame_id for one in regions if same_name(one.annotator, annotator)}
        return JSONResponse(
            {
                "series": describe_series(connection, its),
                "frames": [
                    {"id": id_, "time": at, "twin": twin_urls.get(at), "answered": id_ in answered}
                    for id_, at, *_ in frames
                ],
                "at": int(np.argmin([abs(frame.time - (wanted or 0)) for frame in frames])),
                "earlier": time_before(connection, its, ends[0]),
                "later": time_after(connection, its, ends[1]),
            }
        )


@router.get("/api/frames/{frame_id}")
def frame(
    request: Request,
    frame_id: Id,
    annotator: Annotated[Name, Query()],
    workspace: CurrentWorkspace,
    review: bool = False,
) -> Response:
    readers: FrameReaders = request.app.state.frame_readers
    with workspace.read() as connection:
        if not (found := locate_frames(connection, [frame_id])):
            raise HTTPException(404, "This frame has left the workspace. Reload the page.")
        series, time = found[frame_id]
        data = readers.of(series).pack(connection, frame_id, time, annotator, review=review)
    headers = {"Content-Encoding": "deflate"}
    return Response(zlib.compress(data, 1), headers=headers, media_type="application/octet-stream")


@router.get("/api/cleaning")
def cleaning(request: Request, series: str, workspace: CurrentWorkspace) -> dict[str, Any]:
    """How the work stands. When `version` changes, so may any frame."""
    questions = request.app.state.questions
    with workspace.read() as connection:
        its = find_series(connection, series)
        reader = request.app.state.frame_readers.renewed(its)
        questions.keep_surveying()
        return {
            "version": reader.version,
            "series": describe_series(connection, its),
            "model": model_name(current_model_id(connection)).capitalize(),
            "estimates": asdict(questions.queue.estimates()),
        }


def _around(connection: Connection, series: Series, time: int) -> list[FrameRow]:
    sides = time_before(connection, series, time + 1), time_after(connection, series, time)
    if sides == (None, None):
        raise UserError(f"{series.name} has no frames.")
    middle = min((one for one in sides if one is not None), key=lambda one: abs(one - time))
    frames = frames_between(connection, series, middle - REACH, middle + REACH)
    times = np.array([frame.time for frame in frames])
    stretch = np.cumsum(np.diff(times, prepend=times[0]) > LONGEST_GAP)
    return [frames[index] for index in np.flatnonzero(stretch == stretch[times == middle])]


def _between(
    connection: Connection, series: Series, first: int | None, last: int | None
) -> list[FrameRow]:
    """A long period is cut short, at the end that was left open if one was."""
    frames = frames_between(connection, series, first or 0, END_OF_TIME if last is None else last)
    if not frames:
        start, end = time_after(connection, series), time_before(connection, series)
        held = (
            f" Its frames run from {utc_text(start)} to {utc_text(end)}." if start and end else ""
        )
        raise UserError(f"{series.name} has no frame in that period.{held}")
    return frames[-MOST_FRAMES:] if first is None else frames[:MOST_FRAMES]
