"""Read a sensitivity curve: its shape, whether physics agrees, and the baseline it implies."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from db.support.errors import UserError
from db.support.toml import read_table

BUILT_IN_EXPECTATIONS = Path(__file__).with_name("expectations.toml")
#: A curve is flat if it moves by less than this share of the model's usual mean rain.
FLAT = 0.1
#: A dip or hump counts if it is this share of the curve's whole range.
BEND = 0.2
_SHAPE_EXPECTED = {"more": "rising", "less": "falling", "any": None}


def shape_of(curve: np.ndarray, *, usual_rain: float) -> str:
    """flat, rising, falling, convex (a dip between its ends) or concave (a hump)."""
    spread = np.ptp(curve)
    if spread <= FLAT * abs(usual_rain):
        return "flat"
    dip, hump = min(curve[0], curve[-1]) - curve.min(), curve.max() - max(curve[0], curve[-1])
    if max(dip, hump) > BEND * spread:
        return "convex" if dip >= hump else "concave"
    return "rising" if curve[-1] > curve[0] else "falling"


def verdict(shape: str, expected: str | None) -> str | None:
    """agrees, ignored (the model is flat in it) or against; None where nothing is expected."""
    if expected is None:
        return None
    return "agrees" if shape == expected else "ignored" if shape == "flat" else "against"


def baseline_of(
    curve: np.ndarray, values: np.ndarray, shape: str, percentiles: tuple[float, float]
) -> float:
    """The 1st percentile if rising, the 99th if falling, else the value with least rain."""
    by_shape = dict(zip(("rising", "falling"), percentiles, strict=True))
    return float(by_shape.get(shape, values[curve.argmin()]))


class Expectations:
    """The table of physical expectations in a file like expectations.toml."""

    def __init__(self, path: Path) -> None:
        self.shapes: dict[str, str | None] = {}
        for name, word in read_table(path).items():
            key, meaning = name.strip().lower(), str(word).strip().lower()
            if meaning not in _SHAPE_EXPECTED:
                raise UserError(f'{path}: {name} is {word!r}. Write "more", "less" or "any".')
            if self.shapes.setdefault(key, _SHAPE_EXPECTED[meaning]) != _SHAPE_EXPECTED[meaning]:
                raise UserError(f"{path} gives {name} twice, differently. Keep one.")

    def shape_for(self, *names: str) -> str | None:
        """rising, falling or None, for a feature known by these names."""
        lowered = [name.lower() for name in names]
        keys = [name for name in lowered if name in self.shapes]
        keys += [key for key in self.shapes for name in lowered if fnmatchcase(name, key)]
        return self.shapes[keys[0]] if keys else None
