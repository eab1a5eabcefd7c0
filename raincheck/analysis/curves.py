"""Read a sensitivity curve: its shape, whether physics agrees, and the baseline it implies."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from db.support.errors import UserError
from db.support.intervals import interval
from db.support.toml import read_table
from raincheck.analysis.sampling import is_sure, score_draws

BUILT_IN_EXPECTATIONS = Path(__file__).with_name("expectations.toml")
#: A curve is flat if it moves by less than this share of the model's usual mean rain.
FLAT = 0.1
#: A dip or hump counts if it is this share of the curve's whole range.
BEND = 0.2
_SHAPE_EXPECTED = {"more": "rising", "less": "falling", "any": None}


@dataclass(frozen=True)
class Curve:
    """Mean rain at each value of a feature. It is `settled` if resampled days give the same shape.

    `band` has an interval for each point: that of its rise from the first point, drawn from the
    first point's own height.
    """

    rain: np.ndarray
    band: list[tuple[float, float] | tuple[None, None]]
    shape: str
    settled: bool
    samples: int

    @classmethod
    def of(cls, rows: np.ndarray, times: np.ndarray, *, usual_rain: float, early: bool) -> "Curve":
        """From each sample's own curve."""
        rain, sums = rows.mean(0), np.column_stack([rows, np.ones(len(rows))])
        draws = score_draws(lambda total: total[:, :-1] / total[:, -1:], sums, times, early=early)
        shape = str(shape_of(rain, usual_rain=usual_rain))
        agreeing = (shape_of(draws, usual_rain=usual_rain) == shape) & np.isfinite(draws[:, 0])
        levelled = draws - draws[:, :1] + rain[0]
        band = [interval(point) or (None, None) for point in levelled.T]
        return cls(rain, band, shape, is_sure(agreeing), len(rows))


def shape_of(curves: np.ndarray, *, usual_rain: float) -> np.ndarray:
    """For each (..., points): flat, rising, falling, convex (a dip) or concave (a hump)."""
    first, last, spread = curves[..., 0], curves[..., -1], np.ptp(curves, axis=-1)
    dip, hump = np.minimum(first, last) - curves.min(-1), curves.max(-1) - np.maximum(first, last)
    bent = np.maximum(dip, hump) > BEND * spread
    rules = {
        "flat": spread <= FLAT * abs(usual_rain),
        "convex": bent & (dip >= hump),
        "concave": bent,
        "rising": last > first,
    }
    return np.select(list(rules.values()), list(rules), "falling")


def is_dry(rain_at_baseline: float, usual_rain: float) -> bool:
    """Whether the model predicts next to no rain at the baseline."""
    return abs(rain_at_baseline) <= FLAT * abs(usual_rain)


def verdict(shape: str, expected: str | None) -> str | None:
    """agrees, ignored (the model is flat in it) or against; None where nothing is expected."""
    if expected is None:
        return None
    return "agrees" if shape == expected else "ignored" if shape == "flat" else "against"


def baseline_of(
    curve: Curve, values: Sequence[float], percentiles: Sequence[float], *, is_rain: bool
) -> tuple[float, str]:
    """The value from which attributions are measured, and why. `percentiles` are 1 and 99."""
    if is_rain:
        return 0.0, "dry"
    if curve.shape == "rising":
        return percentiles[0], "its 1st percentile"
    if curve.shape == "falling":
        return percentiles[1], "its 99th percentile"
    return values[int(curve.rain.argmin())], "the value with least rain"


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
