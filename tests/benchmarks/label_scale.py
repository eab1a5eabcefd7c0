"""The queue of regions in a long archive, and a label file of a million rows.

    python -m tests.benchmarks.label_scale [FRAMES] [LABELS]

One frame in ten repeats a real one, and the rest are dry. Times are processor time.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from curate.queue.region_queue import RegionQueue
from curate.workspace.importing import import_pictures
from db.store.grids import pack
from db.store.labels import Label, add_labels
from db.workspace import Workspace
from tests.pictures import frame_name, grid, workspace_with
from tests.shared import RADAR

ANSWERS, LABELS_PER_FRAME = 30, 500


def long_archive(folder, frames):
    workspace = Workspace(folder, create=True)
    import_pictures(
        workspace, sorted((RADAR / "maritimes-2024/CASGO/CAPPI").glob("**/*.gif"))[::10]
    )
    with workspace.write() as connection:
        run = connection.exec_driver_sql
        real, first = run("SELECT max(id), min(time) FROM frames").one()
        run(
            f"""WITH RECURSIVE copy(n) AS
                (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {frames - real})
            INSERT INTO frames (id, series_id, time, path, sha256, source, colours, archive,
                composite, file_id, grid_sha256)
            SELECT {real} + n, series_id, {first} - 600 * n, path, sha256, source, colours, archive,
                composite, file_id, grid_sha256 FROM copy, frames WHERE id = 1"""
        )
        run(
            f"""INSERT INTO grids SELECT id, CASE WHEN id % 10 THEN ? ELSE
            (SELECT data FROM grids WHERE frame_id = id / 10 % {real} + 1) END
            FROM frames WHERE id > {real}""",
            (pack(np.zeros((480, 580), np.uint8)),),
        )
    return workspace


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def region_queue(workspace, frames):
    queue = RegionQueue(workspace)
    _, first = timed(queue.offers)
    _, whole = timed(lambda: queue.refresh(frames))
    later = []
    for _ in range(ANSWERS):
        (offer,), seconds = timed(queue.offers)
        later.append(seconds)
        with workspace.write() as connection:
            add_labels(connection, [Label(offer.frame_id, offer.mask, "n", "someone", "clean")])
    print(
        f"{frames:,} frames: first offer {first:.2f} s, whole survey {whole:.0f} s, "
        f"next offer after an answer {1000 * np.median(later):.0f} ms"
    )


def label_file(folder, labels):
    frames, echo = labels // LABELS_PER_FRAME, grid((150, 150, 200, 1))
    workspace_with(folder, {10 * number: echo for number in range(frames)})
    rng, path = np.random.default_rng(0), folder / "labels.csv"
    with path.open("w") as stream:
        print("file,row,col,label", file=stream)
        for name in (frame_name(10 * number) for number in range(frames)):
            for at in rng.choice(200 * 200, LABELS_PER_FRAME, replace=False).tolist():
                print(name, 150 + at // 200, 150 + at % 200, "yn"[at % 2], sep=",", file=stream)
    for arguments in (("import", path), ("export", folder / "exported.csv")):
        command = [Path(sys.executable).with_name("curate"), "labels", *arguments, "-w", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        print(f"{labels:,} labels: {arguments[0]} {seconds:.0f} s, {peak:.0f} MB")


def main(frames=250_000, labels=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        if labels:
            label_file(Path(folder, "labels"), labels)
        for count in (frames // 10, frames):
            region_queue(long_archive(Path(folder, str(count)), count), count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
