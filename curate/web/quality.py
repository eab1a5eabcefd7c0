"""/quality: a series' suspect frames between their neighbours, its bad ground, and its maps."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from curate.quality.findings import MEANINGS, Run, examine
from curate.quality.overview import draw_overview
from curate.quality.report import nearest_frame
from curate.web.pages import CurrentPainters, CurrentWorkspace, Id, choose_series, page
from curate.web.pictures import frame_url
from db.store.series import find_series
from db.store.suspects import MARKED, count_by_reason, save_marks
from db.support.times import DAY

RUNS_PER_PAGE = 100

router = APIRouter()


class Marks(BaseModel):
    series: str
    marks: dict[Id, Literal["bad", "good"] | None]


@router.get("/quality")
def quality_page(
    request: Request,
    workspace: CurrentWorkspace,
    series: str = "",
    time: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """With `time`, it shows the frame nearest to that instead of the suspects."""
    with workspace.read() as connection:
        chosen, names = choose_series(workspace, connection, series)
        findings = examine(workspace, connection, chosen)
    frames, runs = findings.frames, findings.runs()
    if time:
        at = nearest_frame(frames.time, time, chosen.name, within=DAY)
        own = (run for run in runs if run.which.start <= at < run.which.stop)
        runs = [next(own, Run(slice(0), MARKED, 0, None))._replace(which=slice(at, at + 1))]

    def picture(index: int | None) -> tuple[int, str] | None:
        if index is None:
            return None
        return frames.time[index], frame_url(frames.id[index], frames.sha256[index].tobytes())

    values = {
        "series": chosen,
        "names": names,
        "time": time,
        "shape": findings.mask.hidden[chosen.picture.area.slices].shape,
        "frames": len(frames),
        "left_out": count_by_reason(findings.suspects),
        "sentences": [one.sentence for one in findings.ground] + findings.notes,
        "meanings": MEANINGS,
        "runs": [
            (run, frames.time[run.which].tolist(), list(map(picture, findings.around(run))))
            for run in runs[skip : skip + RUNS_PER_PAGE]
        ],
        "later": skip + RUNS_PER_PAGE if len(runs) > skip + RUNS_PER_PAGE else None,
    }
    return page(request, "quality.html", values)


@router.get("/api/quality/overview")
def overview(series: str, workspace: CurrentWorkspace, painters: CurrentPainters) -> dict[str, Any]:
    """The maps take some seconds, so the page asks for them once it is shown."""
    with workspace.read() as connection:
        findings = examine(workspace, connection, find_series(connection, series))
        painter = painters.of(connection, findings.series.id)
        return vars(draw_overview(workspace, connection, findings, painter))


@router.post("/api/quality/marks")
def mark(wanted: Marks, workspace: CurrentWorkspace) -> dict[int, str | None]:
    """Returns the marks that the frames had before. Sending those back undoes this."""
    with workspace.write() as connection:
        return save_marks(connection, find_series(connection, wanted.series), wanted.marks)
