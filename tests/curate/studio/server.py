"""A real Label Studio, started as `make studio` does it."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[3]
ENVIRONMENT = ROOT / ".venv-studio"
# Kept between runs, since Label Studio takes long to set up a new database.
DATA = ENVIRONMENT / "test-data"
START_SECONDS = 900

needs_studio = pytest.mark.skipif(
    not ((ENVIRONMENT / ".ready").exists() and shutil.which("make")),
    reason="Label Studio is not installed: run `make studio-setup`",
)


class Running(NamedTuple):
    url: str
    email: str
    password: str
    legacy_token: str


@contextmanager
def label_studio(log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = [f"STUDIO_PORT={port}", f"STUDIO_DATA={DATA.relative_to(ROOT)}"]
    command = ["make", "studio", f"PYTHON={sys.executable}", *settings]
    with log.open("w") as stream:
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=stream, stderr=stream, start_new_session=True
        )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
        while not _healthy(url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        yield Running(url, *re.findall(r"=(\S+)", (DATA / "login").read_text()))
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def _healthy(url):
    try:
        return httpx.get(f"{url}/health", follow_redirects=True).is_success
    except httpx.TransportError:
        return False


def personal_token_of_new_user(url, email):
    """Sign up as a browser would, without following on to any page."""
    with httpx.Client(base_url=url, timeout=120) as browser:
        for form in ("/user/signup/", "/user/login/"):
            browser.get(form)
            fields = {"email": email, "password": "a-long-test-password"}
            fields |= {"csrfmiddlewaretoken": browser.cookies["csrftoken"], "how_find_us": "Other"}
            browser.post(form, data=fields)
        made = browser.post("/api/token/", headers={"X-CSRFToken": browser.cookies["csrftoken"]})
        return made.raise_for_status().json()["token"]
