"""What a profile misreads: echo in colours that it lacks, and lettering in colours that it has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from curate.pictures.colours import (
    NEAR,
    Codes,
    colour_code,
    colour_codes,
    colour_name,
    difference,
    nearest,
)
from curate.pictures.formats import DamagedPicture, open_picture, read_bytes
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import OTHER, Profile
from db.support.arrays import Bools, Floats
from db.support.times import DAY

Item = TypeVar("Item")

FILES_TO_COMPARE = 8
FEWEST_PIXELS = 10

# No rain stays unchanged through this many frames of a day or more.
LONG_SAMPLE_FRAMES = 12
FEWEST_LETTERING_PIXELS = 50
THICKEST_STROKE = 4
# Echo above this level always has weaker echo beside it.
EDGE_LEVELS = 3


@dataclass(frozen=True)
class UnknownColour:
    """`pixels` is the most that one frame has; `nearest` is the legend's colour most like it."""

    colour: str
    pixels: int
    nearest: str

    def __str__(self) -> str:
        return f"{self.colour}: up to {self.pixels:,} pixels a frame, nearest to {self.nearest}"


def unknown_colours(profile: Profile, hidden: Mapping[str, int]) -> list[UnknownColour]:
    """The colours in no legend that behave like echo in some files of one series and style.

    `hidden` gives each good file's `Decoded.hidden`. Overlays hide the same number in every frame,
    so only a few files whose numbers differ are read again.
    """
    by_count = {count: path for path, count in hidden.items()}
    if OTHER in profile.picture.background:
        paths = sorted(hidden)
    elif len(by_count) == 1 and (len(hidden) > 1 or 0 in by_count):
        return []
    else:
        paths = [by_count[count] for count in sorted(by_count)]
    pictures = []
    for path in spread(paths, FILES_TO_COMPARE):
        with suppress(OSError, DamagedPicture):
            pictures.append(colour_codes(open_picture(read_bytes(path), profile.picture.shape)))
    return unknown_in(profile, pictures)


def unknown_in(profile: Profile, pictures: Sequence[Codes]) -> list[UnknownColour]:
    """The colours in no legend that move between the pictures, the commonest first.

    Nothing moves in a single picture, so there they are those that nearly match the legend.
    """
    if not pictures:
        return []
    echo = sorted({colour for legend in profile.legends for colour in legend.colours})
    background = set(profile.picture.background)
    dry_codes = [colour_code(colour) for colour in background - {OTHER}]
    stack = np.stack(pictures)[:, ~profile.picture.off_map()]
    dry = np.isin(stack, dry_codes)
    frame, pixel = np.nonzero(~dry)
    codes = stack[frame, pixel]
    unknown = ~np.isin(codes, [colour_code(colour) for colour in echo])
    frame, pixel = frame[unknown], pixel[unknown]
    colours, colour = np.unique(codes[unknown], return_inverse=True)
    counts = np.zeros((len(colours), len(pictures)), int)
    np.add.at(counts, (colour, frame), 1)
    _, place, stays = np.unique(pixel << 25 | colour, return_inverse=True, return_counts=True)
    passing = (2 * stays[place] <= len(pictures)) & (dry.any(axis=0)[pixel] | (OTHER in background))
    moves = 2 * np.bincount(colour, passing, len(colours)) >= counts.sum(axis=1)
    found = []
    for index in np.flatnonzero(counts.sum(axis=1) >= FEWEST_PIXELS):
        code = int(colours[index])
        like = nearest(code, echo)
        if moves[index] or (len(pictures) == 1 and difference(code, colour_code(like)) <= NEAR):
            found.append(UnknownColour(colour_name(code), int(counts[index].max()), like))
    return sorted(found, key=lambda one: -one.pixels)


def fixed_echo(grids: Sequence[Levels], *, span_seconds: float) -> Bools:
    """(rows, cols): echo that is part of the picture, such as town names in a legend colour.

    `grids` are up to some dozens of one series' frames, spread over `span_seconds`. Over a day or
    more of changing weather, it is what keeps its level in nine frames of ten. Steady rain can do
    so for a shorter time, so there only thin shapes count, with no like echo ever beside them.
    """
    stack = np.stack(grids)
    lit = (stack > 0) & (stack != HIDDEN)
    fixed = np.zeros(stack.shape[1:], bool)
    often = np.count_nonzero(lit, axis=0) >= 0.9 * len(stack)
    if not often.any():
        return fixed
    usual = np.zeros(fixed.shape, np.uint8)
    usual[often] = np.sort(stack[:, often], axis=0)[len(stack) // 2]
    steady = often & (np.count_nonzero(stack == usual, axis=0) >= 0.9 * len(stack))
    weather_changes = np.count_nonzero(lit.any(axis=0)) >= 2 * np.count_nonzero(steady)
    if len(stack) >= LONG_SAMPLE_FRAMES and span_seconds >= DAY and weather_changes:
        return steady
    for level in np.unique(usual[steady]).tolist():
        if len(stack) > 2 or level > EDGE_LEVELS:
            alike = (lit & (stack >= level - 1) & (stack <= min(level + 1, HIDDEN))).any(axis=0)
            fixed |= _lettering(steady & (usual == level), alike)
    return fixed


def _lettering(steady: Bools, alike: Bools) -> Bools:
    """The thin, lone shapes among one level's `steady` pixels, if they are most of those."""
    from scipy import ndimage

    around = np.ones((3, 3), bool)
    shapes, count = ndimage.label(steady, around)
    thick = ndimage.minimum_filter(steady, THICKEST_STROKE + 1)
    touched = ndimage.maximum_filter(alike & ~steady, 3)

    def share(pixels: Bools) -> Floats:
        return np.bincount(shapes[pixels & steady], minlength=count + 1) / np.maximum(sizes, 1)

    sizes = np.bincount(shapes.ravel())
    found = steady & ((share(thick) < 0.1) & (share(touched) < 0.3))[shapes]
    enough = max(FEWEST_LETTERING_PIXELS, np.count_nonzero(steady) / 2)
    return found if np.count_nonzero(found) >= enough else np.zeros_like(found)


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` of them, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]
