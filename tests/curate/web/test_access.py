import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from curate.cli import main
from db.support.errors import UserError
from db.support.server import access_token
from tests.curate.web.browser import needs_chromium, press, wait_until_saved
from tests.curate.web.client import Annotator, serving
from tests.curate.web.proxy import reverse_proxy
from tests.curate.web.workspaces import episodes, people_say, stored_labels

TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return episodes(tmp_path_factory.mktemp("access"), 2)


@pytest.fixture(scope="module")
def client(workspace):
    with serving(workspace) as client:
        yield client


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:9000", "127.0.0.1", "[::1]:8000", "[::1]")),
        *((host, 403) for host in ("radar.example", "localhost.example:8000", "", "0.0.0.0")),
    ],
)
def test_only_loopback_names_are_served(client, host, status):
    assert client.get("/label", headers={"host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://localhost:9999"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"content-type": "text/plain"}, 415),
    ],
)
def test_another_sites_page_cannot_store_a_label(workspace, client, headers, status):
    ann = Annotator(client, "ann")
    ann.visit()
    body = {"workspace": ann.workspace, "gestures": [ann.gesture({ann.ahead[0]: "y"})]}
    assert client.post("/api/gestures", json=body, headers=headers).status_code == status
    assert stored_labels(workspace) == []
    client.post("/api/leave", json={"tab": ann.tab})


def test_a_link_from_elsewhere_opens_but_an_embedded_picture_does_not(client):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}
    assert client.get("/review?candidate=1", headers=link).status_code == 200
    embedded = link | {"sec-fetch-mode": "no-cors"}
    assert client.get("/frames/1.png", headers=embedded).status_code == 403


@pytest.mark.parametrize(
    "path",
    [
        "/static/..%2Fapp.py",
        "/static/%2e%2e/templates/base.html",
        "/frames/..%2F..%2Fcurate.db.png",
        "/frames/99999999999999999999999.png",
        "/frames/999.png",
        "/tiles.png?frames=1&row=9999&col=0&size=2",
        "/tiles.png?frames=curate.db&row=0&col=0&size=2",
        "/api/candidates/999?annotator=ann",
        "/coverage?series=../curate.db",
        "/coverage?day=yesterday",
        "/curate.db",
    ],
)
def test_odd_addresses_get_a_plain_refusal(client, path):
    response = client.get(path)
    assert response.status_code in (400, 404, 422)
    assert isinstance(response.json()["detail"], str)


def test_an_oversized_request_is_refused(client):
    assert client.post("/api/leave", json={"tab": "x" * 5_000_000}).status_code == 413


def test_with_a_token_nothing_is_served_without_it(workspace):
    with serving(workspace, token=TOKEN) as client:
        for path in ("/label", "/frames/1.png", "/static/site.css", "/label?token=wröng"):
            assert client.get(path).status_code == 401
        bearer = {"authorization": f"Bearer {TOKEN}", "host": "radar.example"}
        assert client.get("/label", headers=bearer).status_code == 200
        entered = client.get(f"/label?annotator=ann&token={TOKEN}")
        assert (entered.status_code, entered.url.query) == (200, b"annotator=ann")
        assert "httponly" in entered.history[0].headers["set-cookie"].lower()
        assert client.get("/frames/1.png").status_code == 200


@needs_chromium
@pytest.mark.parametrize("keeps_host", [True, False])
def test_the_token_works_through_a_reverse_proxy(tmp_path, serve, new_page, keeps_host):
    workspace = episodes(tmp_path, 1)
    with reverse_proxy(serve(workspace, token=TOKEN), keeps_host=keeps_host) as url:
        page = new_page(f"{url}/label")
        assert "Open the link with a token" in page.content()
        page.goto(f"{url}/label?token={TOKEN}&annotator=ann")
        press(page, "y")
        wait_until_saved(page)
        assert page.url == f"{url}/label"
    assert people_say(workspace) == "y"


@pytest.mark.parametrize(("token", "status"), [(TOKEN, 200), (None, 403)])
def test_a_forwarded_host_counts_only_with_a_token(workspace, token, status):
    forwarded = {"x-forwarded-host": "radar.example", "origin": "http://radar.example"}
    with serving(workspace, token=token) as client:
        headers = forwarded | {"authorization": f"Bearer {TOKEN}"}
        assert client.post("/api/leave", json={"tab": "a"}, headers=headers).status_code == status


def test_any_address_but_loopback_gets_a_token(monkeypatch):
    monkeypatch.delenv("CURATE_TOKEN", raising=False)
    assert [access_token(host, "CURATE_TOKEN") for host in ("127.0.0.1", "::1", "localhost")] == [
        None
    ] * 3
    assert all(
        len(access_token(host, "CURATE_TOKEN")) >= 32 for host in ("0.0.0.0", "::", "", "192.0.2.1")
    )
    monkeypatch.setenv("CURATE_TOKEN", "short")
    with pytest.raises(UserError, match="16 to 200"):
        access_token("0.0.0.0", "CURATE_TOKEN")


def test_a_busy_port_gets_a_plain_message(workspace):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = CliRunner().invoke(main, ["serve", "-w", str(workspace.root), "--port", str(port)])
    assert result.exit_code == 1
    assert f"Cannot listen on 127.0.0.1 port {port}" in result.stderr


def test_the_server_loads_neither_tensorflow_nor_the_label_studio_sdk():
    check = (
        "import sys, curate.cli, curate.web.serving;"
        "sys.exit(bool({'tensorflow', 'keras', 'label_studio_sdk'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
