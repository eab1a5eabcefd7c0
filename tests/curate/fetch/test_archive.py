"""What is particular to Environment Canada's archive: clocks, composites and moved radars."""

import tracemalloc
from datetime import timedelta, timezone
from urllib.parse import parse_qsl, urlsplit

import pytest

from curate.cli import main
from curate.demo.server import RadarServer, archive_page
from curate.fetch.download import download
from curate.pictures.zones import time_zone
from db.store.frames import good_frames
from db.store.series import all_series
from db.support.times import HOUR, parse_time, to_seconds
from db.workspace import Workspace
from tests.curate.fetch.kit import (
    Scripted,
    counts,
    curate,
    digests,
    minute_of,
    period,
    picture,
    quick,
    reply,
    served,
    stored,
)
from tests.pictures import START, frame_name, run


def fetch(server, folder, site, first, last, *options, fails=False):
    line = ("--site", site, "--product", "PRECIPET", *period(first, last), *options)
    return curate(server, folder, "download", *line, fails=fails)


def asked_page(client, minutes):
    """By time, the pictures that the page asked for should hold."""
    query = dict(parse_qsl(urlsplit(client.path).query))
    start = to_seconds(parse_time("{year}-{month}-{day} {hour}:{minute}".format(**query)))
    times = {START + 60 * minute: picture(minute % 251) for minute in minutes}
    return {time: data for time, data in times.items() if start <= time <= start + 2 * HOUR}


def composites(folder):
    with Workspace(folder).read() as connection:
        frames = good_frames(connection, all_series(connection)[0])
    return ((frames.time[frames.composite] - START) // 60).tolist()


def test_zones_come_from_the_package_whatever_the_system_has():
    december = parse_time("2026-12-15")
    assert december.astimezone(time_zone("America/Vancouver")).utcoffset() == timedelta(hours=-7)


@pytest.mark.parametrize("held", [range(0, 121, 6), range(0, 31, 6), range(78, 121, 6)], ids=str)
@pytest.mark.parametrize(
    ("name", "hours"), [("PST", -7), ("PDT", -7), ("MST", -7), ("PT", -7), ("PST", -8)]
)
def test_a_page_from_after_clocks_stopped_changing_is_right_whatever_it_calls_the_zone(
    tmp_path, name, hours, held
):
    first = minute_of("2026-12-15T12:00")
    minutes = [first + minute for minute in held]

    def script(client):
        zone = timezone(timedelta(hours=hours), name)
        return reply(client, 200, archive_page(asked_page(client, minutes), zone))

    with Scripted({}, script) as server:
        options = ("--site", "Aldergrove", "--source", "archive", *period(first, first + 120))
        curate(server, tmp_path, "download", *options)
    assert stored(tmp_path) == digests(minutes)


def test_a_picture_that_its_caption_calls_a_composite_is_recorded_as_one(tmp_path):
    def script(client):
        pictures = asked_page(client, range(0, 31, 10))
        return reply(client, 200, archive_page(pictures, time_zone("UTC"), composites=[START]))

    with Scripted({}, script) as server:
        fetch(server, tmp_path / "a", "Gore", 0, 30)
    run(main, "import", tmp_path / "a" / "frames", "-w", tmp_path / "b")
    assert composites(tmp_path / "a") == composites(tmp_path / "b") == [0]
    assert next(tmp_path.rglob("*COMP*")).name == "202407010000_CASGO_COMP_PRECIPET_RAIN.gif"


@pytest.mark.parametrize("route", ["page", "image"])
def test_composites_stand_in_where_the_site_was_down(tmp_path, route):
    down = [20, *range(120, 251, 10)]
    own = [minute for minute in range(0, 301, 10) if minute not in down]
    frames = served(own, "PRECIPET_RAIN") | served(down, "COMP_PRECIPET_RAIN")
    with RadarServer(frames, routes=[route]) as server:
        fetch(server, tmp_path, "Franktown", 0, 300)
    assert stored(tmp_path) == digests(range(0, 301, 10))
    assert composites(tmp_path) == down


def test_a_composite_shows_that_the_service_works_during_an_outage_after_it(tmp_path):
    frames = served([0], "COMP_PRECIPET_RAIN")
    with RadarServer(frames, routes=["image"]) as server:
        done = fetch(server, tmp_path, "Franktown", 0, 120)
    assert counts(done, "downloaded", "failed", "problems") == (1, 0, [])


def test_a_few_blank_pages_do_not_let_composites_take_the_sites_place(tmp_path):
    def script(client):
        own = [path for path in server.paths if "COMP" not in path]
        return "COMP" not in client.path and len(own) < 5 and reply(client, 200, b"<html></html>")

    with Scripted(served(range(0, 61, 10), "PRECIPET_RAIN"), script) as server:
        assert fetch(server, tmp_path, "Franktown", 0, 60)["downloaded"] == 7
    assert composites(tmp_path) == []


def test_the_old_years_of_a_moved_radar_are_asked_by_its_new_code_and_kept_on_the_old_map(tmp_path):
    first = minute_of("2015-06-01")
    with RadarServer(served(range(first, first + 61, 10), "PRECIPET_RAIN", "WMN")) as server:
        refusal = fetch(server, tmp_path, "Blainville", first, first + 60, fails=True)["stderr"]
        assert "--site WMN" in refusal
        done = fetch(server, tmp_path, "WMN", first, first + 60)
    assert done["series"] == {"WMN/PRECIPET_RAIN": 7}
    assert all("site=CASBV" in request.path for request in server.requests)


@pytest.mark.parametrize("route", ["page", "image"])
def test_in_the_years_of_the_move_each_site_gets_the_frames_of_its_own_cadence(tmp_path, route):
    turn = minute_of("2019-06-01T03:00")
    old, new = range(turn - 180, turn - 9, 10), range(turn + 6, turn + 181, 6)
    with RadarServer(served([*old, *new], "PRECIPET_RAIN", "CASBV"), routes=[route]) as server:
        for site, minutes, other in (("McGill", old, "CASBV"), ("Blainville", new, "WMN")):
            done = fetch(server, tmp_path / site, site, old[0], new[-1])
            assert stored(tmp_path / site) == digests(minutes)
            assert done["failed"] == 0
            assert f"--site {other}" in done["notes"][-1]


def test_villeroy_did_not_move_and_old_files_go_by_their_own_map(tmp_path):
    first = minute_of("2015-06-01")
    with RadarServer(served([first, first + 10], "PRECIPET_RAIN", "WVY")) as server:
        done = fetch(server, tmp_path, "Villeroy", first, first + 10)
    assert done["series"] == {"CASSF/PRECIPET_RAIN": 2}
    (path := tmp_path / frame_name(first, "CASBV", "PRECIPET_RAIN")).write_bytes(picture(0))
    assert run(main, "inspect", path)["site"] == "WMN"


@pytest.mark.parametrize("source", ["archive", "datamart"])
def test_a_period_fetched_in_pieces_is_whole_though_the_first_are_empty(
    tmp_path, monkeypatch, source
):
    monkeypatch.setattr("curate.fetch.download.PIECE", 4 * HOUR)
    minutes = [minute for minute in range(540, 961, 6) if minute != 720]
    with RadarServer(served(minutes)) as server:
        options = ("--site", "XFT", "--source", source, *period(0, 960))
        done = curate(server, tmp_path, "download", *options)
    assert stored(tmp_path) == digests(minutes)
    assert counts(done, "downloaded", "skipped", "problems") == (70, 0, [])


def test_a_century_takes_the_memory_of_one_piece(tmp_path, monkeypatch):
    monkeypatch.setattr("curate.fetch.download.PIECE", 240 * HOUR)
    workspace = Workspace(tmp_path, create=True)
    with Scripted({}, lambda client: reply(client, 403)) as server:
        tracemalloc.start()
        done = download(workspace, "1950", "2049", site="XFT", access=quick(server))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert "HTTP 403" in done.problems[0]
    assert peak < 60 << 20  # The decoder's two tables of colours count for 32 MB.
