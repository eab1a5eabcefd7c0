import numpy as np
import pytest

from db.radar.cadence import cadences, long_gaps, missing_times


def missing(minutes):
    times = 60 * np.array(minutes, np.int64)
    return (missing_times(times, cadences(times, usual_minutes=(10, 6))) // 60).tolist()


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        ([], []),
        ([0], []),
        ([0, 12], [6]),
        ([0, 10, 40], [20, 30]),
        ([0, 6, 18, 30, 42], [12, 24, 36]),
        ([0, 5, 10, 15, 25, 30], [20]),
        ([0, 15, 30, 45, 75], [60]),
        ([0, 10, 20, 23, 30, 40], []),
    ],
)
def test_missing_frames_by_hand(minutes, expected):
    assert missing(minutes) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_change_of_cadence_adds_no_missing_frame(seed):
    due = np.r_[0:3000:10, 3000:6000:6]
    lost = np.random.default_rng(seed).choice(np.r_[due[1:295], due[305:-1]], 80, replace=False)
    assert missing(np.setdiff1d(due, lost)) == sorted(lost)


def test_a_gap_of_over_a_week_is_listed_apart():
    minutes = [0, 10, 20, 20_000, 20_020]
    assert missing(minutes) == [20_010]
    assert long_gaps(60 * np.array(minutes)) == [(1200, 1_200_000)]
