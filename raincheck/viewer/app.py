"""The viewer's server. Totals come from what `attribute` stored; maps are made on demand."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from db.support.errors import UserError
from db.support.progress import note
from db.support.scores import plain
from db.support.server import Guard, run_server
from raincheck.analysis.attribution import SIGN_NOTE, AttributionStore
from raincheck.analysis.geometry import SEGMENT, by_segment
from raincheck.model.experiment import Experiment
from raincheck.reports.words import squared
from raincheck.storage import read_arrays
from raincheck.viewer import pictures
from raincheck.viewer.maps import MapCache, MapRequest

AGGREGATE = "mean"
OBJECTIVES = ("prediction", "error")


class _Views:
    """Each attributed sample by its number, and their mean as AGGREGATE, in one form."""

    def __init__(self, store: AttributionStore, numbers: list[int]) -> None:
        self.store, self.data, self.all = store, store.experiment.dataset, numbers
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
            view |= read_arrays(self.store.aggregate(self.all))
        else:
            (number,) = self.numbers(key)
            sample = self.data.sample(number)
            view |= read_arrays(self.store.record(number))
            view |= {"x": np.where(sample.missing, np.nan, sample.x), "rain": sample.rain}
        view["top"] = float(max(np.nanmax(view["rain"]), view["predicted"].max())) or 1.0
        flat = view["x"].reshape(-1, len(self.data.features))
        view["ranges"] = np.stack([np.fmin.reduce(flat), np.fmax.reduce(flat)], axis=1)
        return view

    def selection(self, key: str, top: int, left: int, bottom: int, right: int) -> MapRequest:
        rows, cols = (size // SEGMENT for size in self.data.shape[:2])
        if not (0 <= top <= bottom < rows and 0 <= left <= right < cols):
            raise HTTPException(422, f"The selection must lie within {rows}x{cols} segments.")
        return MapRequest(self.numbers(key), (top, left, bottom, right))

    def check_feature(self, feature: int) -> None:
        if not 0 <= feature < len(self.data.features):
            raise HTTPException(404, "There is no such feature.")


def create_app(experiment: Experiment, *, token: str | None = None) -> FastAPI:
    store, found = AttributionStore.latest(experiment)
    views, maps = _Views(store, found["sample_numbers"]), MapCache(store)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        maps.load_model()
        yield
        maps.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.add_middleware(Guard, token=token)

    @app.exception_handler(UserError)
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
        return JSONResponse({name: plain(values) for name, values in (grids | numbers).items()})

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
        selection: Annotated[MapRequest, selected], tab: Annotated[str, Query(max_length=40)]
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
        selection: Annotated[MapRequest, selected],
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
    """Serve the viewer until interrupted. Off loopback, the address that it prints has a token."""
    experiment = Experiment.of(dataset, model, results)
    with suppress(KeyboardInterrupt):
        run_server(
            lambda token: create_app(experiment, token=token),
            host=host,
            port=port,
            token_variable="RAINCHECK_TOKEN",
            announce=lambda url: note(f"The viewer is at {url} (Ctrl-C stops it)"),
        )
