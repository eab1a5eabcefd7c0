"""Telling echo that is part of the picture, such as lettering in a legend colour, from weather."""

from collections.abc import Sequence

import numpy as np

from db.radar.levels import HIDDEN, Levels, lit
from db.support.arrays import Bools
from db.support.times import DAY

# No rain keeps its level through this many frames that span half a day or more.
LONG_SAMPLE_FRAMES, LONG_SAMPLE_SECONDS = 12, DAY // 2
# Steady echo of fewer pixels than these is taken for ground clutter, and left to the phantom model.
FEWEST_PIXELS, FEWEST_IN_A_LETTER = 50, 8
THICKEST_STROKE = 4
# A shape stands out if at most these shares of the pixels around it are within one level of its
# own, or have its very level.
MOST_ALIKE_BESIDE, MOST_SAME_BESIDE = 0.1, 0.4
# In a single picture, weather up to this level may look like lettering.
SPECKLE_LEVELS = 3


def fixed_echo(grids: Sequence[Levels], *, span_seconds: float) -> Bools:
    """(rows, cols): echo that is part of the picture, such as town names in a legend colour.

    `grids` are up to some dozens of one series' frames, spread over `span_seconds`. Over half a day
    of changing weather, it is whatever keeps its level in every frame. Steady rain can do so for a
    shorter time, so there only thin shapes count that stand out from what is beside them.
    """
    usual = grids[0]
    steady, fixed = lit(usual), np.zeros(usual.shape, bool)
    for levels in grids:
        steady &= levels == usual
    if np.count_nonzero(steady) < FEWEST_PIXELS:
        return fixed
    # A picture that repeats, as in a stuck feed, counts only once.
    seen = np.logical_and.reduce([levels != HIDDEN for levels in grids])
    stack = np.stack(
        list({echo.tobytes(): echo for echo in (one * seen for one in grids)}.values())
    )
    weather_changes = np.count_nonzero(stack.any(axis=0)) >= 2 * np.count_nonzero(steady)
    if len(stack) >= LONG_SAMPLE_FRAMES and span_seconds >= LONG_SAMPLE_SECONDS and weather_changes:
        return steady
    for level in np.flatnonzero(np.bincount(usual[steady]) >= FEWEST_PIXELS).tolist():
        if len(stack) > 1 or level > SPECKLE_LEVELS:
            fixed |= _lettering(steady & (usual == level), level, stack)
    return fixed


def _lettering(steady: Bools, level: int, stack: Levels) -> Bools:
    """The thin shapes among one level's `steady` pixels that stand out, if there are many.

    Rain that keeps its level is the core of a larger area, so echo of about its level is beside it.
    """
    import cv2

    def square(side: int) -> Levels:
        return np.ones((side, side), np.uint8)

    count, numbers = cv2.connectedComponents(steady.view(np.uint8))
    shapes = numbers.astype(np.intp)
    sizes = np.bincount(shapes.ravel())
    cores = shapes[cv2.erode(steady.view(np.uint8), square(THICKEST_STROKE + 1)) > 0]
    thin = np.bincount(cores, minlength=count) < 0.1 * sizes
    nearest = cv2.dilate(numbers.astype(np.float32), square(3))
    beside = (nearest > 0) & ~steady
    around, owner = stack[:, beside], nearest[beside].astype(np.intp)
    alike = (around >= max(level - 1, 1)) & (around <= min(level + 1, HIDDEN - 1))
    counts = np.array([np.bincount(owner, frame, count) for frame in alike])
    # The more frames a shape has kept its level through, the fewer it has to stand out in.
    alone = counts <= MOST_ALIKE_BESIDE * np.bincount(owner, minlength=count)
    stands_out = alone.sum(axis=0) >= max(len(stack) * (1 - len(stack) / LONG_SAMPLE_FRAMES), 1)
    lone = thin & stands_out
    lone[0] = False
    letters: Bools = (lone & (sizes >= FEWEST_IN_A_LETTER))[shapes]
    # With very few frames much echo keeps its level, and some of its specks stand out by chance.
    if np.count_nonzero(letters) < max(FEWEST_PIXELS, 0.9 * steady.sum() / len(stack) ** 2):
        return np.zeros_like(steady)
    # If nearly all steady pixels of this colour are letters, the rest are drawn with them.
    if np.count_nonzero(letters) >= 0.9 * steady.sum():
        return steady
    # Once lettering has been found, a shape inside rain needs less evidence to count as a letter.
    if len(stack) >= LONG_SAMPLE_FRAMES // 2:
        same = np.bincount(owner, (around == level).mean(axis=0), count)
        lone |= thin & (same < MOST_SAME_BESIDE * np.bincount(owner, minlength=count))
        letters = (lone & (sizes >= FEWEST_IN_A_LETTER))[shapes]
    # The dot of an i is too small to count by itself, but lies near a letter.
    near = cv2.dilate(letters.view(np.uint8), square(2 * THICKEST_STROKE + 1)) > 0
    dots: Bools = lone[shapes] & near
    return letters | dots
