"""Runs the `sh` and `python` blocks of the README and the guides, on simulated radar.

Blocks that need something that cannot be simulated are fenced as `console`.
"""

import asyncio
import re
import shlex
import shutil
import time
from functools import partial
from importlib import import_module
from itertools import islice

import numpy as np
import pytest
import uvicorn
import xarray
from click.testing import CliRunner

import curate
import rainsectors
from curate.demo.drawing import draw_frame
from curate.demo.server import RadarServer
from curate.demo.weather import Weather
from curate.fetch import client
from curate.live import alerts
from db.support.times import parse_time, to_seconds
from tests.pictures import START, frame_name
from tests.reference import DOCS, PACKAGES

GUIDES = [DOCS.parent / "README.md", *sorted(DOCS.glob("guides/*.md"))]
FIRST_MINUTE = (to_seconds(parse_time("2024-07-10")) - START) // 60

# Options that make a command quicker, or keep it off a port that may be in use.
ADDED = {
    "curate serve": "--port 0",
    "phantomnet train": "--epochs 1",
    "rainsectors train": "--epochs 1 --members 1",
    "raincheck train": "--epochs 1",
    "raincheck sensitivity": "--samples 4",
    "raincheck attribute": "--samples 2 --steps 4",
}


def pictures(minutes):
    weather, found = Weather(), {}
    for minute in minutes:
        levels, phantom = weather.at(60 * (minute - FIRST_MINUTE))
        picture = draw_frame(levels)
        twin = draw_frame(levels * ~phantom) if phantom.any() else picture
        found[frame_name(minute, "CASGO", "CAPPI_RAIN")] = picture
        found[frame_name(minute, "CASGO", "DPQPE_RAIN")] = twin
    return found


@pytest.fixture(scope="module")
def archive():
    return pictures(range(FIRST_MINUTE, FIRST_MINUTE + 3 * 1440, 10))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, archive):
    """Three days of Gore in a workspace and in `gifs`, and a small `radar.nc` for raincheck."""
    folder = tmp_path_factory.mktemp("guide")
    (folder / "gifs").mkdir()
    for name, picture in archive.items():
        (folder / "gifs" / name).write_bytes(picture)
    workspace = curate.init_workspace(folder, product="DPQPE_RAIN")
    curate.import_pictures(workspace, folder / "gifs")
    curate.add_target(workspace, "halifax", position=(44.65, -63.57))

    times, weather = np.arange(0, 86400, 600), Weather()
    rain = [weather.at(int(second))[0][176:304:2, 176:304:2].astype("f4") for second in times]
    rates = xarray.DataArray(rain, dims=("time", "y", "x"), attrs={"units": "mm/h"})
    when = np.datetime64("2024-07-10", "ns") + times.astype("timedelta64[s]")
    axes = {name: (name, 2.0 * np.arange(64), {"units": "km"}) for name in ("y", "x")}
    xarray.Dataset({"rain": rates}, {"time": when, **axes}).to_netcdf(folder / "radar.nc")
    return folder


@pytest.fixture
def simulated_world(monkeypatch, archive):
    """Every request goes to a loopback server, and what would run for ever ends at once."""
    now = int(time.time() - START) // 360 * 6
    with RadarServer(archive | pictures(range(now - 102, now + 12, 6))) as server:
        quick = {"base_url": server.url, "requests_per_second": 2000}
        real_client, real_follow = client.Client, curate.follow
        monkeypatch.setattr(client, "Client", lambda **given: real_client(**given | quick))
        monkeypatch.setattr(curate, "follow", lambda now: islice(real_follow(now), 1))
        monkeypatch.setattr(alerts.Alerts, "update", lambda *_, **__: None)
        monkeypatch.setattr(uvicorn.Server, "main_loop", lambda _: asyncio.sleep(0))
        monkeypatch.setattr(rainsectors, "train", partial(rainsectors.train, epochs=1, members=1))
        yield


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            program, *arguments = shlex.split(command, comments=True) or ["make"]
            if program == "make":  # That is how these tests are run.
                continue
            assert program in PACKAGES, f"fence this as console: {line}"
            added = ADDED.get(f"{program} {arguments[0]}", "").split()
            for option in set(added[::2]) & set(arguments):  # An option may be given only once.
                position = arguments.index(option)
                del arguments[position : position + 2]
            arguments += added
            main = import_module(f"{program}.cli").main
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_as_written(page, prepared, simulated_world, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    # Each of the README's starts is from a folder that holds nothing but pictures.
    is_readme = page.name == "README.md"
    for number, part in enumerate(text.split("\n## ") if is_readme else [text]):
        folder, names = tmp_path / str(number), {}
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", part, re.DOTALL | re.MULTILINE)
        if blocks:
            inside = "gifs" if is_readme else ""
            shutil.copytree(prepared / inside, folder / inside)
            monkeypatch.chdir(folder)
        for language, block in blocks:
            if language == "sh":
                run_commands(block)
            elif page.name != "sequences.md":  # The tests of sequences run its U-Net, smaller.
                exec(block, names)
