"""Grids as PNG pictures, one pixel a cell. Missing cells are transparent."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from raincheck.reports import colours

SHADES = 255


def rain(rate_mm_h: np.ndarray) -> bytes:
    """In fixed classes, so that one shade is one rate in every picture."""
    classes = np.digitize(rate_mm_h, list(colours.RAIN))
    palette = [ImageColor.getrgb(colour) for colour in ("white", *colours.RAIN.values())]
    return _png(np.where(np.isnan(rate_mm_h), SHADES, classes), np.array(palette))


def feature(values: np.ndarray, low_mean_high: Sequence[float]) -> bytes:
    """The mean is the middle shade, so that a few extreme cells do not make the rest all pale."""
    shades = np.interp(values, low_mean_high, (0, 0.5, 1))
    return _ramped(shades if np.ptp(low_mean_high) else values * 0, colours.NEUTRAL)


def saliency(shares: np.ndarray, objective: str) -> bytes:
    """From -1 to 1, on a square-root scale."""
    shades = 0.5 + 0.5 * np.sign(shares) * np.sqrt(np.abs(shares))
    return _ramped(shades, colours.SIGNED[objective])


def _ramped(shades: np.ndarray, ramp: tuple[str, ...]) -> bytes:
    stops = np.array([ImageColor.getrgb(colour) for colour in ramp])
    places = np.linspace(0, SHADES - 1, len(ramp))
    palette = np.stack([np.interp(np.arange(SHADES), places, band) for band in stops.T], axis=1)
    indexes = np.where(np.isnan(shades), SHADES, np.rint(np.clip(shades, 0, 1) * (SHADES - 1)))
    return _png(indexes, palette)


def _png(indexes: np.ndarray, palette: np.ndarray) -> bytes:
    image = Image.fromarray(indexes.astype(np.uint8))
    image.putpalette(np.resize(np.rint(palette), (SHADES + 1, 3)).astype(np.uint8).tobytes())
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1, transparency=SHADES)
    return content.getvalue()
