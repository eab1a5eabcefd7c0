"""The home page: the next step, and a radar picture on which targets are placed."""

from dataclasses import asdict
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from curate.web.pages import CurrentWorkspace, choose_series, page, series_with_frames
from curate.web.pictures import describe_series, frame_url
from curate.workspace.targets import add_target, move_target, remove_target
from db.radar.geography import projection
from db.store.frames import frames_between
from db.store.pages import time_after, time_before

router = APIRouter()


class TargetChange(BaseModel):
    """All but `remove` need the top-left `pixel`, or a `position` of latitude and longitude."""

    change: Literal["add", "move", "remove"]
    site: str
    name: str
    pixel: tuple[int, int] | None = None
    position: tuple[float, float] | None = None
    size: int = 2


@router.get("/")
def home(request: Request, workspace: CurrentWorkspace, series: str = "") -> Response:
    values: dict[str, Any] = {"series": None, "step": request.app.state.adviser.fresh()}
    with workspace.read() as connection:
        if series or series_with_frames(connection):
            chosen, names = choose_series(workspace, connection, series)
            first, last = time_after(connection, chosen), time_before(connection, chosen)
            assert last is not None
            (latest,) = frames_between(connection, chosen, last, last)
            values |= {"series": chosen, "names": names, "first": first, "last": last}
            values["picture"] = frame_url(latest.id, latest.sha256)
            values["has_positions"] = projection(chosen) is not None
            values["facts"] = describe_series(connection, chosen)
    return page(request, "home.html", values)


@router.post("/api/targets")
def change_target(asked: TargetChange, workspace: CurrentWorkspace) -> dict[str, Any]:
    name, site = asked.name.strip(), asked.site
    if asked.change == "remove":
        return asdict(remove_target(workspace, name, site=site))
    put = add_target if asked.change == "add" else move_target
    pixel, position, size = asked.pixel, asked.position, asked.size
    return asdict(put(workspace, name, site=site, pixel=pixel, position=position, size=size))
