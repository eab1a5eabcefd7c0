"""What lies in the square around each pixel. A square of reach r has 2r + 1 pixels a side."""

import cv2
import numpy as np

from db.support.arrays import Array, Bools


def count_around(plane: Array, reach: int) -> Array:
    """The sum over the square around each pixel, of a plane of booleans or bytes."""
    size, pixels = (2 * reach + 1,) * 2, plane.view(np.uint8)
    return cv2.boxFilter(pixels, cv2.CV_32S, size, normalize=False, borderType=cv2.BORDER_CONSTANT)


def near(plane: Bools, reach: int) -> Bools:
    """The pixels that have a set one in the square around them."""
    return cv2.dilate(plane.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)
