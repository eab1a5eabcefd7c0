import numpy as np
import pytest

from db.radar.levels import HIDDEN, rate_table
from db.radar.rate_scale import RATES, THRESHOLDS_MM_H, levels_of_rates


def stored(rates):
    return rate_table(RATES)[levels_of_rates(np.asarray(rates, float))]


def test_every_rate_is_kept_within_three_percent_and_on_its_side_of_each_threshold():
    beside = np.outer(THRESHOLDS_MM_H, [0.9999, 1, 1.0001]).ravel()
    rates = np.append(np.geomspace(0.1, 300, 100_000), beside)
    kept = stored(rates)
    assert np.abs(kept / rates - 1).max() < 0.03
    for threshold in THRESHOLDS_MM_H:
        assert np.array_equal(np.sign(kept - np.float32(threshold)), np.sign(rates - threshold))


@pytest.mark.parametrize("step", [0.01, 0.04, 0.06, 0.1, 0.12, 0.3, 0.6, 1.2])
@pytest.mark.parametrize("mean", [0.1, 1, 10])
def test_sums_of_rates_that_come_in_steps_are_kept_within_one_percent(step, mean):
    rates = np.ceil(np.random.default_rng(0).exponential(mean, 10_000) / step) * step
    assert stored(rates).sum() == pytest.approx(rates.sum(), rel=0.01)


def test_dry_unobserved_and_the_weakest_echo_stay_apart():
    rates = np.array([0, -0.001, 0.0006, 1e5, np.nan, -3, 1e20])
    assert levels_of_rates(rates).tolist() == [0, 0, 1, len(RATES), HIDDEN, HIDDEN, HIDDEN]
    assert stored([np.float32(0.01) * np.float32(10)]) == np.float32(0.1)
