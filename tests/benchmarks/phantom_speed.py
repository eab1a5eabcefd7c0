"""Relabelling speed of two or more models, through the command, on copies of one workspace.

    python -m tests.benchmarks.phantom_speed WORKSPACE MODEL_FILE...

The floor is the time to read and unpack each candidate's frame once, on one core.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from sqlalchemy import select

from db import schema
from db.store.grids import read_grids
from db.store.series import all_series
from db.workspace import Workspace
from tests.benchmarks.phantom_data import timed_command


def floor_seconds(workspace):
    started = time.process_time()
    with workspace.read() as connection:
        frames = connection.scalars(select(schema.candidates.c.frame_id).distinct()).all()
        for _ in read_grids(connection, frames, all_series(connection)[0].picture.shape):
            pass
    return time.process_time() - started, len(frames)


def main(source, models):
    seconds, frames = floor_seconds(Workspace(source))
    print(f"floor: {seconds:.2f} CPU seconds for {frames:,} frames")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(source / "curate.db", folder)
            run, again = (timed_command("relabel", "-w", folder, "--model", model) for _ in "12")
        print(
            f"{Path(model).name}: {run['relabelled']:,} candidates in {run['wall']:.1f} s "
            f"({run['relabelled'] / run['wall']:,.0f} a second), {run['cpu']:.1f} CPU seconds, "
            f"{run['peak_mb']:.0f} MB; with nothing left to do, {again['wall']:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
