import numpy as np
import pytest
from scipy import ndimage

from db.radar.levels import HIDDEN
from db.support.errors import UserError
from rainsectors.features.recipes import RECIPES, find_recipe
from rainsectors.features.sectors import Dartboard


def dartboard(hidden=None, shape=(480, 580), centre=(239, 240), km=1.0, top=14):
    hidden = np.zeros(shape, bool) if hidden is None else hidden
    return Dartboard(hidden, centre=centre, pixel_km=(km, km), top_level=top)


def features(recipe, levels, board):
    return RECIPES[recipe].apply(levels, board).reshape(400, -1)


@pytest.mark.parametrize(
    ("south", "east", "sector"),
    [(0, 5, 0), (5, 0, 5), (0, -5, 10), (-5, 0, 15), (0, 12, 20), (-1, 239, 399), (0, 240, -1)],
)
def test_wedges_run_clockwise_from_east(south, east, sector):
    assert dartboard().sector[239 + south, 240 + east] == sector


def test_features_of_a_sector_of_four_visible_pixels():
    hidden = np.ones((480, 580), bool)
    hidden[239, 253:258] = False
    levels = np.full((480, 580), 9, np.uint8)
    levels[239, 253:258] = [0, 0, 2, 14, HIDDEN]
    board = dartboard(hidden)

    # Half are wet, with mean 8 and RMS 10; the mean over all is 4.
    assert features("fraction-mean-rms", levels, board)[20].tolist() == [128, 146, 182]
    assert features("mean-max", levels, board)[20].tolist() == [73, 255]
    assert board.blind == [sector for sector in range(400) if sector != 20]
    assert not features("mean-max-interior", levels, board)[board.blind].any()


def test_interior_is_the_middle_of_a_square_and_stops_at_100_km():
    levels = np.zeros((480, 580), np.uint8)
    levels[240:244, 290:294] = levels[240:244, 390:394] = 1
    interior = features("mean-max-interior", levels, dartboard())[:, 2]
    assert {int(s): int(interior[s]) for s in np.flatnonzero(interior)} == {80: round(255 * 4 / 16)}


@pytest.mark.parametrize(
    ("shape", "centre", "km", "top"),
    [((480, 580), (239, 240), 1, 14), ((661, 821), (70, 800), 0.5, 15)],
)
def test_counts_agree_with_scipy_on_random_grids(shape, centre, km, top):
    random = np.random.default_rng(1)
    levels = random.choice([0, 0, *range(1, top + 1), HIDDEN], shape).astype(np.uint8)
    levels[100:140] = 0
    board = dartboard(random.random(shape) < 0.1, shape, centre, km, top)
    seen = np.where(board.hidden, HIDDEN, levels)

    for level in (0, 1, top):
        expected = ndimage.sum_labels(seen == level, board.sector, range(400))
        assert (board.counts(levels)[:, level] == expected).all()
    near = np.hypot(*(np.indices(shape) - np.reshape(centre, (2, 1, 1)))) * km < 100
    inside = ndimage.binary_erosion(seen > 0, np.ones((3, 3)), border_value=1) & (seen != HIDDEN)
    expected = ndimage.sum_labels(inside & near, board.sector, range(400))
    assert (board.interior_counts(levels)[:, 2] == expected).all()


def test_an_unknown_recipe_lists_the_valid_ones():
    with pytest.raises(UserError, match="mean-max-interior"):
        find_recipe("median")


@pytest.mark.parametrize("top", [1, 14, 127, 254])
def test_counts_agree_with_plain_counting_on_any_scale(top):
    values = np.array([*range(top + 1), HIDDEN], np.uint8)
    levels = np.random.default_rng(top).choice(values, (101, 93))
    dartboard = Dartboard(levels == 1, centre=(50, 40), pixel_km=(4, 4), top_level=top)
    inside, expected = dartboard.sector >= 0, np.zeros((400, 256), int)
    np.add.at(expected, (dartboard.sector[inside], levels[inside]), 1)
    assert np.array_equal(dartboard.counts(levels), expected[:, : top + 1])


def test_rings_are_round_on_the_ground_where_pixels_are_not_square():
    board = Dartboard(np.zeros((99, 99), bool), centre=(0, 0), pixel_km=(2, 1), top_level=1)
    # The third ring begins at 24 km: 12 rows to the south, and 24 columns to the east.
    assert (board.sector[[11, 12, 0, 0], [0, 0, 23, 24]] // 20).tolist() == [1, 2, 1, 2]
