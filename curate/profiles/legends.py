"""Working out a legend's colours from a sample of pictures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from curate.pictures.colours import (
    CLEAR,
    MOST_LISTED,
    NEAR,
    count_colours,
    difference,
    nearest,
    palette_codes,
    read_codes,
)
from curate.pictures.formats import DamagedPicture, open_picture, read_bytes
from curate.profiles.bars import Bar, Swatch, find_bars, positions_of, rises
from curate.profiles.samples import PictureSample
from db.radar.profile import MAX_LEVELS, Box
from db.support.arrays import Floats, Ints, spread
from db.support.errors import UserError

# A bar of this many colours that several pictures share is a legend, and no chance pattern.
LONG_BAR_COLOURS = 6
FEWEST_PIXELS = 50
# A colour that fills this share of every picture is the ground. If there is only one picture, it
# must fill ten times as much.
GROUND_SHARE = 0.03


@dataclass(frozen=True)
class FoundLegend:
    """A legend's colour codes from weak to strong. `ordered` says that the echo confirmed that.

    `file` has the bar, which is at `box` if that is one of the frames. `positions` says where each
    colour lies on it. With no bar, `file` is None and `codes` are whatever may be echo.
    """

    codes: list[int]
    ordered: bool = False
    file: str | None = None
    box: Box | None = None
    other_bars: bool = False
    positions: dict[str, float] = field(default_factory=dict)


def find_legend(sample: PictureSample, legend_file: str | Path | None = None) -> FoundLegend:
    """The bar in `legend_file`, else in the frames, else in another picture of their folder."""
    pixels = count_colours(sample.codes[:8])
    moving = set(np.unique(sample.codes[:, ~sample.steady]).tolist()) or set(pixels)
    file, bar, legend, most, other_bars = "", None, [], -1, False
    for path, bars in _bars(sample, legend_file):
        in_frames = path == sample.paths[0] and not legend_file
        for one in bars:
            swatches = one.legend if in_frames else _as_in_frames(one.legend, pixels)
            used = sum(swatch.code in moving for swatch in swatches)
            # A bar that no echo uses is some other key, unless the frames are dry.
            is_long = in_frames and len(swatches) >= LONG_BAR_COLOURS
            if used > most and (used or legend_file or is_long):
                file, bar, legend, most = path, one, swatches, used
                other_bars = any(_is_another_legend(other, one) for other in bars)
        if len(legend) >= LONG_BAR_COLOURS and len(sample.codes) > 1:
            break
    if bar is None and legend_file:
        raise UserError(f"No bar of colours was found in {legend_file}. Give the legend's picture.")
    if bar is None:
        return FoundLegend(echo_candidates(sample))
    box = bar.box if file == sample.paths[0] else None
    legend, ordered = weak_end_first(_trimmed(legend, sample), sample, box)
    codes = [swatch.code for swatch in legend]
    return FoundLegend(codes, ordered, file, box, other_bars, positions_of(legend))


def weak_end_first(
    legend: list[Swatch], sample: PictureSample, bar: Box | None
) -> tuple[list[Swatch], bool]:
    """The swatches from weak to strong, and whether the pictures had enough echo to tell."""
    codes = [swatch.code for swatch in legend]
    rising = rises(codes, sample.codes[:8], sample.weather(outside=bar))
    return legend[:: -1 if rising is False else 1], rising is not None


def echo_candidates(sample: PictureSample) -> list[int]:
    """The colours that may be echo: those that move, or in one picture, all but the commonest.

    They are in the palette's order if that is a smooth ramp. Otherwise colours that often touch
    stand next to each other, from weak to strong.
    """
    pictures = sample.codes[:8]
    codes, index, counts = np.unique(pictures, return_inverse=True, return_counts=True)
    index = index.reshape(pictures.shape)
    steady_share = np.bincount(index[:, sample.steady].ravel(), minlength=len(codes)) / counts
    is_echo = (steady_share < 0.6) if len(pictures) > 1 else (counts < 0.1 * counts.sum())
    is_echo[counts.argmax()] = False
    if ramp := _ramp(sample.paths[0]):
        return [code for code in ramp if code not in codes[~is_echo]][:MAX_LEVELS]
    commonest = np.argsort(-counts * is_echo, kind="stable")[: min(is_echo.sum(), MOST_LISTED)]
    if not 2 < len(commonest) <= MAX_LEVELS:
        return codes[commonest].tolist()
    chain = commonest[np.argsort(_along_chain(index, commonest), kind="stable")]
    rising = rises(codes[chain].tolist(), pictures, sample.weather(outside=None))
    if rising is None:
        rising = counts[chain[0]] >= counts[chain[-1]]
    return codes[chain[:: 1 if rising else -1]].tolist()


def _along_chain(pictures: Ints, chosen: Ints) -> Floats:
    """A place for each `chosen` value such that those which often touch lie near each other.

    Neighbouring levels touch most, so this is the Fiedler vector of the graph of contacts.
    """
    number = np.full(pictures.max() + 1, len(chosen))
    number[chosen] = np.arange(len(chosen))
    grid, size = number[pictures], len(chosen) + 1
    pairs = [(grid[:, 1:] * size + grid[:, :-1]), (grid[..., 1:] * size + grid[..., :-1])]
    counts = np.bincount(np.concatenate(pairs, None), minlength=size * size)
    counts = counts.reshape(size, size)[:-1, :-1]
    touches = (counts + counts.T) * (1 - np.eye(len(chosen))) + 1e-3
    totals = touches.sum(axis=1)
    weights = (touches / np.sqrt(np.outer(totals, totals))) ** 2
    return np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)[1][:, 1]


def _bars(sample: PictureSample, legend_file: str | Path | None) -> Iterator[tuple[str, list[Bar]]]:
    """Each file in which to look for the legend, with the bars in it."""
    if legend_file:
        try:
            yield str(legend_file), find_bars(read_codes(legend_file))
        except DamagedPicture as fault:
            raise UserError(f"{legend_file} cannot be the legend: {fault.detail}.") from None
        return
    yield sample.paths[0], find_bars(sample.usual, sample.steady if len(sample.codes) > 1 else None)
    for path in sample.others:
        with suppress(OSError, DamagedPicture):
            yield path, find_bars(read_codes(path))


def _is_another_legend(other: Bar, bar: Bar) -> bool:
    """Whether `other` is large enough to be a legend too, and shares no colour with `bar`."""
    wide = other.across[1] - other.across[0] > 5
    own, others = ({swatch.code for swatch in one.legend} for one in (bar, other))
    return wide and len(others) >= LONG_BAR_COLOURS and others.isdisjoint(own)


def _as_in_frames(legend: list[Swatch], pixels: dict[int, int]) -> list[Swatch]:
    """The swatches in the frames' own shades, given the frames' `pixels` of each colour.

    A legend that was saved as a file of its own often has its colours a little off the frames'.
    """
    codes = [swatch.code for swatch in legend]
    shade_of: dict[int, int] = {}
    for shade in [code for code in pixels if code not in codes][:MOST_LISTED]:
        code = nearest(shade, codes)
        is_near = pixels[shade] >= FEWEST_PIXELS and difference(shade, code) <= 2 * NEAR
        if is_near and code not in pixels:
            shade_of.setdefault(code, shade)
    return [swatch._replace(code=shade_of.get(swatch.code, swatch.code)) for swatch in legend]


def _trimmed(legend: list[Swatch], sample: PictureSample) -> list[Swatch]:
    """The legend without an end swatch that stands for no rain, and within a profile's limit."""
    most = sample.usual.size * GROUND_SHARE * (1 if len(sample.codes) > 1 else 10)
    dry = {CLEAR}
    for end in (legend[0], legend[-1]):
        always = ((sample.usual == end.code) & sample.steady).view(np.uint8)
        # Eroding leaves wide patches only, and no lines or letters.
        if cv2.erode(always, np.ones((5, 5), np.uint8)).sum() > most:
            dry.add(end.code)
    return spread([swatch for swatch in legend if swatch.code not in dry], MAX_LEVELS)


def _ramp(path: str) -> list[int]:
    """The file's palette, if it is a long, smooth ramp: then its indices are the levels."""
    palette = palette_codes(open_picture(read_bytes(path))).tolist()
    small_steps = [0 < difference(*pair) <= 2 * NEAR for pair in pairwise(palette)]
    return (
        list(dict.fromkeys(palette)) if len(palette) >= 32 and np.mean(small_steps) >= 0.9 else []
    )
