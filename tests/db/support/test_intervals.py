import numpy as np
import pytest
from scipy import stats

from db.support.intervals import Estimate, estimates, group_sums, interval, resampled
from db.support.scores import ratio


def mean(totals):
    return ratio(totals[:, 0], totals[:, 1])


def estimated_mean(sums):
    (found,) = estimates(mean(sums.sum(axis=0, keepdims=True)), mean(resampled(sums))[:, None])
    return found


def test_the_interval_of_a_mean_agrees_with_scipy():
    values = np.random.default_rng(1).normal(5, 2, 200)
    ours = estimated_mean(np.column_stack([values, np.ones(200)]))
    theirs = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    assert (ours.value, ours.low, ours.high) == pytest.approx((values.mean(), *theirs), abs=0.03)


def test_samples_of_a_group_go_in_or_stay_out_together():
    sums = group_sums(np.array([[1, 1], [0, 1], [1, 1], [0, 1]]), np.array(["b", "a", "b", "a"]))
    assert sums.tolist() == [[0, 2], [2, 2]]
    assert set(mean(resampled(sums))) == {0, 0.5, 1}


def test_arrays_with_as_many_groups_get_the_same_draws():
    sums = np.arange(7.0)
    assert interval(resampled(sums + 1) - resampled(sums)) == (7, 7)


def test_one_group_gives_no_interval_and_none_gives_no_score():
    assert estimated_mean(np.array([[1, 4]])) == Estimate(0.25, None, None)
    assert estimated_mean(np.zeros((0, 2))) == Estimate(None, None, None)
