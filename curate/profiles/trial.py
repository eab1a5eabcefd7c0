"""Trying an unfinished profile's colours and boxes on a sample of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from curate.pictures.decoding import Decoder
from curate.pictures.formats import read_bytes
from curate.pictures.unknown_colours import UnknownColour, unknown_in
from curate.profiles.samples import PictureSample
from db.radar.fixed_echo import SPECKLE_LEVELS, fixed_echo
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import Profile
from db.support.arrays import Bools
from db.support.toml import checked


@dataclass(frozen=True, eq=False)
class Trial:
    """A sample with a `profile` to decode it by. Its rates and scale are made up, and unused."""

    sample: PictureSample
    profile: Profile

    @classmethod
    def of(cls, sample: PictureSample, colours: Sequence[str], **picture: Any) -> "Trial":
        """A trial of these legend `colours`. `picture` has keys of a profile's [picture] table."""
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
        """The pixels of lettering and logos that are drawn in the legend's colours."""
        lettering = fixed_echo(self.grids, span_seconds=self.sample.span_seconds)
        return lettering | self._logos() if len(self.grids) > 1 else lettering

    def _logos(self) -> Bools:
        """Strong echo that never changes, and never has the weaker echo beside it that rain has."""
        first, stack = self.grids[0], np.stack(self.grids)
        steady = (stack == first).all(axis=0) & (first > SPECKLE_LEVELS) & (first != HIDDEN)
        reach = max(2, len(self.profile.legends[0].colours) // 10)
        found = np.zeros_like(steady)
        for level in np.unique(first[steady]).tolist():
            own = steady & (first == level)
            weaker = ((stack >= max(level - reach, 1)) & (stack <= level)).any(axis=0)
            shapes, _ = ndimage.label(own, np.ones((3, 3)))
            found |= own & ~np.isin(
                shapes, shapes[ndimage.maximum_filter(weaker & ~own & ~found, 3)]
            )
        return found
