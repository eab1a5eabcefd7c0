"""Drawing a picture beside what it decodes to, and drawing a list of colours."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from db.radar.levels import HIDDEN, Levels, rate_text
from db.radar.profile import TRANSPARENT

DRY_COLOUR, HIDDEN_COLOUR = "ffffff", "c4c8cf"
GAP, LINE, SWATCH_WIDTH, SWATCH_COLUMNS = 12, 22, 170, 6

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_RAMP = ["bfe6e0", "4fb3c9", "2d6cc0", "4b2991", "b0208c", "f0453a", "ffb000"]
_CLEAR_COLOUR = "#e9ebef"


def level_ramp(top_level: int) -> list[str]:
    """A colour for each level. The legend's own are not used: they would hide a wrong order."""
    anchors = np.array([list(bytes.fromhex(colour)) for colour in _RAMP])
    at = np.linspace(0, len(_RAMP) - 1, top_level)
    channels = [np.interp(at, range(len(_RAMP)), channel) for channel in anchors.T]
    return [bytes(rgb).hex() for rgb in np.transpose(channels).round().astype(np.uint8)]


def draw_levels(levels: Levels, top_level: int) -> Image.Image:
    """Dry pixels white, hidden ones grey, and echo by `level_ramp`."""
    colours = [DRY_COLOUR, *level_ramp(top_level)]
    colours += [HIDDEN_COLOUR] * (HIDDEN + 1 - len(colours))
    image = Image.fromarray(levels)
    image.putpalette(bytes.fromhex("".join(colours)))
    return image


def draw_comparison(
    picture: Image.Image, levels: Levels, rates: Sequence[float], *, unit: str, credit: str = ""
) -> Image.Image:
    """Draw `picture` on the left, its `levels` on the right, and below them a key of `rates`."""
    width, height = max(picture.width, 300), picture.height
    sheet, pen, font = _sheet(2 * width + 3 * GAP, height + 4 * LINE + 2 * GAP)
    right, top = width + 2 * GAP, LINE + GAP // 2
    pen.text((GAP, GAP // 2), "The picture", "black", font)
    pen.text((right, GAP // 2), "Decoded. White: dry. Grey: hidden.", "black", font)
    sheet.paste(_opaque(picture), (GAP, top))
    sheet.paste(draw_levels(levels, len(rates)), (right, top))
    pen.rectangle((right - 1, top - 1, right + picture.width, top + height), outline="#888888")

    top, step, free = top + height + GAP, (sheet.width - 2 * GAP) / len(rates), 0.0
    for index, (colour, rate) in enumerate(zip(level_ramp(len(rates)), rates, strict=True)):
        left, label = GAP + index * step, rate_text(rate)
        pen.rectangle((left, top, left + step, top + 12), f"#{colour}")
        if free <= left <= sheet.width - pen.textlength(label, font):
            pen.text((left, top + 14), label, "black", font)
            free = left + pen.textlength(label, font) + GAP
    caption = f"Each level's lowest rate in {unit}.  {credit}"
    pen.text((GAP, top + 14 + LINE), caption, "black", font)
    return sheet


def draw_swatches(colours: Mapping[str, int]) -> Image.Image:
    """Each colour with its name and number of pixels, in columns."""
    rows = max(-(-len(colours) // SWATCH_COLUMNS), min(len(colours), 20))
    columns = -(-len(colours) // rows)
    sheet, pen, font = _sheet(columns * SWATCH_WIDTH + GAP, rows * LINE + 2 * GAP)
    for index, (colour, pixels) in enumerate(colours.items()):
        left, top = GAP + index // rows * SWATCH_WIDTH, GAP + index % rows * LINE
        fill = _CLEAR_COLOUR if colour == TRANSPARENT else f"#{colour}"
        pen.rectangle((left, top, left + 24, top + LINE - 4), fill, "#888888")
        pen.text((left + 30, top), f"{colour}  {pixels:,}", "black", font)
    return sheet


def _sheet(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw, Font]:
    sheet = Image.new("RGB", (width, height), "white")
    return sheet, ImageDraw.Draw(sheet), ImageFont.load_default(14)


def _opaque(picture: Image.Image) -> Image.Image:
    ground = Image.new("RGBA", picture.size, _CLEAR_COLOUR)
    return Image.alpha_composite(ground, picture.convert("RGBA"))
