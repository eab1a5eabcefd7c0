"""Invented agencies: moving showers on a small map, with legends drawn in many styles."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE, PANEL = 200, 70
LAND, SEA, INK, PAPER = (226, 220, 196), (170, 200, 228), (20, 20, 20), (250, 250, 250)
FONT = ImageFont.load_default(9)


def palette(count, seed):
    """Colours in no order that an eye or a rule could find."""
    colours = np.random.default_rng(seed).integers(30, 160, (count, 3))
    colours[:, seed % 3] = np.random.default_rng(seed).permutation(256)[:count]
    return [tuple(colour) for colour in colours.tolist()]


def names(colours):
    return [bytes(colour).hex() for colour in colours]


@cache
def showers(number, top_level, seed=0):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(SIDE, SIDE)), 7, mode="wrap"
    )
    strength = np.roll(field / field.std(), (3 * number, 7 * number), (0, 1)) - 0.8
    return np.ceil(np.clip(strength / 2.6, 0, 1) * top_level).astype(np.uint8)


def draw_bar(colours, style):
    """An upright legend on paper, with its weak end at the bottom."""
    scale = 3 if style == "blurred" else 1
    sheet = Image.new("RGB", (PANEL * scale, SIDE * scale), PAPER)
    pen, step = ImageDraw.Draw(sheet), 170 // len(colours)
    bottom = 185
    for number, colour in enumerate(colours):
        length = step + (number % 3 - 1) * 4 * (style == "unequal")
        left, top, right, last = 12, bottom - length, 29, bottom - 1
        if style == "blurred":
            pen.rectangle((37, 3 * top + 1, 88, 3 * last + 3), colour)
        elif style == "round":
            pen.ellipse((left, top + 3, left + length - 4, last), colour, INK)
        elif style == "apart":
            pen.rectangle((left, top + length - 7, left + 7, last), colour)
        elif style == "pointed" and number in (0, len(colours) - 1):
            base, tip = (top, last + 6) if number == 0 else (last, top - 6)
            pen.polygon([(left, base), (right, base), (20, tip)], colour)
        else:
            pen.rectangle((left, top, right, last), colour)
        if style == "ruled":
            pen.line((left, top, right, top), INK)
        if style == "boxed":
            pen.rectangle((left - 1, top, right + 1, last + 1), outline=INK)
        if style == "ticked":
            pen.line((right - 4, top, right + 3, top), INK)
        if style == "numbered":
            pen.text((left + 3, top + 2), str(number), INK, FONT)
        elif step > 8:
            pen.text((36 * scale, top * scale), f"{number / 2:g}", INK, FONT)
        bottom = top
    return sheet.reduce(scale)


def draw_map(levels, colours, *, relief=False):
    ground = Image.new("RGB", (SIDE, SIDE), LAND)
    ImageDraw.Draw(ground).ellipse((-50, 120, 90, 260), SEA)
    pixels = np.array(ground)
    if relief:
        pixels -= np.random.default_rng(0).integers(0, 9, pixels.shape, np.uint8)
    pixels[levels > 0] = np.array(colours, np.uint8)[levels[levels > 0] - 1]
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).line((0, 40, 90, 70, 199, 50), INK)
    return image


def write_agency(folder, colours, style, *, turn=None, where="beside", frames=4, relief=False):
    """Frames five minutes apart. The legend is "beside" the map, "on" it, or in a "file"."""
    folder.mkdir(exist_ok=True)

    def save(image, name):
        (image if turn is None else image.transpose(turn)).save(folder / name, compress_level=1)

    bar = draw_bar(colours, style)
    for number in range(frames):
        picture = Image.new("RGB", (SIDE + PANEL * (where == "beside"), SIDE))
        picture.paste(draw_map(showers(number, len(colours)), colours, relief=relief))
        if where == "beside":
            picture.paste(bar, (SIDE, 0))
            ImageDraw.Draw(picture).text((SIDE + 30, 0), f"12:{5 * number:02}", INK, FONT)
        elif where == "on":
            picture.paste(bar.crop((6, 4, 56, 194)), (SIDE - 54, 5))
        save(picture, f"isle_20240701_12{5 * number:02}.png")
    if where == "file":
        save(bar, "bar.png")
    return folder


def write_plotted_agency(folder, colours, orientation):
    """As Matplotlib draws it: white margins, a title, axes, and a colour bar with pointed ends."""
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.figure import Figure

    folder.mkdir(exist_ok=True)
    figure, shades = Figure((4.4, 4), 100), ListedColormap(np.array(colours) / 255)
    axes = figure.subplots()
    norm = BoundaryNorm(np.arange(1.5, len(colours)), len(colours), extend="both")
    shown = axes.imshow(np.ones((SIDE, SIDE)), shades, norm, interpolation="nearest")
    figure.colorbar(shown, orientation=orientation, label="mm/h")
    for number in range(3):
        shown.set_data(np.ma.masked_equal(showers(number, len(colours)), 0))
        axes.set_title(f"Rain at 12:{5 * number:02}")
        figure.savefig(stream := io.BytesIO(), format="png")
        (folder / f"2024-07-01T12-{5 * number:02}.png").write_bytes(stream.getvalue())
    return folder
