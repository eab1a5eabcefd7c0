"""Running a web application that admits only requests from this machine, or those with a token."""

import hashlib
import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Callable

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from db.support.errors import UserError

MAX_BODY_BYTES = 4 << 20
COOKIE_SECONDS = 30 * 86400
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)

_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def run_server(
    make_app: Callable[[str | None], ASGIApp],
    *,
    host: str,
    port: int,
    token_variable: str,
    announce: Callable[[str], None],
) -> None:
    """Serve `make_app(token)` until interrupted. `announce` is given the address to open.

    The application must pass the token to `Guard`. Port 0 takes a free one.
    """
    token = access_token(host, token_variable)
    with _listen(host, port) as listener:
        app = make_app(token)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        address = f"[{name}]" if ":" in name else name
        query = f"?token={token}" if token else ""
        announce(f"http://{address}:{listener.getsockname()[1]}/{query}")
        # Uvicorn's own log settings would close every log handler of the process.
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])


def access_token(host: str, variable: str) -> str | None:
    """The token in the environment `variable`, or else a new one. None only on loopback."""
    token = os.environ.get(variable, "").strip()
    if token and not re.fullmatch(r"[A-Za-z0-9_.~-]{16,200}", token):
        raise UserError(
            f"{variable} must be 16 to 200 letters, digits, '-' and '_'. Unset it to have one made."
        )
    return token or (None if _is_loopback(host) else secrets.token_urlsafe(24))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=256)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise UserError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Middleware. With no `token`, the Host must be a loopback name, which stops DNS rebinding.

    Requests made by another site's page are refused either way; a plain link from one is not.
    Any request but GET and HEAD must carry JSON, which a form on another site cannot send.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token
        # Cookies are shared between ports, so each token has a cookie of its own.
        self.cookie = f"token-{hashlib.sha256((token or '').encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        answer = self._entry(request) or _refusal(request, has_token=bool(self.token)) or self.app
        await answer(scope, receive, send_guarded)

    def _entry(self, request: Request) -> Response | None:
        """The reply to a visitor who may not come in, or who must first get a cookie; else None."""
        if not self.token:
            host = request.headers.get("host", "")
            name, colon, port = host.rpartition(":")
            if _is_loopback(name if colon and port.isdecimal() else host):
                return None
            return PlainTextResponse("Open this server as localhost or 127.0.0.1.", 403)
        if request.method == "GET" and self._is_token(request.query_params.get("token", "")):
            rest = request.url.remove_query_params("token").query
            path = "/" + request.url.path.lstrip("/\\")
            response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
            secure = request.url.scheme == "https"
            response.set_cookie(
                self.cookie, self.token, COOKIE_SECONDS, httponly=True, secure=secure
            )
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(self.cookie, "")):
            return None
        return PlainTextResponse("Open the link with a token that the server printed.", 401)

    def _is_token(self, given: str) -> bool:
        assert self.token
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())


def _refusal(request: Request, *, has_token: bool) -> Response | None:
    """The reply to a request from another site's page, or with a bad body; else None."""
    headers = request.headers
    # A proxy may replace the Host. Only a server with a token is meant to stand behind one.
    hosts = [headers.get("host"), *headers.getlist("x-forwarded-host") * has_token]
    own = {f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts}
    if has_token and headers.get("sec-fetch-site") == "same-origin":
        own.add(headers.get("origin", ""))
    is_link = request.method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
    if foreign or ("origin" in headers and headers["origin"] not in own):
        return PlainTextResponse("Requests from other sites are refused.", 403)
    if request.method in ("GET", "HEAD"):
        return None
    if not headers.get("content-type", "").startswith("application/json"):
        return PlainTextResponse("Send JSON.", 415)
    length = headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        return PlainTextResponse(f"Send a Content-Length of at most {MAX_BODY_BYTES:,}.", 413)
    return None
