"""Level grids.

A grid is uint8 (rows, cols) and covers the whole picture: 0 is dry, 1 and up are the profile's
levels, and HIDDEN is a pixel that shows no weather, such as an overlay or the legend.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HIDDEN = 255

Levels = NDArray[np.uint8]


def lit(levels: Levels) -> NDArray[np.bool_]:
    """The pixels that show echo."""
    return levels - np.uint8(1) < HIDDEN - 1


def rate_table(rates: Sequence[float]) -> NDArray[np.float32]:
    """(256,): the lowest rate of each level, to index with a grid. Dry is 0 and hidden is NaN."""
    table = np.full(256, np.nan, "<f4")
    table[: len(rates) + 1] = 0, *rates
    return table


def rate_text(rate: float) -> str:
    """A rate for a legend, never with an exponent.

    A round rate such as 12.5 is shown as it is. One that was converted from dBZ gets two digits.
    """
    digits = 3 if float(f"{rate:.3g}") == rate else 2
    return np.format_float_positional(rate, digits, fractional=False, trim="-")


def highest_level(pixels: bytes) -> int:
    """The highest visible level among `pixels`; 0 if there is no echo."""
    return max(pixels.replace(b"\xff", b""), default=0)
