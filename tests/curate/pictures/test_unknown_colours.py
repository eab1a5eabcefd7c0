import numpy as np

from curate.pictures.colours import colour_code
from curate.pictures.unknown_colours import UnknownColour, unknown_in
from curate.profiles import load_profile

ARSO = load_profile("arso")


def picture(*patches):
    """White, with squares given as (col, size, colour)."""
    codes = np.full(ARSO.picture.shape, 0xFFFFFF, np.uint32)
    for col, size, colour in patches:
        codes[100 : 100 + size, col : col + size] = colour_code(colour)
    return codes


def test_a_colour_that_moves_is_named_with_its_nearest_and_an_overlay_is_not():
    pictures = [picture((50, 9, "303030"), (100 + 20 * n, 4 + n, "e01010")) for n in range(3)]
    assert unknown_in(ARSO, pictures) == [UnknownColour("e01010", 36, "d30000")]


def test_an_overlay_that_echo_covers_and_the_colour_of_no_data_are_not_unknown():
    pictures = [picture((50, 9, "303030"), (100, 9, "d7d7d7")), *[picture((50, 9, "085afe"))] * 2]
    assert unknown_in(ARSO, pictures) == []


def test_in_one_picture_only_a_near_miss_is_unknown():
    pictures = [picture((50, 9, "303030"), (100, 5, "0859fe"))]
    assert unknown_in(ARSO, pictures) == [UnknownColour("0859fe", 25, "085afe")]
