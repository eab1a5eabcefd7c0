"""Running the server."""

from collections.abc import Callable

from curate.queue.lanes import Shares
from curate.web.app import create_app
from db.support.progress import note
from db.support.server import run_server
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
    run_server(
        lambda token: create_app(workspace, token=token, shares=shares),
        host=host,
        port=port,
        token_variable=TOKEN_VARIABLE,
        announce=announce,
    )
