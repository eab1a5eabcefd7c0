"""A loopback imitation of Environment Canada's archive and Datamart, which can be made to fail."""

import random
import re
import socket
import struct
import sys
import threading
import time as system
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

from curate.fetch.sources import code_at_source
from curate.pictures.names import NameReader
from curate.pictures.zones import time_zone
from curate.profiles import load_profile
from db.support.errors import UserError
from db.support.times import DAY, HOUR, MINUTE, to_datetime, to_seconds

FAULTS = ("truncated", "cut short", "empty", "html", "reset", "stall", "429", "500")
ROUTES = ("page", "image", "datamart")

_DATAMART = re.compile(r"/(today|\d{8}/WXO-DD)/radar/(CAPPI|DPQPE)/GIF/(\w+)/([^/]+)")
_ERROR_PAGE = b"<html><head><title>Canada.ca</title></head><body>Please come back.</body></html>"
_PAGE = """<!DOCTYPE html><html><head><title>Historical radar (simulated)</title></head><body>
<script>var imageArray = [];{lists}</script></body></html>"""
_LAST_PRECIP = to_seconds(datetime(2013, 11, 1, tzinfo=UTC))

Key = tuple[str, str, int]
Pictures = Mapping[str, bytes | Path]


class Request(NamedTuple):
    """`at` is by the monotonic clock; `path` includes the query."""

    at: float
    path: str
    headers: dict[str, str]
    fault: str | None


class RadarServer:
    """Serves `frames` at `url` within a `with` block.

    `frames` is a folder of pictures, or maps file names to bytes or paths; a name gives its frame's
    site, product and time. A mapping is read only when a frame is asked for.

    A reply has one of `faults` with chance `fault_share`. Which one depends only on `seed`, the
    address and how often that was asked for. `truncated` has a matching Content-Length and
    `cut short` has not. All attributes may be changed while it runs.
    """

    def __init__(
        self,
        frames: str | Path | Pictures,
        *,
        fault_share: float = 0.0,
        faults: Sequence[str] = FAULTS,
        seed: int = 0,
        routes: Sequence[str] = ROUTES,
        delay_seconds: float = 0.0,
        stall_seconds: float = 1.0,
        retry_after: str = "0",
        clock: Callable[[], float] = system.time,
    ) -> None:
        if isinstance(frames, str | Path):
            frames = {path.name: path for path in sorted(Path(frames).rglob("*")) if path.is_file()}
        self.frames, self.routes, self.clock = frames, routes, clock
        self.fault_share, self.faults, self.seed = fault_share, faults, seed
        self.delay_seconds, self.stall_seconds = delay_seconds, stall_seconds
        self.retry_after = retry_after
        self.requests: list[Request] = []
        self._profile = load_profile("eccc")
        reader = NameReader(self._profile)
        self._own: dict[Key, str] = {}
        self._composites: dict[Key, str] = {}
        self._published: dict[str, Key] = {}
        for name in frames:
            if (found := reader.read(name)) and found.site and found.product:
                key = code_at_source(self._profile, found.site), found.product, found.time
                self._published[name] = key
                (self._composites if found.composite else self._own)[key] = name
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._http = _Listener(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def handle(self, client: "Handler") -> None:
        """Answer one request."""
        with self._lock:
            self._asked[client.path] += 1
            dice = random.Random(f"{self.seed} {client.path} {self._asked[client.path]}")
            fault = dice.choice(self.faults) if dice.random() < self.fault_share else None
            headers = dict(client.headers)
            self.requests.append(Request(system.monotonic(), client.path, headers, fault))
        self._stopping.wait(self.stall_seconds if fault == "stall" else self.delay_seconds)
        body = self.content(client.path)
        if fault in ("reset", "stall"):
            client.reset()
        elif fault in ("429", "500"):
            client.send(
                int(fault), b"", {"Retry-After": self.retry_after} if fault == "429" else {}
            )
        elif fault in ("empty", "html"):
            client.send(200, _ERROR_PAGE if fault == "html" else b"")
        elif body is None:
            client.send(404, _ERROR_PAGE)
        elif fault and body:
            part = body[: dice.randrange(len(body))]
            client.close_connection = fault == "cut short"
            client.send(
                200, part, {"Content-Length": str(len(body))} if fault == "cut short" else {}
            )
        else:
            client.send(200, body)

    def content(self, path: str) -> bytes | None:
        """What a faultless reply holds; None for 404."""
        parts = urlsplit(path)
        query = dict(parse_qsl(parts.query))
        try:
            if parts.path == "/radar/index_e.html" and "page" in self.routes:
                return self._page(query)
            if parts.path == "/radar/image_e.html" and "image" in self.routes:
                time = to_seconds(datetime.strptime(query["time"] + "Z", "%Y%m%d%H%M%z"))
                name = self._archived(query, time)
                return self._bytes(name) if name else b""
        except (KeyError, ValueError, UserError):
            return None
        found = _DATAMART.fullmatch(parts.path)
        return self._live(*found.groups()) if found and "datamart" in self.routes else None

    def _live(self, folder: str, kind: str, site: str, name: str) -> bytes | None:
        if name not in self._published or kind not in name:
            return None
        own_site, _, time = self._published[name]
        today = time // DAY == self.clock() // DAY
        own_folder = "today" if today else f"{to_datetime(time):%Y%m%d}/WXO-DD"
        there = (site, folder) == (own_site, own_folder) and time + 5 * MINUTE <= self.clock()
        return self._bytes(name) if there else None

    def _archived(self, query: dict[str, str], time: int) -> str | None:
        """The picture's name. Asked for COMP, it is a composite's where the site has none."""
        asked = query["image_type"].removesuffix("_WEATHEROFFICE")
        kind = asked.removeprefix("COMP_")
        if kind.startswith("PRECIP") and kind.startswith("PRECIPET") == (time < _LAST_PRECIP):
            return None
        key = self._profile.site_code(query["site"]), self._profile.product_code(kind), time
        return self._own.get(key) or (self._composites.get(key) if kind != asked else None)

    def _page(self, query: dict[str, str]) -> bytes:
        year, month, day, hour, minute = (
            int(query[name]) for name in ("year", "month", "day", "hour", "minute")
        )
        start = to_seconds(datetime(year, month, day, hour, minute, tzinfo=UTC))
        times = range(start, start + 2 * HOUR + 1, MINUTE)
        names = {time: name for time in times if (name := self._archived(query, time))}
        site = self._profile.sites.get(self._profile.site_code(query["site"]))
        return archive_page(
            {time: self._bytes(name) for time, name in names.items()},
            time_zone((site and site.timezone) or "UTC"),
            composites=[time for time in names if self._published[names[time]] not in self._own],
        )

    def _bytes(self, name: str) -> bytes:
        picture = self.frames[name]
        return picture.read_bytes() if isinstance(picture, Path) else picture


def archive_page(
    pictures: Mapping[int, bytes], zone: tzinfo, *, composites: Collection[int] = ()
) -> bytes:
    """The page for pictures by UTC time. As on the real one, dates go wrong at a month's turn."""
    images, captions = [], []
    for number, (time, data) in enumerate(pictures.items(), 1):
        utc = to_datetime(time)
        local = utc.astimezone(zone)
        day = f"{local:%Y-%m-%d}"
        if local.month != utc.month:
            day = f"{utc:%Y-%m}-00"
        elif local.day == 1 and local.hour < 2:
            day = f"{local - timedelta(days=1):%Y-%m}-01"
        images.append(f"'data:image/gif;base64,{b64encode(data).decode()}'")
        kind = "Composite Radar" if time in composites else "Radar"
        captions.append(f"'{kind} - Rain - {day}, {local:%H:%M %Z}, {number}/{len(pictures)}'")
    lists = f"\nimageArray = [{','.join(images)}];\nanimationInfo = [{', '.join(captions)}];"
    return _PAGE.format(lists=lists if pictures else "").encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Listener"

    def do_GET(self) -> None:
        self.server.radar.handle(self)

    def send(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `RadarServer.requests`, not printed."""


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, radar: RadarServer) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.radar = radar

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no error."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)
