"""The /forecast page: ten lights beside the last hour's loop."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from curate.pictures.zones import time_zone
from curate.web.pages import CurrentWorkspace, page
from curate.web.pictures import frame_url
from db.store.frames import Frames
from db.support.errors import unknown_choice
from db.support.times import HOUR, MINUTE, iso, parse_time, to_datetime, to_seconds
from rainsectors.forecast.defaults import servable
from rainsectors.forecast.forecaster import Forecaster, Forecasts
from rainsectors.report.terminal import in_words, light, percent

router = APIRouter()


@router.get("/forecast")
def forecast(
    request: Request, workspace: CurrentWorkspace, place: str = "", time: str = ""
) -> Response:
    """`place` is SITE/PRODUCT/TARGET and `time` a past time to forecast from."""
    past = parse_time(time) if time else None
    places = {f"{series}/{target}": (series, target) for series, target in servable(workspace)}
    values: dict[str, Any] = {"places": places, "place": place, "time": past, "shown": None}
    if not places:
        return page(request, "forecast.html", values)
    chosen = next((one for one in places if place.casefold() in ("", one.casefold())), None)
    if not chosen:
        raise unknown_choice("target", place, places)

    place = chosen
    series, target = places[place]
    forecaster = Forecaster(workspace, series=series, targets=target)
    forecasts, frames = forecaster.at(past) if past else forecaster.latest()
    shown = _loop(forecaster, frames) | _lights(forecaster, forecasts)
    sides: tuple[int | None, int | None] = None, None
    if past or forecasts.reason:
        sides = forecaster.neighbours(shown.get("issued") or past or datetime.now(UTC))
    shown["earlier"], shown["later"] = (
        one and (one, "/forecast?" + urlencode({"place": place, "time": iso(one)})) for one in sides
    )
    return page(request, "forecast.html", values | {"place": place, "shown": shown})


def _loop(forecaster: Forecaster, frames: Frames) -> dict[str, Any]:
    series, (target,) = forecaster.series, forecaster.targets
    (top, bottom), (left, right) = series.picture.area.rows, series.picture.area.cols
    (row, col, size), width, height = target.place, right - left + 1, bottom - top + 1
    return {
        "frames": [
            (frame_url(int(frame_id), sha256.tobytes()), int(time))
            for frame_id, sha256, time in zip(frames.id, frames.sha256, frames.time, strict=True)
        ],
        "size": (width, height),
        "mark": (100 * (col + size / 2 - left) / width, 100 * (row + size / 2 - top) / height),
        "legend": list(zip(series.colours, series.scale.rates, strict=True)),
        "series": series,
        "target": target.name,
    }


def _lights(forecaster: Forecaster, forecasts: Forecasts) -> dict[str, Any]:
    if forecasts.reason:
        return {"hours": [], "reason": forecasts.reason, "notes": forecasts.notes}

    series, issued = forecaster.series, int(forecasts.time[0].astype(int))
    zone = time_zone(series.site_facts.timezone or "UTC")

    def local(hours: int) -> datetime:
        return to_datetime(issued + hours * HOUR).astimezone(zone)

    hours = [
        (local(hour), local(hour + 1), [(light(p), percent(p), in_words(p)) for p in pair])
        for hour, pair in enumerate(forecasts.probability.reshape(-1, 2).tolist())
    ]
    return {
        "hours": hours,
        "issued": to_datetime(issued),
        "minutes_old": (to_seconds(datetime.now(UTC)) - issued) // MINUTE,
        "model": Path(forecasts.model or "").name,
        "heavy_rate": series.scale.rates[series.heavy_level - 1],
        "falling": forecasts.falling,
        "notes": forecasts.notes,
    }
