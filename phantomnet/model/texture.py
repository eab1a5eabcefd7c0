"""The texture network of release 0.1. Its stored models still run, and no new ones are trained.

It is a small dense network on features that say how the echo in a crop is shaped, near the place
and further out. Each feature is a share among the visible pixels. A stored model's weights fit
just these features, so they must never change.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.radar.neighbours import count_around
from db.support.arrays import Bools, Floats
from db.support.errors import UserError
from phantomnet.data.crops import REACH, SIDE, Crops

if TYPE_CHECKING:
    from phantomnet.model.classifier import Model
    from phantomnet.model.design import Design

MEMBERS = 10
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
# These features are taken in wide squares, from every fourth row.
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
_IN_DISCS = np.s_[..., REACH - _INNER : REACH + _INNER + 1, REACH - _INNER : REACH + _INNER + 1]
_ROWS, _COLS = np.ogrid[-REACH : REACH + 1, -REACH : REACH + 1]
_ROUND = np.hypot(_ROWS, _COLS)[_IN_DISCS].reshape(-1, 1)
_DISCS = ((_ROUND <= RADII) & (_ROUND < _INNER)).astype(np.float32)
_SQUARE = np.maximum(abs(_ROWS), abs(_COLS))[::WIDE_STRIDE].reshape(-1, 1)
_SQUARES = (_SQUARE < WIDE_REACHES).astype(np.float32)


def weight_shapes(design: "Design") -> list[tuple[int, ...]]:
    nodes = design.nodes
    return [(FEATURES, MEMBERS, nodes), (MEMBERS, nodes), (MEMBERS, nodes), (MEMBERS,)]


def build(*_: object) -> Any:
    raise UserError("A texture model runs without Keras. Use its `probability` method.")


def score(model: "Model", crops: Crops) -> Floats:
    kernel, bias, out_kernel, out_bias = model.weights
    hidden = np.maximum(np.einsum("nf,fmh->nmh", texture(crops), kernel) + bias, 0)
    return np.einsum("nmh,mh->nm", hidden, out_kernel) + out_bias


def texture(crops: Crops) -> Floats:
    """(n, FEATURES) in [0, 1]: DISC_FEATURES by radius, those along the beam, WIDE_FEATURES."""
    shares = [*_in_discs(crops.levels[_IN_DISCS]), *_along_beam(crops), *_in_rows(crops.levels)]
    return np.sqrt(np.hstack(shares, dtype=np.float32))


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
    echo, edges, specks, holes = (one.reshape(len(one), -1) @ _SQUARES for one in planes)
    return [edges / (echo + edges + 1), specks / (edges + 1), holes / (edges + 1)]


def _along_beam(crops: Crops) -> list[Floats]:
    """The wet share on the beam through the place, and on lines a little to either side."""
    distance = np.hypot(*crops.bearing.T)[:, None]
    outward = crops.bearing / np.maximum(distance, 1e-6)
    direction = np.where(distance > 0, outward, (1.0, 0.0)).astype(np.float32)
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
    return count_around(plane.reshape(-1, _INNER_SIDE), 1).reshape(plane.shape).astype(np.uint8)


def _count_in_discs(plane: Bools) -> Floats:
    return plane.reshape(len(plane), -1) @ _DISCS
