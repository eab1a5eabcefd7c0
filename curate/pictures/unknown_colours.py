"""Finding colours that behave like echo, but that a profile's legend lacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from curate.pictures.colours import (
    NEAR,
    Codes,
    colour_code,
    colour_name,
    difference,
    nearest,
    read_codes,
)
from curate.pictures.formats import DamagedPicture
from db.radar.profile import OTHER, Profile
from db.support.arrays import spread

FILES_TO_COMPARE = 8
FEWEST_PIXELS = 10


@dataclass(frozen=True)
class UnknownColour:
    """A colour that the profile does not name. `pixels` is the most that one frame has of it.

    `nearest` is the legend's colour most like it. It is `hidden` everywhere, unless the profile's
    background is "other": then it is hidden only where it lies in echo.
    """

    colour: str
    pixels: int
    nearest: str
    hidden: bool = True

    def __str__(self) -> str:
        fate = "hidden" if self.hidden else "hidden within echo, but may be read as dry elsewhere"
        size = f"up to {self.pixels:,} pixels a frame"
        return f"{self.colour}: {size}, nearest to {self.nearest}; {fate}"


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
            pictures.append(read_codes(path, profile.picture.shape))
    return unknown_in(profile, pictures) if pictures else []


def unknown_in(profile: Profile, pictures: Sequence[Codes]) -> list[UnknownColour]:
    """The colours in no legend that move between the pictures, the commonest first.

    Nothing moves in a single picture, so there they are the colours that nearly match the legend.
    """
    echo = sorted({colour_code(one) for legend in profile.legends for one in legend.colours})
    background = set(profile.picture.background)
    stack = np.stack(pictures)[:, ~profile.picture.off_map()]
    dry = np.isin(stack, [colour_code(colour) for colour in background - {OTHER}])
    known = dry | np.isin(stack, [*echo, *map(colour_code, profile.picture.no_data)])
    frame, pixel = np.nonzero(~known)
    codes, colour = np.unique(stack[frame, pixel], return_inverse=True)
    counts = np.zeros((len(codes), len(pictures)), int)
    np.add.at(counts, (colour, frame), 1)
    # A colour moves like rain if it lies on a pixel in at most half the frames, and that pixel is
    # dry in some of the others.
    _, pair, frames_there = np.unique(pixel << 25 | colour, return_inverse=True, return_counts=True)
    sometimes_dry = np.logical_or.reduce(dry)[pixel] | (OTHER in background)
    passes = sometimes_dry & (2 * frames_there[pair] <= len(pictures))
    moves = 2 * np.bincount(colour, passes, len(codes)) >= counts.sum(axis=1)
    found = []
    for index in np.flatnonzero(counts.sum(axis=1) >= FEWEST_PIXELS):
        code, most = int(codes[index]), int(counts[index].max())
        like = nearest(code, echo)
        if moves[index] or (len(pictures) == 1 and difference(code, like) <= NEAR):
            hidden = OTHER not in background
            found.append(UnknownColour(colour_name(code), most, colour_name(like), hidden))
    return sorted(found, key=lambda one: -one.pixels)
