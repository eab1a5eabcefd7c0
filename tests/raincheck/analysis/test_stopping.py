"""The rules for stopping early, on made-up results of single samples."""

import numpy as np
import pytest

from db.support import intervals
from raincheck.analysis import ranking
from raincheck.analysis.attribution import affordable, rank_until_settled
from raincheck.analysis.sensitivity import sweep_until_settled


def days(rng, count):
    return np.datetime64("2021-01-01", "s") + 86400 * rng.integers(0, 50, count)


def swept(slopes, *, most_sweeps):
    """The curves of features whose slope differs by about 1 between samples; and the sweeps."""
    rng, taken = np.random.default_rng(0), []
    rows = 5 + (slopes + rng.normal(size=(1000, len(slopes))))[..., None] * np.linspace(0, 1, 3)
    rows -= rows.mean(0) - (5 + np.outer(slopes, np.linspace(0, 1, 3)))

    def sweep(positions, features):
        taken.extend((position, feature) for position in positions for feature in features)
        return rows[np.ix_(positions, features)]

    options = {"features": len(slopes), "usual_rain": 5, "most_sweeps": most_sweeps}
    return sweep_until_settled(sweep, days(rng, 1000), **options), taken


def test_only_curves_in_doubt_get_more_samples():
    (rising, falling, borderline), taken = swept([9, -0.9, 0.5], most_sweeps=10**6)
    assert (rising.shape, falling.shape, borderline.settled) == ("rising", "falling", False)
    assert 16 == rising.samples < falling.samples < borderline.samples == 1000
    assert len(taken) == len(set(taken))


def test_sweeps_keep_to_their_limit():
    curves, taken = swept([9, 0.5, 0.5], most_sweeps=116)
    assert ([curve.samples for curve in curves], len(taken)) == ([16, 50, 50], 116)


def test_only_large_samples_get_fewer_steps():
    assert affordable((144, 144, 4)) == (None, 200)
    assert affordable((256, 256, 56)) == (16, 128)


@pytest.mark.parametrize("effect", [0, 0.5])
def test_intervals_cover_the_truth_whenever_a_run_stops(effect, monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 400)
    rng, covered, stopped = np.random.default_rng(0), [], []
    for _ in range(150):
        times = days(rng, 200)
        weather = 0.5 * rng.normal(size=50)[times.astype("datetime64[D]").astype(int) % 50]
        tallies = np.ones((200, 1, 4, 1)) * (np.arange(4) == 0)[:, None, None]
        tallies[:, 0, ranking.ERROR, 0] = effect + weather + rng.normal(size=200)
        found = rank_until_settled(lambda at, t=tallies: list(t[at]), times, ["a"], first=16)
        low, high = found["features"][0]["error_interval"]
        covered.append(low <= effect <= high)
        stopped.append(found["samples"] < 200)
    assert np.mean(covered) > 0.9
    assert np.mean(stopped) > 0.5 if effect else np.mean(stopped) < 0.02
