import numpy as np
import pytest
import scores
import xarray as xr

from rainsectors.verify import baselines
from rainsectors.verify.scores import ForecastCounts, by_output, count


def test_scores_agree_with_the_scores_library():
    random = np.random.default_rng(0)
    p = random.random((3000, 2)) ** 3
    y = (random.random(p.shape) < 0.8 * p + 0.03).astype(float)
    day = random.integers(12, size=len(p))
    ours, usual = (count(one, y, day=day).total() for one in (p, np.full(p.shape, 0.2)))
    for output in range(2):
        said, happened = xr.DataArray(p[:, output]), xr.DataArray(y[:, output])
        brier = float(scores.probability.brier_score(said, happened))
        reference = float(scores.probability.brier_score(0 * said + 0.2, happened))
        table = scores.categorical.BinaryContingencyManager((said >= 0.5) * 1.0, happened)
        assert ours.brier()[0, output] == pytest.approx(brier)
        assert ours.skill(usual)[0, output] == pytest.approx(1 - brier / reference)
        assert ours.csi()[0, output] == pytest.approx(float(table.critical_success_index()))
        assert ours.accuracy()[0, output] == pytest.approx(float(table.accuracy()))
        _, warned, false = ours.changes(starting=True)
        assert warned[0, output] == pytest.approx(float(table.probability_of_detection()))
        assert false[0, output] == pytest.approx(float(table.false_alarm_ratio()))


def test_reliability_by_hand():
    p, y = np.array([[0.1, 0.1, 0.1, 0.1, 0.9]]).T, np.array([[0, 0, 1, 1, 1]]).T
    found = count(p, y, day=np.zeros(5)).reliability()
    assert found.item() == pytest.approx((4 * 0.4**2 + 0.1**2) / 5)


def test_starts_and_stops_by_hand():
    dry_now = [(0, 0.9, 1), (0, 0.2, 1), (0, 0.1, 1), (0, 0.7, 0), (0, 0.1, 0)]
    wet_now = [(1, 0.3, 0), (1, 0.8, 0), (1, 0.4, 1), (1, 0.2, 1), (1, 0.9, 1)]
    now, p, y = np.array(dry_now + wet_now).T[..., None]
    counts = count(p, y, day=np.zeros(10), now=now)
    assert np.ravel(counts.changes(starting=True)) == pytest.approx([3, 1 / 3, 1 / 2])
    assert np.ravel(counts.changes(starting=False)) == pytest.approx([2, 1 / 2, 2 / 3])


def test_a_weight_counts_as_so_many_windows():
    p, y = np.array([[0.1], [0.8]]), np.array([[0], [0]])
    weighted = count(p, y, day=np.zeros(2), weight=np.array([3.0, 1.0]))
    repeated = count(p[[0, 0, 0, 1]], y[[0, 0, 0, 1]], day=np.zeros(4))
    for score in (ForecastCounts.brier, ForecastCounts.accuracy, ForecastCounts.reliability):
        assert score(weighted) == pytest.approx(score(repeated))


def test_an_unknown_hour_counts_for_nothing():
    p, y = np.array([[0.1, 0.9], [0.8, 0.3]]), np.array([[0, np.nan], [1, 0]])
    assert count(p, y, day=np.zeros(2)).brier().ravel() == pytest.approx([0.025, 0.09])
    assert baselines.climatology(y, np.array([1, 3]), 1).ravel() == pytest.approx([0.75, 0])


def test_intervals_come_from_days_not_windows():
    """Twenty days, half of them all right and half all wrong, however many windows each has."""
    for windows in (1, 200):
        day = np.repeat(np.arange(20), windows)
        counts = count(np.zeros((len(day), 1)), day[:, None] % 2, day=day)
        (found,) = by_output(ForecastCounts.accuracy, counts)
        assert (found.low, found.value, found.high) == pytest.approx((0.3, 0.5, 0.7), abs=0.051)


def test_nothing_to_count_or_one_day_gives_none():
    counts = count(np.zeros((4, 1)), np.zeros((4, 1)), day=np.zeros(4))
    assert by_output(ForecastCounts.csi, counts)[0].value is None
    (accuracy,) = by_output(ForecastCounts.accuracy, counts)
    assert (accuracy.value, accuracy.low) == (1, None)


def test_calibrated_persistence_is_how_often_it_went_on_raining():
    now, y = np.array([[0, 0, 0, 0, 1, 1]]).T, np.array([[0, 0, 0, 1, 1, 0]]).T
    found = baselines.calibrated(now, y, np.ones(6), np.array([[1], [0]]))
    assert found.ravel() == pytest.approx([0.5, 0.25])
