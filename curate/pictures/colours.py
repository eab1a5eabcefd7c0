"""Colours as numbers, called codes. Red is the low byte, as RGBA pixels lie in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from curate.pictures.formats import open_picture, read_bytes
from db.radar.profile import TRANSPARENT

# The code of every transparent pixel, whatever its red, green and blue.
CLEAR = 1 << 24
# Saving with another palette moves a colour by up to about this much in each channel.
NEAR = 6
MOST_LISTED = 1000

Codes = NDArray[np.uint32]


def colour_code(colour: str) -> int:
    return CLEAR if colour == TRANSPARENT else int.from_bytes(bytes.fromhex(colour), "little")


def colour_name(code: int) -> str:
    return TRANSPARENT if code == CLEAR else int(code).to_bytes(3, "little").hex()


def colour_codes(image: Image.Image) -> Codes:
    """(rows, cols): the code of each pixel's colour."""
    if not image.has_transparency_data:
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        pixels = np.frombuffer(rgb.tobytes("raw", "RGBX"), "<u4")
        return (pixels & 0xFFFFFF).reshape(image.size[::-1])
    return _codes(image.convert("RGBA").tobytes()).reshape(image.size[::-1])


def read_codes(path: str | Path, shape: tuple[int, int] | None = None) -> Codes:
    """The `colour_codes` of a picture file, which must have this `shape` if one is given."""
    return colour_codes(open_picture(read_bytes(path), shape))


def palette_codes(image: Image.Image) -> Codes:
    """The code of each index of the picture's palette; empty if it has none."""
    image.apply_transparency()
    return _codes(bytes(image.getpalette("RGBA") or []))


def _codes(rgba: bytes) -> Codes:
    pixels = np.frombuffer(rgba, "<u4")
    return np.where(pixels >> 24, pixels & 0xFFFFFF, np.uint32(CLEAR))


def count_colours(codes: Codes, *, least: float = 1) -> dict[int, int]:
    """The pixels of each colour that has at `least` so many, the commonest colour first."""
    found, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]
    return dict(zip(found[order].tolist(), counts[order].tolist(), strict=True))


def list_colours(pictures: Codes) -> dict[str, int]:
    """By name, the commonest colours of (pictures, rows, cols), with their pixels a picture."""
    commonest = list(count_colours(pictures).items())[:MOST_LISTED]
    return {colour_name(code): -(-count // len(pictures)) for code, count in commonest}


def difference(one: int, other: int) -> int:
    """The largest difference in any channel; 255 between transparent and any other colour."""
    if CLEAR in (one, other):
        return 255 * (one != other)
    return max(abs((one >> shift & 255) - (other >> shift & 255)) for shift in (0, 8, 16))


def nearest(code: int, codes: Iterable[int]) -> int:
    return min(codes, key=lambda other: difference(code, other))
