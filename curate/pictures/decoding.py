"""From a picture's colours to a grid of levels."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from curate.pictures.colours import (
    CLEAR,
    NEAR,
    Codes,
    colour_code,
    colour_codes,
    colour_name,
    nearest,
    palette_codes,
)
from curate.pictures.formats import UNKNOWN_LEGEND, DamagedPicture, open_picture
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import OTHER, Profile

RING_PIXELS = 100
SWATCH_PIXELS, SWATCHES = 50, 6
# Overlays are drawn in a few colours; resampling blurs every edge into hundreds.
MOST_OVERLAY_COLOURS = 100
# This many of a legend's colours, each a little off, are no accident of the base map.
MISSED_COLOURS = 3


class Decoded(NamedTuple):
    """`colours` is the size of the legend found; `archive` says that overlays are drawn in.

    `hidden` counts the map's pixels whose colour is neither background nor echo.
    """

    levels: Levels
    colours: int
    archive: bool
    hidden: int


class Decoder:
    """Decodes the pictures of one profile. Make one and use it for many.

    Unless `refusing`, a picture whose colours do not fit is decoded all the same, to be looked at.
    """

    def __init__(self, profile: Profile, *, refusing: bool = True) -> None:
        self.profile, self.picture, self._refusing = profile, profile.picture, refusing
        ring, background = self.picture.ring, set(self.picture.background)
        self._echo = sorted(set().union(*(legend.colours for legend in profile.legends)))
        # A colour's number is from 2 for echo and the ring, and 0 if the profile does not name it.
        # Number 1 is the background's; if the unnamed are the background, it is that of no data.
        named = sorted({*self._echo, *([ring.colour] if ring else [])} - background)
        self._number = dict.fromkeys(self.picture.no_data if OTHER in background else background, 1)
        self._number |= {colour: number for number, colour in enumerate(named, 2)}
        self._legends = np.full((len(profile.legends), 256), HIDDEN, np.uint8)
        self._legends[:, int(OTHER not in background)] = 0
        for values, legend in zip(self._legends, profile.legends, strict=True):
            for colour, level in legend.level_of.items():
                values[self._number[colour]] = level
        self._in_legend = (self._legends > 0) & (self._legends < HIDDEN)
        self._sizes = self._in_legend.sum(axis=1)
        self._no_data = [colour_code(colour) for colour in self.picture.no_data]

    @cached_property
    def _number_of_code(self) -> NDArray[np.uint8]:
        numbers = np.zeros(CLEAR + 1, np.uint8)
        numbers[[colour_code(colour) for colour in self._number]] = list(self._number.values())
        return numbers

    @cached_property
    def _nearly_echo(self) -> NDArray[np.bool_]:
        """By code: whether a colour that the profile lacks is within NEAR of one in a legend."""
        near = np.zeros(CLEAR + 1, bool)
        by_channel = near[:CLEAR].reshape(256, 256, 256)
        for code in {colour_code(colour) for colour in self._echo} - {CLEAR}:
            channels = code.to_bytes(3, "big")
            by_channel[*(slice(max(one - NEAR, 0), one + NEAR + 1) for one in channels)] = True
        near[[colour_code(colour) for colour in self._number]] = False
        return near

    @cached_property
    def _off_map(self) -> Levels:
        return self.picture.off_map() * np.uint8(HIDDEN)

    @cached_property
    def _map_pixels(self) -> int:
        return int(np.count_nonzero(self._off_map == 0))

    @cached_property
    def _ring(self) -> NDArray[np.intp]:
        assert self.picture.ring
        inner, outer = self.picture.ring.km
        distance = self.picture.distance_km()
        return np.flatnonzero((distance >= inner) & (distance <= outer) & (self._off_map == 0))

    def decode(self, data: bytes, *, composite: bool = False) -> Decoded:
        """The levels of a picture file, or DamagedPicture.

        A `composite` carries circles in the ring's colour anywhere, so that colour is hidden.
        """
        image = open_picture(data, self.picture.shape)
        raw, numbers, codes = self._indexed(image)
        indices = np.frombuffer(raw, np.uint8).reshape(self.picture.shape)
        legend = self._legend(image, indices, numbers)
        values = self._legends[legend][numbers]
        ring = self.picture.ring
        ring_colour = numbers == (self._number[ring.colour] if ring else -1)
        if composite:
            values[ring_colour] = HIDDEN

        flat = np.frombuffer(raw.translate(values.tobytes()), np.uint8)
        levels = flat.reshape(self.picture.shape)
        levels |= self._off_map
        archive = False
        if ring:
            drawn = self._ring[ring_colour.take(indices.take(self._ring))]
            flat[drawn] = HIDDEN
            archive = len(drawn) >= RING_PIXELS
        if OTHER in self.picture.background:
            from curate.pictures.blends import find_blends

            echo = (levels > 0) & (levels != HIDDEN)
            pixels = codes if codes.ndim == 2 else codes.take(indices)
            levels[find_blends(pixels, echo, levels == 0)] = HIDDEN
        visible = int(np.count_nonzero(levels != HIDDEN))
        hidden = self._map_pixels - visible

        def unknown() -> Codes:
            """The colour of each pixel of the map that is hidden, but not known to mean no data."""
            where = np.flatnonzero(levels ^ self._off_map == HIDDEN)
            found = codes.take(where if codes.ndim == 2 else indices.take(where))
            return found[~np.isin(found, self._no_data)]

        # `unknown` is slow, so the count of hidden pixels is asked first.
        overlaid = (self.picture.archive_hidden_share or 1) * self._map_pixels
        if self._refusing and hidden > visible and len(unknown()) > visible:
            share, name = len(unknown()) / self._map_pixels, self.profile.name
            detail = f"{share:.0%} of its map has colours that profile '{name}' lacks"
            raise DamagedPicture(UNKNOWN_LEGEND, detail)
        if self._refusing and not archive and hidden >= overlaid and len(unknown()) >= overlaid:
            archive = True
            _check_sharp(len(np.unique(unknown())))
        # A picture that shows its legend has been checked by that.
        if self._refusing and not self.picture.legend_shown and self._nearly_echo.take(codes).any():
            lit = visible - (levels.size - int(np.count_nonzero(levels)))
            if hidden > lit:
                self._check_colours(unknown(), lit)
        return Decoded(levels, int(self._sizes[legend]), archive, hidden)

    def _check_colours(self, hidden: Codes, lit: int) -> None:
        """Refuse a picture most of whose echo is a little off the legend's colours."""
        codes, counts = np.unique(hidden[self._nearly_echo.take(hidden)], return_counts=True)
        meant = [nearest(code, self._echo) for code in codes.tolist()]
        if counts.sum() > lit and len(set(meant)) >= MISSED_COLOURS:
            pairs = [
                f"{colour_name(int(codes[i]))} (nearest {meant[i]})"
                for i in np.argsort(-counts)[:3]
            ]
            detail = (
                f"{counts.sum():,} pixels have {len(codes)} unknown colours that are nearly those "
                f"of profile '{self.profile.name}', such as {', '.join(pairs)}"
            )
            raise DamagedPicture(UNKNOWN_LEGEND, detail)

    def _indexed(self, image: Image.Image) -> tuple[bytearray, NDArray[np.uint8], Codes]:
        """One index a pixel, and the colour number of each of the 256 indices.

        Last come the colour codes: of each index, or in a picture with no palette, of each pixel.
        """
        clear = image.info.get("transparency")
        if image.mode != "P" or not isinstance(clear, int | None):
            codes = colour_codes(image)
            numbers = self._number_of_code.take(codes)
            return bytearray(numbers.data), np.arange(256, dtype=np.uint8), codes
        palette = palette_codes(image)
        codes = np.zeros(256, np.uint32)
        codes[: len(palette)] = palette
        numbers = self._number_of_code.take(codes)
        numbers[len(palette) :] = 0
        if clear is not None:
            codes[clear], numbers[clear] = CLEAR, self._number_of_code[CLEAR]
        return bytearray(image.tobytes()), numbers, codes

    def _legend(
        self, image: Image.Image, indices: NDArray[np.uint8], numbers: NDArray[np.uint8]
    ) -> int:
        """Which legend the pixels use. A thin sample settles it if it holds every swatch."""
        for pixels in (indices[::6, ::12], indices):
            counts = np.bincount(numbers, np.bincount(pixels.ravel(), minlength=256), 256)
            found = np.count_nonzero(self._in_legend & (counts > 0), axis=1)
            if (whole := found == self._sizes).any():
                return int(np.argmax(found * whole))
        if self.picture.legend_shown and self._shows_swatches(image):
            detail = f"the legend beside its map is not one of profile '{self.profile.name}'"
            raise DamagedPicture(UNKNOWN_LEGEND, detail)
        return int(np.argmax(self._in_legend @ counts))

    def _shows_swatches(self, image: Image.Image) -> bool:
        outside = np.ones(self.picture.shape, bool)
        outside[self.picture.area.slices] = False
        _, counts = np.unique(colour_codes(image)[outside], return_counts=True)
        return int(np.count_nonzero(counts >= SWATCH_PIXELS)) >= SWATCHES


def _check_sharp(overlay_colours: int) -> None:
    if overlay_colours > MOST_OVERLAY_COLOURS:
        detail = (
            f"it was resized or recompressed, which blurred it into {overlay_colours:,} colours"
        )
        raise DamagedPicture(UNKNOWN_LEGEND, detail)
