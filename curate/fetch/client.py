"""A polite HTTP client: paced, limited in time and size, and retrying what may pass."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Self, TypeVar

import httpx
import tenacity
from pydantic import ValidationError

from db.settings import Settings
from db.support.errors import UserError
from db.support.times import MINUTE, to_seconds
from db.support.toml import describe

MAX_REPLY_BYTES = 16 << 20
MAX_REDIRECTS = 5
ATTEMPTS = 4
# A reply that trickles in may take this many time-outs in all.
TIMEOUTS_PER_REPLY = 4
LONGEST_PAUSE = 15 * MINUTE

Read = TypeVar("Read")


@dataclass(frozen=True)
class Access:
    """How to reach the servers. What is None comes from the workspace's `curate.toml`.

    `base_url` replaces the scheme and host of every address, and nothing else.
    """

    base_url: str | None = None
    requests_per_second: float | None = None
    connections: int | None = None
    timeout_seconds: float | None = None


class Fault(Exception):
    """A reply that cannot be used. Its text is the cause. Asking again may help."""


class Unreachable(Fault):
    """No connection could be made."""


class Refusal(Fault):
    """A fault that asking again at once would not mend."""


class NotFound(Exception):
    """The server says that it has no such address."""


class Client:
    """One limit on rate and connections over any number of threads. Use it in a `with` block."""

    def __init__(self, settings: Settings, access: Access) -> None:
        given = {name: value for name, value in vars(access).items() if value is not None}
        self.base_url = _origin(given.pop("base_url")) if "base_url" in given else None
        try:
            settings = Settings.model_validate(settings.model_dump() | given)
        except ValidationError as error:
            raise UserError(f"The download options need a correction: {describe(error)}.") from None
        self.connections = settings.connections
        self.interval = 1 / settings.requests_per_second
        self._timeout = settings.timeout_seconds
        self._next_turn = 0.0
        self._paused_until = 0.0
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self.connections)
        self.closed = threading.Event()
        local = self.base_url and self.base_url.host in ("localhost", "127.0.0.1", "::1")
        self._http = httpx.Client(
            headers={
                "User-Agent": f"radar-curate/{version('radar-curate')} (weather-radar research)",
                "Accept-Encoding": "gzip",
            },
            timeout=self._timeout,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=self.connections),
            trust_env=not local,  # A proxy cannot reach this machine's own servers.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self._http.close()

    def address(self, url: str) -> httpx.URL:
        address, base = httpx.URL(url), self.base_url
        return base.copy_with(raw_path=address.raw_path) if base else address

    def get(self, url: str, read: Callable[[bytes], Read]) -> Read:
        """`read(body)`. A Fault, whether the server's or raised by `read`, is tried again.

        The back-off starts at the rate limit's interval and doubles.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Fault)
            & tenacity.retry_if_not_exception_type(Refusal),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(self.interval) + tenacity.wait_random(0, self.interval),
            sleep=self._sleep,
            reraise=True,
        )

        def attempt() -> Read:
            with self._slots:
                body = self._body(self.address(url))
            return read(body)

        return retrying(attempt)

    def _body(self, url: httpx.URL) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            self._wait_for_turn()
            deadline = time.monotonic() + TIMEOUTS_PER_REPLY * self._timeout
            try:
                with self._http.stream("GET", url) as reply:
                    if reply.next_request is None:
                        self._check_status(reply)
                        return _limited(reply, deadline)
                    url = _redirected(url, reply.next_request.url)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                raise Unreachable(f"no connection ({error})") from None
            except httpx.TimeoutException:
                raise Fault(f"no answer for {self._timeout:g} s") from None
            except (httpx.HTTPError, httpx.InvalidURL):
                raise Fault("the reply broke off") from None
        raise Refusal(f"more than {MAX_REDIRECTS} redirects")

    def _check_status(self, reply: httpx.Response) -> None:
        status = reply.status_code
        if status == httpx.codes.OK:
            return
        if status in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
            raise NotFound
        if pause := _retry_after(reply):
            with self._lock:
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
        passing = status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
        kind = Refusal if reply.is_client_error and not passing else Fault
        raise kind(f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip())

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                now = time.monotonic()
                if (pause := self._paused_until - now) > LONGEST_PAUSE:
                    raise Refusal(f"the server asks for a pause of {pause / MINUTE:,.0f} minutes")
                wait = max(self._next_turn - now, pause)
                if wait <= 0:
                    self._next_turn = now + self.interval
                    return
            self._sleep(wait)

    def _sleep(self, seconds: float) -> None:
        if self.closed.wait(seconds):
            raise Refusal("stopped")


def _origin(base_url: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.raw_path != b"/":
        raise UserError(
            f"'{base_url}' cannot be the base URL. Give a scheme and host, with no path, "
            "such as http://127.0.0.1:8000."
        )
    return url


def _redirected(url: httpx.URL, target: httpx.URL) -> httpx.URL:
    """A redirect is followed only within the server that was asked, or up to its HTTPS."""
    same_service = (target.host, target.port) == (url.host, url.port)
    if not same_service or target.scheme not in (url.scheme, "https"):
        raise Refusal(f"a redirect to another server, {target.host!r}")
    return target


def _limited(reply: httpx.Response, deadline: float) -> bytes:
    if reply.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
        raise Refusal("an encoding that was not asked for")
    body = bytearray()
    for piece in reply.iter_bytes():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise Refusal(f"a reply of over {MAX_REPLY_BYTES >> 20} MB")
        if time.monotonic() > deadline:
            raise Fault("the reply came too slowly")
    return bytes(body)


def _retry_after(reply: httpx.Response) -> float:
    """Seconds to pause. The header gives them, or a date."""
    text = reply.headers.get("Retry-After", "0")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = to_seconds(parsedate_to_datetime(text)) - time.time()
        except (ValueError, OverflowError):
            return 0
    return seconds if math.isfinite(seconds) else 0
