"""Download throughput against what the limits allow, and export against xarray.

python -m tests.benchmarks.fetch_speed [throughput|export]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

from curate.demo.server import RadarServer
from curate.netcdf import export_netcdf
from curate.workspace.importing import import_pictures
from db.workspace import Workspace
from tests.benchmarks.fetch_faults import DOWNLOAD, FRAMES, finish

REPLY_SECONDS = 2


def throughput(scratch):
    """The limit is the lower of the rate and connections / 2 s. Start-up counts against us."""
    cases = [
        ("datamart", 0.9, 4, "2024-07-10T23:00"),
        ("datamart", 20, 8, "2024-07-11T07:00"),
        ("archive", 0.9, 1, "2024-07-11T19:00"),
        ("archive", 0.9, 4, "2024-07-12T19:00"),
    ]
    for number, (source, rate, connections, end) in enumerate(cases):
        with RadarServer(FRAMES, delay_seconds=REPLY_SECONDS) as server:
            options = ["--source", source, "--rate", rate, "--connections", connections]
            started = time.monotonic()
            done = finish(
                scratch / str(number), *DOWNLOAD, "--to", end, "--base-url", server.url, *options
            )
            seconds = time.monotonic() - started
        asked = len(server.requests)
        least = REPLY_SECONDS + max((asked - 1) / rate, (asked - 1) // connections * REPLY_SECONDS)
        print(
            f"{source}, {rate} a second, {connections} connections: {done['downloaded']} frames in "
            f"{asked} requests, {seconds:.1f} s; at best {least:.1f} s ({least / seconds:.0%})"
        )


def export(scratch):
    """xarray is handed the finished array, and writes it with the same chunks and compression."""
    workspace = Workspace(scratch, create=True)
    import_pictures(workspace, FRAMES.values())
    started = time.monotonic()
    done = export_netcdf(workspace, scratch / "ours.nc")
    ours = time.monotonic() - started
    rates = xr.load_dataset(scratch / "ours.nc").rain_rate.values
    encoding = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": (1, 480, 480)}
    started = time.monotonic()
    xr.Dataset({"rate": (("time", "y", "x"), rates)}).to_netcdf(
        scratch / "theirs.nc", encoding={"rate": encoding}
    )
    theirs = time.monotonic() - started
    assert np.array_equal(xr.load_dataset(scratch / "theirs.nc").rate, rates, equal_nan=True)
    size = (scratch / "ours.nc").stat().st_size / done.frames / 1000
    print(
        f"export: {done.frames} frames in {ours:.2f} s, {size:.0f} kB each; "
        f"xarray {theirs:.2f} s ({theirs / ours:.1f}x)"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["throughput", "export"]:
        with tempfile.TemporaryDirectory() as temporary:
            {"throughput": throughput, "export": export}[part](Path(temporary))
