"""A simulated radar site: its profile, its pictures and labels from the simulator's own truth."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from curate.demo.drawing import draw_frame
from curate.demo.weather import CENTRE, Weather
from curate.profiles import load_profile
from db.radar.levels import Levels
from db.radar.profile import Profile, Site
from db.support.times import DAY, HOUR, MINUTE, to_datetime

SITE, PRODUCT, TARGET = "DEMO", "CAPPI_RAIN", "town"
TARGET_PIXEL = (196, 262)
CADENCE = 6 * MINUTE
ARCHIVE_DELAY = 3 * HOUR
LABELLED_KM = 130


def simulated_profile() -> Profile:
    """Environment Canada's pictures, under a name of its own and with no real server to ask."""
    real = load_profile("eccc")
    changes = {
        "name": "simulated",
        "credit": "Simulated data: no radar measured this",
        "sites": {SITE: Site(name="Simulated", timezone="UTC", targets={TARGET: TARGET_PIXEL})},
    }
    text = real.model_copy(update=changes).model_dump_json()
    return Profile.model_validate_json(re.sub(r"https://[^/]+", "http://localhost", text))


class SimulatedArchive(Mapping[str, bytes]):
    """Pictures by file name, drawn when asked for: `days` whole days, today, and a day to come.

    Those from before `live_from` carry overlays. The station is down for an hour on its third day.
    """

    def __init__(self, now: int, *, days: int, seed: int = 0) -> None:
        self.start = now // DAY * DAY - days * DAY
        self.live_from = (now - ARCHIVE_DELAY) // HOUR * HOUR
        self._weather, self._seed = Weather(seed), seed
        outage = range(self.start + 62 * HOUR, self.start + 63 * HOUR)
        times = (time for time in range(self.start, now + DAY, CADENCE) if time not in outage)
        self._times = {
            f"{to_datetime(time):%Y%m%d%H%M}_{SITE}_CAPPI_1.5_RAIN.gif": time for time in times
        }

    def __getitem__(self, name: str) -> bytes:
        time = self._times[name]
        caption = to_datetime(time).strftime("%Y-%m-%d\n%H:%M UTC")
        return draw_frame(self.truth(time)[0], archive=time < self.live_from, caption=caption)

    def __iter__(self) -> Iterator[str]:
        return iter(self._times)

    def __len__(self) -> int:
        return len(self._times)

    def truth(self, time: int) -> tuple[Levels, np.ndarray]:
        """The levels at a time, and which pixels are phantom."""
        return self._weather.at(time - self.start)

    def write_labels(self, path: Path, hidden: np.ndarray, *, every: int = 12) -> None:
        """A CSV of a few weak pixels of each class, from one past frame in `every`."""
        random = np.random.default_rng(self._seed)
        rows, cols = np.ogrid[:480, :480]
        near = (np.hypot(rows - CENTRE[0], cols - CENTRE[1]) < LABELLED_KM) & ~hidden[:, :480]
        with path.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(["file", "row", "col", "label"])
            for name, time in list(self._times.items())[::every]:
                if time >= self.live_from:
                    break
                levels, phantom = self.truth(time)
                for answer, pixels in (("y", phantom), ("n", (levels == 1) & ~phantom)):
                    found = np.argwhere(pixels & near)
                    for row, col in random.choice(found, min(len(found), 3), replace=False):
                        writer.writerow([name, row, col, answer])
