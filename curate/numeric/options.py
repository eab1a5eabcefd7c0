"""What a user may add to what a file of numeric radar says."""

import json
import math
from dataclasses import dataclass, replace
from typing import Self

from db.radar.profile import as_valid_code
from db.support.errors import UserError, argument, unknown_choice

STAMPS = ("start", "end")


@dataclass(frozen=True)
class NumericOptions:
    """The options of `import_pictures` that bear on numeric files. None is one that is not given.

    They are recorded with each frame, so that a file that changes is read in the same way again.
    """

    site: str | None = None
    product: str | None = None
    variable: str | None = None
    units: str | None = None
    stamp: str | None = None
    gain: float | None = None
    offset: float | None = None
    nodata: float | None = None
    bbox: tuple[float, float, float, float] | None = None
    filtered: bool | None = None

    def checked(self) -> Self:
        """With its codes in capitals. A UserError names any option that cannot be right."""
        if self.stamp not in (None, *STAMPS):
            raise unknown_choice("stamp", str(self.stamp), STAMPS)
        if self.gain == 0 or not all(math.isfinite(n or 0) for n in (self.gain, self.offset)):
            raise UserError(f"{argument('gain')} and {argument('offset')} must be real factors.")
        return replace(
            self,
            site=self.site and as_valid_code(self.site),
            product=self.product and as_valid_code(self.product),
            bbox=None if self.bbox is None else _checked_box(self.bbox),
        )

    def over(self, earlier: "NumericOptions") -> Self:
        """These, filled in with those that the file was imported with before."""
        return replace(self, **(earlier._given() | self._given()))

    def _given(self) -> dict:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def region(self) -> str:
        """Such as `@2,41,3,42`, to end the name of a frame that was cut out of its grid."""
        return "@" + ",".join(f"{edge:.10g}" for edge in self.bbox) if self.bbox else ""

    def to_text(self) -> str:
        return json.dumps(self._given()) if self._given() else ""

    @classmethod
    def from_text(cls, text: str) -> Self:
        given = json.loads(text) if text.startswith("{") else {}
        return cls(**given | {"bbox": tuple(given["bbox"]) if "bbox" in given else None})


def _checked_box(box: tuple[float, ...]) -> tuple[float, float, float, float]:
    west, south, east, north = map(float, box if len(box) == 4 else [math.nan] * 4)
    # West may be the greater only where the region spans the date line.
    in_order = -180 <= west < east <= 360 or -180 <= east < 0 < west <= 180
    if not (in_order and -90 <= south < north <= 90):
        raise UserError(
            f"{argument('bbox')} takes the west, south, east and north edges in degrees, in that "
            "order, such as -5,48,3,53."
        )
    return west, south, east, north
