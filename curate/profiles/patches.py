"""A picture as patches of one colour."""

from typing import NamedTuple

import cv2
import numpy as np

from curate.pictures.colours import Codes
from db.support.arrays import Ints


class Patches(NamedTuple):
    """Parallel arrays: each patch's bounding box, its number of pixels and its colour code."""

    top: Ints
    left: Ints
    height: Ints
    width: Ints
    area: Ints
    code: Ints

    def turned(self) -> "Patches":
        """The patches of the same picture with its rows and columns exchanged."""
        return Patches(self.left, self.top, self.width, self.height, self.area, self.code)


def find_patches(codes: Codes) -> Patches:
    """Every patch of one colour. Pixels join across their sides, and not at their corners."""
    # At twice the size, the places between pixels say whether two neighbours are alike.
    joined = np.zeros((2 * codes.shape[0] - 1, 2 * codes.shape[1] - 1), np.uint8)
    joined[::2, ::2] = 1
    joined[1::2, ::2] = codes[1:] == codes[:-1]
    joined[::2, 1::2] = codes[:, 1:] == codes[:, :-1]
    count, doubled, boxes, _ = cv2.connectedComponentsWithStats(joined, connectivity=4)
    numbers = doubled[::2, ::2].astype(np.intp).ravel()
    code = np.zeros(count, np.int64)
    code[numbers] = codes.ravel()
    left, top, width, height = (boxes[1:, :4].T.astype(np.int64) + 1) // 2
    return Patches(top, left, height, width, np.bincount(numbers, minlength=count)[1:], code[1:])
