import numpy as np
import pytest
from sklearn import metrics

from phantomnet.data.folds import NEVER_HELD_OUT, deal_folds
from phantomnet.model.baselines import best_cutoff, rule_features
from phantomnet.model.calibration import Calibration, calibrate, sigmoid
from phantomnet.scores import Scores, reliability, tally
from tests.phantomnet.scenes import speckle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_scores_agree_with_scikit_learn(rng):
    probability = rng.random(500)
    phantom, called = rng.random(500) < probability, probability > 0.6
    scores = Scores.of(tally(phantom, called, rng.integers(7, size=500)))
    matrix = metrics.confusion_matrix(phantom, called)
    assert list(scores.confusion.values()) == matrix.ravel().tolist()
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(phantom, called))
    assert scores.heidke_skill == pytest.approx(metrics.cohen_kappa_score(phantom, called))
    assert scores.rain_called_phantom == pytest.approx(1 - metrics.recall_score(~phantom, ~called))
    assert scores.phantom_called_rain == pytest.approx(1 - metrics.recall_score(phantom, called))
    brier = metrics.brier_score_loss(phantom, probability)
    assert reliability(probability, phantom).brier == pytest.approx(brier)


def test_a_class_without_labels_has_no_error_rate():
    scores = Scores.of(np.array([[0, 0, 1, 3], [0, 0, 0, 4]]))
    assert scores.rain_called_phantom is None and "rain_called_phantom" not in scores.intervals
    assert scores.phantom_called_rain == 1 / 8


def test_intervals_resample_whole_groups():
    one_bad_day = np.array([[50, 0, 0, 50]] * 4 + [[0, 50, 50, 0]])
    assert Scores.of(one_bad_day).intervals["accuracy"] == pytest.approx((0.4, 1))
    assert Scores.of(one_bad_day[:1]).intervals == {}


def test_calibration_error_worked_by_hand():
    found = reliability(np.array([0.25, 0.25, 1.0, 1.0]), np.array([False, True, True, True]))
    assert found.error == pytest.approx(0.125)
    assert [(part["count"], part["phantom_share"]) for part in found.bins] == [(2, 0.5), (2, 1)]


def test_calibration_finds_the_true_odds(rng):
    scores = rng.normal(0, 5, 20_000)
    found = calibrate(scores, rng.random(20_000) < sigmoid(0.4 * scores + 1))
    assert found == pytest.approx((0.4, 1), abs=0.06)


def test_calibration_never_turns_the_network_upside_down(rng):
    scores = rng.normal(0, 3, 200)
    assert calibrate(scores, scores < 0).slope > 0


def test_calibration_never_makes_the_model_quicker_to_erase_rain():
    for offset in (-2, 0, 2):
        calibration = Calibration(0.5, offset)
        assert calibration.probability(np.log([1.99]))[0] < calibration.threshold
        assert calibration.threshold >= 0.5


def test_a_day_is_never_split_and_each_fold_has_both_classes(rng):
    days = rng.integers(40, size=2000)
    phantom = days % 4 > 0
    folds = deal_folds(days, phantom, rng=rng)
    assert all(len(set(folds[days == day])) == 1 for day in range(40))
    assert all(set(phantom[folds == fold]) == {False, True} for fold in range(5))


def test_the_only_day_with_rain_is_not_held_out(rng):
    days = np.repeat([0, 1, 2], 10)
    folds = deal_folds(days, days > 0, rng=rng)
    assert set(folds[days == 0]) == {NEVER_HELD_OUT} and set(folds[days > 0]) == {0, 1}


def test_rule_features_worked_by_hand():
    levels = speckle(0)
    levels[81, 81] = levels[85, 85] = 3
    levels[70] = 255
    found = rule_features(levels, np.array([80 * 161 + 80, 85 * 161 + 85]))
    assert found == pytest.approx(np.array([[3 / 420, 2], [3 / 441, 1]]))


def test_the_best_cutoff_makes_the_fewest_errors():
    phantom = np.array([True, False, True, True, False, False])
    assert best_cutoff(np.array([1.0, 2, 3, 3, 7, 9]), phantom) == 7
