import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from playwright.sync_api import expect

from curate.web import snapshot
from curate.web.app import create_app
from tests.curate.web.browser import LAPTOP, chromium

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def _always_current(monkeypatch):
    """However busy the machine, these small workspaces count as small."""
    monkeypatch.setattr(snapshot, "QUICK_SECONDS", 60)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def serve():
    """Serves a workspace or an app on a free loopback port, and gives its address."""
    with ExitStack() as stack:

        def start(served, **options):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            app = served if callable(served) else create_app(served, **options)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


@pytest.fixture
def new_page(browser, serve):
    """Opens an address as a browser of its own would. A script's error fails the test."""
    contexts, errors = [], []

    def opened(url, device=LAPTOP):
        contexts.append(browser.new_context(**device))
        contexts[-1].on("weberror", lambda error: errors.append(error.error.stack))
        page = contexts[-1].new_page()
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert errors == []
