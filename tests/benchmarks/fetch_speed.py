"""Download throughput against what the limits allow.

python -m tests.benchmarks.fetch_speed
"""

import tempfile
import time
from pathlib import Path

from curate.demo.server import RadarServer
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        throughput(Path(temporary))
