"""From a picture's colours to a grid of levels."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from curate.pictures.formats import UNKNOWN_LEGEND, DamagedPicture, open_picture
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import TRANSPARENT, Profile

MOST_HIDDEN_SHARE = 0.5
RING_PIXELS = 100
SWATCH_PIXELS, SWATCHES = 50, 6

# Colours are numbers with red in the low byte, as RGBA pixels lie in memory.
_CLEAR = 1 << 24


class Decoded(NamedTuple):
    """`colours` is the size of the legend found; `archive` says that overlays are drawn in."""

    levels: Levels
    colours: int
    archive: bool


def colour_code(colour: str) -> int:
    return _CLEAR if colour == TRANSPARENT else int.from_bytes(bytes.fromhex(colour), "little")


def colour_name(code: int) -> str:
    return TRANSPARENT if code == _CLEAR else code.to_bytes(3, "little").hex()


def colour_codes(image: Image.Image) -> NDArray[np.uint32]:
    """(rows, cols): each pixel's colour as a number."""
    if not image.has_transparency_data:
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        pixels = np.frombuffer(rgb.tobytes("raw", "RGBX"), "<u4")
        return (pixels & 0xFFFFFF).reshape(image.size[::-1])
    pixels = np.frombuffer(image.convert("RGBA").tobytes(), "<u4").reshape(image.size[::-1])
    return np.where(pixels >> 24, pixels & 0xFFFFFF, np.uint32(_CLEAR))


class Decoder:
    """Decodes the pictures of one profile. Make one and use it for many."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.picture = profile, profile.picture
        ring = self.picture.ring
        named = {*self.picture.background, *([ring.colour] if ring else [])}
        named.update(*(legend.colours for legend in profile.legends))
        # Each colour that the profile names gets a number from 1; all others are 0.
        self._number = {colour: number for number, colour in enumerate(sorted(named), 1)}
        self._legends = np.full((len(profile.legends), 256), HIDDEN, np.uint8)
        self._legends[:, [self._number[colour] for colour in self.picture.background]] = 0
        for values, legend in zip(self._legends, profile.legends, strict=True):
            for colour, level in legend.level_of.items():
                values[self._number[colour]] = level
        self._in_legend = (self._legends > 0) & (self._legends < HIDDEN)
        self._sizes = self._in_legend.sum(axis=1)

    @cached_property
    def _number_of_code(self) -> NDArray[np.uint8]:
        numbers = np.zeros(_CLEAR + 1, np.uint8)
        numbers[[colour_code(colour) for colour in self._number]] = list(self._number.values())
        return numbers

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
        raw, numbers = self._indexed(image)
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
        hidden = 1 - int(np.count_nonzero(levels != HIDDEN)) / self._map_pixels
        if hidden > MOST_HIDDEN_SHARE:
            detail = f"{hidden:.0%} of its map has colours that profile '{self.profile.name}' lacks"
            raise DamagedPicture(UNKNOWN_LEGEND, detail)
        archive |= hidden >= (self.picture.archive_hidden_share or 1)
        return Decoded(levels, int(self._sizes[legend]), archive)

    def _indexed(self, image: Image.Image) -> tuple[bytearray, NDArray[np.uint8]]:
        """One index a pixel, and the colour number of each of the 256 indices."""
        clear = image.info.get("transparency")
        if image.mode != "P" or not isinstance(clear, int | None):
            numbers = self._number_of_code.take(colour_codes(image))
            return bytearray(numbers.data), np.arange(256, dtype=np.uint8)
        codes = np.frombuffer(image.im.getpalette("RGB", "RGBX"), "<u4") & 0xFFFFFF
        numbers = np.zeros(256, np.uint8)
        numbers[: len(codes)] = self._number_of_code.take(codes)
        if clear is not None:
            numbers[clear] = self._number_of_code[_CLEAR]
        return bytearray(image.tobytes()), numbers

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
