"""A real `curate serve` process, and Chromium to open its pages."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

CURATE = [sys.executable, "-c", "from curate.cli import main; main()"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {
    "viewport": {"width": 390, "height": 780},
    "device_scale_factor": 2,
    "has_touch": True,
    "is_mobile": True,
}


class Server:
    """`curate serve` on a free loopback port, which it keeps when started again."""

    def __init__(self, folder, *options):
        self.command = [*CURATE, "serve", "-w", str(folder), *options]
        self.port = 0

    def __enter__(self):
        self.start()
        return self.wait()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        environment = {name: value for name, value in os.environ.items() if name != "CURATE_TOKEN"}
        self.process = subprocess.Popen(
            [*self.command, "--port", str(self.port)],
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def wait(self):
        self.port = int(re.search(r":(\d+)/", self.process.stdout.readline())[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


def shown(page):
    """The id of the candidate on screen, once there is one."""
    return int(page.locator("[data-candidate]").get_attribute("data-candidate"))


def press(page, *keys):
    """Press each key once a picture is on screen, and slowly enough to be no double tap."""
    for key in keys:
        page.locator("[data-candidate], [data-frame]").wait_for()
        if key.lower().removeprefix("shift+") in ("y", "n", "u", "enter"):
            time.sleep(0.36 if key.startswith("Shift") else 0.09)
        page.keyboard.press(key)


def on_map(page, row, col):
    """Where the middle of a pixel of a 480-pixel map is in the window."""
    box = page.locator(".sheet[style]").bounding_box()
    return box["x"] + (col + 0.5) * box["width"] / 480, box["y"] + (row + 0.5) * box["height"] / 480


def is_uncovered(locator):
    """Whether all of an element is inside the window, with nothing over it."""
    return locator.evaluate(
        """(node) => {
          const { left, right, top, bottom } = node.getBoundingClientRect();
          const shows = (x, y) => node.contains(document.elementFromPoint(x, y));
          return shows(left + 3, top + 3) && shows(right - 3, bottom - 3);
        }"""
    )


def use_wide_font(page):
    """Set all text in the widest common font, and wider still, as another system might."""
    page.evaluate(
        """() => Object.assign(document.body.style,
        { fontFamily: "Verdana, DejaVu Sans, monospace", letterSpacing: "0.02em" })"""
    )
    page.locator("button").evaluate_all(
        "(all) => all.forEach((one) => (one.style.letterSpacing = 'inherit'))"
    )


def control_places(page, selector="button, input, select"):
    """The box on the page of each control outside the dialogs, in whole pixels."""
    return page.locator(f":is({selector}):not(dialog *)").evaluate_all(
        """(all) => all.map((one) => {
          const { x, y, width, height } = one.getBoundingClientRect();
          return [one.dataset.do ?? one.id, ...[x, y + scrollY, width, height].map(Math.round)];
        }).filter((box) => box[3])"""
    )


def wait_until_saved(page):
    page.locator("#saved[data-pending='0']").wait_for()


def type_answers(page, count, *, per_second=10, on_key=lambda number: None):
    """Press y and n at a steady pace, whether or not the page keeps up.

    Returns for each key: the candidate on screen (None if the key did not count), the key, and the
    milliseconds from the key to the end of the first frame that has the next candidate.
    """
    page.evaluate(_RECORDER)
    due = time.monotonic()
    for number in range(count):
        time.sleep(max(due - time.monotonic(), 0))
        due = time.monotonic() + 1 / per_second
        page.keyboard.press("ynn"[number % 3])
        on_key(number)
    page.wait_for_timeout(200)
    return page.evaluate("keys")


_RECORDER = """() => {
  window.keys = [];
  const now = () => Number(document.querySelector("[data-candidate]")?.dataset.candidate) || null;
  const pending = () => document.querySelector("#saved").dataset.pending;
  addEventListener("keydown", (event) => {
    const record = [now(), event.key, null];
    keys.push(record);
    const before = pending();
    addEventListener("keydown", () => pending() === before && (record[0] = null), { once: true });
    const check = () => {
      if (!record[0]) return;
      if (!now() || now() === record[0]) return requestAnimationFrame(check);
      const afterPaint = new MessageChannel();
      afterPaint.port1.onmessage = () => (record[2] = performance.now() - event.timeStamp);
      afterPaint.port2.postMessage(0);
    };
    requestAnimationFrame(check);
  }, { capture: true });
}"""
