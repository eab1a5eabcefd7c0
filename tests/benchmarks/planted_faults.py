"""How many faults planted in real frames are found, and how many untouched frames are flagged.

    python -m tests.benchmarks.planted_faults WORKSPACE... [--days even|odd]

Thresholds were chosen on the even days since 1970, and are reported on the odd ones. Each fault
goes into the middle of 12 consecutive frames with echo on at least 5% of the map. The baseline
flags a frame whose mean rate jumps from both neighbours' by a factor that flags 0.5% of the
untouched frames.
"""

import argparse
from collections import Counter

import numpy as np

from db.radar.continuity import Continuity
from db.radar.levels import HIDDEN, lit, rate_table
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.series import all_series
from db.support.times import DAY, NEVER
from db.workspace import Workspace

BEFORE, AFTER, WET_SHARE = 8, 3, 0.05


def planted(series, grids, other, rng):
    """By kind, the frames that take the place of `grids[BEFORE]` and of those after it."""
    grid, picture = grids[BEFORE], series.picture
    seen = (grid != HIDDEN) & ~picture.unobserved()
    middle = np.argwhere(seen).mean(axis=0)
    rows, cols = np.ogrid[: grid.shape[0], : grid.shape[1]]
    south, east = ((rows, cols)[axis] - middle[axis] for axis in (0, 1))
    km, bearing = np.hypot(south, east) * picture.km_per_pixel, np.degrees(np.arctan2(east, south))

    def wedge(towards, degrees):
        return abs((bearing - towards + 180) % 360 - 180) <= degrees / 2

    def paint(where, mm_h, on=grid):
        level = mm_h and np.searchsorted(series.scale.rates, mm_h * 0.999) + 1
        return np.where(where & (on != HIDDEN), np.uint8(level), on)

    # A sector is cut out around a random pixel of echo, since one with no echo changes nothing.
    sector = wedge(rng.choice(bearing[lit(grid)]), 60)
    wettest = np.histogram(bearing[lit(grid)], 4, (-180, 180))[0].argmax()
    return {
        "dry": [paint(seen, 0)],
        "dry x3": [paint(seen, 0, one) for one in grids[BEFORE : BEFORE + 3]],
        "disc": [paint(seen & (km <= 150), 32)],
        "small disc": [paint(seen & (km <= 30), 32)],
        "other day": [other],
        "wettest quarter": [paint(wedge(90 * wettest - 135, 90), 0)],
        "sector": [paint(sector, 0)],
        "spoke": [paint(seen & wedge(rng.uniform(0, 360), 2) & (km <= 150), 16)],
    }


def jumps(means):
    """For each but the first and last, the lesser factor by which it departs from a neighbour."""
    steps = np.diff(np.log(np.asarray(means) + 0.001))
    return np.where(steps[:-1] * steps[1:] < 0, np.minimum(abs(steps[:-1]), abs(steps[1:])), 0)


def measure(connection, series, parity, trials):
    judge, shape, rng = Continuity(series), series.picture.shape, np.random.default_rng(0)
    rates = np.nan_to_num(rate_table(series.scale.rates))
    frames, observed = good_frames(connection, series), ~series.picture.unobserved()
    chosen = frames.time // DAY % 2 == parity
    frames, means, wet = frames[chosen], [], []

    def mean_rate(grid):
        return rates.take(grid[::3, ::3]).mean()

    def untouched():
        for time, grid in zip(frames.time, read_grids(connection, frames.id, shape), strict=True):
            means.append(mean_rate(grid))
            wet.append(np.count_nonzero(lit(grid)) >= WET_SHARE * np.count_nonzero(observed))
            yield int(time), grid

    faults = list(judge.faults(untouched()))
    flagged = {one.time: one.reason for one in faults if one.until == NEVER}
    passing = {one.time for one in faults} - set(flagged)
    print(f"{series.name}: {len(flagged)} of {len(frames):,} untouched frames flagged,", end=" ")
    print(f"{dict(Counter(flagged.values()))}; {len(passing)} more only while they were the newest")

    limit, found, baseline = np.quantile(jumps(means), 0.995), Counter(), Counter()
    wet, beside = np.flatnonzero(wet), 0
    inner = wet[(wet >= BEFORE) & (wet < len(frames) - AFTER)]
    inner = inner[frames.time[inner + AFTER] - frames.time[inner - BEFORE] <= 3 * 3600]
    places = rng.permutation(inner)[:trials]
    for at in places:
        some = frames[at - BEFORE : at + AFTER + 1]
        grids, times = list(read_grids(connection, some.id, shape)), some.time.tolist()
        far = wet[abs(frames.time[wet] - frames.time[at]) >= 4 * 3600]
        (other,) = read_grids(connection, [frames.id[rng.choice(far)]], shape)
        for kind, fault in planted(series, grids, other, rng).items():
            changed = grids[:BEFORE] + fault + grids[BEFORE + len(fault) :]
            now = judge.faults(zip(times, changed, strict=True))
            suspect = {one.time for one in now if one.until == NEVER}
            found[kind] += suspect >= set(times[BEFORE : BEFORE + len(fault)])
            beside += len(suspect - set(times[BEFORE : BEFORE + len(fault)]) - set(flagged))
            near = changed[BEFORE - 1 : BEFORE + 2]
            baseline[kind] += jumps([mean_rate(one) for one in near])[0] > limit
    shares = (f"{kind} {found[kind]} ({baseline[kind]})" for kind in found)
    print(f"  found of {len(places)} (baseline): {', '.join(shares)}")
    print(f"  {beside} good frames were flagged beside those faults", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("workspaces", nargs="+")
    parser.add_argument("--days", choices=["even", "odd"], default="odd")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    for folder in options.workspaces:
        with Workspace(folder).read() as connection:
            for series in all_series(connection):
                measure(connection, series, options.days == "odd", options.trials)


if __name__ == "__main__":
    main()
