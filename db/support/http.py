"""An HTTP client that limits its request rate and its replies, and retries temporary faults."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import Self, TypeVar

import httpx
import tenacity

from db.support.errors import UserError
from db.support.times import MINUTE, to_seconds

MAX_REPLY_BYTES = 16 << 20
MAX_REDIRECTS = 5
ATTEMPTS = 4
# A reply that comes slowly may last this many time-outs in all, and one more for each megabyte.
TIMEOUTS_PER_REPLY = 4
UNPACED_BACK_OFF_SECONDS = 0.25
LONGEST_PAUSE = 15 * MINUTE

Read = TypeVar("Read")
Span = tuple[int, int | None]

# Loading the certificates takes 40 ms, and a forecast opens several clients a minute.
_ssl_context = cache(httpx.create_ssl_context)


class Fault(Exception):
    """A reply that cannot be used. Its text is the cause. Asking again may help."""


class Unreachable(Fault):
    """No connection could be made."""


class Refusal(Fault):
    """A fault that an immediate retry would not cure, so none is made."""


class NotFound(Exception):
    """The server says that it has no such address."""


class Client:
    """Use it in a `with` block. Threads may share one, and then share its rate limit too.

    `base_url` replaces the scheme and host of every address, and nothing else.
    """

    def __init__(
        self,
        *,
        requests_per_second: float = math.inf,
        connections: int = 4,
        timeout_seconds: float = 30,
        max_reply_bytes: int = MAX_REPLY_BYTES,
        base_url: str | None = None,
    ) -> None:
        self.base_url = None if base_url is None else _origin(base_url)
        self.connections = connections
        self.interval = 1 / requests_per_second
        self._timeout = timeout_seconds
        self._max_reply_bytes = max_reply_bytes
        self._next_turn = 0.0
        self._paused_until = 0.0
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self.connections)
        self.closed = threading.Event()
        self._http = httpx.Client(
            headers={
                "User-Agent": f"radar-curate/{version('radar-curate')} (weather-radar research)",
                "Accept-Encoding": "gzip",
            },
            timeout=self._timeout,
            verify=_ssl_context(),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=self.connections),
            # A proxy cannot reach this machine's own servers.
            mounts={f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self._http.close()

    def address(self, url: str) -> httpx.URL:
        address, base = httpx.URL(url), self.base_url
        return base.copy_with(raw_path=address.raw_path) if base else address

    def get(self, url: str, read: Callable[[bytes], Read], *, span: Span | None = None) -> Read:
        """Return `read(body)` of `url`. After a Fault, also one from `read`, it is asked again.

        With `span`, only the bytes from span[0] up to span[1], or to the end, are asked for.
        The back-off starts at the rate limit's interval and doubles.
        """
        return self.get_dated(url, lambda body, _: read(body), span=span)

    def get_dated(
        self, url: str, read: Callable[[bytes, int | None], Read], *, span: Span | None = None
    ) -> Read:
        """As `get`, but `read` also gets the Last-Modified time in seconds, if there is one."""
        first_wait = self.interval or UNPACED_BACK_OFF_SECONDS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Fault)
            & tenacity.retry_if_not_exception_type(Refusal),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(first_wait) + tenacity.wait_random(0, first_wait),
            sleep=self._sleep,
            reraise=True,
        )

        def attempt() -> Read:
            with self._slots:
                body, modified = self._body(url, span)
            return read(body, modified)

        return retrying(attempt)

    def post(self, url: str, values: object) -> None:
        """Send `values` as JSON, once. It is a Fault unless the server says that it took them.

        A redirect is a Fault too, since following one usually turns a POST into an empty GET.
        """
        with self._as_faults(), self._http.stream("POST", url, json=values) as reply:
            if not reply.is_success:
                raise Fault(_status_text(reply.status_code))

    def _body(self, address: str, span: Span | None) -> tuple[bytes, int | None]:
        with self._as_faults():
            url = self.address(address)
            for _ in range(MAX_REDIRECTS + 1):
                self._wait_for_turn()
                started = time.monotonic()
                with self._http.stream("GET", url, headers=_range_headers(span)) as reply:
                    if reply.next_request is None:
                        self._check_status(reply, span)
                        modified = _seconds(reply.headers.get("Last-Modified", ""))
                        return self._limited(reply, started), modified
                    url = _redirected(url, reply.next_request.url)
        raise Refusal(f"more than {MAX_REDIRECTS} redirects")

    @contextmanager
    def _as_faults(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unreachable(f"no connection ({error})") from None
        except httpx.TimeoutException:
            raise Fault(f"no answer for {self._timeout:g} s") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise Refusal(f"an address that is not valid ({error})") from None
        except httpx.HTTPError:
            raise Fault("the reply broke off") from None

    def _limited(self, reply: httpx.Response, started: float) -> bytes:
        """The reply's body. One that is too large or comes too slowly is a Fault."""
        if reply.headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
            raise Refusal("an encoding that was not asked for")
        body = bytearray()
        for piece in reply.iter_bytes():
            body += piece
            if len(body) > self._max_reply_bytes:
                raise Refusal(f"a reply of over {self._max_reply_bytes >> 20} MB")
            timeouts = TIMEOUTS_PER_REPLY + (len(body) >> 20)
            if time.monotonic() > started + timeouts * self._timeout:
                raise Fault("the reply came too slowly")
        return bytes(body)

    def _check_status(self, reply: httpx.Response, span: Span | None) -> None:
        status = reply.status_code
        if status == (httpx.codes.PARTIAL_CONTENT if span else httpx.codes.OK):
            return
        if status == httpx.codes.OK:
            raise Refusal("the whole file, so the server ignores byte ranges")
        if status in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
            raise NotFound
        if pause := _retry_after(reply):
            with self._lock:
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
        temporary = status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
        kind = Refusal if reply.is_client_error and not temporary else Fault
        raise kind(_status_text(status))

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


def _status_text(status: int) -> str:
    return f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()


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
    """A redirect is followed only on the same server, and never from HTTPS to HTTP."""
    same_service = (target.host, target.port) == (url.host, url.port)
    if not same_service or target.scheme not in (url.scheme, "https"):
        raise Refusal(f"a redirect to another server, {target.host!r}")
    return target


def _range_headers(span: Span | None) -> dict[str, str]:
    if span is None:
        return {}
    start, end = span
    # A range of a compressed reply would count compressed bytes.
    return {"Range": f"bytes={start}-{end - 1 if end else ''}", "Accept-Encoding": "identity"}


def _seconds(date: str) -> int | None:
    try:
        return to_seconds(parsedate_to_datetime(date))
    except (ValueError, OverflowError):
        return None


def _retry_after(reply: httpx.Response) -> float:
    """Seconds to pause. The header gives them, or a date."""
    text = reply.headers.get("Retry-After", "0")
    try:
        seconds = float(text)
    except ValueError:
        seconds = max((_seconds(text) or 0) - time.time(), 0)
    return seconds if math.isfinite(seconds) else 0
