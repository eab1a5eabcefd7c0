"""Stored grids as pictures, on a base map."""

import io
import threading
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sqlalchemy import Connection

from curate.pictures.colours import colour_code, colour_codes
from curate.pictures.formats import DamagedPicture, open_picture, read_bytes
from curate.web.graticule import graticule
from db.radar.geography import map_grid
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.profile import OTHER
from db.radar.series import Series
from db.store.pages import recent_pictures
from db.store.series import all_series
from db.support.arrays import Bools
from db.support.times import MINUTE
from db.workspace import Workspace

Pixels = NDArray[np.uint8]

# The palette: the levels, in pairs if they would not fit; then the base map, plain and in shade.
OUTSIDE, PLAIN, SHADED, MAP_COLOURS = 0, 128, 192, 64
SHADE = 0.62
# In pixels, with their outline.
TALLEST_LETTERS = 16
MAP_PICTURES, MAP_FROM_LATEST = 8, 400
# What is shown around a place: pixels in its crop and its loop, and time before and after.
CROP_REACH, LOOP_REACH, LOOP_SECONDS = 40, 80, 30 * MINUTE
_WHITE = 0xFFFFFF


class Painter:
    """Draws the grids of one series, in its legend's colours.

    `ground` is (rows, cols) of colour codes to show where it is dry. Hidden pixels, and those out
    of the radar's range, are in shade, so that they do not pass for dry. Lettering and lines are
    always hidden and cannot pass for dry ground, so they keep their colours and can be read.
    """

    def __init__(self, series: Series, ground: NDArray[np.uint32]) -> None:
        self.series = series
        self._shift = np.uint8(series.top_level >= PLAIN)
        codes, counts = np.unique(ground, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MAP_COLOURS]
        rgb = codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3].astype(np.int16)
        # A rare colour, such as the soft edge of a letter, is drawn in the nearest common one.
        nearest = np.abs(rgb[:, None] - rgb[commonest]).sum(axis=2).argmin(axis=1)
        # Row by row, since indices for all of a continent at once would take a gigabyte.
        base = np.stack([nearest[codes.searchsorted(row)].astype(np.uint8) for row in ground])
        self._hidden = base + np.where(_lettering(series, ground), np.uint8(PLAIN), SHADED)
        self._dry = np.where(series.picture.unobserved(), self._hidden, base + np.uint8(PLAIN))

        palette = np.zeros((256, 3), np.uint8)
        palette[OUTSIDE] = 40, 44, 52
        colours = series.colours[:: 1 + self._shift]
        palette[1 : len(colours) + 1] = [tuple(bytes.fromhex(one)) for one in colours]
        palette[PLAIN : PLAIN + len(commonest)] = rgb[commonest]
        palette[SHADED : SHADED + len(commonest)] = rgb[commonest] * SHADE
        self._palette = palette.tobytes()

    def whole(self, levels: Levels) -> Image.Image:
        """The map area, one pixel a pixel. Its corner is that of `series.picture.area`."""
        return self._image(self._paint(levels, self.series.picture.area.slices))

    def crops(self, grids: Iterable[Levels], place: Place, *, reach: int) -> Image.Image:
        """Side by side, the square of each grid from `reach` before `place` to `reach` past it."""
        return self._image(np.hstack([self._crop(levels, place, reach) for levels in grids]))

    def _crop(self, levels: Levels, place: Place, reach: int) -> Pixels:
        area, side = self.series.picture.area, place.size + 2 * reach
        top, left = place.row - reach, place.col - reach
        rows = slice(max(top, area.rows[0]), min(top + side, area.rows[1] + 1))
        cols = slice(max(left, area.cols[0]), min(left + side, area.cols[1] + 1))
        part = self._paint(levels, (rows, cols))
        crop = np.full((side, side), OUTSIDE, np.uint8)
        crop[rows.start - top :, cols.start - left :][: part.shape[0], : part.shape[1]] = part
        return crop

    def _paint(self, levels: Levels, where: tuple[slice, slice]) -> Pixels:
        pixels = (levels[where] + self._shift) >> self._shift
        hidden = levels[where] == HIDDEN
        np.copyto(pixels, self._dry[where], where=pixels == 0)
        np.copyto(pixels, self._hidden[where], where=hidden)
        return pixels

    def _image(self, pixels: Pixels) -> Image.Image:
        image = Image.fromarray(pixels)
        image.putpalette(self._palette)
        return image


class Painters:
    """The painter of each series of a workspace, made when needed, and for a new profile."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._made: dict[str, Painter] = {}

    def of(self, connection: Connection, series_id: int) -> Painter:
        (series,) = (one for one in all_series(connection) if one.id == series_id)
        with self._lock:  # A page asks for several pictures at once.
            made = self._made.get(series.name)
            if not made or made.series.profile is not series.profile:
                made = Painter(series, base_map(self._workspace, connection, series))
                self._made[series.name] = made
        return made


def base_map(workspace: Workspace, connection: Connection, series: Series) -> NDArray[np.uint32]:
    """(rows, cols) of colour codes: coasts and towns from recent pictures, without their echo.

    It is plain background where no picture is left on disk. Numeric radar has a graticule instead.
    """
    if series.profile.numbers:
        grid = map_grid(series)
        grey = graticule(grid) if grid.placed else np.full(series.picture.shape, 0xFF, np.uint8)
        return grey * np.uint32(0x010101)
    paths = [
        workspace.full_path(one) for one in recent_pictures(connection, series, MAP_FROM_LATEST)
    ]
    echo = [colour_code(colour) for legend in series.profile.legends for colour in legend.colours]

    background = [colour_code(one) for one in series.picture.background if one != OTHER] or [_WHITE]
    ground = np.full(series.picture.shape, background[0], np.uint32)
    lacking, fixed = np.ones(series.picture.shape, bool), _fixed(series)
    for path in paths[:: max(len(paths) // MAP_PICTURES, 1)][:MAP_PICTURES]:
        with suppress(OSError, DamagedPicture):
            image = open_picture(read_bytes(path), series.picture.shape)
            codes = colour_codes(image)[lacking]
            covered = np.isin(codes, echo) & ~fixed[lacking]
            ground[lacking] = np.where(covered, ground[lacking], codes)
            lacking[lacking] = covered
    if OTHER not in series.picture.background:  # If any colour may be ground, no logo stands out.
        is_logo = series.picture.unobserved() & ~np.isin(ground, background) & ~fixed
        ground[is_logo] = background[0]
    return np.minimum(ground, _WHITE)  # Transparent has the one code above white.


def _fixed(series: Series) -> Bools:
    """The pixels that the profile knows to be drawn on every picture, such as town names."""
    picture = series.picture
    return picture.fixed.unpacked(picture.shape) if picture.fixed else np.zeros(picture.shape, bool)


def _lettering(series: Series, ground: NDArray[np.uint32]) -> Bools:
    """The names and lines of the base map: what is drawn over the ground, and is not an area."""
    import cv2

    picture, drawn = series.picture, _fixed(series)
    if OTHER not in picture.background:
        plain = [min(colour_code(one), _WHITE) for one in (*picture.background, *picture.no_data)]
        drawn = drawn | ~np.isin(ground, plain)
    square = np.ones((TALLEST_LETTERS + 1,) * 2, np.uint8)
    return drawn & (cv2.morphologyEx(drawn.view(np.uint8), cv2.MORPH_OPEN, square) == 0)


def png(image: Image.Image, *, effort: int = 1) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG", compress_level=effort)
    return stream.getvalue()
