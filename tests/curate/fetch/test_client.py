import gzip
import time
from email.utils import formatdate

import pytest

from curate.demo.server import RadarServer
from curate.fetch.client import Access, open_client
from db.settings import Settings
from db.support.errors import UserError
from db.support.http import MAX_REPLY_BYTES, Fault, Refusal
from tests.curate.fetch.kit import Scripted, quick, reply


def get(server, path="/a", **access):
    with open_client(Settings(), quick(server, **access)) as client:
        return client.get(server.url + path, bytes)


def test_the_default_rate_is_within_the_daily_allowance():
    assert Settings().requests_per_second * 86_400 < 86_400


def test_requests_say_who_asks_and_let_caches_answer():
    with RadarServer({}) as server:
        get(server, "/radar/image_e.html?time=202401010000&site=CASFT&image_type=CAPPI_RAIN")
    headers = server.requests[0].headers
    assert headers["User-Agent"].startswith("radar-curate/")
    assert not {"Cache-Control", "Pragma"} & set(headers)


def test_the_base_url_replaces_only_scheme_and_host():
    with open_client(Settings(), Access("http://127.0.0.1:81/")) as client:
        address = client.address("https://radar.example:8443/a/b.gif?x=1&y=%20")
    assert str(address) == "http://127.0.0.1:81/a/b.gif?x=1&y=%20"


@pytest.mark.parametrize(
    "access",
    [
        Access("127.0.0.1:81"),
        Access("http://127.0.0.1/radar"),
        Access(""),
        Access("http://127.0.0.1:x"),
        Access(requests_per_second=0),
        Access(requests_per_second=float("nan")),
        Access(connections=1000),
    ],
)
def test_impossible_access_is_refused(access):
    with pytest.raises(UserError):
        open_client(Settings(), access)


def test_back_off_doubles():
    with RadarServer({}, fault_share=1, faults=["500"]) as server:
        started = time.monotonic()
        with pytest.raises(Fault, match="HTTP 500"):
            get(server, requests_per_second=50)
    assert len(server.requests) == 4
    assert server.requests[-1].at - started >= 0.02 + 0.04 + 0.08


def test_retry_after_is_obeyed():
    asked = []

    def script(client):
        asked.append(time.monotonic())
        return reply(client, 200, b"ok") if asked[1:] else reply(client, 429, Retry_After="1")

    with Scripted({}, script) as server:
        assert get(server) == b"ok"
    assert asked[1] - asked[0] >= 1


@pytest.mark.parametrize(
    "header", ["7200", formatdate(time.time() + 86_400, usegmt=True)], ids="sd"
)
def test_a_very_long_pause_ends_the_asking(header):
    with Scripted({}, lambda client: reply(client, 503, Retry_After=header)) as server:
        with pytest.raises(Refusal, match="asks for a pause"):
            get(server)
        assert len(server.paths) == 1


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_reply_past_the_size_limit_is_cut_off(encoding):
    body = bytes(MAX_REPLY_BYTES + 1)
    body = gzip.compress(body, 1) if encoding == "gzip" else body
    with Scripted({}, lambda client: reply(client, 200, body, Content_Encoding=encoding)) as server:
        with pytest.raises(Refusal, match="over 16 MB"):
            get(server)
        assert len(server.paths) == 1


def test_a_stall_times_out():
    server = RadarServer({}, fault_share=1, faults=["stall"], stall_seconds=60)
    with server, pytest.raises(Fault, match=r"no answer for 0\.1 s"):
        get(server, timeout_seconds=0.1)


def test_a_reply_that_trickles_is_given_up():
    def trickle(client):
        client.send(200, b"", {"Content-Length": "100000"})
        for _ in range(100_000):
            client.wfile.write(b"x")
            time.sleep(0.01)

    with Scripted({}, trickle) as server, pytest.raises(Fault, match=r"too slowly|no answer"):
        get(server, timeout_seconds=0.05)


def test_a_redirect_is_followed_only_within_the_server():
    with RadarServer({}) as other:
        places = {"/a": "/b", "/loop": "/loop", "/away": other.url + "/b"}

        def script(client):
            if client.path in places:
                return reply(client, 302, Location=places[client.path])
            return reply(client, 200, b"ok")

        with Scripted({}, script) as server:
            assert get(server) == b"ok"
            for path, cause in (("/loop", "more than 5 redirects"), ("/away", "another server")):
                with pytest.raises(Refusal, match=cause):
                    get(server, path)
    assert not other.requests


def test_a_span_asks_for_a_byte_range_and_refuses_the_whole_file():
    def script(client):
        asked = client.headers["Range"].encode()
        return reply(client, 206 if client.path == "/ranges" else 200, asked)

    with Scripted({}, script) as server, open_client(Settings(), quick(server)) as client:
        assert client.get(server.url + "/ranges", bytes, span=(5, 9)) == b"bytes=5-8"
        assert client.get(server.url + "/ranges", bytes, span=(5, None)) == b"bytes=5-"
        with pytest.raises(Refusal, match="ignores byte ranges"):
            client.get(server.url + "/whole", bytes, span=(5, 9))
