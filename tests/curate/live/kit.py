"""A shower as each radar sees it, a made-up clock, and a loopback address to send alerts to."""

import json
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np

import curate
from curate.demo.drawing import draw_frame
from tests.curate.fetch.kit import quick
from tests.pictures import START, frame_name, grid

HALIFAX = {"lat": 44.65, "lon": -63.57}  # Gore's pixel 289,251; out of Chipman's range.
AMHERST = {"lat": 45.82, "lon": -64.21}  # 89 km from Gore, 124 km from Chipman.
AT_HALIFAX = ("--lat", "44.65", "--lon", "-63.57")
AMHERST_PIXEL = {"CASGO": (159, 201), "CASCM": (283, 356)}


def disc(minute, pixel):
    """A shower 50 km wide that drifts east at 40 km/h, and is over the pixel at minute 210."""
    rows, cols = np.ogrid[:480, :480]
    km = np.hypot(rows - pixel[0], cols - pixel[1] - (minute - 210) * 2 / 3)
    return np.clip((25 - km) / 4 + 1, 0, 7).astype(np.uint8) * (km < 25)


@cache
def shower(minute, pixel=(289, 251)):
    return draw_frame(disc(minute, pixel))


def feed(minutes, site="CASGO", product="DPQPE_RAIN", *, shift=0, pixel=(289, 251)):
    return {frame_name(minute + shift, site, product): shower(minute, pixel) for minute in minutes}


def at_amherst(minutes, site):
    return feed(minutes, site, pixel=AMHERST_PIXEL[site])


def feed_until_now(minutes):
    """The last of `minutes` is the newest frame published."""
    return feed(minutes, shift=int(time.time() - START - 300) // 360 * 6 - minutes[-1])


def as_composite(name):
    return name.replace(".gif", "-Contingency.gif")


def blank_composites(minutes, site="CASGO"):
    blank = draw_frame(grid())
    return {as_composite(frame_name(minute, site, "DPQPE_RAIN")): blank for minute in minutes}


def forecast_at(minute, workspace, server, **options):
    """The outlook when it is this many minutes after START, for the server too."""
    server.clock = lambda: START + 60 * minute
    return curate.forecast(workspace, access=quick(server), clock=server.clock, **options)


@contextmanager
def webhook():
    """Has a `url`, and the `messages` and `paths` that it took. `answer()` gives the status."""
    hook = SimpleNamespace(messages=[], paths=[], answer=lambda: 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := hook.answer()) == 200:
                hook.messages.append(sent["message"])
                hook.paths.append(self.path)
            self.reply(status)

        def do_GET(self):
            self.reply(200)

        def reply(self, status):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        hook.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield hook
        server.shutdown()
