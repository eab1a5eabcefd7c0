"""The fixed first layers of the pixel network: the texture of echo around each cell of a frame.

Rain is smooth-edged and has stronger cores. Birds, insects and noise are speckled, and
interference lies along the beam. Each feature is a share among visible pixels, so an overlay or
the picture's edge changes it little, and none depends on which way is north.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from db.radar.levels import HIDDEN, Levels, lit
from db.radar.textures import CELL, TEXTURES, count_textures
from db.support.arrays import Array, Bools, Floats, Ints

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
_PARTS, _WHOLES = np.array([[*map(TEXTURES.index, names)] for names in SHARES]).T


@dataclass(frozen=True)
class Cells:
    """The cells of a frame that hold the pixels asked about. A cell is CELL pixels square.

    `features` is (cells, FEATURES), each from 0 to 1. For each pixel, `pixel` is its index in the
    flattened frame, `cell` its row of `features`, and `kind` is below KINDS.
    """

    features: Floats
    pixel: Ints
    cell: Ints
    kind: Ints


def describe(levels: Levels, centre: Centre, wanted: Bools | None = None) -> Cells:
    """The cells of the lit pixels, or of those that are `wanted`. `centre` is the radar's pixel."""
    pixel = np.flatnonzero(lit(levels) if wanted is None else wanted).astype(np.int32)
    if wanted is not None:
        pixel = pixel[lit(levels.take(pixel))]
    if not len(pixel):
        return Cells(np.empty((0, FEATURES), np.float32), pixel, pixel, pixel)
    row = pixel // levels.shape[1]
    col = pixel - row * levels.shape[1]
    # The hidden columns on the right, where legends are, are cut off.
    shown = levels[:, : np.flatnonzero(levels.min(axis=0) != HIDDEN)[-1] + 1]
    height, width = (-(-side // CELL) for side in shown.shape)

    # Textures are counted only as far around these cells as their features reach.
    top, left = (max(at.min() // CELL - _SIGHT, 0) for at in (row, col))
    bottom, right = (at.max() // CELL + _SIGHT + 1 for at in (row, col))
    counts = count_textures(shown[top * CELL : bottom * CELL, left * CELL : right * CELL])
    wet, visible = (counts[..., TEXTURES.index(name)] for name in ("wet", "visible"))
    wet_share = np.zeros((height, width), np.float32)
    wet_share[top:bottom, left:right] = wet / np.maximum(visible, 1, dtype=np.float32)

    kind = (np.minimum(levels.take(pixel), STRENGTHS) - 1) * SOLIDITIES + _solidity(shown, row, col)
    own_cell = row // CELL * width + col // CELL
    number = np.zeros(height * width, np.int32)
    number[own_cell] = 1
    used = np.flatnonzero(number > 0)
    number[used] = np.arange(len(used))
    on_beams = _along_beam(wet_share, used, centre)
    features = _features(counts, used // width - top, used % width - left, on_beams)
    return Cells(features, pixel, number.take(own_cell), kind)


def _solidity(levels: Levels, row: Ints, col: Ints) -> Ints:
    """For each of these lit pixels, the wet share of the 5 x 5 around it, in SOLIDITIES steps."""
    top, left = (max(at.min() - 2, 0) for at in (row, col))
    part = levels[top : row.max() + 3, left : col.max() + 3]
    at = (row - top) * part.shape[1] + col - left
    wet, visible = (
        cv2.boxFilter(
            plane.view(np.uint8), -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT
        ).take(at)
        for plane in (lit(part), part != HIDDEN)
    )
    return (wet * SOLIDITIES - 1) // visible


def _features(counts: Array, rows: Ints, cols: Ints, on_beams: Floats | float) -> Array:
    features = np.empty((FEATURES, len(rows)), np.float32)
    in_squares = features[: len(SHARES) * len(REACHES)]
    features[len(in_squares) :] = on_beams
    for index, sums in enumerate(_square_sums(counts, rows, cols)):
        # One is added to each total so that a share from a pixel or two stays small.
        np.divide(sums[_PARTS], (sums + 1)[_WHOLES], out=in_squares[index :: len(REACHES)])
    # The root spreads out the small shares, where most of the difference lies.
    np.sqrt(np.clip(features, 0, 1, out=features), out=features)
    return cv2.transpose(features)


def _square_sums(counts: Array, rows: Ints, cols: Ints) -> Iterator[Floats]:
    """(TEXTURES, cells) for each of REACHES, from a summed-area table."""
    height, width, textures = counts.shape
    table = cv2.integral(counts).reshape(-1, textures)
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
    polar = _polar(wet_share.shape, centre)
    azimuths = polar.azimuths.take(used, axis=1)
    needed = np.bincount(azimuths.ravel(), minlength=_AZIMUTHS) > 0
    beams = np.einsum("acr,acr->ar", wet_share.take(polar.corners[needed]), polar.weights[needed])
    bins = (np.cumsum(needed) - 1).take(azimuths) * beams.shape[1] + polar.ranges.take(used)
    shares = []
    for reach in BEAM_REACHES:
        own, *beside = cv2.blur(beams, (2 * reach + 1, 1)).take(bins)
        shares += [own, *map(np.maximum, beside[::2], beside[1::2])]
    return np.stack(shares)


class _Polar(NamedTuple):
    """Tables that convert between a frame's cells and the radar's beams.

    `corners` and `weights`, (azimuths, 4, ranges), interpolate each point of a beam from four
    cells. For each cell, `azimuths` has its own beam and then those on each side, and `ranges` its
    distance along the beam.
    """

    corners: Ints
    weights: Floats
    azimuths: Ints
    ranges: Ints


@lru_cache(32)
def _polar(shape: tuple[int, int], centre: tuple[int, int]) -> _Polar:
    row, col = ((at + 0.5) / CELL - 0.5 for at in centre)
    offsets = (np.arange(shape[1]) - col + 1j * (np.arange(shape[0])[:, None] - row)).ravel()
    distance = np.abs(offsets)
    own = np.rint(np.angle(offsets) / (2 * np.pi) * _AZIMUTHS)
    turns = (np.ceil(offset * _AZIMUTHS / (2 * np.pi) / (distance + 4)) for offset in BEAM_OFFSETS)
    azimuths = np.array([own, *(own + side * turn for turn in turns for side in (-1, 1))], int)

    directions = np.exp(2j * np.pi * np.arange(_AZIMUTHS) / _AZIMUTHS)
    places = np.arange(int(distance.max()) + 2) * directions[:, None, None]
    exact = np.stack([places.imag + row, places.real + col])
    corners = np.floor(exact).astype(int) + np.reshape([[0, 0, 1, 1], [0, 1, 0, 1]], (2, 1, 4, 1))
    inside = ((corners >= 0) & (corners < np.reshape(shape, (2, 1, 1, 1)))).all(axis=0)
    weights = (1 - np.abs(corners - exact)).prod(axis=0, dtype=np.float32) * inside
    cells = (corners[0] * shape[1] + corners[1]) * inside
    return _Polar(cells, weights, azimuths % _AZIMUTHS, np.rint(distance).astype(int))
