"""Finding a legend's bar of colours, and which of its ends is the weak one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from curate.pictures.colours import CLEAR, Codes, colour_name
from curate.profiles.patches import Patches, find_patches
from db.radar.profile import Box
from db.support.arrays import Bools

FEWEST_COLOURS = 4
# The least width and length of a bar, in pixels.
NARROWEST, SHORTEST = 3, 20
# A swatch fills at least this share of its box, as a triangle does or a square with a number in it.
LEAST_FILL = 0.4
# Swatches may lie this many of their lengths apart, with a label between them.
WIDEST_GAP = 8
# With fewer pixels of echo than this, the weak end of the bar is left undecided.
FEWEST_VOTES = 10
# A bar of more colours than this is a gradient, which is read against a scale beside it.
MOST_SEPARATE_COLOURS = 32
# The code that stands in for the colour of a pixel that differs between pictures.
CHANGING = np.uint32(CLEAR + 1)


class Swatch(NamedTuple):
    """One colour of a bar: the pixel along the bar at which it starts, and its length."""

    start: int
    length: int
    code: int

    @property
    def end(self) -> int:
        return self.start + self.length


class Bar(NamedTuple):
    """A row of `swatches`, from the top or the left.

    `across` are its first and last column if it is `upright`, and else its first and last row.
    """

    swatches: list[Swatch]
    across: tuple[int, int]
    upright: bool

    @property
    def legend(self) -> list[Swatch]:
        """One swatch of each colour, from the bottom or the left, where most legends begin."""
        return _unrepeated(self.swatches)[:: -1 if self.upright else 1]

    @property
    def box(self) -> Box:
        along = self.swatches[0].start, self.swatches[-1].end - 1
        rows, cols = (along, self.across) if self.upright else (self.across, along)
        return Box(rows=rows, cols=cols)


def find_bars(codes: Codes, steady: Bools | None = None) -> list[Bar]:
    """The rows and columns of similar patches in different colours, the longest first.

    They may touch, have lines or labels between them, be round, or be the steps of a gradient.
    `steady` are the pixels that several pictures share, if there are several: a bar lies on those.
    """
    if steady is not None:
        codes = np.where(steady, codes, CHANGING)
    patches = find_patches(codes)
    found = [
        Bar(swatches, across, upright)
        for upright, picture, some in ((True, codes, patches), (False, codes.T, patches.turned()))
        for swatches, across in _upright_bars(picture, some)
        if _stands_alone(swatches, picture, across, steady=steady is not None)
    ]
    found = [bar for bar in found if steady is None or steady[bar.box.slices].mean() > 0.9]
    return sorted(found, key=lambda bar: -len(bar.legend))


def swatches_within(codes: Codes, box: Box) -> list[Swatch]:
    """The part of a bar that lies in `box`; failing that, the colours along the box's middle."""
    part = codes[box.slices]
    upright = part.shape[0] >= part.shape[1]
    (first, last), across = (box.rows, box.cols) if upright else (box.cols, box.rows)
    for bar in find_bars(codes):
        inside = [one for one in bar.swatches if first <= one.start + one.length // 2 <= last]
        crosses = bar.across[0] <= across[1] and across[0] <= bar.across[1]
        if bar.upright == upright and crosses and len(inside) > 1:
            return bar._replace(swatches=inside).legend
    line = part[:, part.shape[1] // 2] if upright else part[part.shape[0] // 2]
    edges = [0, *(np.flatnonzero(np.diff(line)) + 1).tolist(), len(line)]
    runs = [Swatch(start, end - start, int(line[start])) for start, end in pairwise(edges)]
    return Bar(_without_lines(runs), across, upright).legend


def positions_of(legend: Sequence[Swatch]) -> dict[str, float]:
    """By colour, from weak to strong, where each begins on its bar: from 0 to their number less 1.

    These are whole numbers, unless the bar is a gradient in which some colours take more room.
    """
    positions = np.arange(len(legend), dtype=float)
    if len(legend) > MOST_SEPARATE_COLOURS:
        forwards = legend[0].start < legend[-1].start
        edges = np.array([swatch.start if forwards else -swatch.end for swatch in legend])
        steps_per_pixel = positions[-1] / (edges[-1] - edges[0])
        measured = (edges - edges[0]) * steps_per_pixel
        # An even gradient's edges are off by up to a pixel, as they are drawn on whole pixels.
        if np.abs(measured - positions).max() > 1.5 * steps_per_pixel:
            positions = measured.round(2)
    return {colour_name(one.code): at for one, at in zip(legend, positions.tolist(), strict=True)}


def rises(legend: Sequence[int], pictures: Codes, weather: Bools) -> bool | None:
    """Whether `legend` runs from weak to strong; None if the pictures have too little echo to tell.

    Most echo is weak, so the end that has most pixels is the weak one. If neither clearly has,
    pairs of pixels vote, as echo grows stronger from its edge inwards. Only `weather` pixels count.
    """
    level_of_code = np.zeros(CLEAR + 1, np.int16)
    level_of_code[list(legend)] = np.arange(1, len(legend) + 1)
    votes, largest_step = 0, max(2, len(legend) // 8)
    counts = np.zeros(len(legend) + 1, int)
    for picture in pictures:
        levels = level_of_code.take(picture)
        lit = cv2.morphologyEx((levels > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
        depth = cv2.distanceTransform(lit, cv2.DIST_L1, 3)
        levels[~weather] = 0
        counts += np.bincount(levels[depth > 1], minlength=len(counts))
        for level, deep in ((levels, depth), (levels.T, depth.T)):
            step = np.diff(level)
            pairs = (level[:, 1:] > 0) & (level[:, :-1] > 0) & (np.abs(step) <= largest_step)
            votes += int((np.sign(step[pairs]) * np.sign(np.diff(deep)[pairs])).sum())
    if counts[1:].sum() < FEWEST_VOTES:
        return None
    towards_start = 0.5 - np.average(np.linspace(0, 1, len(legend)), weights=counts[1:])
    if abs(towards_start) < 0.25 and abs(votes) >= FEWEST_VOTES:
        return votes > 0
    return bool(towards_start > 0) if abs(towards_start) > 0.1 else None


def _upright_bars(codes: Codes, patches: Patches) -> Iterator[tuple[list[Swatch], tuple[int, int]]]:
    """Each column of patches that may be a bar, with its first and last column of pixels."""
    top, left, height, width, area, code = patches
    solid = (width >= NARROWEST) & (area >= LEAST_FILL * height * width) & (code != CHANGING)
    top, left, height, width, _, code = (column[solid] for column in patches)
    columns, sharing = np.unique(np.stack([left, width], 1), axis=0, return_counts=True)
    for x, wide in columns[sharing >= FEWEST_COLOURS - 1].tolist():
        alike = (abs(2 * (left - x) + width - wide) <= 3) & (abs(width - wide) <= 1 + wide // 5)
        column = sorted(map(Swatch, *(one[alike].tolist() for one in (top, height, code))))
        exact = set(top[(left == x) & (width == wide)].tolist())
        for row in _in_a_row(column, codes[:, x + wide // 2]):
            if (
                len(_unrepeated(row)) >= FEWEST_COLOURS
                and row[-1].end - row[0].start >= max(SHORTEST, wide // 2)
                and _is_orderly(row)
                and sum(swatch.start in exact for swatch in row) > 0.55 * len(row)
            ):
                yield row, (x, x + wide - 1)


def _is_orderly(row: list[Swatch]) -> bool:
    """Whether the swatches are of one length, or else touch or have only a line between them."""
    length = median(swatch.length for swatch in row)
    even = [abs(swatch.length - length) <= (length > 4) for swatch in row]
    close = [second.start - first.end <= 2 for first, second in pairwise(row)]
    return all(close) or sum(even) >= 0.6 * len(row)


def _in_a_row(column: list[Swatch], line: Codes) -> Iterator[list[Swatch]]:
    """The evenly spaced groups in a column of swatches. `line` is the colours down its middle."""
    far = [b.start - a.end > WIDEST_GAP * max(a.length, b.length) for a, b in pairwise(column)]
    for group in _split(column, far):
        group = _without_lines(group)
        if len(group) < FEWEST_COLOURS - 1:
            continue
        length = median(swatch.length for swatch in group)
        gaps = [second.start - first.end for first, second in pairwise(group)]
        gap, whole, cuts = median(gaps), [group[0]], []
        for number, (space, swatch) in enumerate(zip(gaps, group[1:], strict=True)):
            # A swatch in the colour of the frame or the panel merges with it, and shows as a gap.
            if length > 3 and abs(space - 2 * gap - length) <= 2 and 0 < number < len(gaps) - 1:
                start = round(swatch.start - gap - length)
                whole.append(Swatch(start, int(length), int(line[start + int(length) // 2])))
                cuts += [False, False]
            else:
                # Compression frays the edges, so the boxes of two swatches may overlap a little.
                cuts.append(space > 1.6 * gap + 3 or space < -length / 6)
            whole.append(swatch)
        yield from _split(whole, cuts)


def _split(swatches: list[Swatch], cuts: Sequence[bool]) -> list[list[Swatch]]:
    """The swatches in groups. `cuts` says of each pair of neighbours whether a new one begins."""
    edges = [0, *(number + 1 for number, cut in enumerate(cuts) if cut), len(swatches)]
    return [swatches[first:last] for first, last in pairwise(edges)]


def _without_lines(swatches: list[Swatch]) -> list[Swatch]:
    """The swatches without the lines and blurred edges between them, which recur or are thin."""
    times = Counter(swatch.code for swatch in swatches)
    kept = [swatch for swatch in swatches if times[swatch.code] < 3]
    lengths = np.array([swatch.length for swatch in kept] or [1])
    usual = np.median(np.repeat(lengths, np.minimum(lengths, 10)))
    return [swatch for swatch in kept if usual < 6 or swatch.length > 2]


def _unrepeated(swatches: list[Swatch]) -> list[Swatch]:
    """Each colour once. An end swatch that repeats an inner one stands for "no data", and goes."""
    inner = {swatch.code: swatch for swatch in reversed(swatches[1:-1])}
    ends = [swatches[0].code, swatches[-1].code] if len(swatches) > 1 else []
    return [one for one in swatches if inner.get(one.code, one) is one and ends.count(one.code) < 2]


def _stands_alone(
    row: list[Swatch], codes: Codes, across: tuple[int, int], *, steady: bool
) -> bool:
    """Whether the row has plain ground beside it, which tells a bar from rain in large pixels.

    Rain may form a short row by chance, so that needs two such sides, unless it is `steady` through
    several pictures.
    """
    along, own = codes[row[0].start : row[-1].end], {swatch.code for swatch in row}
    trusted = steady or len(row) > 2 * FEWEST_COLOURS

    def is_plain(x: int) -> bool:
        line = Counter(along[:, x].tolist() if 0 <= x < codes.shape[1] else [])
        if not line:
            return True
        [(ground, most)] = line.most_common(1)
        alike = sum(line[code] for code in own - {ground})
        return most > (0.5 if trusted else 0.8) * len(along) and alike <= 0.1 * len(along)

    left, right = across
    sides = [is_plain(left - 1) or is_plain(left - 2), is_plain(right + 1) or is_plain(right + 2)]
    return any(sides) if trusted else all(sides)
