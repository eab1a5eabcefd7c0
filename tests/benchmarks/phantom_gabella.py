"""wradlib's Gabella clutter filter on the labelled points of the real frames.

    python -m tests.benchmarks.phantom_gabella

It is scored on phantom-check.csv with its default settings, and with those of a small search that
make the fewest errors on phantom-train.csv. Levels become dBZ by Z = 200 R^1.6, and dry is 0.
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from wradlib.classify import filter_gabella_a, filter_gabella_b

from db.store.grids import read_grids
from db.store.series import all_series
from phantomnet.data.crops import echo_of
from phantomnet.scores import Scores, tally
from tests.benchmarks import phantom_data as data

# Window size, least number of similar neighbours, and least ratio of area to outline.
DEFAULT = (5, 6, 1.3)
WINDOWS = (5, 9)
SETTINGS = [DEFAULT, *product(WINDOWS, (3, 6, 10, 14, 18, 30, 45, 60), (1.1, 1.3, 1.6, 2, 3))]


def measures(workspace):
    """The labels, and the filter's two measures at each point."""
    points = data.points_of(workspace)
    similar, compact = {size: np.zeros(len(points)) for size in WINDOWS}, np.zeros(len(points))
    with workspace.read() as connection:
        series, frames = all_series(connection)[0], np.unique(points.frame_id)
        dbz = np.append(0, 10 * np.log10(200 * np.array(series.scale.rates) ** 1.6))
        grids = read_grids(connection, frames, series.picture.shape)
        for frame_id, levels in zip(frames, grids, strict=True):
            here, image = points.frame_id == frame_id, dbz[echo_of(levels)][:, :480]
            at = points.row[here], points.col[here]
            for size in WINDOWS:
                similar[size][here] = filter_gabella_a(image, size, 6.0, cartesian=True)[at]
            compact[here] = np.abs(filter_gabella_b(image))[at]
    return points.phantom, similar, compact


def score(phantom, similar, compact, setting):
    size, neighbours, ratio = setting
    return Scores.of(tally(phantom, (similar[size] < neighbours) | (compact < ratio)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        names = ("train", "check")
        train, check = (measures(data.labelled(Path(folder, name), name)) for name in names)
    best = min(SETTINGS, key=lambda setting: score(*train, setting).errors)
    data.show_scores(f"Gabella, default {DEFAULT}", score(*check, DEFAULT))
    data.show_scores(f"Gabella, tuned {best}", score(*check, best))


if __name__ == "__main__":
    main()
