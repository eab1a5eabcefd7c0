"""What a profile misreads: echo in colours that it lacks."""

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
from db.radar.profile import OTHER, Profile

Item = TypeVar("Item")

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
    unknown = ~np.isin(codes, [colour_code(colour) for colour in (*echo, *profile.picture.no_data)])
    frame, pixel = frame[unknown], pixel[unknown]
    colours, colour = np.unique(codes[unknown], return_inverse=True)
    counts = np.zeros((len(colours), len(pictures)), int)
    np.add.at(counts, (colour, frame), 1)
    _, place, stays = np.unique(pixel << 25 | colour, return_inverse=True, return_counts=True)
    passing = (2 * stays[place] <= len(pictures)) & (
        np.logical_or.reduce(dry)[pixel] | (OTHER in background)
    )
    moves = 2 * np.bincount(colour, passing, len(colours)) >= counts.sum(axis=1)
    found = []
    for index in np.flatnonzero(counts.sum(axis=1) >= FEWEST_PIXELS):
        code = int(colours[index])
        like = nearest(code, echo)
        if moves[index] or (len(pictures) == 1 and difference(code, colour_code(like)) <= NEAR):
            most = int(counts[index].max())
            found.append(UnknownColour(colour_name(code), most, like, OTHER not in background))
    return sorted(found, key=lambda one: -one.pixels)


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` of them, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]
