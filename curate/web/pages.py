"""What every page shares: the workspace, the templates and the navigation."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from curate.web.drawing import Painters
from curate.web.snapshot import Snapshots
from db.support.server import CONTENT_POLICY
from db.workspace import Workspace

MAX_ID = 2**53
PAGES = {"/label": "Label", "/review": "Review", "/coverage": "Coverage", "/forecast": "Forecast"}

_templates = Environment(
    loader=PackageLoader("curate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["count"] = "{:,}".format


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


async def _painters(request: Request) -> Painters:
    return request.app.state.painters


async def _snapshots(request: Request) -> Snapshots:
    return request.app.state.snapshots


CurrentSnapshots = Annotated[Snapshots, Depends(_snapshots)]
CurrentWorkspace = Annotated[Workspace, Depends(_workspace)]
CurrentPainters = Annotated[Painters, Depends(_painters)]


def page(
    request: Request, template: str, values: dict[str, Any], *, status: int = 200
) -> HTMLResponse:
    """Fill in a template of `templates/`. Values are escaped, so users' text stays text."""
    html = _templates.get_template(template).render(values, pages=PAGES, here=request.url.path)
    policy = f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'"
    return HTMLResponse(html, status, {"Content-Security-Policy": policy})
