"""Telling a picture's map from its panels, and the map's background from what is drawn on it."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from curate.pictures.colours import Codes, colour_name, count_colours
from curate.profiles.patches import find_patches
from curate.profiles.samples import PictureSample
from db.radar.profile import OTHER, Box
from db.support.arrays import Array, Bools

# A straight edge along this share of the map divides it from a panel.
EDGE_SHARE = 0.8
# In pixels: the thickest line or stroke of a letter, and the longest tick on an axis.
THICKEST_LINE, LONGEST_TICK = 4, 10
# A strip that is narrower than this share of the picture is a margin, unless it shows weather.
WIDEST_MARGIN = 0.15
FEWEST_PIXELS = 5
# A colour that covers this share of the map is background, since lines and names cover less.
WIDESPREAD = 0.08
# A map with more colours than this is shaded relief, and its background is "other".
MOST_BACKGROUND_COLOURS = 40


class PictureLayout(NamedTuple):
    """The keys of a profile's [picture] table that a draft finds."""

    map: Box
    hide: list[Box]
    background: list[str]
    no_data: list[str]
    legend_shown: bool


def find_layout(sample: PictureSample, echo: Collection[int], bar: Box | None) -> PictureLayout:
    """`echo` are the legend's colour codes, and `bar` is where the picture shows them."""
    lit = np.isin(sample.codes, list(echo))
    # `ground` is each pixel's colour when it has no echo; `dry` says that it sometimes has none.
    ground = np.where(lit, 0, sample.codes).max(axis=0)
    dry: Bools = ~np.logical_and.reduce(lit)
    moving = np.logical_or.reduce(lit) & dry
    rained_on = moving & (lit | (sample.codes == ground)).all(axis=0)
    weather = _thick(moving, 2)
    when_dry = np.where(dry, ground, sample.usual)
    area = _inside_frame(sample.usual, _map_area(when_dry, dry, weather, bar), bar)

    shown = np.zeros_like(dry)
    shown[area.slices] = True
    middle = tuple(slice(a + (b - a) // 5, b + 1 - (b - a) // 5) for a, b in (area.rows, area.cols))
    main = next(iter(count_colours(ground[middle][dry[middle]])), 0)
    # A line that is drawn over the echo is seen amid it; one that lies under it is not.
    amid = ndimage.binary_closing(weather, np.ones((3, 3))) & dry & shown
    to_test = count_colours(ground[rained_on & weather & shown], least=FEWEST_PIXELS)
    under_echo = {main} | {
        code
        for code in list(to_test)[: 2 * MOST_BACKGROUND_COLOURS]
        if rained_on[(amid | weather) & (ground == code)].mean() > 0.7
    }
    hide = _panels(sample.usual, area, {*echo, main}, weather, bar)
    for box in hide:
        shown[box.slices] = False
    colours = {main} | under_echo.intersection(count_colours(ground[shown & dry]))
    if echo:  # If the echo's colours are not known, any other wide patch may be rain.
        wide = ground[_flat(ground) & shown & dry]
        colours.update(count_colours(wide, least=max(FEWEST_PIXELS, 0.001 * shown.sum())))
        colours.update(count_colours(ground[shown & dry], least=WIDESPREAD * shown.sum()))

    beyond = _beyond_cover(when_dry[area.slices], shown[area.slices], weather[area.slices])
    no_data = [colour_name(beyond)] if beyond is not None and colours - {beyond} else []
    by_pixels = sorted(colours, key=lambda code: -np.count_nonzero(ground == code))
    background = [name for name in map(colour_name, by_pixels) if name not in no_data]
    explained = (np.isin(ground, list(colours)) | ~dry)[shown].mean()
    if echo and (len(colours) > MOST_BACKGROUND_COLOURS or explained < 0.6):
        background = [OTHER]
    return PictureLayout(area, hide, background, no_data, bool(bar and not _overlap(bar, area)))


def _map_area(codes: Codes, dry: Bools, weather: Bools, bar: Box | None) -> Box:
    """The box that is left when frames and panels are cut off the picture's four sides."""
    in_bar = np.zeros_like(dry)
    if bar:
        in_bar[bar.slices] = True
    rows, cols = slice(0, codes.shape[0]), slice(0, codes.shape[1])
    layers: list[Array] = [codes, dry, weather, in_bar]
    for _ in range(2):
        cols = _map_columns(*(one[rows] for one in layers))
        rows = _map_columns(*(one[:, cols].T for one in layers))
    return Box(rows=(rows.start, rows.stop - 1), cols=(cols.start, cols.stop - 1))


def _map_columns(codes: Codes, dry: Bools, weather: Bools, in_bar: Bools) -> slice:
    """The map's columns. Straight edges cut the picture into strips, and the widest is the map.

    Other strips belong to it if they show weather, or are wide and have its colours.
    """
    width = codes.shape[1]
    differs = (codes[:, 1:] != codes[:, :-1]).mean(axis=0)
    if np.median(differs) > EDGE_SHARE / 2:  # Shaded relief differs everywhere; panels do not.
        differs = np.abs(np.diff(differs, prepend=differs[:1], append=differs[-1:]))
        differs = np.maximum(differs[1:], differs[:-1]) * 2
    edges = [0, *(np.flatnonzero(differs >= EDGE_SHARE) + 1).tolist(), width]
    strips = [slice(*pair) for pair in pairwise(edges) if pair[1] - pair[0] > THICKEST_LINE]
    if not strips:
        return slice(0, width)
    main = max(strips, key=lambda one: (not in_bar[:, one].all(), one.stop - one.start))
    usual = list(count_colours(codes[:, main][dry[:, main]], least=0.02 * codes[:, main].size))
    gridded = sum(one.stop - one.start > WIDEST_MARGIN * width / 2 for one in strips) > 3

    def is_map(strip: slice) -> bool:
        if strip == main or weather[:, strip].mean() > 0.01:
            return True
        wide = strip.stop - strip.start > WIDEST_MARGIN * width
        if not (gridded or (wide and not in_bar[:, strip].any())):
            return False
        return bool((np.isin(codes[:, strip], usual) | ~dry[:, strip]).mean() > 0.3)

    kept = [strip for strip in strips if is_map(strip)]
    return slice(kept[0].start, kept[-1].stop)


def _panels(
    codes: Codes, area: Box, map_colours: Collection[int], weather: Bools, bar: Box | None
) -> list[Box]:
    """The boxes to hide on the map: the legend's bar, and plain rectangles such as captions."""
    most, boxes = 0.3 * codes[area.slices].size, []
    for box, code, pixels, rim in _rectangles(codes, area, fill=(0.3, 1)):
        # A lake cut up by roads has square pieces too, but its colour is all over the map.
        alone = 2 * pixels > np.count_nonzero(codes[area.slices] == code)
        plain = code not in map_colours and weather[box.slices].mean() < 0.05
        if plain and codes[box.slices].size < most and rim > (0.8 if alone else 0.97):
            boxes.append(box)
    boxes = [_grown(box, codes.shape) for box in [*boxes, *([bar] if bar else [])]]
    return [
        box
        for box in dict.fromkeys(boxes)
        if _overlap(box, area) and not any(box != other and _within(box, other) for other in boxes)
    ]


def _inside_frame(codes: Codes, area: Box, bar: Box | None) -> Box:
    """The box inside the axes, if a plotting library drew the map with them; else `area`."""
    for box, code, _, _ in _rectangles(codes, area, fill=(0, 0.05)):
        own = codes[box.slices] == code
        rows, cols = (np.flatnonzero(own.mean(axis=axis) > 0.9) for axis in (1, 0))
        if not (len(rows) and len(cols)):
            continue
        # Ticks stand out a little from a frame; the lines of a grid run on.
        beyond = max(rows[0], cols[0], len(own) - rows[-1], own.shape[1] - cols[-1])
        if beyond <= LONGEST_TICK and np.ptp(rows) * np.ptp(cols) > 0.2 * codes[area.slices].size:
            rows, cols = rows + box.rows[0], cols + box.cols[0]
            inside = Box(rows=(rows[0] + 1, rows[-1] - 1), cols=(cols[0] + 1, cols[-1] - 1))
            return area if bar and _overlap(bar, inside) else inside
    return area


def _rectangles(
    codes: Codes, area: Box, *, fill: tuple[float, float]
) -> Iterator[tuple[Box, int, int, float]]:
    """The larger patches that `fill` between two shares of their bounding box.

    Each comes as its box, its colour, its pixels, and its share of the box's outline.
    """
    top, left, height, width, pixels, code = find_patches(codes[area.slices])
    size = height * width
    may_be = (np.minimum(height, width) >= 8) & (size >= 200)
    for one in np.flatnonzero(may_be & (fill[0] * size <= pixels) & (pixels <= fill[1] * size)):
        row, col = area.rows[0] + int(top[one]), area.cols[0] + int(left[one])
        box = Box(rows=(row, row + int(height[one]) - 1), cols=(col, col + int(width[one]) - 1))
        own = codes[box.slices] == code[one]
        rim = np.concatenate([own[0], own[-1], own[:, 0], own[:, -1]]).mean()
        yield box, int(code[one]), int(pixels[one]), rim


def _beyond_cover(ground: Codes, shown: Bools, weather: Bools) -> int | None:
    """The colour of the map's corners, if it surrounds the radars' cover and has next to no echo.

    The cover is one rounded shape, or the overlapping discs of a network. A coast is neither.
    """
    corners = ground[[0, 0, -1, -1], [0, -1, 0, -1]][shown[[0, 0, -1, -1], [0, -1, 0, -1]]]
    colour = next(iter(count_colours(corners)), 0)
    outside = (ground == colour) & shown
    inside = ndimage.binary_fill_holes(_thick(~outside & shown, THICKEST_LINE + 1))
    if np.count_nonzero(corners == colour) < 2 or not 0.1 < inside.mean() < 0.95:
        return None
    if weather[outside].mean() > 0.2 * weather[inside].mean():
        return None
    hull = cv2.convexHull(cv2.findNonZero(inside.view(np.uint8)))
    in_corners = np.count_nonzero(corners == colour) >= 3
    rounded = in_corners and inside.mean() > 0.5 and inside.sum() > 0.85 * cv2.contourArea(hull)
    return colour if rounded or _is_made_of_discs(inside) else None


def _is_made_of_discs(shape: Bools) -> bool:
    """Whether discs a fifth as wide as the map, inside the shape, reach most of its outline."""
    radius = min(shape.shape) / 10
    centres = cv2.distanceTransform(shape.view(np.uint8), cv2.DIST_L2, 0) >= radius
    from_centres = cv2.distanceTransform((~centres).view(np.uint8), cv2.DIST_L2, 0)
    outline = shape & ndimage.binary_dilation(~shape)
    return bool((from_centres[outline] <= radius + 1).mean() > 0.85)


def _thick(pixels: Bools, side: int) -> Bools:
    """The pixels that lie in a full square of that side."""
    return ndimage.binary_opening(pixels, np.ones((side, side)))


def _flat(codes: Codes) -> Bools:
    """The pixels well inside a patch of one colour, as no line or letter has."""
    square, values = np.ones((THICKEST_LINE + 1,) * 2, np.uint8), codes.astype(np.float32)
    return cv2.erode(values, square) == cv2.dilate(values, square)


def _grown(box: Box, shape: Sequence[int]) -> Box:
    """The box one pixel larger each way, to take in the line that is usually drawn around it."""
    rows, cols = (
        (max(first - 1, 0), min(last + 1, size - 1))
        for (first, last), size in zip((box.rows, box.cols), shape, strict=True)
    )
    return Box(rows=rows, cols=cols)


def _overlap(one: Box, other: Box) -> bool:
    pairs = (one.rows, other.rows), (one.cols, other.cols)
    return all(a[0] <= b[1] and b[0] <= a[1] for a, b in pairs)


def _within(inner: Box, outer: Box) -> bool:
    pairs = (inner.rows, outer.rows), (inner.cols, outer.cols)
    return all(b[0] <= a[0] and a[1] <= b[1] for a, b in pairs)
