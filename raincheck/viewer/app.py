"""The viewer's server. Totals come from what `attribute` stored; maps are made on demand."""

import logging
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from raincheck.analysis.attribution import SIGN_NOTE, Survey
from raincheck.analysis.geometry import SEGMENT, by_segment
from raincheck.analysis.intervals import listed
from raincheck.errors import RaincheckError
from raincheck.files import read_arrays
from raincheck.model.files import Subject
from raincheck.reports.words import squared
from raincheck.viewer import pictures
from raincheck.viewer.guard import guard
from raincheck.viewer.maps import MapCache, Selection

log = logging.getLogger(__name__)

AGGREGATE = "mean"
OBJECTIVES = ("prediction", "error")


class _Views:
    """Each attributed sample by its number, and their mean as AGGREGATE, in one form."""

    def __init__(self, survey: Survey, numbers: list[int]) -> None:
        self.survey, self.data, self.all = survey, survey.subject.dataset, numbers
        self._load, self._lock = lru_cache(maxsize=8)(self._read), threading.Lock()

    def numbers(self, key: str) -> tuple[int, ...]:
        found = [number for number in self.all if key in (AGGREGATE, str(number))]
        if not found:
            raise HTTPException(404, "That sample has not been attributed.")
        return tuple(found)

    def __getitem__(self, key: str) -> dict[str, Any]:
        with self._lock:  # A page asks for all of a sample's pictures at once.
            return self._load(key)

    def _read(self, key: str) -> dict[str, Any]:
        view: dict[str, Any] = {}
        if key == AGGREGATE:
            view |= read_arrays(self.survey.aggregate(self.all))
        else:
            (number,) = self.numbers(key)
            sample = self.data.sample(number)
            view |= read_arrays(self.survey.record(number))
            view |= {"x": np.where(sample.missing, np.nan, sample.x), "rain": sample.rain}
        view["top"] = float(max(np.nanmax(view["rain"]), view["predicted"].max())) or 1.0
        flat = view["x"].reshape(-1, len(self.data.features))
        view["ranges"] = np.stack([np.fmin.reduce(flat), np.fmax.reduce(flat)], axis=1)
        return view

    def selection(self, key: str, top: int, left: int, bottom: int, right: int) -> Selection:
        rows, cols = (size // SEGMENT for size in self.data.shape[:2])
        if not (0 <= top <= bottom < rows and 0 <= left <= right < cols):
            raise HTTPException(422, f"The selection must lie within {rows}x{cols} segments.")
        return Selection(self.numbers(key), (top, left, bottom, right))

    def check_feature(self, feature: int) -> None:
        if not 0 <= feature < len(self.data.features):
            raise HTTPException(404, "There is no such feature.")


def create_app(subject: Subject, *, host: str = "127.0.0.1") -> FastAPI:
    survey, found = Survey.latest(subject)
    views, maps = _Views(survey, found["sample_numbers"]), MapCache(survey)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        maps.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.middleware("http")(guard(host))

    @app.exception_handler(RaincheckError)
    @app.exception_handler(OSError)
    def explain(_request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": f"{error} Run `raincheck attribute` again."}, 500)

    _add_samples(app, views, found)
    _add_maps(app, views, maps)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _add_samples(app: FastAPI, views: _Views, found: dict[str, Any]) -> None:
    data = views.data

    @app.get("/api/overview")
    def overview() -> dict[str, Any]:
        return {
            "model": found["model"],
            "dataset": data.path.name,
            "label": data.label,
            "simulated": data.simulated,
            "units": {"prediction": data.units, "error": squared(data.units)},
            "note": SIGN_NOTE,
            "segment": SEGMENT,
            "features": [asdict(feature) for feature in data.features],
            "samples": [
                {"key": str(n), "time": str(data.time[n]), "rain": rain}
                | {"row": int(data.row[n]), "col": int(data.col[n])}
                for n, rain in zip(views.all, found["sample_rain"], strict=True)
            ],
        }

    @app.get("/api/samples/{key}")
    def totals(key: str) -> Response:
        view = views[key]
        grids = {name: view[name] for name in OBJECTIVES} | {
            "predicted": by_segment(view["predicted"]).sum((1, 3)),
            "truth": np.nansum(by_segment(view["rain"]), (1, 3)),
            "known": np.isfinite(by_segment(view["rain"])).sum((1, 3)),
        }
        numbers = {name: view[name] for name in ("top", "ranges", "gap", "steps")}
        return JSONResponse({name: listed(values) for name, values in (grids | numbers).items()})

    @app.get("/api/samples/{key}/rain/{which}.png")
    def rain(key: str, which: Literal["predicted", "rain"]) -> Response:
        return _png(pictures.rain(views[key][which], views[key]["top"]))

    @app.get("/api/samples/{key}/inputs/{feature}.png")
    def feature_picture(key: str, feature: int) -> Response:
        views.check_feature(feature)
        return _png(pictures.feature(views[key]["x"][..., feature], *views[key]["ranges"][feature]))


def _add_maps(app: FastAPI, views: _Views, maps: MapCache) -> None:
    selected = Depends(views.selection)

    @app.post("/api/samples/{key}/maps")
    def ask(
        selection: Annotated[Selection, selected], tab: Annotated[str, Query(max_length=40)]
    ) -> dict[str, Any]:
        job = maps.ask(selection, tab=tab)
        if job.problem:
            raise HTTPException(500, job.problem)
        if ready := maps.ready(selection):
            sums = dict(zip(OBJECTIVES, ready["sums"].tolist(), strict=True))
            return {
                "done": True,
                "gap": float(ready["gap"]),
                "steps": float(ready["steps"]),
                **sums,
            }
        return {"done": False, "progress": job.progress}

    @app.get("/api/samples/{key}/maps/{objective}/{feature}.png")
    def map_picture(
        selection: Annotated[Selection, selected],
        objective: Literal["prediction", "error"],
        feature: int,
        own_scale: bool = False,
    ) -> Response:
        views.check_feature(feature)
        if not (ready := maps.ready(selection)):
            raise HTTPException(404, "These maps have not been made yet.")
        peaks = ready["peaks"][OBJECTIVES.index(objective)]
        scale = 1 if own_scale else peaks[feature] / (peaks.max() or 1)
        return _png(pictures.saliency(ready[objective][..., feature].astype(float) * scale))


def _png(content: bytes) -> Response:
    return Response(content, media_type="image/png")


def serve(
    dataset: Path | str,
    model: Any = None,
    *,
    results: Path | str | None = None,
    host: str = "127.0.0.1",
    port: int = 8050,
) -> None:
    """Serve the viewer until interrupted. It has no login, so keep `host` on loopback."""
    app = create_app(Subject.of(dataset, model, results), host=host)
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise RaincheckError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error
    log.info("The viewer is at http://%s:%d/ (Ctrl-C stops it)", shown, listener.getsockname()[1])
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
