"""Debian's Firefox, which Playwright cannot drive, through its own Marionette protocol."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
needs_firefox = pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")

PATIENCE_SECONDS = 120
SHIFT, ENTER = "\ue008", "\ue007"

# Any free port for Marionette, and no name is looked up, so that nothing leaves this machine.
_PREFERENCES = 'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n'


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.call("NewSession", timeouts={"implicit": 1000 * PATIENCE_SECONDS})

    def call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert not error, error
        return result

    def find(self, selector):
        """Waits for the element."""
        return self.call("FindElement", using="css selector", value=selector)["value"]

    def press(self, *keys):
        """All keys together, after a pause that makes it no double tap."""
        downs = [{"type": "keyDown", "value": key} for key in keys]
        ups = [{"type": "keyUp", "value": key} for key in reversed(keys)]
        actions = [{"type": "pause", "duration": 100}, *downs, *ups]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def click(self, selector):
        self.call("ElementClick", id=next(iter(self.find(selector).values())))

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1).strip(b":"), b""))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    profile.mkdir()
    (profile / "user.js").write_text(_PREFERENCES)
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    port, deadline = profile / "MarionetteActivePort", time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (port.exists() and port.read_text()):
                assert time.monotonic() < deadline and process.poll() is None
                time.sleep(0.1)
            address = "127.0.0.1", int(port.read_text())
            with socket.create_connection(address) as line, line.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
