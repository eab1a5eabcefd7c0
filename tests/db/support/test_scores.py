import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from db.support import scores


def test_a_small_case_worked_by_hand():
    (sums,) = scores.bin_sums(np.array([0.2, 0.2, 1.0, 0.9]), np.array([0, 1, 1, 1]))
    assert scores.brier(sums) == pytest.approx((0.04 + 0.64 + 0.01) / 4)
    assert scores.reliability(sums) == pytest.approx((2 * 0.3**2 + 2 * 0.05**2) / 4)
    assert scores.calibration_error(sums) == pytest.approx((2 * 0.3 + 2 * 0.05) / 4)
    assert scores.reliability_curve(sums) == {2: (2, 0.2, 0.5), 9: (2, 0.95, 1)}


def test_weighted_brier_scores_by_group_agree_with_scikit_learn():
    p, luck, weight = np.random.default_rng(0).random((3, 300))
    y, group = luck < p, np.arange(300) % 3
    theirs = [brier_score_loss(y[g::3], p[g::3], sample_weight=weight[g::3]) for g in range(3)]
    assert scores.brier(scores.bin_sums(p, y, weight=weight, group=group)) == pytest.approx(theirs)


def test_nothing_to_count_is_null_in_json():
    assert scores.plain(scores.brier(scores.bin_sums(np.zeros(0), np.zeros(0)))) == [None]
    assert scores.plain(scores.ratio(1, 0)) is None
