"""Drawing levels as a GIF in Environment Canada's layout, marked as simulated."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from curate.profiles import load_profile
from db.radar.levels import HIDDEN, Levels

_LAND, _WATER, _BLACK, _WHITE, _ROAD = 0, 15, 16, 17, 18
_RED = 11
_TOWNS = {
    "Alder": (120, 150),
    "Birchfield": (300, 330),
    "Cedar Falls": (330, 110),
    "Elm": (90, 300),
}


def draw_frame(levels: Levels, *, archive: bool = False, caption: str = "") -> bytes:
    """A 580x480 GIF of (480, 480) `levels`; with `archive`, under roads, towns and rings."""
    base, cover = _layers(archive)
    indices = base.copy()
    np.copyto(indices[:, :480], np.where(levels == HIDDEN, _BLACK, levels), where=levels > 0)
    np.copyto(indices, cover, where=cover > 0)
    image = Image.fromarray(indices)
    image.putpalette(_palette())
    ImageDraw.Draw(image).text((486, 40), caption, _WHITE, _font())
    stream = io.BytesIO()
    image.save(stream, "GIF", optimize=False)
    return stream.getvalue()


@cache
def _palette() -> bytes:
    colours = load_profile("eccc").legends[0].colours
    return bytes.fromhex("".join(["999966", *colours, "333366", "000000", "ffffff", "696969"]))


@cache
def _font() -> ImageFont.ImageFont:
    return ImageFont.load_default_imagefont()


@cache
def _layers(archive: bool) -> tuple[Levels, Levels]:
    """Palette indices of what lies under the echo, and of what lies over it (0 for nothing)."""
    base, cover = Image.new("L", (580, 480), _LAND), Image.new("L", (580, 480))
    ImageDraw.Draw(base).ellipse((-60, 360, 200, 470), _WATER)
    pen = ImageDraw.Draw(cover)
    if archive:
        for road in [(0, 270, 170, 250, 330, 290, 479, 240), (200, 0, 215, 180, 180, 479)]:
            pen.line(road, _ROAD, 2)
        for radius in range(40, 241, 40):
            pen.circle((240, 239), radius, outline=_WHITE)
        pen.circle((240, 239), 256, outline=_RED)
        for town, (row, col) in _TOWNS.items():
            pen.text((col, row), town, _WHITE, _font())
    pen.rectangle((480, 0, 579, 479), _BLACK)
    pen.rectangle((0, 0, 479, 479), outline=_RED)
    pen.text((486, 10), "SIMULATED", _WHITE, _font())
    for level in range(1, 15):
        pen.rectangle((515, 340 - 14 * level, 534, 353 - 14 * level), level)
    return np.asarray(base), np.asarray(cover)
