"""The viewer's server. Totals come from what `attribute` stored; maps are made on demand."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from db.support.errors import UserError
from db.support.progress import note
from db.support.server import Guard, run_server
from raincheck.analysis.attribution_store import AttributionStore
from raincheck.model.experiment import Experiment
from raincheck.viewer import grid_images
from raincheck.viewer.maps import MapCache, MapRequest
from raincheck.viewer.samples import OBJECTIVES, SampleViews


def create_app(experiment: Experiment, *, token: str | None = None) -> FastAPI:
    store, found = AttributionStore.latest(experiment)
    views, maps = SampleViews(store, found), MapCache(store)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        maps.load_model()
        yield
        maps.close()

    def same_run(run: str = "") -> None:
        if run not in ("", views.run):
            raise HTTPException(409, "The server now shows other results. Reload this page.")

    app = FastAPI(lifespan=lifespan, openapi_url=None, dependencies=[Depends(same_run)])
    app.add_middleware(Guard, token=token)

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)
    def explain(_request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": f"{error} Run `raincheck attribute` again."}, 500)

    _add_samples(app, views)
    _add_maps(app, views, maps)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _add_samples(app: FastAPI, views: SampleViews) -> None:
    @app.get("/api/overview")
    def overview() -> Response:
        return JSONResponse(views.overview())

    @app.get("/api/samples/{key}")
    def totals(key: str) -> Response:
        return JSONResponse(views.totals(key))

    @app.get("/api/samples/{key}/rain/{which}.png")
    def rain(key: str, which: Literal["predicted", "rain"]) -> Response:
        return _png(views.rain_picture(views[key][which]))

    @app.get("/api/samples/{key}/inputs/{feature}.png")
    def input_picture(key: str, feature: int) -> Response:
        _check_feature(views, feature)
        return _png(views.input_picture(key, feature))


def _add_maps(app: FastAPI, views: SampleViews, maps: MapCache) -> None:
    selected = Depends(views.request)

    @app.post("/api/samples/{key}/maps")
    def ask(
        selection: Annotated[MapRequest, selected], tab: Annotated[str, Query(max_length=40)]
    ) -> dict[str, Any]:
        job = maps.ask(selection, tab=tab)
        if job.problem:
            raise HTTPException(500, job.problem)
        if ready := maps.ready(selection):
            sums = dict(zip(OBJECTIVES, ready["sums"].tolist(), strict=True))
            return {"done": True, **sums}
        return {"done": False, "progress": job.progress}

    @app.get("/api/samples/{key}/maps/{objective}/{feature}.png")
    def map_picture(
        selection: Annotated[MapRequest, selected],
        objective: Literal["prediction", "error"],
        feature: int,
        own_scale: bool = False,
    ) -> Response:
        _check_feature(views, feature)
        if not (ready := maps.ready(selection)):
            raise HTTPException(404, "These maps have not been made yet.")
        peaks = ready["peaks"][OBJECTIVES.index(objective)]
        scale = 1 if own_scale else peaks[feature] / (peaks.max() or 1)
        return _png(
            grid_images.saliency(ready[objective][..., feature].astype(float) * scale, objective)
        )


def _check_feature(views: SampleViews, feature: int) -> None:
    if not 0 <= feature < len(views.data.features):
        raise HTTPException(404, "There is no such feature.")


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
