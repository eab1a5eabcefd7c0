"""How long the nowcaster takes, from a workspace with frames and one target to the page.

    python -m tests.benchmarks.nowcast_speed WORKSPACE

It writes a dataset and a model into the workspace. Delete its cache/ first to time a first build.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

import rainsectors
from curate.web.app import create_app
from db.store.frames import frame_times
from db.store.grids import read_grids
from db.support.times import iso, to_datetime
from db.workspace import Workspace
from tests.benchmarks import nowcast_pysteps

FORECASTS = 10


def timed(title, work, *arguments):
    """The median over `arguments`, or one call with none. Returns the last result."""
    seconds = []
    for given in [(one,) for one in arguments] or [()]:
        started = time.perf_counter()
        result = work(*given)
        seconds.append(time.perf_counter() - started)
    slowest = f" (slowest {max(seconds):.3f} s)" if arguments else ""
    print(f"{title}: {statistics.median(seconds):.3f} s{slowest}", flush=True)
    return result


def main(workspace):
    dataset = workspace.root / "speed-set"
    for title in ("build", "build again"):
        manifest = timed(
            title,
            lambda: rainsectors.build_dataset(workspace, dataset, recipe="nowcast", borrow=40),
        )
    print(f"{manifest['frames']['count']:,} frames; windows: {manifest['windows']}")
    done = timed("train", lambda: rainsectors.train(dataset, workspace=workspace))
    timed("evaluate", lambda: rainsectors.evaluate(dataset, model=done.model, borrowed=True))

    forecaster = rainsectors.Forecaster(workspace, model=done.model)
    past = timed("predict every past time", forecaster.between)
    windows = rainsectors.load(dataset, "train", borrowed=False)
    again = past.probability[np.searchsorted(past.time, windows.time), 0]
    gap = np.abs(again - forecaster.model.predict(windows)).max()
    with workspace.read() as connection:
        share = np.isin(frame_times(connection, forecaster.series), past.time.astype(int)).mean()
    print(f"{share:.1%} of the frames' times have a forecast")
    print(f"{len(past.time):,} times; on {len(windows):,} windows of the dataset, within {gap:.1e}")

    wet = windows.time[windows.y[:, 0] > 0].astype(int)
    times = wet[:: max(len(wet) // FORECASTS, 1)][:FORECASTS].tolist()
    timed("one forecast, nothing cached", lambda now: forecaster.latest(to_datetime(now)), *times)
    client = TestClient(create_app(workspace), base_url="http://localhost")
    timed("the page, first", lambda: client.get("/forecast").raise_for_status())
    timed(
        "the page", lambda now: client.get(f"/forecast?time={iso(now)}").raise_for_status(), *times
    )

    picture, fields = forecaster.series.picture, []
    for now in times:
        with workspace.read() as connection:
            ids = forecaster.latest(to_datetime(now))[1].id[-4:]
            maps = [one[picture.area.slices] for one in read_grids(connection, ids, picture.shape)]
        km = picture.km_per_pixel
        fields.append(np.stack([nowcast_pysteps.kilometre_field(m, km_per_pixel=km) for m in maps]))
    timed("pysteps, motion and extrapolation only", nowcast_pysteps.hourly_peaks, *fields)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workspace", type=Path)
    main(Workspace(parser.parse_args().workspace))
