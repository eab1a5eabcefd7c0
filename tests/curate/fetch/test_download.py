import hashlib
import socket
import time
from types import SimpleNamespace

import pytest

from curate.cli import main
from curate.demo.server import RadarServer
from db.support.times import DAY
from tests.curate.fetch.kit import (
    Scripted,
    counts,
    curate,
    digests,
    minute_of,
    outages,
    period,
    picture,
    reply,
    served,
    stored,
)
from tests.pictures import START, frame_name, run
from tests.shared import RADAR, needs_data

ROUTES = {"page": "archive", "image": "archive", "datamart": "datamart"}


def download(server, folder, first, last, *options, fails=False):
    line = ("--site", "Franktown", *period(first, last), *options)
    return curate(server, folder, "download", *line, fails=fails)


@pytest.mark.parametrize("route", ROUTES)
def test_a_second_run_asks_for_nothing_not_even_a_known_outage(tmp_path, route):
    minutes = [minute for minute in range(0, 301, 6) if minute != 132]
    with RadarServer(served(range(-30, 0, 6)) | served(minutes), routes=[route]) as server:
        done = download(server, tmp_path, 0, 300, "--source", ROUTES[route])
        assert counts(done, "downloaded", "failed", "unavailable") == (50, 0, 1)
        assert stored(tmp_path) == digests(minutes)
        server.requests.clear()
        done = download(server, tmp_path, 0, 300, "--source", ROUTES[route])
    assert counts(done, "downloaded", "skipped", "unavailable") == (0, 50, 1)
    assert not server.requests


def test_addresses_are_the_documented_ones(tmp_path):
    with RadarServer(
        served([60]) | {"202407010100_CASFT_CAPPI_1.0_SNOW.gif": picture(0)}
    ) as server:
        download(server, tmp_path / "a", 60, 60)
        download(server, tmp_path / "b", 60, 60, "--source", "datamart")
        server.routes = ["image"]
        download(server, tmp_path / "c", 60, 60, "--product", "cappi_snow")
    page = "/radar/index_e.html?site=CASFT&year=2024&month=7&day=1&hour=01&minute=00&duration=2"
    assert [request.path for request in server.requests] == [
        f"{page}&image_type=DPQPE_RAIN_WEATHEROFFICE",
        "/20240701/WXO-DD/radar/DPQPE/GIF/CASFT/20240701T0100Z_MSC_Radar-DPQPE_CASFT_Rain.gif",
        f"{page}&image_type=CAPPI_SNOW_WEATHEROFFICE",
        "/radar/image_e.html?time=202407010100&site=CASFT&image_type=CAPPI_SNOW_WEATHEROFFICE",
    ]


@pytest.mark.parametrize("route", ["page", "image"])
def test_old_dates_get_their_own_product_name_and_cadence(tmp_path, route):
    turn = minute_of("2013-11-01")
    minutes = range(turn - 240, turn + 241, 10)
    with RadarServer(served(minutes, "PRECIPET_RAIN", "XFT"), routes=[route]) as server:
        done = download(server, tmp_path, minutes[0], minutes[-1])
    assert stored(tmp_path) == digests(minutes)
    assert done["series"] == {"CASFT/PRECIPET_RAIN": 49}
    assert "PRECIPET_RAIN has no live feed" in done["notes"][0]


@pytest.mark.parametrize("route", ["page", "image"])
def test_a_change_of_cadence_is_followed_with_few_wasted_requests(tmp_path, route):
    minutes = [*range(0, 300, 10), *range(300, 601, 6)]
    with RadarServer(served(minutes), routes=[route]) as server:
        done = download(server, tmp_path, 0, 600)
    assert stored(tmp_path) == digests(minutes)
    assert counts(done, "failed", "unavailable") == (0, 0)
    assert len(server.requests) <= {"page": 5, "image": 1.25 * len(minutes)}[route]


def test_no_source_is_asked_for_the_other_cadence_between_frames_that_are_held(tmp_path):
    first = int(time.time() - 3 * DAY - START) // 3600 * 60
    with RadarServer(served(range(first, first + 61, 10))) as server:
        download(server, tmp_path, first, first + 60, "--source", "archive")
        server.requests.clear()
        assert download(server, tmp_path, first, first + 60)["skipped"] == 7
    assert not server.requests


def test_the_default_product_changes_where_the_archive_does(tmp_path):
    turn = minute_of("2023-06-15")
    old, new = range(turn - 240, turn, 6), range(turn, turn + 241, 6)
    with RadarServer(served(old, "PRECIPET_RAIN") | served(new)) as server:
        done = download(server, tmp_path, old[0], new[-1])
        assert done["series"] == {"CASFT/PRECIPET_RAIN": 40, "CASFT/DPQPE_RAIN": 41}
        assert counts(done, "failed", "unavailable") == (0, 0)
        server.requests.clear()
        assert download(server, tmp_path, old[0], new[-1])["skipped"] == 81
    assert not server.requests


def test_recent_frames_come_from_the_datamart_and_its_gaps_from_the_archive(tmp_path):
    first = int(time.time() - 3 * DAY - START) // 3600 * 60
    minutes = range(first, first + 61, 6)
    gap = frame_name(first + 18, product="DPQPE_RAIN")
    with Scripted(served(minutes), lambda c: c.path.endswith(gap) and reply(c, 404)) as server:
        done = download(server, tmp_path, first, first + 60)
    assert done["sources"] == {"datamart": 10, "archive": 1}
    assert stored(tmp_path) == digests(minutes)
    assert outages(tmp_path) == []


def test_a_contingency_picture_is_recorded_as_a_composite(tmp_path):
    name = frame_name(6, product="DPQPE_RAIN").replace(".gif", "-Contingency.gif")
    with RadarServer(served([0]) | {name: picture(6)}) as server:
        assert download(server, tmp_path, 0, 6, "--source", "datamart")["downloaded"] == 2
    [path] = tmp_path.rglob(name)
    assert run(main, "inspect", path)["composite"]


def test_downloaded_files_import_again_elsewhere(tmp_path):
    with RadarServer(served([0, 10], "PRECIPET_RAIN")) as server:
        download(server, tmp_path / "a", 0, 10, "--product", "PRECIP")
    run(main, "import", tmp_path / "a" / "frames", "-w", tmp_path / "b")
    assert stored(tmp_path / "b") == digests([0, 10])


def test_all_404_is_a_likely_move_found_in_few_requests_and_is_no_outage(tmp_path):
    with RadarServer({}, routes=[]) as server:
        done = download(
            server, tmp_path, 0, 200 * 1440, "--rate", 300, "--source", "datamart", fails=True
        )
    assert "probably moved" in done["stderr"]
    assert counts(done, "failed", "unavailable") == (200 * 240 + 1, 0)
    assert len(server.requests) < 100
    assert not list(tmp_path.iterdir())  # An outage on record would have kept the workspace.


def test_a_period_that_begins_with_a_long_outage_is_not_given_up(tmp_path):
    with RadarServer(served(range(600, 661, 6))) as server:
        done = download(server, tmp_path, 0, 660, "--source", "datamart")
    assert counts(done, "downloaded", "unavailable") == (11, 100)
    assert outages(tmp_path) == list(range(0, 600, 6))


def test_a_service_that_vanishes_midway_leaves_no_false_outage(tmp_path):
    def script(client):
        return len(server.paths) > 10 and reply(client, 404)

    with Scripted(served(range(0, 361, 6)), script) as server:
        options = ("--source", "datamart", "--connections", 1)
        done = download(server, tmp_path, 0, 360, *options, fails=True)
    assert "stopped giving frames" in done["stderr"]
    assert counts(done, "downloaded", "failed", "unavailable") == (10, 51, 0)
    assert outages(tmp_path) == []


def test_a_page_that_stays_blank_against_its_neighbours_is_no_outage(tmp_path):
    def script(client):
        return "hour=02" in client.path and reply(client, 200, b"<html></html>")

    with Scripted(served(range(0, 361, 6)), script, routes=["page"]) as server:
        done = download(server, tmp_path, 0, 360, "--connections", 1)
    assert counts(done, "downloaded", "failed", "unavailable") == (41, 20, 0)
    assert outages(tmp_path) == []


def test_a_period_with_no_data_says_so(tmp_path):
    with RadarServer({}) as server:
        assert "has no frames" in download(server, tmp_path, 0, 120, fails=True)["stderr"]


def test_a_server_that_is_down_gives_a_plain_message(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        done = download(server, tmp_path, 0, 1434, fails=True)
    assert "keeps failing" in done["stderr"]
    assert done["failed"] > 100
    assert not list(tmp_path.iterdir())


def test_the_rate_limit_holds_over_all_connections(tmp_path):
    with RadarServer(served(range(0, 60, 6))) as server:
        started = time.monotonic()
        download(server, tmp_path, 0, 54, "--source", "datamart", "--rate", 20)
    for number, request in enumerate(server.requests):
        assert request.at - started >= number / 20


def test_no_more_requests_are_under_way_than_the_connections_allow(tmp_path):
    with RadarServer(served(range(0, 60, 6)), delay_seconds=0.1) as server:
        download(server, tmp_path, 0, 54, "--source", "datamart", "--connections", 2)
    starts = [request.at for request in server.requests]
    assert all(later - first >= 0.1 for first, later in zip(starts, starts[2:], strict=False))


def test_a_server_has_no_say_in_where_a_file_goes(tmp_path):
    def script(client):
        if "escaped" not in client.path:
            return reply(client, 302, Location="/../..%2f..%2fescaped.gif")
        named = f'attachment; filename="{tmp_path}/escaped.gif"'
        return reply(client, 200, picture(0), Content_Disposition=named)

    with Scripted({}, script) as server:
        download(server, tmp_path / "w", 0, 0, "--source", "datamart")
    assert [path.name for path in tmp_path.iterdir()] == ["w"]
    assert [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.gif")] == [
        f"w/frames/CASFT/DPQPE_RAIN/2024/07/01/{frame_name(0, product='DPQPE_RAIN')}"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--site", "Franktwon"], "Did you mean Franktown (CASFT)?"),
        (["--site", "../.."], "no site"),
        (["--source", "ftp"], "archive, datamart"),
        (["--product", "hail"], "CAPPI_RAIN"),
        (["--from", "2025"], "is after"),
        (["--from", "1999", "--to", "2001"], "from 2017"),
        (["--from", "9000", "--to", "9001"], "No source has"),
        (["--product", "PRECIPET", "--source", "datamart"], "the datamart has no PRECIPET_RAIN"),
        (["--site", "Slovenia"], "only its latest picture"),
    ],
)
def test_mistakes_are_explained_before_any_request(tmp_path, options, message):
    with RadarServer({}) as server:
        assert message in download(server, tmp_path / "w", 0, 60, *options, fails=True)["stderr"]
    assert not server.requests
    assert not list(tmp_path.iterdir())


@needs_data
@pytest.mark.parametrize("route", ROUTES)
def test_real_frames_come_byte_identical_through_30_percent_faults(tmp_path, route):
    paths = sorted((RADAR / "maritimes-2024" / "CASGO").rglob("20240711*CAPPI*"))
    options = ("--site", "XGO", "--product", "CAPPI", "--source", ROUTES[route])
    faulty = {"fault_share": 0.3, "seed": 5, "stall_seconds": 0.05, "routes": [route]}
    with RadarServer({path.name: path for path in paths}, **faulty) as server:
        curate(server, tmp_path, "download", "--from", "2024-07-11", "--to", "2024-07-11", *options)
        done = curate(server, tmp_path, "repair", *options)
    assert counts(done, "still_damaged", "unavailable", "failed") == (0, 1, 0)
    assert [digest for _, digest in sorted(stored(tmp_path).items())] == [
        hashlib.sha256(path.read_bytes()).digest() for path in paths
    ]
    assert sum(path.is_file() for path in (tmp_path / "frames").rglob("*")) == 239
    assert any(request.fault for request in server.requests)
