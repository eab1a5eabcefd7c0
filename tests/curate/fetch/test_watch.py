import io
import time
from contextlib import suppress
from email.utils import formatdate
from hashlib import sha256

import numpy as np
import pytest
from PIL import Image
from PIL.GifImagePlugin import getdata

from curate import export_netcdf, forecast
from curate.demo.server import RadarServer
from curate.fetch.watch import watch
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.series import find_series
from db.workspace import Workspace
from tests.curate.fetch.kit import Scripted, curate, digests, outages, quick, reply, served, stored
from tests.pictures import START, grid, workspace_with


class Finished(Exception):
    pass


def follow(folder, minutes, first, last, *, every_tick=lambda server, minute: 0):
    """Watch from minute `first` to `last` of a made-up clock; `every_tick` may add minutes to it.

    Returns the server, and the minute at which each frame became the latest.
    """
    now, arrived = [START + 60.0 * first], {}

    def sleep(seconds):
        now[0] += 3 * seconds + 60 * every_tick(server, (now[0] - START) / 60)
        if now[0] > START + 60 * last:
            raise Finished

    def clock():
        return now[0]

    with RadarServer(served(minutes), clock=clock) as server, suppress(Finished):
        workspace = Workspace(folder, create=True)
        for update in watch(workspace, site="XFT", access=quick(server), clock=clock, sleep=sleep):
            assert not update.problems or server.fault_share
            arrived.setdefault(update.latest, (now[0] - START) / 60)
    return server, arrived


def test_each_frame_is_asked_for_once_by_name_when_due_even_over_midnight(tmp_path):
    server, arrived = follow(tmp_path, range(1200, 1600, 6), 1410, 1470)
    assert stored(tmp_path) == digests(range(1320, 1465, 6))
    assert arrived["2024-07-02T00:12:00Z"] == 1452 + 5
    paths = [request.path for request in server.requests]
    assert all(path.endswith("_Rain.gif") for path in paths)
    assert len(paths) == len(set(paths))
    assert paths[-1].startswith("/today/radar/DPQPE/GIF/CASFT/")


def test_it_catches_up_after_sleep_with_the_newest_frames_first(tmp_path):
    def suspend(_, minute):
        return 300 * (minute == 210)

    server, _ = follow(tmp_path, range(0, 600, 6), 200, 520, every_tick=suspend)
    assert stored(tmp_path) == digests(range(114, 511, 6))
    paths = "".join(request.path for request in server.requests)
    assert paths.index("T0800Z") < paths.index("T0400Z")


def test_it_outlasts_a_failing_server(tmp_path):
    def fail(server, minute):
        server.faults, server.fault_share = ["reset"], 205 < minute < 225
        return 0

    follow(tmp_path, range(0, 600, 6), 200, 240, every_tick=fail)
    assert stored(tmp_path) == digests(range(114, 235, 6))
    assert outages(tmp_path) == []


def test_a_frame_that_never_comes_holds_up_no_other_and_ends_as_an_outage(tmp_path):
    minutes = [minute for minute in range(114, 325, 6) if minute != 204]
    server, arrived = follow(tmp_path, minutes, 200, 330)
    assert stored(tmp_path) == digests(minutes)
    assert arrived["2024-07-01T03:30:00Z"] == 215
    assert outages(tmp_path) == [204]
    assert sum("T0324Z" in request.path for request in server.requests) < 30


def test_once_catches_up_and_ends(tmp_path):
    now = int(time.time() - START) // 360 * 6
    with RadarServer(served(range(now - 120, now + 60, 6))) as server:
        done = curate(server, tmp_path, "watch", "--site", "Franktown", "--once")
    assert done["downloaded"] == len(stored(tmp_path)) >= 14


def test_a_product_with_no_live_feed_is_refused(tmp_path):
    workspace_with(tmp_path, {0: grid()}, product="PRECIPET_RAIN")
    with RadarServer({}) as server:
        message = curate(server, tmp_path, "watch", "--once", fails=True)["stderr"]
    assert "PRECIPET_RAIN has no live feed" in message
    assert "DPQPE_RAIN" in message


def slovenian_picture(number):
    image, stream = Image.new("RGB", (821, 660), "white"), io.BytesIO()
    image.paste("#085afe", (100, 100, 101 + number % 100, 101))
    image.save(stream, "GIF")
    return stream.getvalue()


def arso(now, *, animation=lambda newest: None):
    """ARSO's server, which publishes picture n at 6.5 minutes past its time of 5n minutes."""

    def script(client):
        number = int(now[0] - START - 390) // 300
        changed = formatdate(START + 300 * number + 390, usegmt=True)
        name = client.path.removeprefix("/uploads/probase/www/observ/radar/")
        body = slovenian_picture(number) if name == "si0-rm.gif" else animation(number)
        return reply(client, 200, body, Last_Modified=changed) if body else reply(client, 404)

    return Scripted({}, script)


def animated(numbers):
    first, *rest = (Image.open(io.BytesIO(slovenian_picture(one))) for one in numbers)
    first.save(stream := io.BytesIO(), "GIF", save_all=True, append_images=rest)
    return stream.getvalue()


def with_last_picture_twice(animation):
    """Adds a picture that draws one white pixel on white. Pillow would leave that out."""
    white = Image.new("RGB", (1, 1), "white").convert("P")
    return b"".join([animation[:-1], *getdata(white, include_color_table=True), b";"])


def test_a_latest_picture_is_filed_under_its_own_time_not_that_of_its_publication(tmp_path):
    now = [START + 500.0]

    def sleep(seconds):
        now[0] += seconds
        if now[0] > START + 1700:
            raise Finished

    with arso(now) as server, suppress(Finished):
        options = {"access": quick(server), "clock": lambda: now[0], "sleep": sleep}
        for update in watch(Workspace(tmp_path, create=True), site="Slovenia", **options):
            assert (update.downloaded, update.problems) == (1, [])
    assert stored(tmp_path) == {5 * n: sha256(slovenian_picture(n)).digest() for n in range(5)}
    assert len(server.paths) <= 3 * 5
    assert (tmp_path / "frames/SIRAD/COMPOSITE_RAIN/2024/07/01/00h20m.gif").exists()


@pytest.mark.parametrize(
    ("animation", "kept"),
    [
        pytest.param(with_last_picture_twice(animated(range(2, 21))), range(2, 21), id="whole"),
        pytest.param(animated([*range(2, 9), *range(14, 21)]), [20], id="with pictures missing"),
        pytest.param(animated(range(2, 21))[:-40], [20], id="cut short"),
        pytest.param(b"<html>", [20], id="no picture"),
    ],
)
def test_a_first_slovenian_forecast_comes_from_the_animation(tmp_path, animation, kept):
    workspace, now = Workspace(tmp_path, create=True), [START + 6500]
    with arso(now, animation=lambda _: animation) as server:
        options = {"access": quick(server), "clock": lambda: now[0]}
        outlook = forecast(workspace, lat=46.05, lon=14.51, **options)
    with workspace.read() as connection:
        frames = good_frames(connection, find_series(connection))
        grids = read_grids(connection, frames.id, (660, 821))
        assert [np.count_nonzero(one == 1) - 1 for one in grids] == list(kept)
    assert list(frames.time) == [START + 300 * number for number in kept]
    assert len(outlook.rain) == (5 if len(kept) > 1 else 0)
    export_netcdf(workspace, tmp_path / "out.nc")
    assert b"column maximum" in (tmp_path / "out.nc").read_bytes()


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({}, "no Last-Modified"), ({"Last_Modified": "Fri, 01 Jan 2100 00:00:00 GMT"}, "dated 2100")],
)
def test_a_latest_picture_with_no_sound_time_is_not_kept(tmp_path, headers, cause):
    with Scripted({}, lambda client: reply(client, 200, slovenian_picture(0), **headers)) as server:
        done = curate(server, tmp_path, "watch", "--site", "Slovenia", "--once", fails=True)
    assert cause in done["stderr"]
    assert not list(tmp_path.rglob("*.gif"))
