"""What every page shares: the workspace, the templates, and the types of what it sends."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field, StringConstraints
from sqlalchemy import Connection

from curate.web.drawing import Painters
from curate.web.snapshot import Snapshots
from db.radar.levels import rate_text
from db.radar.series import Series
from db.store.pages import time_before
from db.store.series import all_series, matching_series
from db.store.targets import site_targets
from db.support.errors import UserError
from db.support.server import CONTENT_POLICY
from db.support.times import utc_text
from db.workspace import Workspace

# Why an answer is not stored.
REPLACED = "the frame or its target changed after it was shown"
ANSWERED_ELSEWHERE = "it had been answered in another window meanwhile"

Id = Annotated[int, Field(ge=0, le=2**53)]
Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-z-]{1,40}$")]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f\x7f]+$")
]


class NoFrames(UserError):
    """A page has nothing to show yet, which is no fault of the request."""


_templates = Environment(
    loader=PackageLoader("curate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["count"] = "{:,}".format
_templates.filters["rate"] = rate_text
_templates.filters["clock"] = utc_text


async def _workspace(request: Request) -> Workspace:
    return request.app.state.workspace


async def _painters(request: Request) -> Painters:
    return request.app.state.painters


async def _snapshots(request: Request) -> Snapshots:
    return request.app.state.snapshots


CurrentSnapshots = Annotated[Snapshots, Depends(_snapshots)]
CurrentWorkspace = Annotated[Workspace, Depends(_workspace)]
CurrentPainters = Annotated[Painters, Depends(_painters)]


def series_with_frames(connection: Connection) -> dict[str, int]:
    """By name, the time of each one's latest frame."""
    latest = {one.name: time_before(connection, one) for one in all_series(connection)}
    return {name: time for name, time in latest.items() if time is not None}


def choose_series(
    workspace: Workspace, connection: Connection, name: str
) -> tuple[Series, list[str]]:
    """The series that a page shows, and the names of all that have frames.

    Among those that fit `name`, the workspace's usual site comes first, then one with a target,
    then an unfiltered product, then the latest frame.
    """
    latest = series_with_frames(connection)
    fitting = (
        [one for one in matching_series(connection, name) if one.name in latest] if latest else []
    )
    if not fitting:
        raise NoFrames(f"{name or 'This workspace'} has no frames yet.")

    def weight(one: Series) -> tuple[int, ...]:
        usual, targets = (
            one.matches(workspace.settings.site, None),
            site_targets(connection, one.site),
        )
        return usual, bool(targets), not one.filtered, latest[one.name]

    return max(fitting, key=weight), list(latest)


def page(
    request: Request, template: str, values: dict[str, Any], *, status: int = 200
) -> HTMLResponse:
    """Fill in a template of `templates/`. Values are escaped, so users' text stays text."""
    state = request.app.state
    shared = {"pages": state.navigation, "here": request.url.path, "identity": state.identity}
    if "step" not in values:
        shared["step"] = state.adviser.recent() if state.adviser and status < 500 else None
    html = _templates.get_template(template).render(shared | values)
    policy = f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'"
    return HTMLResponse(
        html, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    )
