import io
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from raincheck import RaincheckError
from raincheck.analysis.attribution_store import AttributionStore
from raincheck.model.experiment import Experiment
from raincheck.viewer import grid_images
from raincheck.viewer.app import create_app, serve
from raincheck.viewer.maps import MapCache, MapRequest
from raincheck.viewer.samples import SampleViews

BOX = {"top": 0, "left": 1, "bottom": 1, "right": 1}


@pytest.fixture(scope="module")
def experiment(demo):
    return Experiment.of(demo["dataset"])


@pytest.fixture(scope="module")
def client(experiment):
    with TestClient(create_app(experiment), base_url="http://127.0.0.1:8050") as client:
        yield client


def until(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8050", "origin": "http://localhost:8050"}, 200),
        ({"host": "[::1]:8050"}, 200),
        ({"host": "other.example:8050"}, 403),
        ({"host": "192.0.2.1:8050"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_only_this_machines_own_pages_are_answered(client, headers, status):
    assert client.get("/api/overview", headers=headers).status_code == status


def test_what_is_not_there_is_refused(client):
    for path in ("0", "mean/inputs/6.png", "mean/inputs/-1.png"):
        assert client.get(f"/api/samples/{path}").status_code == 404
    outside = BOX | {"right": 3, "tab": "t"}
    assert client.post("/api/samples/mean/maps", params=outside, json={}).status_code == 422


def test_the_aggregate_is_the_mean_of_the_samples(client):
    keys = [sample["key"] for sample in client.get("/api/overview").json()["samples"]]
    errors = [client.get(f"/api/samples/{key}").json()["error"] for key in [*keys, "mean"]]
    np.testing.assert_allclose(errors[-1], np.mean(errors[:-1], axis=0), atol=1e-3)


def test_maps_add_up_to_the_totals_and_outlast_the_server(client, experiment):
    store, found = AttributionStore.latest(experiment)
    numbers = tuple(found["sample_numbers"][:2])
    selection, maps = MapRequest(numbers, tuple(BOX.values())), MapCache(store)
    until(lambda: maps.ask(selection, tab="t") and maps.ready(selection))
    maps.close()
    kept = MapCache(store).ready(selection)
    totals = [np.array(client.get(f"/api/samples/{n}").json()["error"]) for n in numbers]
    expected = np.mean(totals, axis=0)[:2, 1].sum(0)
    summed = kept["error"].sum((0, 1), dtype=float) * kept["peaks"][1]
    assert np.abs(summed - expected).sum() < 0.01 * np.abs(expected).sum()


def test_work_stops_when_the_tab_moves_on_and_a_failure_is_told(experiment, monkeypatch):
    store, _ = AttributionStore.latest(experiment)
    started, moved_on, finished = threading.Event(), threading.Event(), []

    def maps_of(number, region, *, of_error, steps, on_progress):
        started.set()
        moved_on.wait(60)
        on_progress(0.5)
        finished.append(number)
        raise RaincheckError("Broken.")

    monkeypatch.setattr(store, "maps", maps_of)
    maps, first, second = MapCache(store), MapRequest((1,), (0,) * 4), MapRequest((2,), (0,) * 4)
    maps.ask(first, tab="t")
    started.wait(60)
    job = maps.ask(second, tab="t")
    moved_on.set()
    assert "Broken." in until(lambda: job.problem)
    maps.close()
    assert finished == [2]


def test_a_map_can_be_asked_for_while_tensorflow_loads(experiment):
    """In a new process, since this one has loaded TensorFlow already."""
    program = """if True:
        import sys, time
        from raincheck.analysis.attribution_store import AttributionStore
        from raincheck.model.experiment import Experiment
        from raincheck.viewer.maps import MapCache, MapRequest

        store, found = AttributionStore.latest(Experiment.of(sys.argv[1]))
        maps, request = MapCache(store), MapRequest((found["sample_numbers"][0],), (2,) * 4, 2)
        maps.load_model()
        while "keras" not in sys.modules and "tensorflow" not in sys.modules:
            time.sleep(0.001)
        job = maps.ask(request, tab="t")
        while not (job.problem or maps.ready(request)):
            time.sleep(0.05)
        sys.exit(job.problem)
    """
    subprocess.run([sys.executable, "-c", program, experiment.dataset.path], check=True)


def colours_of(png):
    return [tuple(pixel) for pixel in np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))[0]]


def test_no_colour_has_two_meanings_and_missing_has_none():
    shares = np.array([[1, -1, 0, np.nan]])
    more, less, none, missing = colours_of(grid_images.saliency(shares, "prediction"))
    assert (np.argmax(more[:3]), np.argmin(less[:3]), none, missing[3]) == (1, 1, (255,) * 4, 0)
    others = colours_of(grid_images.saliency(shares, "error"))[:2]
    others += colours_of(grid_images.rain(np.array([[0.1, 1, 140]])))
    assert len({more, less, none, *others}) == 8


def test_light_rain_shows_in_an_input_beside_a_cloudburst(wide):
    views = SampleViews(*AttributionStore.latest(Experiment.of(wide[0])))
    key = str(views.all[0])
    rain = views.data.features[55].physical(views[key]["x"][0, :, 55])
    drawn = np.array(colours_of(views.input_picture(key, 55)))
    assert rain.max() == 140
    assert drawn[rain >= 1, 0].max() < 100  # Far from white.


def test_a_page_of_other_results_is_told_to_reload(client):
    run = client.get("/api/overview").json()["run"]
    assert client.get("/api/samples/mean", params={"run": run}).status_code == 200
    assert client.get("/api/samples/mean/inputs/0.png", params={"run": "old"}).status_code == 409


def test_a_token_is_asked_for_if_there_is_one(experiment):
    client = TestClient(create_app(experiment, token="a" * 20))
    assert client.get("/api/overview").status_code == 401
    assert client.get("/api/overview", params={"token": "a" * 20}).status_code == 200


def test_serving_needs_attributions_and_a_free_port(demo, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RaincheckError, match="--port"),
    ):
        serve(demo["dataset"], port=taken.getsockname()[1])
    with pytest.raises(RaincheckError, match="raincheck attribute"):
        create_app(Experiment.of(demo["dataset"], results=tmp_path))
