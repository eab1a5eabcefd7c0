import pytest


@pytest.fixture
def allowed_hosts():
    """The downloader is given only this address, so even `localhost` would be a stray."""
    return ("127.0.0.1",)
