"""Finding the pixels that are not dry ground, on a map whose ground has too many colours to list.

With `background = ["other"]`, every colour that the profile does not name is taken for dry ground.
That is wrong for a blend of two legend colours, for a colour that the legend lacks, and for a line
that is drawn over the rain. These are told from the ground by where they lie.
"""

import cv2
import numpy as np
from scipy import ndimage

from curate.pictures.colours import CLEAR, Codes
from db.radar.neighbours import near
from db.support.arrays import Bools, Ints

# A colour is judged only if this many of its pixels lie in echo.
FEWEST_PIXELS = 10
# Echo on both sides of a gap narrower than this many pixels counts as one area.
GAP_PIXELS = 5


def find_blends(codes: Codes, echo: Bools, unnamed: Bools) -> Bools:
    """(rows, cols): those of the `unnamed` pixels that may show or cover rain.

    `codes` are one picture's colours, and `echo` its pixels in the legend's colours.
    """
    rain = _closed(echo)
    beside = near(ndimage.binary_fill_holes(rain), 1)
    colours = np.unique(codes[unnamed & beside])
    # Each colour that touches rain gets a number from 1, and all others get 0.
    number_of = np.zeros(CLEAR + 1, np.int32)
    number_of[colours] = np.arange(1, len(colours) + 1)
    numbers = number_of.take(codes) * unnamed

    def count(where: Bools) -> Ints:
        return np.bincount(numbers[where & (numbers > 0)], minlength=len(colours) + 1)

    everywhere, beside_rain, in_gaps = count(unnamed), count(beside), count(rain)
    # A blend is found in and at the edge of rain, and hardly anywhere else.
    is_blend = (beside_rain >= FEWEST_PIXELS) & (2 * beside_rain > everywhere)
    # Rain covers the ground, but a line that is drawn over it shows there as often as elsewhere.
    rain_share = rain.sum() / max(int((echo | unnamed).sum()), 1)
    is_line = (in_gaps >= FEWEST_PIXELS) & (4 * in_gaps > rain_share * everywhere)
    found = is_blend[numbers] | (is_line[numbers] & rain)
    # Blends that are too rare to judge lie between the others.
    return unnamed & _closed(echo | found) & near(found, GAP_PIXELS // 2)


def _closed(pixels: Bools) -> Bools:
    square = np.ones((GAP_PIXELS, GAP_PIXELS), np.uint8)
    return cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_CLOSE, square) > 0
