"""The /forecast page: ten chances as coloured lights, beside a loop of the last hour's radar."""

import time as system
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from curate.live.fallback import best_at_hand
from curate.pictures.zones import time_zone
from curate.web.pages import CurrentWorkspace, page
from curate.web.pictures import frame_url
from db.radar.geography import pixel_km
from db.store.frames import Frames
from db.support.errors import unknown_choice
from db.support.times import HOUR, MINUTE, iso, parse_time, period_seconds, to_datetime
from rainsectors.forecast.defaults import servable
from rainsectors.forecast.forecaster import Forecaster, Forecasts
from rainsectors.report.terminal import in_words, light, percent

router = APIRouter()


@router.get("/forecast")
def forecast(
    request: Request, workspace: CurrentWorkspace, place: str = "", series: str = "", time: str = ""
) -> Response:
    """`place` is SITE/PRODUCT/TARGET, and `time` a past time to forecast from.

    With no `place`, it is for the first target of `series`, or else the first of any series.
    """
    past = parse_time(time) if time else None
    places = {f"{name}/{target}": (name, target) for name, target in servable(workspace)}
    chosen = _choose_place(places, place, series)
    values = {"places": places, "place": chosen, "series": series, "time": past, "shown": None}
    if not chosen:
        return page(request, "forecast.html", values)

    name, target = places[chosen]
    period = period_seconds(past, past) if past else None
    own = forecaster = Forecaster(workspace, series=name, targets=target, period=period)
    if past:
        forecasts, frames = own.at(past)
    else:
        _, forecaster, forecasts, frames = best_at_hand(own, system.time())
    shown = _loop(forecaster, frames) | _lights(forecaster, forecasts, frames)
    sides: tuple[int | None, int | None] = None, None
    if past or forecasts.reason:
        sides = own.neighbours(shown.get("issued") or past or datetime.now(UTC))
    shown["earlier"], shown["later"] = (
        one and (one, "/forecast?" + urlencode({"place": chosen, "time": iso(one)}))
        for one in sides
    )
    return page(request, "forecast.html", values | {"shown": shown})


def _choose_place(places: dict[str, tuple[str, str]], place: str, series: str) -> str | None:
    """The place to show. If a series has no forecast, only others of its site are tried."""
    if places and place:
        for one in places:
            if one.casefold() == place.casefold():
                return one
        raise unknown_choice("target", place, places)
    starts = (f"{series}/", f"{series.partition('/')[0]}/") if series else ("",)
    return next((one for start in starts for one in places if one.startswith(start.upper())), None)


def _km_scale(map_km: float) -> tuple[int, float]:
    """A round length in km, and the percentage of the map's width that it takes."""
    km = max((one for one in (5, 10, 20, 50, 100, 200, 500, 1000) if one < map_km / 4), default=1)
    return km, 100 * km / map_km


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
        "legend": series.legend,
        "km_scale": _km_scale(width * pixel_km(series, row, col)[1]),
        "series": series,
        "target": target.name,
    }


def _lights(forecaster: Forecaster, forecasts: Forecasts, frames: Frames) -> dict[str, Any]:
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
    doubts = [doubt.text for doubt in forecasts.doubts]
    return {
        "hours": hours,
        "issued": to_datetime(issued),
        "newest": to_datetime(int(frames.time[-1])),
        "minutes_old": int(system.time() - frames.time[-1]) // MINUTE,
        "model": Path(forecasts.model or "").name,
        "heavy_rate": series.scale.rates[series.heavy_level - 1],
        "falling": forecasts.falling,
        "doubts": doubts,
        "notes": [note for note in forecasts.notes if note not in doubts],
    }
