"""Importing numeric radar, against reading it with xarray or pysteps and writing Zarr.

Every run is a new process, so that starting up counts, and uses all cores. The rivals write float32
in a chunk a frame, and NetCDF also as it is packed. Processor time covers the workers too.

    python -m tests.benchmarks.numeric_import [CASE...]
"""

import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from os import wait4
from pathlib import Path

import numpy as np

from tests.shared import DATA

CURATE = [sys.executable, "-c", "from curate.cli import main; main()"]
# The few real files of a format are copied under new times, to make a job of a usual size.
COPIES = {"knmi": 288, "opera": 48, "mrms": 8}
IMPORTERS = {"knmi": "knmi_hdf5", "opera": "opera_hdf5"}


def retime(case, path, number):
    when = datetime.fromisoformat("2020-01-01") + timedelta(minutes=10 * number)
    if case == "mrms":
        import eccodes

        message = eccodes.codes_new_from_message(path.read_bytes())
        eccodes.codes_set_key_vals(message, {"hour": when.hour, "minute": when.minute})
        path.write_bytes(eccodes.codes_get_message(message))
        return
    import h5py

    with h5py.File(path, "r+") as file:
        if case == "opera":
            file["what"].attrs.update(date=f"{when:%Y%m%d}", time=f"{when:%H%M%S}")
        else:
            for name, at in (("start", when - timedelta(minutes=5)), ("end", when)):
                text = f"{at:%d-%b-%Y;%H:%M:%S}.000".upper()
                file["overview"].attrs[f"product_datetime_{name}"] = [np.bytes_(text)]


def gather(case, folder):
    folder.mkdir()
    if case == "catalonia":
        for path in sorted((DATA / "catalonia-2026/radar").iterdir())[::4]:
            shutil.copyfile(path, folder / path.name)
        return
    real = sorted((DATA / "numeric" / case).iterdir())
    for number in range(COPIES[case]):
        source = real[number % len(real)]
        retime(case, shutil.copyfile(source, folder / f"{number:04}{source.suffix}"), number)


def read_as_others_do(case, path):
    """(frames, rows, cols) of float32."""
    if case == "catalonia":
        import xarray as xr

        return xr.open_dataset(path)["rain_rate"].to_numpy()
    if case == "mrms":  # pysteps' importer needs pygrib, which wraps ecCodes.
        import eccodes

        message = eccodes.codes_new_from_message(path.read_bytes())
        values = eccodes.codes_get_values(message).astype("f4").reshape(1, 3500, 7000)
        eccodes.codes_release(message)
        return np.where(values < 0, np.nan, values)
    from pysteps.io import importers

    return getattr(importers, f"import_{IMPORTERS[case]}")(str(path))[0].astype("f4")[None]


def write_one(case, path, out, packed):
    if packed:
        import xarray as xr

        xr.open_dataset(path).to_zarr(out / path.stem, consolidated=False)
        return
    import zarr

    values = read_as_others_do(case, path)
    zarr.create_array(out / path.stem, data=values, chunks=(1, *values.shape[1:]))


def rival(case, folder, out, packed):
    paths = sorted(Path(folder).iterdir())
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(write_one, case, path, Path(out), packed == "packed") for path in paths]
        for job in jobs:
            job.result()


def measure(name, command, out):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = wait4(process.pid, 0)
    assert status == 0, command
    seconds, size = (
        time.perf_counter() - started,
        sum(p.stat().st_size for p in out.rglob("*") if p.is_file()),
    )
    print(
        f"  {name:24} {seconds:6.1f} s, {usage.ru_utime + usage.ru_stime:6.1f} s of processor, "
        f"{size / 1e6:6.1f} MB stored, largest process {usage.ru_maxrss / 1024:,.0f} MB",
        flush=True,
    )


def compare(case, scratch):
    apart(gather, case, folder := scratch / "in")
    print(f"{case}: {len(list(folder.iterdir()))} files")
    measure("curate import", [*CURATE, "import", folder, "-w", scratch / "w"], scratch / "w")
    for kind in ("float32", "packed") if case == "catalonia" else ("float32",):
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            "--rival",
            case,
            folder,
            scratch / kind,
            kind,
        ]
        measure(f"Zarr of {kind}", command, scratch / kind)


def join_days(count, path):
    import xarray as xr

    days = map(xr.open_dataset, sorted((DATA / "catalonia-2026/radar").iterdir())[:count])
    joined = xr.concat(list(days), "time", data_vars="minimal")
    # Otherwise xarray would choose chunks that span more frames, the longer the file is.
    joined["rain_rate"].encoding |= {"complevel": 1, "original_shape": joined["rain_rate"].shape}
    joined.to_netcdf(path)
    return joined.sizes["time"]


def growth(scratch):
    """The memory for one NetCDF file, and for one that is ten times as long."""
    print("one file:")
    for count in (1, 10):
        path, out = scratch / f"{count}.nc", scratch / str(count)
        frames = apart(join_days, count, path)
        measure(f"{frames:,} frames", [*CURATE, "import", path, "-w", out], out)


def apart(work, *arguments):
    """In another process, since the ones that are measured would be charged with our memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rival"]:
        rival(*sys.argv[2:])
    else:
        for case in sys.argv[1:] or ["catalonia", *COPIES, "growth"]:
            with tempfile.TemporaryDirectory() as scratch:
                growth(Path(scratch)) if case == "growth" else compare(case, Path(scratch))
