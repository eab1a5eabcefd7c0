"""The texture network's view of a crop: how its echo is shaped, near the place and further out.

Rain is smooth-edged and has stronger cores. Birds, insects and noise are speckled, and
interference lies along the beam. Each feature is a share among visible pixels, so a mask or the
picture's edge changes it little, and none depends on which way is north.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Bools, Floats
from phantomnet.data.crops import REACH, SIDE, Crops, middle, outward

RADII = (1.5, 3, 6, 12, 24, 40)
DISC_FEATURES = (
    "wet",  # Of visible pixels, those with echo.
    "level 2",  # Of the echo, that of level 2 and up.
    "level 3",
    "edge",  # Of neighbouring pairs with echo, those where one is dry.
    "jump",  # Of those pairs, the ones that differ by two levels or more, as clutter does.
    "speck",  # Of the echo, that whose 3 x 3 square is at most a third wet.
    "lone",  # Of the echo that borders dry pixels, that with no wet neighbour.
    "hole",  # Dry pixels in a mostly wet square, for each wet pixel.
    "ragged",  # Of the outline, the pixels that differ from most of their square.
    "strong speck",  # As speck, for level 2 and up.
)
BEAM_OFFSETS = (0, 3, 6)
BEAM_REACHES = (10, 30)
# A flock can be solid for a long way, and show its speckle only at the rim. Some rows are enough.
# How much echo lies that far off is left out on purpose: a model that knows it erases more rain.
WIDE_REACHES = (60, REACH)
WIDE_FEATURES = ("edge", "speck", "hole")
WIDE_STRIDE = 4
FEATURES = (
    len(DISC_FEATURES) * len(RADII)
    + len(BEAM_OFFSETS) * len(BEAM_REACHES)
    + len(WIDE_FEATURES) * len(WIDE_REACHES)
)

_INNER = int(RADII[-1])
_INNER_SIDE = 2 * _INNER + 1

# So many crops at a time stay in the processor's cache.
_BATCH = 32


def texture(crops: Crops) -> Floats:
    """(n, FEATURES) in [0, 1]: DISC_FEATURES by radius, those along the beam, WIDE_FEATURES."""
    shares = np.empty((len(crops), FEATURES), np.float32)
    for start in range(0, len(crops), _BATCH):
        some = crops[start : start + _BATCH]
        shares[start : start + _BATCH] = np.hstack(
            [
                *_in_discs(middle(some.levels, _INNER).copy()),
                *_along_beam(some),
                *_in_rows(some.levels),
            ]
        )
    return np.sqrt(shares)  # Spreads out the small shares, where most of the difference lies.


def _in_discs(levels: Levels) -> list[Floats]:
    visible = levels != HIDDEN
    echo = levels * visible
    wet, strong = echo > 0, echo > 1
    seen_near, wet_near, strong_near = map(_count_3x3, (visible, wet, strong))

    pairs, edges, jumps = np.zeros((3, len(levels), len(RADII)))
    for step in (1, _INNER_SIDE):
        beside = np.roll(echo, step)
        low, high = np.minimum(echo, beside), np.maximum(echo, beside)
        pair = visible & np.roll(visible, step) & (high > 0)
        pairs += _count_in_discs(pair)
        edges += _count_in_discs(pair & (low == 0))
        jumps += _count_in_discs(pair & (high - low > 1))

    outline = visible & (wet_near > 0) & (wet_near < seen_near)
    rim = wet & outline
    outvoted = visible & (wet != (2 * wet_near > seen_near))
    wet_count, strong_count = _count_in_discs(wet), _count_in_discs(strong)
    # One is added to each total so that a feature from a pixel or two stays small.
    return [
        wet_count / np.maximum(_count_in_discs(visible), 1),
        strong_count / (wet_count + 1),
        _count_in_discs(echo > 2) / (wet_count + 1),
        edges / (pairs + 1),
        jumps / (pairs + 1),
        _count_in_discs(wet & (3 * wet_near <= seen_near)) / (wet_count + 1),
        _count_in_discs(rim & (wet_near == 1)) / (_count_in_discs(rim) + 1),
        np.minimum(_count_in_discs(outvoted & ~wet) / (wet_count + 1), 1),
        _count_in_discs(outvoted) / (_count_in_discs(outline) + 1),
        _count_in_discs(strong & (3 * strong_near <= seen_near)) / (strong_count + 1),
    ]


def _in_rows(levels: Levels) -> list[Floats]:
    """Like the discs' features, but in wide squares, from runs of three pixels along some rows."""
    rows = levels[:, ::WIDE_STRIDE].copy()
    visible = rows != HIDDEN
    wet = rows > 0
    left, right = np.roll(wet, 1), np.roll(wet, -1)
    whole = visible & np.roll(visible, 1) & np.roll(visible, -1)
    change = whole & (wet != left)
    alone = change & (wet != right)
    planes = (whole & wet, change, alone & wet, alone & ~wet)
    echo, edges, specks, holes = map(_count_in_squares, planes)
    return [edges / (echo + edges + 1), specks / (edges + 1), holes / (edges + 1)]


def _along_beam(crops: Crops) -> list[Floats]:
    """The wet share on the beam through the place, and on lines a little to either side."""
    direction = outward(crops.bearing).astype(np.float32)
    down, right = direction[:, 0, None, None], direction[:, 1, None, None]
    along = np.arange(-max(BEAM_REACHES), max(BEAM_REACHES) + 1, dtype=np.float32)
    first_pixel = SIDE * SIDE * np.arange(len(crops))[:, None, None]
    shares = []
    for offset in BEAM_OFFSETS:
        across = np.array(sorted({-offset, offset}), np.float32)[:, None]
        rows = (REACH + 0.5 + down * along + right * across).astype(np.int32)
        cols = (REACH + 0.5 + right * along - down * across).astype(np.int32)
        line = crops.levels.take(first_pixel + rows * SIDE + cols)
        for reach in BEAM_REACHES:
            part = line[:, :, np.abs(along) <= reach]
            visible = part != HIDDEN
            share = (visible & (part > 0)).sum((1, 2)) / (visible.sum((1, 2)) + 0.5)
            shares.append(share[:, None])
    return shares


def _count_3x3(plane: Bools) -> Levels:
    """How many of the nine pixels around each are set. Wrong on the rim, which no disc reaches."""
    counts = plane.view(np.uint8).ravel()
    for step in (1, _INNER_SIDE):
        total = counts.copy()
        total[step:] += counts[:-step]
        total[:-step] += counts[step:]
        counts = total
    return counts.reshape(plane.shape)


def _as_words(planes: Bools) -> NDArray[np.uint64]:
    packed = np.packbits(planes.reshape(len(planes), -1), axis=1)
    words = np.zeros((len(planes), -(-packed.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def _counter(areas: list[Bools]) -> Callable[[Bools], NDArray[np.uint16]]:
    """A function from n planes to (n, areas): the set pixels in each area, counted 64 at a time."""
    masks = _as_words(np.stack(areas))
    area, word = np.nonzero(masks)
    bits, first_words = masks[area, word], np.searchsorted(area, range(len(areas)))

    def count(plane: Bools) -> NDArray[np.uint16]:
        counts = np.bitwise_count(_as_words(plane).take(word, axis=1) & bits)
        return np.add.reduceat(counts, first_words, axis=1, dtype=np.uint16)

    return count


_ROWS, _COLS = np.ogrid[-REACH : REACH + 1, -REACH : REACH + 1]
_ROUND = middle(np.hypot(_ROWS, _COLS), _INNER)
_SQUARE = np.maximum(abs(_ROWS), abs(_COLS))[::WIDE_STRIDE]
_count_in_discs = _counter([(radius >= _ROUND) & (_ROUND < _INNER) for radius in RADII])
_count_in_squares = _counter([reach > _SQUARE for reach in WIDE_REACHES])
