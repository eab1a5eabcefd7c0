"""Trying an unfinished profile's colours and boxes on a sample of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from curate.pictures.decoding import Decoder
from curate.pictures.formats import read_bytes
from curate.pictures.misreads import UnknownColour, unknown_in
from curate.profiles.samples import PictureSample
from db.radar.fixed_echo import SPECKLE_LEVELS, fixed_echo
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import Profile
from db.support.arrays import Bools
from db.support.toml import checked


@dataclass(frozen=True, eq=False)
class Trial:
    """`profile` has made-up rates and a made-up scale, which decoding does not depend on."""

    sample: PictureSample
    profile: Profile

    @classmethod
    def of(cls, sample: PictureSample, colours: Sequence[str], **picture: Any) -> "Trial":
        """`picture` are keys of that table, such as `background`."""
        height, width = sample.usual.shape
        table = {
            "name": "draft",
            "names": ["%s"],
            "picture": {"width": width, "height": height, "km_per_pixel": 1, **picture},
            "legends": [{"colours": colours}],
            "scales": {"rain": {"rates": range(2, len(colours) + 2)}},
            "products": {"RAIN": {"scale": "rain"}},
        }
        return cls(sample, checked(table, Profile, name="The profile"))

    @cached_property
    def grids(self) -> list[Levels]:
        decoder = Decoder(self.profile, refusing=False)
        return [decoder.decode(read_bytes(path)).levels for path in self.sample.paths]

    @cached_property
    def unknown_colours(self) -> list[UnknownColour]:
        return unknown_in(self.profile, list(self.sample.codes[:8]))

    @cached_property
    def fixed(self) -> Bools:
        """The pixels that are lit by lettering and logos."""
        lettering = fixed_echo(self.grids, span_seconds=self.sample.span_seconds)
        return lettering | self._logos() if len(self.grids) > 1 else lettering

    def _logos(self) -> Bools:
        """Strong echo of any shape that never changes and never has weaker weather beside it."""
        first, stack = self.grids[0], np.stack(self.grids)
        steady = (stack == first).all(axis=0) & (first > SPECKLE_LEVELS) & (first != HIDDEN)
        reach = max(2, len(self.profile.legends[0].colours) // 10)
        found = np.zeros_like(steady)
        for level in np.unique(first[steady]).tolist():
            own = steady & (first == level)
            alike = (
                ((stack >= max(level - reach, 1)) & (stack <= level)).any(axis=0) & ~own & ~found
            )
            shapes, _ = ndimage.label(own, np.ones((3, 3)))
            found |= own & ~np.isin(shapes, shapes[ndimage.maximum_filter(alike, 3)])
        return found
