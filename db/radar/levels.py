"""Level grids.

A grid is uint8 (rows, cols) and covers the whole picture: 0 is dry, 1 and up are the profile's
levels, and HIDDEN is a pixel that shows no weather, such as an overlay or the legend.
"""

import numpy as np
from numpy.typing import NDArray

HIDDEN = 255

Levels = NDArray[np.uint8]


def highest_level(pixels: bytes) -> int:
    """The highest visible level among `pixels`; 0 if there is no echo."""
    return max(pixels.replace(b"\xff", b""), default=0)
