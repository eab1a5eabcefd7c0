import numpy as np
import pytest

from curate.profiles import load_profile
from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.radar.series import Series
from db.store.masks import Mask
from rainsectors.features import boards, motion
from rainsectors.features.recipes import RECIPES
from rainsectors.features.source import FrameSource
from rainsectors.features.views import make_view
from rainsectors.model import pooling

TARGET = Place(200, 300, 2)
EVERY_TEN = [0, 10, 20, 30, 40, 50]


def shower(row, col, *, radius=14, peak=8, pixels_a_km=1):
    rows, cols = np.indices((400 * pixels_a_km, 400 * pixels_a_km)) / pixels_a_km
    return np.ceil(peak * (1 - np.hypot(rows - row, cols - col) / radius)).clip(0).astype(np.uint8)


def features(
    frame_at, *, minutes=EVERY_TEN, places=(TARGET,), km_per_pixel=1.0, rates=(), recipe="nowcast"
):
    """(places, frames, boards, sectors, channels), issued at minute 50."""
    upwind = make_upwind(frame_at(0).shape, km_per_pixel=km_per_pixel, rates=rates, recipe=recipe)
    request = 50 * 60, [60 * minute for minute in minutes], places
    (found,) = upwind.windows(lambda time: frame_at(time / 60), [request])
    return found.reshape(len(places), 6, *boards.SHAPE)


def make_upwind(shape, *, km_per_pixel=1.0, recipe="nowcast", rates=()):
    scale = {"top_level": 14, "heavy_level": 3, "rates": rates}
    return RECIPES[recipe].upwind(shape, km_per_pixel=km_per_pixel, **scale)


def sector(name):
    return boards.SECTOR_NAMES.index(name)


def due_in(hours, *, km_h=(0, 48), **shape):
    """A shower that is over the target so many hours after minute 50."""
    south, east = km_h

    def frame_at(minute):
        early = hours - (minute - 50) / 60
        return shower(201 - south * early, 301 - east * early, **shape)

    return frame_at


def test_cells_hold_shares_of_all_their_pixels():
    levels = np.array([[0, 2, 7, 7], [HIDDEN, 14, 7, 7]], np.uint8)
    cells = motion.to_cells(levels, pixels=2, top_level=14, heavy_level=3) / 255
    assert cells[0, 0] == pytest.approx([2 / 4, 1 / 4, 16 / 14 / 4, 3 / 4], abs=0.004)
    assert cells[0, 1] == pytest.approx([1, 1, 0.5, 1], abs=0.004)


@pytest.mark.parametrize(
    ("hour", "km_h"), [(1, (0, 48)), (3, (30, 40)), (5, (-30, 10)), (2, (0, 110))]
)
def test_a_shower_lies_on_the_board_of_the_hour_it_arrives_in(hour, km_h):
    rain = features(due_in(hour - 0.42, km_h=km_h))[0, -1, 1:, sector("peak"), 0]
    assert rain[hour - 1] > 240
    assert np.delete(rain, hour - 1).max() < 128


@pytest.mark.parametrize(
    "minutes",
    [
        EVERY_TEN,
        [-4, 8, 20, 26, 38, 44],
        [0, 0, 15, 30, 30, 45],
        [40] * 5 + [50],
        [10] * 4 + [40] * 2,
    ],
)
def test_rain_that_only_drifts_looks_the_same_in_every_frame(minutes):
    found = features(due_in(1.58), minutes=minutes)[0, :, 2, sector("within 4 km"), 0]
    assert found.min() > 200
    assert np.ptp(found) <= 2


def test_pixel_size_does_not_change_the_features():
    coarse = features(due_in(1.58)).astype(int)
    fine = features(due_in(1.58, pixels_a_km=2), places=[Place(400, 600, 4)], km_per_pixel=0.5)
    assert np.abs(coarse - fine)[..., 1:6, :].max() <= 4


def test_the_same_rain_has_the_same_features_on_any_scale():
    """It is 8 to 12 mm/h, and level 3 of one scale but level 5 of the other."""
    rain = due_in(1.58, peak=1)
    few = features(lambda minute: 3 * rain(minute), rates=[0.1, 1, 8, 12])
    many = features(lambda minute: 5 * rain(minute), rates=[0.1, 1, 2, 4, 8, 12, 16, 50])
    assert few[..., 2].max() > 200
    assert (few == many).all()


def test_wedges_turn_with_the_wind():
    """Facing upwind, which is west here, north is on the right."""
    north = features(lambda minute: shower(171, 277 + 0.8 * (minute - 50)))[0, -1, 1, :, 0]
    assert north[sector("right")] > 150
    assert north[sector("left")] < 5


def test_the_lines_of_an_overlay_neither_stop_the_rain_nor_dry_it():
    def with_lines(minute):
        levels = due_in(1.58)(minute)
        levels[::9], levels[:, ::9] = HIDDEN, HIDDEN
        return levels

    clear, lined = (
        features(one)[0, -1, 2, sector("within 8 km")] for one in (due_in(1.58), with_lines)
    )
    assert abs(int(clear[0]) - int(lined[0])) <= 4
    assert lined[3] / clear[3] == pytest.approx((8 / 9) ** 2, abs=0.03)


def test_air_from_off_the_map_is_unseen_not_dry():
    found = features(due_in(0.5, km_h=(0, 90)))[0, -1, :, sector("within 8 km"), 3]
    assert found[1] == 255
    assert found[5] == 0


def test_a_dry_or_wholly_hidden_picture_has_no_rain():
    for level in (0, HIDDEN):
        assert not features(lambda _, level=level: np.full((400, 400), level, np.uint8))[
            ..., :3
        ].any()


def test_a_place_has_the_same_features_in_any_company():
    others = [Place(row, col, 2) for row in range(20, 400, 60) for col in range(20, 400, 60)]
    together = features(due_in(2, km_h=(20, 30)), places=[*others, TARGET])
    assert (together[-1] == features(due_in(2, km_h=(20, 30)))[0]).all()


def test_rain_in_the_last_row_and_column_of_the_map_is_seen():
    profile = load_profile("arso")
    series = Series(0, next(iter(profile.sites)), next(iter(profile.products)), profile)
    area, mask = series.picture.area, Mask(0, series.picture.unobserved())
    corner, levels = (area.rows[1], area.cols[1]), np.zeros(series.picture.shape, np.uint8)
    levels[corner[0], :] = levels[:, corner[1]] = 5
    places = [Place(*corner, 1)]
    view = make_view("nowcast", FrameSource(series, mask, clean=False), places)
    (x,) = view.windows(lambda _: mask.apply(levels), [(3000, range(0, 3001, 600), places)])
    assert x[0, -1].reshape(boards.SHAPE)[0, sector("peak"), 0] > 128


def test_a_window_has_the_same_features_alone_and_among_others():
    frame_at, upwind = due_in(2, km_h=(20, 30)), make_upwind((400, 400))
    places = [TARGET, Place(150, 220, 2), Place(180, 260, 2)]
    requests = [
        (600 * last, range(600 * (last - 5), 600 * last + 1, 600), places[: 1 + last % 3])
        for last in [*range(12), 20]
    ]

    def windows(some):
        return list(upwind.windows(lambda time: frame_at(time / 60), some))

    for request, found in zip(requests, windows(requests), strict=True):
        assert np.array_equal(found, windows([request])[0])
        assert found[..., 0::4].any()


def test_a_released_nowcaster_gets_the_features_that_it_was_trained_on():
    """The rain channel of the boards of hours 1 to 3, as release 0.1.0 gave it."""
    released = [
        [0, 2, 39, 83, 88, 59, 169, 34, 3, 34, 0, 0, 9, 18],
        [231, 227, 215, 178, 122, 65, 131, 107, 136, 109, 255, 61, 114, 18],
        [0, 0, 28, 76, 84, 56, 2, 30, 167, 30, 0, 0, 0, 18],
    ]
    found = features(due_in(1.58, km_h=(20, 40)), recipe="nowcast-0.1")[0, -1, 1:4, :, 0]
    assert np.abs(found - np.array(released)).max() <= 1


def test_pooling_finds_the_sector_that_the_target_lies_in():
    """42 km due south of the centre is ring 3, between wedges 4 and 5."""
    weights = pooling.pool_weights(42j, blind=[3 * 20 + 4])
    assert weights[0].argmax() == 3 * 20 + 5
    assert weights[0].sum() == pytest.approx(0.5, abs=0.01)
    x = np.zeros((1, 6, 400, 3), np.float32)
    x[0, -1, 3 * 20 + 5] = 1
    rain = pooling.pool(x.reshape(1, 6, -1), weights[None]).reshape(6, -1, 4)[..., 0]
    assert not rain[:-1].any()
    assert rain[-1, 0] > rain[-1, 4] > rain[-1, 6] > 0
