"""The connection to a Label Studio server, and the workspace's project on it."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from db.store.state import recall
from db.support.errors import UserError, argument
from db.workspace import Workspace

URL_VARIABLE, TOKEN_VARIABLE = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"
LONGEST_TITLE = 50
TIMEOUT_SECONDS = 120
PAGE_SIZE = 1000


@dataclass(frozen=True)
class Project:
    """`tag` identifies a project, even if a reinstalled server gives its number to another."""

    id: int
    title: str
    tag: str
    model_version: str

    @classmethod
    def of(cls, found: Any) -> "Project":
        tag = hashlib.sha256(f"{found.id} {found.created_at}".encode()).hexdigest()[:12]
        return cls(found.id, found.title, tag, found.model_version or "")


@dataclass(frozen=True)
class Studio:
    url: str
    sdk: LabelStudio
    http: httpx.Client

    def link(self, project: Project) -> str:
        return f"{self.url}/projects/{project.id}/data"

    def tasks(self, project: Project, fields: str, *, since: str | None = None) -> Iterator[Any]:
        """The project's tasks with these `fields`; with `since`, those changed after that time."""
        changed = {"filter": "filter:tasks:updated_at", "operator": "greater", "type": "Datetime"}
        filters = {"filters": {"conjunction": "and", "items": [changed | {"value": since}]}}
        yield from self.sdk.tasks.list(
            project=project.id,
            include=fields,
            page_size=PAGE_SIZE,
            resolve_uri=False,
            query=json.dumps(filters) if since else None,
        )

    def clock(self, project: Project) -> float:
        """The server's time in seconds, which may differ from ours."""
        headers = self.sdk.projects.with_raw_response.get(project.id).headers
        return parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else 0

    def upload(self, project: Project, pictures: dict[str, bytes]) -> dict[str, str]:
        """Store up to 100 PNG files by name, and return the address of each.

        The SDK sends only JSON, and pictures inside tasks would make every listing and export huge.
        """
        response = self.http.post(
            f"{self.url}/api/projects/{project.id}/import",
            params={"commit_to_project": "false"},
            headers=self.sdk.get_auth_headers(),
            files=[(name, (name, data, "image/png")) for name, data in pictures.items()],
        )
        if not response.is_success:
            raise ApiError(status_code=response.status_code, body=response.text)
        stored = self.sdk.files.list(project.id, ids=json.dumps(response.json()["file_upload_ids"]))
        paths = (str(one.file) for one in stored)
        return {path.rpartition("/")[2].partition("-")[2]: f"/data/{path}" for path in paths}


@contextmanager
def connect(url: str | None = None) -> Iterator[Studio]:
    """The server at `url`, else at LABEL_STUDIO_URL. Its failures become plain messages.

    The token, personal or legacy, comes from LABEL_STUDIO_API_KEY and goes nowhere but the server.
    """
    url, token = _address(url or os.environ.get(URL_VARIABLE, "")), _token()
    try:
        with httpx.Client(timeout=TIMEOUT_SECONDS) as http:
            sdk = LabelStudio(
                base_url=url, api_key=token, httpx_client=http, timeout=TIMEOUT_SECONDS
            )
            yield Studio(url, sdk, http)
    except (ApiError, httpx.HTTPError, json.JSONDecodeError) as error:
        raise UserError(_explain(error, url).replace(token, "[token]")) from None


def find_project(studio: Studio, workspace: Workspace, name: str | None) -> Project | None:
    """The project of that number or title; with no name, the one last used or the default."""
    projects = list(map(Project.of, studio.sdk.projects.list(page_size=100)))
    with workspace.read() as connection:
        last_used = None if name else recall(connection, "studio.project")
    title = project_title(workspace, name)
    found = [one for one in projects if one.tag == last_used or str(one.id) == name]
    found = found or [one for one in projects if one.title == title]
    if len(found) > 1:
        numbers = ", ".join(str(one.id) for one in found)
        raise UserError(
            f"Several projects are called '{title}'. Give {argument('project')} one of {numbers}."
        )
    if not found and name and name.isdecimal():
        raise UserError(f"Label Studio at {studio.url} has no project {name}.")
    return found[0] if found else None


def project_title(workspace: Workspace, name: str | None) -> str:
    if name and not 3 <= len(name.strip()) <= LONGEST_TITLE and not name.isdecimal():
        raise UserError(f"A project's title has 3 to {LONGEST_TITLE} characters; '{name}' has not.")
    return (name or f"Phantom rain: {workspace.root.name}"[:LONGEST_TITLE]).strip()


def _address(given: str) -> str:
    """The server's address without any page's path, since people copy it from their browser."""
    match = re.fullmatch(
        r"(https?://[^\s/@?#]+(?:/[^\s?#]*?)??)(?:/projects\b.*|/)?", given.strip()
    )
    try:
        if match and httpx.URL(match[1]).host:
            return match[1]
    except httpx.InvalidURL:
        pass
    raise UserError(
        f"Give Label Studio's address with {argument('url')} or {URL_VARIABLE}, in the form "
        "http://127.0.0.1:8765, with no password in it."
    )


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise UserError(
            f"Set {TOKEN_VARIABLE} to your personal or legacy token, which is under "
            "Account & Settings in Label Studio."
        )
    return token


def _explain(error: Exception, url: str) -> str:
    if isinstance(error, httpx.HTTPError):
        return (
            f"Label Studio at {url} does not answer ({type(error).__name__}). "
            "Check that it is running, then run this again."
        )
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if status == 401:
        return (
            f"Label Studio at {url} refused the token in {TOKEN_VARIABLE}. It may have expired, or "
            "legacy tokens may be switched off. Make a new one under Account & Settings."
        )
    if isinstance(body, dict):
        cause = body.get("validation_errors") or body.get("detail") or body
        return f"Label Studio at {url} answered {status}: {str(cause)[:300]}"
    return f"{url} does not answer like Label Studio (status {status}). Check the address."
