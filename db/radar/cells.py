"""The fixed first layers of the pixel network: the texture of echo around each cell of a frame.

Rain is smooth-edged and has stronger cores. Birds, insects and noise are speckled, and
interference lies along the beam. Each feature is a share among visible pixels, so an overlay or
the picture's edge changes it little, and none depends on which way is north. Only the levels 1, 2,
3 and 5 are told apart, which the 8-colour legend has too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.sparse import csr_array

from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Array, Bools, Floats, Ints

CELL = 4
REACHES = (0, 1, 3, 7, 16, 36)
"""The squares around a cell that are described, in cells each way."""

SHARES = (
    ("wet", "visible"),
    ("level 2", "wet"),
    ("level 3", "wet"),
    ("level 5", "wet"),
    ("edge", "wet"),
    ("jump", "wet"),
    ("speck", "wet"),
    ("lone", "outline"),
    ("hole", "wet"),
    ("ragged", "outline"),
    ("solid", "wet"),
    ("strong speck", "level 2"),
    ("strong solid", "level 2"),
    ("strong rim", "level 2"),
)
BEAM_REACHES = (3, 12)
BEAM_OFFSETS = (1, 3)
FEATURES = len(SHARES) * len(REACHES) + len(BEAM_REACHES) * (1 + len(BEAM_OFFSETS))

STRENGTHS = 3
SOLIDITIES = 5
KINDS = STRENGTHS * SOLIDITIES
"""A pixel's kind is its level (1, 2, or more) and how much of the 5 x 5 around it is wet."""

Centre = tuple[int, int] | None

_AZIMUTHS = 240
_SIGHT = max(REACHES) + 1


@dataclass(frozen=True)
class Cells:
    """The cells of a frame that hold the pixels asked about.

    `features` is (cells, FEATURES), each from 0 to 1. For each pixel, `pixel` is its index in the
    flattened frame, `cell` its row of `features`, and `kind` is below KINDS.
    """

    features: Floats
    pixel: Ints
    cell: Ints
    kind: Ints


def lit(levels: Levels) -> Bools:
    """The pixels that show echo."""
    return levels - np.uint8(1) < HIDDEN - 1


def describe(levels: Levels, centre: Centre, wanted: Bools | None = None) -> Cells:
    """The cells of the lit pixels, or of those that are `wanted`. `centre` is the radar's pixel."""
    pixel = np.flatnonzero(lit(levels) if wanted is None else wanted).astype(np.int32)
    if wanted is not None:
        pixel = pixel[lit(levels.take(pixel))]
    if not len(pixel):
        return Cells(np.empty((0, FEATURES), np.float32), pixel, pixel, pixel)
    row = pixel // levels.shape[1]
    col = pixel - row * levels.shape[1]
    shown = _whole_cells(levels)
    height, width = (side // CELL for side in shown.shape)

    # Only the part of the frame that these cells can see is counted.
    top, left = (max(at.min() // CELL - _SIGHT, 0) for at in (row, col))
    bottom, right = (at.max() // CELL + _SIGHT + 1 for at in (row, col))
    part = np.ascontiguousarray(shown[top * CELL : bottom * CELL, left * CELL : right * CELL])
    wet_5x5, visible_5x5 = _around(lit(part), 2), _around(part != HIDDEN, 2)
    counts = {name: _cell_sums(plane) for name, plane in _planes(part, wet_5x5, visible_5x5)}
    wet_share = np.zeros((height, width), np.float32)
    seen = np.maximum(counts["visible"], 1, dtype=np.float32)
    wet_share[top:bottom, left:right] = counts["wet"] / seen

    at = (row - top * CELL) * part.shape[1] + col - left * CELL
    solidity = (wet_5x5.take(at) * SOLIDITIES - 1) // visible_5x5.take(at)
    kind = (np.minimum(levels.take(pixel), STRENGTHS) - 1) * SOLIDITIES + solidity

    own_cell = row // CELL * width + col // CELL
    number = np.zeros(height * width, np.int32)
    number[own_cell] = 1
    used = np.flatnonzero(number > 0)
    number[used] = np.arange(len(used))
    on_beams = _along_beam(wet_share, used, centre)
    features = _features(counts, used // width - top, used % width - left, on_beams)
    return Cells(features, pixel, number.take(own_cell), kind)


def _features(counts: dict[str, Levels], rows: Ints, cols: Ints, on_beams: Floats | float) -> Array:
    features = np.empty((FEATURES, len(rows)), np.float32)
    in_squares = features[: len(SHARES) * len(REACHES)]
    features[len(in_squares) :] = on_beams
    parts, wholes = np.array([[*map(list(counts).index, names)] for names in SHARES]).T
    for index, sums in enumerate(_square_sums(list(counts.values()), rows, cols)):
        # One is added to each total so that a share from a pixel or two stays small.
        np.divide(sums[parts], (sums + 1)[wholes], out=in_squares[index :: len(REACHES)])
    # The root spreads out the small shares, where most of the difference lies.
    np.sqrt(np.clip(features, 0, 1, out=features), out=features)
    return cv2.transpose(features)


def _whole_cells(levels: Levels) -> Array:
    """The frame in whole cells, without the hidden columns on the right, where legends are."""
    width = np.flatnonzero(levels.min(axis=0) != HIDDEN)[-1] + 1
    extra_rows, extra_cols = -len(levels) % CELL, -width % CELL
    part = levels[:, :width]
    return cv2.copyMakeBorder(part, 0, extra_rows, 0, extra_cols, cv2.BORDER_CONSTANT, value=HIDDEN)


def _planes(levels: Levels, wet_5x5: Levels, visible_5x5: Levels) -> Iterator[tuple[str, Bools]]:
    """What is counted in each cell. One at a time, they stay in the processor's cache."""
    yield "visible", (visible := levels != HIDDEN)
    echo = levels * visible.view(np.uint8)
    yield "wet", (wet := echo > 0)
    yield "solid", wet & (wet_5x5 == visible_5x5)
    seen_near, wet_near = _around(visible, 1), _around(wet, 1)
    dry_near = seen_near - wet_near
    mostly_wet, by_dry = wet_near > dry_near, dry_near > 0
    yield "edge", (edge := wet & by_dry)
    yield "speck", wet & (2 * wet_near <= dry_near)
    yield "lone", edge & (wet_near == 1)
    yield "hole", visible & mostly_wet & ~wet
    yield "outline", visible & by_dry & (wet_near > 0)
    yield "ragged", visible & (wet ^ mostly_wet)
    yield "level 5", echo > 4
    yield "level 3", (third := echo > 2)
    yield "jump", third & by_dry
    yield "level 2", (strong := echo > 1)
    yield "strong rim", strong & by_dry
    strong_near = _around(strong, 1)
    yield "strong speck", strong & (3 * strong_near <= seen_near)
    yield "strong solid", strong & (strong_near == seen_near)


def _around(plane: Bools, reach: int) -> Array:
    """How many pixels are set in the square of this reach around each."""
    size = (2 * reach + 1,) * 2
    pixels = plane.view(np.uint8)
    return cv2.boxFilter(pixels, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)


def _cell_sums(plane: Bools) -> Levels:
    """A row of a cell is one 32-bit word, and the product adds its four bytes in the top one."""
    rows = plane.view(np.uint8)
    pairs = rows[0::2] + rows[1::2]
    words = (pairs[0::2] + pairs[1::2]).view(np.uint32)
    return (words * np.uint32(0x01010101) >> 24).astype(np.uint8)


def _square_sums(counts: list[Levels], rows: Ints, cols: Ints) -> Iterator[Floats]:
    """(planes, cells) for each of REACHES, from a summed-area table."""
    height, width = counts[0].shape
    table = cv2.integral(cv2.merge(counts)).reshape(-1, len(counts))
    reach = np.array(REACHES)[:, None]
    tops, bottoms = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, height)
    lefts, rights = np.maximum(cols - reach, 0), np.minimum(cols + reach + 1, width)
    sides = zip(tops * (width + 1), bottoms * (width + 1), lefts, rights, strict=True)
    for top, bottom, left, right in sides:
        sums = table.take(bottom + right, axis=0)
        sums -= table.take(bottom + left, axis=0)
        sums -= table.take(top + right, axis=0)
        sums += table.take(top + left, axis=0)
        yield cv2.transpose(sums).astype(np.float32)


def _along_beam(wet_share: Floats, used: Ints, centre: Centre) -> Floats | float:
    """The wet share along the beam through each cell and on the wetter of those beside it."""
    if centre is None:
        return 0.0
    to_polar, own_bin, distance = _polar(wet_share.shape, centre)
    polar = (to_polar @ wet_share.ravel()).reshape(_AZIMUTHS, -1)
    own, distance, shares = own_bin.take(used), distance.take(used), []
    for reach in BEAM_REACHES:
        beams = cv2.blur(polar, (2 * reach + 1, 1)).ravel()
        shares.append(beams.take(own))
        for offset in BEAM_OFFSETS:
            turn = np.ceil(offset * _AZIMUTHS / (2 * np.pi) / (distance + 4))
            step = turn.astype(np.int32) * polar.shape[1]
            shares.append(np.maximum(*(beams.take(own + s, mode="wrap") for s in (-step, step))))
    return np.stack(shares)


@lru_cache(32)
def _polar(shape: tuple[int, int], centre: tuple[int, int]) -> tuple[csr_array, Ints, Floats]:
    """Bilinear weights from cells to each azimuth and range; each cell's bin, and its range."""
    row, col = ((at + 0.5) / CELL - 0.5 for at in centre)
    offsets = np.arange(shape[1]) - col + 1j * (np.arange(shape[0])[:, None] - row)
    distance = np.abs(offsets).ravel()
    ranges = int(distance.max()) + 2
    azimuth = np.rint(np.angle(offsets).ravel() / (2 * np.pi) * _AZIMUTHS) % _AZIMUTHS
    places = np.arange(ranges) * np.exp(2j * np.pi * np.arange(_AZIMUTHS)[:, None] / _AZIMUTHS)
    exact = np.stack([places.imag.ravel() + row, places.real.ravel() + col])
    corners = np.floor(exact).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None]
    weight = (1 - np.abs(corners - exact)).prod(axis=1, dtype=np.float32)
    inside = ((corners >= 0) & (corners < np.array(shape)[:, None])).all(axis=1)
    entries = np.nonzero(inside)[1], (corners[:, 0] * shape[1] + corners[:, 1])[inside]
    to_polar = csr_array((weight[inside], entries), shape=(places.size, len(distance)))
    return to_polar, (azimuth * ranges + np.rint(distance)).astype(np.int32), distance
