"""Image sequences against the Zarr export, and how building grows with the frames.

    python -m tests.benchmarks.sequences [loading|growth]

Times are processor seconds, those of workers and threads included.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import curate
import rainsectors
from db.support.times import to_datetime
from tests.pictures import START
from tests.shared import RADAR

GORE = RADAR / "maritimes-2024" / "CASGO"
ARCHIVES = [GORE / "DPQPE", GORE / "CAPPI", RADAR / "slovenia-2026" / "2026" / "08"]
CROP, LOADS = 256, 100
SIZES = (450, 4500)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def loading(scratch):
    """The same random crops of 18 frames both ways. xarray reads without dask, its quicker way."""
    import xarray as xr

    for number, pictures in enumerate(ARCHIVES):
        workspace = curate.Workspace(scratch / str(number), create=True)
        curate.import_pictures(workspace, pictures)
        folder, store = workspace.root / "sequences", workspace.root / "rain.zarr"
        rainsectors.build_sequences(workspace, folder, crop=CROP, train="2024..2026")
        done = curate.export_zarr(workspace, store)
        train = rainsectors.load_sequences(folder)
        rates = xr.open_zarr(store, chunks=None).rain_rate
        top, left = int(rates.row[0]), int(rates.col[0])
        ours = theirs = 0
        for index in np.random.default_rng(0).integers(len(train), size=LOADS):
            started = time.process_time()
            item = train[index]
            ours += time.process_time() - started
            first = rates.indexes["time"].get_loc(item["time"][0])
            row, col = item["row"] - top, item["col"] - left
            started = time.process_time()
            same = rates[first : first + 18, row : row + CROP, col : col + CROP].values
            theirs += time.process_time() - started
            assert np.array_equal(same, np.concatenate([item["x"], item["y"]]), equal_nan=True)
        stored = train.manifest["sources"][0]["frames"]["count"]
        ours_kb, theirs_kb = size(folder) / stored / 1000, size(store) / done.frames / 1000
        print(
            f"{done.series}: a crop in {1000 * ours / LOADS:.1f} ms, xarray "
            f"{1000 * theirs / LOADS:.1f} ms ({theirs / ours:.1f}x); {ours_kb:.1f} kB a frame, "
            f"Zarr {theirs_kb:.1f} kB ({ours_kb / theirs_kb:.0%}); {stored} of {done.frames} frames"
        )


def build(folder):
    """Processor seconds, and the peak megabytes of the process or any of its workers."""
    workspace, started = curate.Workspace(folder), sum(os.times()[:4])
    rainsectors.build_sequences(workspace, folder / "sequences", crop=CROP)
    seconds = sum(os.times()[:4]) - started
    status = Path("/proc/self/status").read_text()
    own = int(status.partition("VmHWM:")[2].split()[0])
    return seconds, max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) >> 10


def growth(scratch):
    """Gore's filtered frames, re-dated and repeated."""
    real, found = sorted((GORE / "DPQPE").iterdir())[: SIZES[0]], []
    for count in SIZES:
        workspace = curate.Workspace(scratch / str(count), create=True)
        (pictures := workspace.root / "pictures").mkdir()
        for number in range(count):
            name = (
                f"{to_datetime(START + 360 * number):%Y%m%dT%H%M}Z_MSC_Radar-DPQPE_CASGO_Rain.gif"
            )
            (pictures / name).write_bytes(real[number % len(real)].read_bytes())
        curate.import_pictures(workspace, pictures)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            found.append(fresh.submit(build, workspace.root).result())
        print(f"{count:,} frames: {found[-1][0]:.1f} s, {found[-1][1]} MB")
    print("{:.1f} times the time, {:.2f} times the memory".format(*np.divide(found[1], found[0])))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["loading", "growth"]:
        with tempfile.TemporaryDirectory() as temporary:
            {"loading": loading, "growth": growth}[part](Path(temporary))
