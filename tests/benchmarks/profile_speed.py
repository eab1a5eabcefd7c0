"""A draft of a large folder, and the memory of a download whose period is a century.

python -m tests.benchmarks.profile_speed
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from curate.demo.server import RadarServer
from db.support.times import to_datetime
from tests.pictures import START
from tests.shared import RADAR

CURATE = [sys.executable, "-c", "from curate.cli import main; main()"]


def measure(title, *arguments):
    started = time.monotonic()
    process = subprocess.Popen([*CURATE, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    print(
        f"{title}: {time.monotonic() - started:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of "
        f"processor time, {used.ru_maxrss >> 10} MB, exit {os.waitstatus_to_exitcode(status)}"
    )


def draft(scratch, count):
    """The files are links to real Slovenian frames."""
    real, folder = sorted(RADAR.glob("slovenia-2026/**/*.webp")), scratch / str(count)
    folder.mkdir()
    for number in range(count):
        name = f"{to_datetime(START + 600 * number):si_%Y%m%d%H%M.webp}"
        (folder / name).symlink_to(real[number % len(real)])
    measure(f"draft of {count:,}", "profile", "draft", folder, "--out", scratch / f"{count}.toml")


def download(scratch, first, last):
    """The server has no frames, so every year is sampled and none is fetched."""
    with RadarServer({}) as server:
        period = "--from", first, "--to", last
        access = "--base-url", server.url, "--rate", 100, "-w", scratch / "w"
        measure(f"download of {first} to {last}", "download", "--site", "XFT", *period, *access)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for count in (10_000, 100_000):
            draft(Path(temporary), count)
        for first, last in ((2015, 2015), (1950, 2049)):
            download(Path(temporary), first, last)
