import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from curate.cli import main
from tests.curate.web.workspaces import episodes
from tests.pictures import run

TOKEN = "f" * 40


class Unhelpful(BaseHTTPRequestHandler):
    """Hangs up, serves a web page, or repeats the token in an error, as the path says."""

    def do_GET(self):
        if self.path.startswith("/silent"):
            return
        is_page = self.path.startswith("/page")
        body = "<html>" if is_page else json.dumps({"detail": self.headers["Authorization"]})
        self.send_response(200 if is_page else 403)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with HTTPServer(("127.0.0.1", 0), Unhelpful) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [
        ("", TOKEN, "--url or LABEL_STUDIO_URL"),
        ("{url}", "", "Set LABEL_STUDIO_API_KEY"),
        ("{url}", f"{TOKEN}\n{TOKEN}", "Set LABEL_STUDIO_API_KEY"),
        ("{url}/silent", TOKEN, "does not answer"),
        ("{url}/page/", TOKEN, "Check the address"),
        ("{url}/projects/3/data?tab=1", TOKEN, "at {url} answered 403: Token [token]"),
    ],
)
def test_failures_are_plain_and_never_show_the_token(
    tmp_path, monkeypatch, url, address, token, message
):
    monkeypatch.setenv("LABEL_STUDIO_URL", address.format(url=url))
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    said = run(main, "studio", "push", "-w", episodes(tmp_path, 1).root, fails=True)
    assert message.format(url=url) in said
    assert TOKEN not in said
