"""Where influence comes from, how far it reaches, and how wide a model's weak border is.

A segment is a square of SEGMENT x SEGMENT output pixels, whose rain is explained as a whole.
"""

from typing import Any

import numpy as np

from db.support.scores import plain, ratio

SEGMENT = 16
COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
SIDES = ("north", "east", "south", "west")
#: A line of pixels is weak if its skill is under this share of the interior's.
WEAK = 0.9


def wettest_segment(rain: np.ndarray) -> tuple[int, int]:
    """The segment with most rain. Those near the border are passed over, if there are others."""
    totals = by_segment(rain).sum((1, 3))
    top, left = (count // 4 or int(count > 2) for count in totals.shape)
    inner = totals[top : totals.shape[0] - top, left : totals.shape[1] - left]
    row, col = np.unravel_index(inner.argmax(), inner.shape)
    return int(row) + top, int(col) + left


def by_segment(pixels: np.ndarray) -> np.ndarray:
    """(rows, cols, ...) as (segment row, SEGMENT, segment column, SEGMENT, ...)."""
    return pixels.reshape(-1, SEGMENT, pixels.shape[1] // SEGMENT, SEGMENT, *pixels.shape[2:])


def region_of(shape: tuple[int, ...], top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """The pixels of the segments from (top, left) to (bottom, right), both included."""
    rows, cols = np.indices(shape[:2]) // SEGMENT
    return (rows >= top) & (rows <= bottom) & (cols >= left) & (cols <= right)


def centred(influence: np.ndarray, segment: tuple[int, int]) -> np.ndarray:
    """A map of the tile, on a larger one that has this segment in its middle."""
    spare = [size - SEGMENT for size in influence.shape]
    before = [room - SEGMENT * index for room, index in zip(spare, segment, strict=True)]
    return np.pad(influence, [(b, room - b) for b, room in zip(before, spare, strict=True)])


def reach(influence: np.ndarray) -> dict[str, Any] | None:
    """Sum up a centred map of unsigned attribution; distances are in pixels.

    The direction is that of its centre, if that lies a pixel or more off the middle. The centre
    is weighted by the map's square, or the many faint values far away would outweigh the rest.
    """
    if not influence.any():
        return None
    share = influence / influence.sum()
    south, east = (
        a - (n - 1) / 2 for a, n in zip(np.indices(share.shape), share.shape, strict=True)
    )
    north_px, east_px = (float(np.average(axis, weights=share**2)) for axis in (-south, east))
    bearing = float(np.degrees(np.arctan2(east_px, north_px)) % 360)
    offset = float(np.hypot(east_px, north_px))
    beyond = np.hypot(*(np.maximum(abs(axis) - (SEGMENT - 1) / 2, 0) for axis in (south, east)))
    within = np.cumsum(np.bincount(np.ceil(beyond).astype(int).ravel(), share.ravel()))
    return {
        "direction": COMPASS[round(bearing / 45) % 8] if offset >= 1 else None,
        "bearing_degrees": bearing,
        "offset_px": offset,
        "share_inside": float(within[0]),
        "half_within_px": int(np.searchsorted(within, 0.5)),
        "nine_tenths_within_px": int(np.searchsorted(within, 0.9)),
    }


def weak_border(error: np.ndarray, zero_error: np.ndarray) -> dict[str, Any]:
    """How many lines of pixels along each side have under 90% of the interior's skill.

    The arguments are the summed squared errors at each pixel of the model and of zero rain, and
    skill is 1 - their ratio. Widths are None if the interior has no skill to fall short of.
    """
    middle = tuple(slice(size // 4, size - size // 4) for size in error.shape)
    interior = 1 - ratio(error[middle].sum(), zero_error[middle].sum())
    profiles, widths = {}, {}
    for turns, side in enumerate(SIDES):
        ours, zeros = (_lines(np.rot90(squares, turns)) for squares in (error, zero_error))
        skill = 1 - ratio(ours, zeros)
        profiles[side] = plain(skill)
        widths[side] = int(np.cumprod(skill < WEAK * interior).sum()) if interior > 0 else None
    return {"width_px": widths, "interior_skill": plain(interior), "skill_by_distance": profiles}


def _lines(squares: np.ndarray) -> np.ndarray:
    """Sums along each row of the top half, leaving out the corners, which two sides share."""
    rows, cols = squares.shape
    return squares[: rows // 2, cols // 4 : cols - cols // 4].sum(1)
