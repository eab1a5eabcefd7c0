"""The /forecast page: ten lights beside the last hour's loop."""

import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, available_timezones

from fastapi import APIRouter, Request, Response

from curate.web.pages import CurrentWorkspace, page
from curate.web.pictures import frame_url
from db.store.frames import Frames
from db.support.errors import UserError
from db.support.times import HOUR, MINUTE, iso, parse_time, to_datetime, to_seconds
from db.workspace import Workspace
from rainsectors.report.terminal import in_words, light, percent

if TYPE_CHECKING:
    from rainsectors.forecast.forecaster import Forecaster, Forecasts

STEP = 10 * MINUTE

router = APIRouter()

# Guards the forecasters on the application's state, and lets one network load at a time.
_one_at_a_time = threading.Lock()


@router.get("/forecast")
def forecast(
    request: Request,
    workspace: CurrentWorkspace,
    place: str = "",
    time: str = "",
    wait: bool = False,
) -> Response:
    """`place` is SITE/PRODUCT/TARGET and `time` a past time to forecast from.

    TensorFlow takes seconds to load, so the first answer is a frame that asks again with `wait`.
    """
    from rainsectors.forecast.defaults import servable

    now = parse_time(time) if time else None
    places = {f"{series}/{target}": (series, target) for series, target in servable(workspace)}
    place = place or next(iter(places), "")
    values: dict[str, Any] = {"places": places, "place": place, "time": now, "shown": None}
    if not places:
        return page(
            request, "forecast.html", values | {"message": _why_none(workspace), "loading": False}
        )
    if not (wait or getattr(request.app.state, "forecasters", None)):
        waiting = {"message": "Loading the model…", "loading": True}
        return page(request, "forecast.html", values | waiting)

    site, _, rest = place.partition("/")
    product, _, target = rest.partition("/")
    with _one_at_a_time:
        forecaster = _forecaster(request, workspace, f"{site}/{product}", target)
        forecasts, frames = forecaster.latest(now)
    shown = _loop(forecaster, frames) | _lights(forecaster, forecasts, place)
    return page(request, "forecast.html", values | {"shown": shown, "loading": False})


def _why_none(workspace: Workspace) -> str:
    """There is no model, it cannot be read, or it fits no series or target here."""
    from rainsectors.forecast.defaults import choose

    try:
        choose(workspace, model=None, series=None, targets=())
    except UserError as error:
        return str(error)
    return "A model has just arrived."


def _forecaster(request: Request, workspace: Workspace, series: str, target: str) -> "Forecaster":
    """Kept until a model file is added, replaced or removed. Its targets share one network."""
    from rainsectors.forecast.defaults import choose
    from rainsectors.forecast.forecaster import Forecaster
    from rainsectors.model.files import model_files

    state = request.app.state
    files = {path: path.stat().st_mtime_ns for path in model_files(workspace)}
    if getattr(state, "model_files", None) != files:
        state.model_files, state.forecasters = files, {}
    kept: dict[tuple[str, str], Forecaster] = state.forecasters
    if (series, target) not in kept:
        model = choose(workspace, model=None, series=series, targets=[target]).model
        model = next((one.model for one in kept.values() if one.model.path == model.path), model)
        _ = model.network  # Now, so that a forecast is quick whenever its frame comes.
        kept[series, target] = Forecaster(workspace, model=model, series=series, targets=[target])
    return kept[series, target]


def _loop(forecaster: "Forecaster", frames: Frames) -> dict[str, Any]:
    series, (target,) = forecaster.series, forecaster.targets
    (top, bottom), (left, right) = series.picture.area.rows, series.picture.area.cols
    (row, col, size), width, height = target.place, right - left + 1, bottom - top + 1
    return {
        "frames": [
            (frame_url(int(frame_id), sha256.tobytes()), to_datetime(time))
            for frame_id, sha256, time in zip(frames.id, frames.sha256, frames.time, strict=True)
        ],
        "size": (width, height),
        "mark": (100 * (col + size / 2 - left) / width, 100 * (row + size / 2 - top) / height),
        "legend": list(zip(series.colours, series.scale.rates, strict=True)),
        "series": series,
        "target": target.name,
    }


def _lights(forecaster: "Forecaster", forecasts: "Forecasts", place: str) -> dict[str, Any]:
    def link(seconds: int) -> str:
        return "/forecast?" + urlencode({"place": place, "time": iso(seconds)})

    series = forecaster.series
    if forecasts.reason:
        last = forecaster.last_possible()
        found = {"hours": [], "reason": forecasts.reason}
        return found | {"last": last and (link(last), to_datetime(last))}

    named = series.site_facts.timezone
    zone = ZoneInfo(named) if named and named in available_timezones() else UTC
    issued = int(forecasts.time[0].astype(int))

    def clock(hours: int) -> datetime:
        return to_datetime(issued + hours * HOUR).astimezone(zone)

    hours = [
        (clock(hour), clock(hour + 1), [(light(p), percent(p), in_words(p)) for p in pair])
        for hour, pair in enumerate(forecasts.probability.reshape(-1, 2).tolist())
    ]
    return {
        "hours": hours,
        "issued": to_datetime(issued),
        "minutes_old": (to_seconds(datetime.now(UTC)) - issued) // MINUTE,
        "earlier": link(issued - STEP),
        "later": link(issued + STEP),
        "model": Path(forecasts.model or "").name,
        "heavy_rate": series.scale.rates[series.heavy_level - 1],
    }
