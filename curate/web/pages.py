"""What every page shares: the workspace, the templates, and the types of what it sends."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field, StringConstraints

from curate.web.drawing import Painters
from curate.web.snapshot import Snapshots
from db.support.server import CONTENT_POLICY
from db.support.times import iso
from db.workspace import Workspace

PAGES = {"/label": "Label", "/review": "Review", "/coverage": "Coverage", "/forecast": "Forecast"}

# Why an answer is not stored.
REPLACED = "the frame was replaced after it was shown"
ANSWERED_ELSEWHERE = "it had been answered in another window meanwhile"

Id = Annotated[int, Field(ge=0, le=2**53)]
Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-z-]{1,40}$")]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")
]


def clock(seconds: float) -> str:
    return f"{iso(seconds)[:16].replace('T', ' ')} UTC"


_templates = Environment(
    loader=PackageLoader("curate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["count"] = "{:,}".format
_templates.filters["clock"] = clock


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
    html = _templates.get_template(template).render(
        values, pages=PAGES, here=request.url.path, identity=request.app.state.identity
    )
    policy = f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'"
    return HTMLResponse(
        html, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    )
