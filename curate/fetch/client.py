"""The HTTP client as a workspace's settings and a caller's options set it up."""

from dataclasses import dataclass

from db.settings import Settings
from db.support.http import Client
from db.support.toml import checked


@dataclass(frozen=True)
class Access:
    """How to reach the servers. What is None comes from the workspace's `curate.toml`.

    `base_url` replaces the scheme and host of every address, and nothing else.
    """

    base_url: str | None = None
    requests_per_second: float | None = None
    connections: int | None = None
    timeout_seconds: float | None = None


def open_client(settings: Settings, access: Access | None = None) -> Client:
    """Use it in a `with` block."""
    given = {name: value for name, value in vars(access or Access()).items() if value is not None}
    base_url = given.pop("base_url", None)
    settings = checked(settings.model_dump() | given, Settings, name="A download option")
    return Client(
        requests_per_second=settings.requests_per_second,
        connections=settings.connections,
        timeout_seconds=settings.timeout_seconds,
        base_url=base_url,
    )
