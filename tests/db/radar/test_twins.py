import numpy as np
from scipy import ndimage

from db.radar.levels import HIDDEN
from db.radar.twins import twin_answers
from tests.pictures import grid

SHOWER = ((260, 260, 60, 1), (275, 275, 30, 3))


def test_the_rule_worked_by_hand():
    raw, twin = grid((100, 100, 40, 1)), grid((100, 100, 10, 1))
    raw[104, 102] = twin[104, 103] = twin[104, 130] = HIDDEN
    phantom, rain = twin_answers(raw, twin)
    # Rain needs 4 of 5 columns filled; phantom starts 8 pixels past the twin's last echo.
    assert np.flatnonzero(rain[104]).tolist() == [101, 104, 105, 106, 107, 108]
    assert np.flatnonzero(phantom[104]).tolist() == [*range(117, 130), *range(131, 140)]


def test_the_rule_agrees_with_scipy_at_half_a_kilometre():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 200, 200)), (0, 6, 6))
    raw, twin = (noise > [[[-0.02]], [[0.07]]]).astype(np.uint8)
    phantom, rain = twin_answers(raw, twin, km_per_pixel=0.5)
    inner = np.s_[14:-14, 14:-14]
    share = np.minimum(*(ndimage.uniform_filter(one * 1.0, 9) for one in (raw, twin)))
    assert (phantom == (raw > ndimage.maximum_filter(twin, 29)))[inner].all() and phantom.any()
    assert (rain == ((raw > 0) & (share > 0.6)))[inner].all() and rain.any()


def test_a_twin_that_hides_much_or_lacks_a_whole_storm_proves_nothing():
    twin = grid((90, 90, 30, HIDDEN))
    twin[105, 105] = 0
    assert not twin_answers(grid((105, 105, 1, 1)), twin)[0].any()
    assert twin_answers(grid(*SHOWER), grid()) is None
    assert twin_answers(grid((105, 105, 4, 6)), grid())[0].sum() == 16
