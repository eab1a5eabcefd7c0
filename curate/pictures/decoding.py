"""From a picture's colours to a grid of levels.

Each colour that a profile names gets a small number, and each legend is a table from those numbers
to levels. In a picture with a palette, only the palette's 256 colours have to be looked up.
"""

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
    count_colours,
    nearest,
    palette_codes,
)
from curate.pictures.formats import UNKNOWN_LEGEND, DamagedPicture, open_picture
from db.radar.levels import HIDDEN, Levels, lit
from db.radar.profile import OTHER, Profile

# A picture with this many pixels of the profile's ring has overlays drawn in.
RING_PIXELS = 100
# This many colours beside the map, each of this many pixels, are taken for a legend.
SWATCHES, SWATCH_PIXELS = 6, 50
# Overlays are drawn in a few colours; resampling blurs every edge into hundreds.
MOST_OVERLAY_COLOURS = 100
# A base map may be near one or two of a legend's colours by chance, but not near this many.
MISSED_COLOURS = 3


class Decoded(NamedTuple):
    """A picture's `levels`, and how many `colours` its legend has.

    `archive` says that overlays are drawn in. `hidden` counts the map's pixels whose colour is
    neither background nor echo.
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
        echo = set().union(*(legend.colours for legend in profile.legends))
        self._echo = [colour_code(colour) for colour in sorted(echo)]
        self._no_data = [colour_code(colour) for colour in self.picture.no_data]
        # A colour's number is from 2 for echo and the ring, and 0 if the profile does not name it.
        # Number 1 is the background. If that is "other", 0 means dry and 1 means no data.
        named = sorted({*echo, *([ring.colour] if ring else [])} - background)
        self._number = dict.fromkeys(self.picture.no_data if OTHER in background else background, 1)
        self._number |= {colour: number for number, colour in enumerate(named, 2)}
        self._legends = np.full((len(profile.legends), 256), HIDDEN, np.uint8)
        self._legends[:, int(OTHER not in background)] = 0
        for level_of_number, legend in zip(self._legends, profile.legends, strict=True):
            for colour, level in legend.level_of.items():
                level_of_number[self._number[colour]] = level
        self._in_legend = (self._legends > 0) & (self._legends < HIDDEN)
        self._sizes = self._in_legend.sum(axis=1)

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
        for code in set(self._echo) - {CLEAR}:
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
        """The flat indices of the pixels on which the ring may be drawn."""
        assert self.picture.ring
        inner, outer = self.picture.ring.km
        distance = self.picture.distance_km()
        return np.flatnonzero((distance >= inner) & (distance <= outer) & (self._off_map == 0))

    def decode(self, data: bytes, *, composite: bool = False) -> Decoded:
        """The levels of a picture file. Raises DamagedPicture if it is broken or does not fit.

        A `composite` carries circles in the ring's colour anywhere, so that colour is hidden.
        """
        image = open_picture(data, self.picture.shape)
        raw, numbers, codes = self._indexed(image)
        indices = np.frombuffer(raw, np.uint8).reshape(self.picture.shape)
        legend = self._legend(image, indices, numbers)
        level_of_index = self._legends[legend][numbers]
        ring = self.picture.ring
        is_ring_colour = numbers == (self._number[ring.colour] if ring else -1)
        if composite:
            level_of_index[is_ring_colour] = HIDDEN

        flat = np.frombuffer(raw.translate(level_of_index.tobytes()), np.uint8)
        levels = flat.reshape(self.picture.shape)
        levels |= self._off_map
        archive = False
        if ring:
            drawn = self._ring[is_ring_colour.take(indices.take(self._ring))]
            flat[drawn] = HIDDEN
            archive = len(drawn) >= RING_PIXELS
        if OTHER in self.picture.background:
            from curate.pictures.blends import find_blends

            levels[find_blends(colour_codes(image), lit(levels), levels == 0)] = HIDDEN
        visible = int(np.count_nonzero(levels != HIDDEN))
        hidden = self._map_pixels - visible
        if not self._refusing:
            return Decoded(levels, int(self._sizes[legend]), archive, hidden)

        def unknown() -> Codes:
            """The colour of each pixel of the map that is hidden, but not known to mean no data."""
            where = np.flatnonzero(levels ^ self._off_map == HIDDEN)
            found = codes.take(where if codes.ndim == 2 else indices.take(where))
            return found[~np.isin(found, self._no_data)]

        # `unknown` is slow, so each check first asks whether enough pixels are hidden at all.
        if hidden > visible and len(unknown()) > visible:
            share, name = len(unknown()) / self._map_pixels, self.profile.name
            raise _misfit(f"{share:.0%} of its map has colours that profile '{name}' lacks")
        overlaid = (self.picture.archive_hidden_share or 1) * self._map_pixels
        if not archive and hidden >= overlaid and len(unknown()) >= overlaid:
            archive = True
            if (count := len(np.unique(unknown()))) > MOST_OVERLAY_COLOURS:
                raise _misfit(f"it was resized or recompressed, and blurred into {count:,} colours")
        # A picture that shows its legend has already been checked against that.
        if not self.picture.legend_shown and self._nearly_echo.take(codes).any():
            echo_pixels = visible - (levels.size - int(np.count_nonzero(levels)))
            if hidden > echo_pixels:
                self._check_colours(unknown(), echo_pixels)
        return Decoded(levels, int(self._sizes[legend]), archive, hidden)

    def _check_colours(self, unknown: Codes, echo_pixels: int) -> None:
        """Refuse a picture in which more pixels are a little off the legend than show echo."""
        counts = count_colours(unknown[self._nearly_echo.take(unknown)])
        meant = {colour_name(code): colour_name(nearest(code, self._echo)) for code in counts}
        if sum(counts.values()) > echo_pixels and len(set(meant.values())) >= MISSED_COLOURS:
            some = ", ".join(f"{colour} (nearest {meant[colour]})" for colour in list(meant)[:3])
            raise _misfit(
                f"{sum(counts.values()):,} pixels have {len(counts)} unknown colours that are "
                f"nearly those of profile '{self.profile.name}', such as {some}"
            )

    def _indexed(self, image: Image.Image) -> tuple[bytearray, NDArray[np.uint8], Codes]:
        """An index for each pixel, the colour number of each of the 256 indices, and the codes.

        The codes are those of the palette, or of each pixel in a picture that has none.
        """
        if image.mode != "P":
            codes = colour_codes(image)
            numbers = self._number_of_code.take(codes)
            return bytearray(numbers.data), np.arange(256, dtype=np.uint8), codes
        palette, codes = palette_codes(image), np.zeros(256, np.uint32)
        codes[: len(palette)] = palette
        numbers = self._number_of_code.take(codes)
        numbers[len(palette) :] = 0
        return bytearray(image.tobytes()), numbers, codes

    def _legend(
        self, image: Image.Image, indices: NDArray[np.uint8], numbers: NDArray[np.uint8]
    ) -> int:
        """The picture's legend: the longest of which it has every colour, else the most used.

        Every 72nd pixel is tried first, which is enough where the legend is drawn in the picture.
        """
        for pixels in (indices[::6, ::12], indices):
            counts = np.bincount(numbers, np.bincount(pixels.ravel(), minlength=256), 256)
            found = np.count_nonzero(self._in_legend & (counts > 0), axis=1)
            if (whole := found == self._sizes).any():
                return int(np.argmax(found * whole))
        if self.picture.legend_shown:
            beside_map = np.ones(self.picture.shape, bool)
            beside_map[self.picture.area.slices] = False
            if len(count_colours(colour_codes(image)[beside_map], least=SWATCH_PIXELS)) >= SWATCHES:
                raise _misfit(
                    f"the legend beside its map is not one of profile '{self.profile.name}'"
                )
        return int(np.argmax(self._in_legend @ counts))


def _misfit(detail: str) -> DamagedPicture:
    return DamagedPicture(UNKNOWN_LEGEND, detail)
