"""Processor time of `phantomnet.clean` beside wradlib's Gabella filter, on the same real frames.

    python -m tests.benchmarks.phantom_speed

Both run in one process, on one worker. The filter has its default settings, and is given only the
map, already in dBZ. A candidate's verdict reads only the part of the frame around it.
"""

import time
import tracemalloc

import numpy as np
from wradlib.classify import filter_gabella

import phantomnet
from curate.pictures.inspection import read_picture
from db.radar.cleaner import load_cleaner
from db.radar.places import Place
from db.support.workers import limit_jobs
from phantomnet.data.crops import echo_of
from tests.shared import RADAR

SETS = {"2025 nights": ("canada-2025", 2), "2024 flood": ("maritimes-2024", 20)}


def milliseconds(work, frames):
    """The least of three runs, for each frame."""
    runs = []
    for _ in range(3):
        started = time.process_time()
        work(frames)
        runs.append(time.process_time() - started)
    return 1000 * min(runs) / len(frames)


def working_megabytes(frames):
    """The peak beyond the result itself."""
    tracemalloc.start()
    phantomnet.clean(frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - frames.nbytes) / 1e6


def measure(title, paths):
    pictures = [read_picture(path) for path in paths]
    frames, series = np.stack([one.decoded.levels for one in pictures]), pictures[0].series
    dbz = np.append(0, 10 * np.log10(200 * np.array(series.scale.rates) ** 1.6))
    maps, place = dbz[echo_of(frames[:, :, :480])], np.zeros(frames.shape[1:], bool)
    place[Place(204, 264, 2).slices] = True
    at_place = np.where(place, np.uint8(1), frames)

    ours = milliseconds(phantomnet.clean, frames)
    theirs = milliseconds(lambda some: [filter_gabella(m, cartesian=True) for m in some], maps)
    percent = load_cleaner().percent
    verdict = milliseconds(lambda some: [percent(one, series, place) for one in some], at_place)
    small, large = (working_megabytes(np.tile(frames, (times, 1, 1))) for times in (3, 30))
    print(
        f"{title}, {len(frames)} frames: clean {ours:.2f} ms, Gabella {theirs:.1f} ms "
        f"({theirs / ours:.1f} times); one verdict {verdict:.2f} ms; working memory {small:.0f} MB "
        f"for {3 * len(frames)} frames and {large:.0f} MB for ten times as many"
    )


def main():
    with limit_jobs(1):
        for title, (folder, step) in SETS.items():
            measure(title, sorted((RADAR / folder).rglob("*CAPPI*.gif"))[::step])


if __name__ == "__main__":
    main()
