"""Running the server."""

import os
import re
import secrets
import socket
from collections.abc import Callable

import uvicorn

from curate.queue.lanes import Shares
from curate.web.access import is_loopback
from curate.web.app import create_app
from db.support.errors import UserError
from db.support.progress import note
from db.workspace import Workspace

TOKEN_VARIABLE = "CURATE_TOKEN"


def serve(
    workspace: Workspace,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    shares: Shares | None = None,
    announce: Callable[[str], None] = note,
) -> None:
    """Serve the pages until interrupted. `announce` is given the address to open.

    Port 0 takes a free one. Off loopback a token is required: CURATE_TOKEN, or else a new one.
    """
    token = access_token(host)
    with _listen(host, port) as listener:
        app = create_app(workspace, token=token, shares=shares)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        address = f"[{name}]" if ":" in name else name
        query = f"?token={token}" if token else ""
        announce(f"http://{address}:{listener.getsockname()[1]}/label{query}")
        config = uvicorn.Config(
            app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])


def access_token(host: str) -> str | None:
    """The token that a server on `host` asks for; None only on loopback."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not re.fullmatch(r"[A-Za-z0-9_.~-]{16,200}", token):
        raise UserError(
            f"{TOKEN_VARIABLE} must be 16 to 200 letters, digits, '-' and '_'. "
            "Unset it to have one made."
        )
    return token or (None if is_loopback(host) else secrets.token_urlsafe(24))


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
