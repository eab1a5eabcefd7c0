"""Colours as numbers, with red in the low byte, as RGBA pixels lie in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from db.radar.profile import TRANSPARENT

CLEAR = 1 << 24
# Saving with another palette moves a colour by up to about this much in each channel.
NEAR = 6

Codes = NDArray[np.uint32]


def colour_code(colour: str) -> int:
    return CLEAR if colour == TRANSPARENT else int.from_bytes(bytes.fromhex(colour), "little")


def colour_name(code: int) -> str:
    return TRANSPARENT if code == CLEAR else int(code).to_bytes(3, "little").hex()


def colour_codes(image: Image.Image) -> Codes:
    """(rows, cols): each pixel's colour as a number."""
    if not image.has_transparency_data:
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        pixels = np.frombuffer(rgb.tobytes("raw", "RGBX"), "<u4")
        return (pixels & 0xFFFFFF).reshape(image.size[::-1])
    return _codes(image.convert("RGBA").tobytes()).reshape(image.size[::-1])


def palette_codes(image: Image.Image) -> Codes:
    """The colour of each index of the picture's palette as a number; empty if it has none."""
    return _codes(bytes(image.getpalette("RGBA") or []))


def _codes(rgba: bytes) -> Codes:
    pixels = np.frombuffer(rgba, "<u4")
    return np.where(pixels >> 24, pixels & 0xFFFFFF, np.uint32(CLEAR))


def difference(one: int, other: int) -> int:
    """The largest difference in any channel; 255 between transparent and any other colour."""
    if CLEAR in (one, other):
        return 255 * (one != other)
    return max(abs((one >> shift & 255) - (other >> shift & 255)) for shift in (0, 8, 16))


def nearest(code: int, colours: Sequence[str]) -> str:
    return min(colours, key=lambda colour: difference(code, colour_code(colour)))
