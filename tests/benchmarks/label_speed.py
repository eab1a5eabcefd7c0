"""The speed of /label, /clean and the other pages in Chromium, also through a killed server.

    python -m tests.benchmarks.label_speed FOLDER --frames 256000

FOLDER is filled once with the real CASGO frames, repeated at earlier dates, three targets, made-up
verdicts and made-up labels. It takes about 12 kB a frame.
"""

import argparse
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from sqlalchemy import func, select

from curate.workspace.importing import import_pictures
from curate.workspace.targets import add_target
from db import schema
from db.workspace import Workspace
from tests.curate.web.browser import (
    CURATE,
    LAPTOP,
    Server,
    chromium,
    on_map,
    shown,
    type_answers,
    wait_until_saved,
)
from tests.curate.web.client import Annotator
from tests.curate.web.workspaces import answer, candidates, give_model, stored_labels
from tests.shared import RADAR

KEYS, STEPS, CLICKS = 200, 60, 40
TARGETS = {"valley": (204, 200), "bay": (180, 170), "shore": (290, 200)}
TWIN_SHARE = 0.2


def fill(workspace, frames):
    import_pictures(workspace, [RADAR / "maritimes-2024/CASGO"])
    for name, pixel in TARGETS.items():
        add_target(workspace, name, pixel=pixel)
    with workspace.read() as connection:
        real, first, last = connection.exec_driver_sql(
            "SELECT max(id), min(time), max(time) FROM frames"
        ).one()
    copies = round(frames / (real / 2 * (1 + TWIN_SHARE)))
    for copy in range(1, copies + 1):
        step, shift = copy * real, copy * (last - first + 360)
        wanted = "1" if copy <= TWIN_SHARE * copies else "NOT filtered"
        originals = f"""(SELECT frames.id FROM frames JOIN series ON series.id = series_id
            WHERE frames.id <= {real} AND {wanted})"""
        with workspace.write() as connection:
            for statement in (
                f"""INSERT INTO frames (id, series_id, time, path, sha256, source, colours, archive,
                composite, file_id, grid_sha256) SELECT id + {step}, series_id, time - {shift},
                path, sha256, source, colours, archive, composite, file_id, grid_sha256
                FROM frames WHERE id IN {originals}""",
                f"""INSERT INTO grids (frame_id, data) SELECT frame_id + {step}, data
                FROM grids WHERE frame_id IN {originals}""",
                f"""INSERT INTO candidates (frame_id, row, col, size, level, pixels)
                SELECT frame_id + {step}, row, col, size, level, pixels
                FROM candidates WHERE frame_id IN {originals}""",
            ):
                connection.exec_driver_sql(statement)
    ids, rng = candidates(workspace), np.random.default_rng(0)
    give_model(workspace, dict(zip(ids, rng.beta(0.2, 0.2, len(ids)).tolist(), strict=True)))
    for name, share in (("first", 0.09), ("second", 0.01)):
        some = rng.choice(ids, int(share * len(ids)), replace=False).tolist()
        answer(workspace, name, {one: "yn"[one % 2] for one in some})


def typing(workspace, server, page, title, events):
    before = len(stored_labels(workspace))
    started = time.perf_counter()
    page.goto(f"{server.url}/label?annotator=benchmark")
    shown(page)
    opened = time.perf_counter() - started
    keys = type_answers(page, KEYS, on_key=lambda number: events.get(number, int)())
    wait_until_saved(page)
    stored = [[row.candidate_id, row.answer] for row in stored_labels(workspace)[before:]]
    right = sum(key[:2] in stored for key in keys)
    median, p95 = np.percentile([key[2] for key in keys if key[2]], [50, 95])
    print(
        f"{title}: first picture after {opened:.2f} s; key to picture {median:.0f} ms median, "
        f"{p95:.0f} ms p95; {len(stored)} stored of {KEYS} keys, {right} on the candidate shown"
    )


def cleaning(server, page):
    """Five steps a second through the flood, and then clicks all over one of its frames."""
    started = time.perf_counter()
    page.goto(f"{server.url}/clean?annotator=benchmark&time=2024-07-11T03:00")
    page.locator("[data-frame]").wait_for()
    print(f"/clean: first picture after {time.perf_counter() - started:.2f} s")
    page.evaluate(_STOPWATCH)

    def timed(title, actions):
        for action in actions:
            time.sleep(0.2)
            action()
        time.sleep(0.5)
        waits = page.evaluate("waits.splice(0)")
        median, p95 = np.percentile(waits, [50, 95])
        print(f"{title}: {median:.0f} ms median, {p95:.0f} ms p95, of {len(waits)}")

    step = partial(page.keyboard.press, "ArrowRight")
    timed("Key to next frame", [step] * (STEPS // 2))
    page.keyboard.press("a")
    timed("The same, carrying all its echo", [step] * (STEPS // 2))
    pixels = np.random.default_rng(0).integers(100, 380, (CLICKS, 2)).tolist()
    clicks = [partial(page.mouse.click, *on_map(page, *pixel)) for pixel in pixels]
    timed("Click to region (those that changed it)", clicks)


# From each step's key, and each click that changes the selection, to the end of the screen's frame.
_STOPWATCH = """() => {
  window.waits = [];
  const now = () => [map.dataset.frame, selected.dataset.pixels].join();
  function time(event) {
    const before = now();
    const check = () => {
      if (!map.dataset.frame) return requestAnimationFrame(check);
      const afterPaint = new MessageChannel();
      afterPaint.port1.onmessage = () => waits.push(performance.now() - event.timeStamp);
      if (now() !== before) afterPaint.port2.postMessage(0);
    };
    requestAnimationFrame(check);
  }
  addEventListener("keydown", (event) => event.key === "ArrowRight" && time(event), true);
  addEventListener("pointerup", time, true);
}"""


def pages(workspace, server):
    paths = ["/", "/review", "/coverage", "/coverage?day=2024-07-11", "/forecast?time=2024-07-11"]
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
        for path in paths:
            seconds = []
            for _ in range(2):
                time.sleep(0.5)
                answer(workspace, "first", {1: "y"})  # Nothing may be served from a fresh cache.
                seconds.append(client.get(path).raise_for_status().elapsed.total_seconds())
            print(f"{path} just after a change: {max(seconds):.2f} s, the slower of 2")


def crowd(folder):
    """Eight annotators answer as fast as they can while `curate import` reads the real frames."""
    workspace = Workspace(folder, create=True)
    import_pictures(workspace, [RADAR / "maritimes-2024/CASGO/CAPPI"])
    for number in range(40):
        add_target(workspace, f"place {number}", pixel=(150 + 4 * number, 200))

    def label(number):
        waits = []
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
            person = Annotator(client, f"person {number}")
            while importing.poll() is None:
                person.visit(most=6)
                for one in list(person.ahead):
                    started = time.perf_counter()
                    person.answer({one: "n"})  # Any refusal, such as a locked database, raises.
                    waits.append(time.perf_counter() - started)
                time.sleep(0.6)
        return waits

    with Server(folder, "--overlap", "0") as server, ThreadPoolExecutor(8) as threads:
        command = [*CURATE, "import", str(RADAR / "maritimes-2024"), "-w", str(folder)]
        importing = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        waits = [wait for some in threads.map(label, range(8)) for wait in some]
    distinct = len({row.candidate_id for row in stored_labels(workspace)})
    print(
        f"Eight annotators during an import (exit {importing.returncode}): {len(waits)} answers, "
        f"{distinct} candidates labelled, the slowest save {max(waits):.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=256_000)
    options = parser.parse_args()
    is_new = not options.folder.exists()
    workspace = Workspace(options.folder, create=True)
    if is_new:
        fill(workspace, options.frames)
    with workspace.read() as connection:
        for table in (schema.frames, schema.candidates, schema.labels):
            print(f"{connection.scalar(select(func.count()).select_from(table)):,} {table.name}")

    started = time.perf_counter()
    with Server(workspace.root) as server:
        print(f"The server starts in {time.perf_counter() - started:.1f} s")
        pages(workspace, server)
        with chromium() as browser:
            page = browser.new_context(**LAPTOP).new_page()
            page.goto(f"{server.url}/static/icon.svg")  # Chromium's own start is not timed.
            cleaning(server, page)
            typing(workspace, server, page, "Steady", {})
            typing(workspace, server, page, "Killed", {100: server.kill, 101: server.start})
    with TemporaryDirectory() as folder:
        crowd(Path(folder))


if __name__ == "__main__":
    main()
