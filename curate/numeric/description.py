"""The series that a field belongs to, and the profile that describes it to the rest of the code."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from curate.numeric.meaning import Meaning
from curate.numeric.options import NumericOptions
from db.radar.profile import MAX_SIDE_PIXELS, NUMERIC, Numbers, Profile
from db.radar.rate_scale import PRECISION, RATES
from db.support.errors import argument
from db.support.grids.errors import UnusableGrid
from db.support.grids.field import RainField, as_code, period_text
from db.support.grids.geometry import Grid
from db.support.times import DAY, MINUTE

SMALLEST_CELL_KM, LARGEST_CELL_KM = 0.005, 500
# With too few frames to show a cadence, one of these minutes is taken.
USUAL_CADENCES = (5, 10, 15, 6, 2)
# The colours of the pages, at some rates in mm/h. Those between are blends.
_COLOURS = {
    0.001: "e6eef2",
    0.1: "a8d5f0",
    0.5: "4aa3e0",
    1: "1f6fd0",
    2: "2fb457",
    5: "e8e02a",
    10: "f79a1e",
    30: "e8321e",
    100: "b5179e",
    300: "5a189a",
    10_000: "1a0033",
}


@dataclass(frozen=True)
class SeriesDescription:
    """`grid` is the part of the file's grid that is kept, in a projection."""

    site: str
    product: str
    grid: Grid
    numbers: Numbers
    filtered: bool | None
    credit: str
    licence: str

    @property
    def name(self) -> str:
        return f"{self.site}/{self.product}"

    def profile(self) -> Profile:
        grid, period = self.grid, self.numbers.period_minutes
        height_km, width_km = _middle_cell_km(grid)
        place = {
            "projection": grid.projection,
            "corner": (grid.west, grid.north),
            "pixel_metres": (grid.cell_width, grid.cell_height),
        }
        cadences = [period] * bool(period and period * MINUTE <= DAY) + [*USUAL_CADENCES]
        note = f"{PRECISION} The source holds {self.numbers.held}."
        table = {
            "name": NUMERIC,
            "credit": self.credit,
            "licence": self.licence,
            "cadence_minutes": list(dict.fromkeys(cadences)),
            "numbers": self.numbers,
            "picture": {
                "width": grid.cols,
                "height": grid.rows,
                "km_per_pixel": float(f"{math.sqrt(height_km * width_km):.5g}"),
                "background": ["ffffff"],
                **(place if grid.placed else {}),
            },
            "legends": [{"colours": _level_colours()}],
            "scales": {"rain": {"rates": RATES, "note": note}},
            "products": {self.product: {"scale": "rain", "filtered": bool(self.filtered)}},
        }
        return Profile.model_validate(table)


def describe(
    field: RainField, meaning: Meaning, grid: Grid, options: NumericOptions
) -> SeriesDescription:
    """Unless the user names them, a region is a site of its own, and so that unlike frames never
    share a series, the product's code tells the period of an amount and whether it is filtered.
    """
    if max(grid.rows, grid.cols) > MAX_SIDE_PIXELS:
        raise UnusableGrid(
            f"it has {grid.rows:,} x {grid.cols:,} cells, and the limit is {MAX_SIDE_PIXELS:,} a "
            f"side; cut out a region with {argument('bbox')}"
        )
    if not all(SMALLEST_CELL_KM < km < LARGEST_CELL_KM for km in _middle_cell_km(grid)):
        raise UnusableGrid("its coordinates do not fit its projection, as they give no sound map")
    site = field.site
    if options.bbox or not site:
        site = f"{site or 'RADAR'}_{_place_code(grid)}"
    period = meaning.amount_period and as_code(period_text(meaning.amount_period))
    words = [field.product, period, options.filtered and "FILTERED"]
    minutes = meaning.period and max(round(meaning.period / MINUTE), 1)
    return SeriesDescription(
        site=options.site or site,
        product=options.product or "_".join(word for word in words if word)[:40],
        grid=grid,
        numbers=Numbers(held=str(meaning), period_minutes=minutes, exported=field.exported),
        filtered=options.filtered,
        credit=field.credit,
        licence=field.licence,
    )


def _place_code(grid: Grid) -> str:
    """Such as `41.7N_2.2E`: the middle of the grid, or else its size."""
    if not grid.placed:
        return f"{grid.rows}X{grid.cols}"
    lat, lon = map(float, grid.centre())
    return f"{abs(lat):.1f}{'NS'[lat < 0]}_{abs(lon):.1f}{'EW'[lon < 0]}"


def _middle_cell_km(grid: Grid) -> tuple[float, float]:
    return grid.cell_km((grid.rows - 1) / 2, (grid.cols - 1) / 2)


@cache
def _level_colours() -> list[str]:
    anchors = np.array([list(bytes.fromhex(colour)) for colour in _COLOURS.values()])
    at = [RATES.index(rate) for rate in _COLOURS]
    blends = [np.interp(range(len(RATES)), at, channel) for channel in anchors.T]
    return [bytes(rgb).hex() for rgb in np.transpose(blends).round().astype(np.uint8)]
