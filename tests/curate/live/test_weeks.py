"""`curate forecast --follow --notify` through simulated weeks, for a place that two radars see.

The weeks hold a few hours of weather every few days, and the computer is switched off in between.
Each such spell has one kind of fault, and ends in a shower.
"""

import json
import random
from functools import partial

from click.testing import CliRunner

import curate
from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.demo.server import RadarServer
from tests.curate.live.kit import AMHERST_PIXEL, as_composite, disc, webhook
from tests.pictures import START, frame_name, grid

GORE, BOTH = ("CASGO",), ("CASGO", "CASCM")
FAULTS = [(kind, sites) for kind in ("outage", "composite", "frozen") for sites in (GORE, BOTH)]
# In minutes of a spell. Its shower is over the place from 173 to 247.
FAULT_BEGINS, BOTH_ARE_BACK, SHOWER_BEGINS = 60, 126, 173


def pictures(start, kind, sites):
    """Gore alone stays down through the shower. Both radars together are back before it."""
    ends = BOTH_ARE_BACK if sites == BOTH else 999
    for site, pixel in AMHERST_PIXEL.items():
        for minute in range(0, 211, 6):
            name, shown = frame_name(start + minute, site, "DPQPE_RAIN"), minute
            if site in sites and FAULT_BEGINS < minute < ends:
                name = {"outage": None, "composite": as_composite(name), "frozen": name}[kind]
                shown = FAULT_BEGINS if kind == "frozen" else None
            if name:
                yield name, (start, shown, pixel)


class Drawn(dict):
    """Draws a picture only when it is asked for."""

    def __getitem__(self, name):
        start, minute, pixel = super().__getitem__(name)
        levels = grid() if minute is None else disc(minute, pixel)
        return draw_frame(levels, caption=f"{start} {minute}")


def test_each_shower_gets_one_message_and_no_forecast_rests_on_unseen_ground(tmp_path, monkeypatch):
    dice, spells, start = random.Random(23), [], 0
    for kind, sites in dice.sample(FAULTS, len(FAULTS)):
        spells.append((start, kind, sites))
        start += dice.randrange(2, 6) * 1440 + dice.randrange(100) * 6
    assert spells[-1][0] > 14 * 1440
    frames = Drawn(pair for spell in spells for pair in pictures(*spell))
    now, sent = [0], []

    def clock():
        return START + 60 * now[0]

    def sleep(_):
        now[0] += dice.randrange(14, 24)
        if now[0] - start > 205 or dice.random() < 0.2:
            raise KeyboardInterrupt

    def outlook_now(*arguments, **options):
        outlook = forecast(*arguments, **options, clock=clock)
        minute = now[0] - start
        if sites == BOTH and FAULT_BEGINS + 30 < minute < BOTH_ARE_BACK:
            assert not outlook.rain, (kind, minute)
        if sites == GORE:
            assert outlook.rain, (kind, minute)
        if outlook.rain and minute > SHOWER_BEGINS:
            assert outlook.rain[0] > 0.2, (kind, sites, minute)
        sent.extend((minute, one) for one in hook.messages[len(sent) :])
        return outlook

    forecast = curate.forecast
    monkeypatch.setattr(curate, "forecast", outlook_now)
    monkeypatch.setattr(curate, "follow", partial(curate.follow, sleep=sleep))
    with RadarServer(frames, clock=clock) as server, webhook() as hook:
        command = ["forecast", "--follow", "--notify", hook.url, "--json", "-w", str(tmp_path)]
        command += ["--base-url", server.url, "--rate", "2000"]
        place = ["--lat", "45.82", "--lon", "-64.21"]
        for start, kind, sites in spells:
            now[0], before = start + 56, len(sent)
            while now[0] - start <= 205:
                result = CliRunner().invoke(main, command + place, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                assert json.loads(result.stdout.splitlines()[0])["sentence"]
                place = []
            stopped = [minute for minute, one in sent[before:] if "stopped" in one]
            warned = [minute for minute, one in sent[before:] if "in the next hour" in one]
            assert (len(stopped), len(warned)) == (sites == BOTH, 1), (kind, sites, sent[before:])
            assert warned[0] < SHOWER_BEGINS
    # Only the last two days stay, and the newest frame of each series.
    assert len(list(tmp_path.glob("frames/**/*.gif"))) <= 2 * 36
