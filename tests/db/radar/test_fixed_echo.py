import numpy as np
import pytest
from PIL import Image, ImageDraw

from curate.pictures.decoding import Decoder
from curate.profiles import load_profile
from db.radar.fixed_echo import fixed_echo
from db.support.times import DAY, HOUR
from tests.pictures import grid
from tests.shared import RADAR, needs_data


def lettering():
    image = Image.new("1", (480, 480))
    for corner in ((100, 120), (300, 330), (200, 60)):
        ImageDraw.Draw(image).text(corner, "Moncton", 1)
    return np.array(image)


def passing_showers(count, *fixed):
    return [grid((200, 10 + 15 * number, 60, 2), *fixed) for number in range(count)]


@pytest.mark.parametrize("level", [1, 11])
def test_lettering_in_a_legend_colour_is_found_in_a_few_frames(level):
    grids = [np.where(lettering(), np.uint8(level), levels) for levels in passing_showers(3)]
    assert (fixed_echo(grids, span_seconds=HOUR) == lettering()).all()


def test_a_solid_patch_is_steady_rain_for_hours_but_not_for_days():
    grids = passing_showers(20, (50, 50, 20, 5))
    assert not fixed_echo(grids, span_seconds=3 * HOUR).any()
    assert (fixed_echo(grids, span_seconds=3 * DAY) == grid((50, 50, 20, 1))).all()


def test_a_few_pixels_of_clutter_are_left_to_the_phantom_model():
    assert not fixed_echo(passing_showers(20, (50, 50, 3, 1)), span_seconds=9 * DAY).any()


@needs_data
@pytest.mark.parametrize(
    "pattern", ["maritimes-2024/**/*CASGO_CAPPI*", "canada-2025/CASFT/*CAPPI*"]
)
def test_neither_a_real_flood_nor_a_real_flock_is_hidden(pattern):
    paths, decoder = sorted(RADAR.glob(pattern)), Decoder(load_profile("eccc"))
    grids = [decoder.decode(path.read_bytes()).levels for path in paths[len(paths) // 3 :][:8]]
    for some in (grids[:2], grids[:3], grids, [grids[-1]] * 20):
        assert not fixed_echo(some, span_seconds=DAY).any()
