import numpy as np
import pytest

from curate.gauges.adjustment import Adjustment
from curate.gauges.pairing import Pairs
from db.store.gauges import Readings
from db.support.times import DAY


def fitted(gauge, radar):
    """From daily amounts, which are (days, stations)."""
    gauge, radar = np.array(gauge, float), np.array(radar, float).ravel()
    day, station = np.indices(gauge.shape).reshape(2, -1)
    readings = Readings(station, day * DAY, (day + 1) * DAY, gauge.ravel())
    pairs = Pairs([], readings, radar, radar, np.empty(0), {}, [])
    return Adjustment.fit(pairs, np.ones(len(radar), bool))


def test_a_few_drops_give_no_factor():
    assert fitted([[1.5] * 5], [[0.3] * 5]) is None
    assert fitted([[3] * 5], [[0.6] * 5]).overall == pytest.approx(5)


def test_one_shower_at_a_lone_gauge_does_not_scale_its_day():
    adjustment = fitted([[60], [10], [10], [10], [10]], [[2], [12], [12], [12], [12]])
    assert adjustment.factors == pytest.approx([2] * 5)


def test_the_notes_say_what_the_factors_rest_on_and_where_they_do_not_help():
    adjustment = fitted([[10, 10, 10, 10, 40]], [[10] * 5])
    basis, unread, no_help = adjustment.notes(np.array([-1, 0, DAY - 1, DAY]))
    assert "5 readings of 5 gauges" in basis and "by 1.60" in basis
    assert unread.startswith("2 of 4 frames")
    assert "from 13.42 to 15.00 mm" in no_help
