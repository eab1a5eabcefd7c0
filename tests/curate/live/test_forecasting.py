import html
import json
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from click.testing import CliRunner

import curate
import rainsectors
from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.demo.server import RadarServer
from db.support.times import iso
from rainsectors.report.terminal import percent
from tests.curate.fetch.kit import quick
from tests.curate.web.client import serving
from tests.pictures import START, frame_name, grid, run, workspace_with

HALIFAX = {"lat": 44.65, "lon": -63.57}  # Gore's pixel 289,251; out of Chipman's range.
AMHERST = {"lat": 45.82, "lon": -64.21}  # 89 km from Gore, 124 km from Chipman.
AT_HALIFAX = ("--lat", "44.65", "--lon", "-63.57")


@cache
def shower(minute):
    """A disc of 50 km that drifts east at 40 km/h, and is over Halifax at minute 210."""
    rows, cols = np.indices((480, 480))
    km = np.hypot(rows - 289, cols - 251 - (minute - 210) * 2 / 3)
    return draw_frame(np.clip((25 - km) / 4 + 1, 0, 7).astype(np.uint8) * (km < 25))


def feed(minutes, site="CASGO", product="DPQPE_RAIN", *, shift=0):
    return {frame_name(minute + shift, site, product): shower(minute) for minute in minutes}


def feed_until_now(minutes):
    """The last of `minutes` is the newest frame published."""
    return feed(minutes, shift=int(time.time() - START - 300) // 360 * 6 - minutes[-1])


def at(minute):
    return lambda: START + 60 * minute


@pytest.fixture
def workspace(tmp_path):
    return curate.Workspace(tmp_path, create=True)


@contextmanager
def webhook():
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", messages
        server.shutdown()


def test_one_command_in_an_empty_folder_forecasts_and_a_second_asks_nothing(tmp_path):
    with RadarServer(feed_until_now(range(90, 181, 6))) as server:
        command = ("forecast", "-w", tmp_path, "--base-url", server.url, "--rate", "2000")
        first = run(main, *command, *AT_HALIFAX)
        asked = len(server.requests)
        again = run(main, *command)
        line = CliRunner().invoke(main, [*map(str, command), "--line"]).stdout
    assert len(server.requests) == asked <= 14
    [row] = first["forecasts"]
    assert (first["radar"], round(first["distance_km"])) == ("Gore (CASGO)", 51)
    assert row["target"] == again["forecasts"][0]["target"] == "44.65N 63.57W"
    assert row["rain_1h"] > 0.6 > row["rain_4h"]
    assert not any("gaps" in note for note in first["notes"])
    assert "in the next hour" in first["sentence"]
    assert (line.count("\n"), line.count("%")) == (1, 5)


class Finished(Exception):
    pass


def test_following_one_shower_sends_one_message_and_one_more_when_frames_stop(workspace):
    now, outlooks = [START + 60 * 84], []

    def sleep(_):
        now[0] += 1080
        if now[0] > START + 60 * 340:
            raise Finished

    def clock():
        return now[0]

    with RadarServer(feed(range(0, 271, 6)), clock=clock) as server, webhook() as (url, messages):
        options = {"notify": url, "access": quick(server), "clock": clock, "target": "home"}
        forecast_now = partial(curate.forecast, workspace, **HALIFAX, **options)
        with suppress(Finished):
            for outlook in curate.follow(forecast_now, sleep=sleep):
                outlooks.append((outlook, len(messages)))
    rain, silence = (message["message"] for message in messages)
    assert "in the next hour" in rain
    assert "stopped coming" in silence
    warned = next(outlook for outlook, sent in outlooks if sent)
    assert 90 < (warned.newest_frame - START) / 60 < 172, "before the first drop"
    when = iso(START + 60 * 200)
    chances = rainsectors.predict(workspace, start=when, end=when).probability.ravel()
    with serving(workspace) as client:
        page = html.unescape(client.get("/forecast", params={"time": when, "wait": True}).text)
    assert chances[0] > 0.6
    assert all(text in page for text in ("home", *map(percent, chances)))


@pytest.mark.parametrize(
    ("site", "product"),
    [("CASGO", "CAPPI_RAIN"), ("CASCM", "DPQPE_RAIN")],
    ids=["product", "radar"],
)
def test_a_feed_that_is_down_gives_way_to_the_next(workspace, site, product):
    with RadarServer(feed(range(0, 61, 6), site, product), clock=at(66)) as server:
        outlook = curate.forecast(workspace, **AMHERST, access=quick(server), clock=at(66))
    assert (outlook.forecasts.series, len(outlook.rain)) == (f"{site}/{product}", 5)


def test_a_position_does_not_become_a_target_of_an_archive_unless_it_is_named(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid()}, site="CASGO")
    with RadarServer(feed(range(600, 661, 6)), clock=at(666)) as server:
        options = {"access": quick(server), "clock": at(666)}
        assert curate.forecast(workspace, **HALIFAX, **options).rain
        assert not curate.list_targets(workspace)
        curate.forecast(workspace, **HALIFAX, target="home", **options)
    assert [target.name for target in curate.list_targets(workspace)] == ["home"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--lat", "44.65", "--lon", "63.57"), "Did you mean latitude 44.65 and longitude -63.57?"),
        (
            ("--lat", "-63.57", "--lon", "44.65"),
            "Did you mean latitude 44.65 and longitude -63.57?",
        ),
        (("--lat", "63.75", "--lon", "-68.52"), "No radar with a live feed sees"),
        (("--lat", "nan", "--lon", "0"), "is no latitude and longitude"),
        (("--lat", "44.65"), "Give both --lat and --lon"),
        ((), "Say where"),
        ((*AT_HALIFAX, "--site", "Franktown"), "Franktown (CASFT) is 992 km away"),
        ((*AT_HALIFAX, "--product", "PRECIPET"), "no live feed"),
        ((*AT_HALIFAX, "--notify", "me:secret@example.org"), "not one that Apprise can send to"),
        (AT_HALIFAX, "No frame of the last 24 minutes has come from Gore (CASGO)"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_workspace(tmp_path, arguments, message):
    with RadarServer({}) as server:
        options = ("-w", tmp_path, "--base-url", server.url, "--rate", "2000")
        said = run(main, "forecast", *options, *arguments, fails=True)
    assert message in said
    assert "secret" not in said
    assert not list(tmp_path.iterdir())
