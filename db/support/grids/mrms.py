"""The rain and reflectivity products of NOAA's MRMS, in GRIB2.

ecCodes has no table of MRMS's parameters, so their meanings stand here. They are those of NSSL's
"Operational MRMS GRIB2 Tables".
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from db.support.errors import argument
from db.support.grids import grib
from db.support.grids.errors import ForecastGrid, UnusableGrid
from db.support.grids.field import DBZ, RainField
from db.support.grids.geometry import Grid
from db.support.times import HOUR, MINUTE


class _Product(NamedTuple):
    name: str
    units: str
    period: int | None = None


def _amounts(name: str, first_number: int) -> dict[str, _Product]:
    return {
        f"209.6.{number}": _Product(name, "mm", hours * HOUR)
        for number, hours in enumerate((1, 3, 6, 12, 24, 48, 72), first_number)
    }


# By discipline, category and number.
PRODUCTS = {
    "209.6.1": _Product("PRECIPRATE", "mm/h"),
    **_amounts("RADARONLY", 2),
    **_amounts("GAUGECORR", 9),
    **_amounts("GAUGEONLY", 16),
    **_amounts("MOUNTAINMAPPER", 23),
    **_amounts("MULTISENSOR_PASS1", 30),
    **_amounts("MULTISENSOR_PASS2", 37),
    "209.6.45": _Product("RADARONLY", "mm", 15 * MINUTE),
    "209.3.57": _Product("LOWEST_REFLECTIVITY_QC", DBZ),
    "209.3.58": _Product("LOWEST_REFLECTIVITY", DBZ),
    "209.8.8": _Product("SEAMLESSHSR", DBZ),
    "209.9.0": _Product("REFLECTIVITY_QC", DBZ),
    "209.10.0": _Product("COMPOSITE_QC", DBZ),
    "209.10.2": _Product("LOW_COMPOSITE", DBZ),
    "209.11.0": _Product("BASE_REFLECTIVITY_QC", DBZ),
    "209.11.1": _Product("MAX_COMPOSITE", DBZ),
    "209.11.2": _Product("MAX_COMPOSITE_QC", DBZ),
    "209.11.3": _Product("BASE_REFLECTIVITY", DBZ),
}
# A latitude and longitude in each domain. The smaller come first, as some overlap the largest.
_DOMAINS = {
    "GUAM": (13.5, 144.8),
    "HAWAII": (21.0, -157.0),
    "ALASKA": (62.0, -150.0),
    "CARIB": (18.2, -66.5),
    "CONUS": (38.0, -97.0),
}


@contextmanager
def open_mrms(path: Path, variable: str | None) -> Iterator[RainField]:
    """`variable` chooses among several products in one file.

    Codes for no coverage, -3 in rain and -999 in reflectivity, are far below any real value, as is
    -99 dBZ for no echo. They need no entry in the encoding.
    """
    found = grib.messages(path)
    own = [one for one in found if one.code.startswith(grib.MRMS_DISCIPLINE)]
    if not own:
        raise UnusableGrid(
            "it is GRIB that is not from MRMS, such as a model's forecast; if it is observed rain, "
            "save it as NetCDF"
        )
    rain = [one for one in own if one.code in PRODUCTS]
    if not rain:
        raise UnusableGrid(f"its MRMS parameter, {own[0].code}, is no rain or reflectivity")
    names = sorted({PRODUCTS[one.code].name for one in rain})
    chosen = [one for one in rain if (variable or "").upper() in ("", PRODUCTS[one.code].name)]
    if len({(one.code, one.grid) for one in chosen}) != 1:
        raise UnusableGrid(f"say with {argument('variable')} which to read: {', '.join(names)}")
    if any(one.valid > one.run for one in chosen):
        raise ForecastGrid
    product, grid = PRODUCTS[chosen[0].code], chosen[0].grid

    def read(frames: range, window: tuple[slice, slice]) -> Iterator[np.ndarray]:
        for index in frames:
            stored, encoding = (first, shared) if index == 0 else chosen[index].stored()
            yield stored[window] if len(chosen) == 1 else encoding.decode(stored[window])

    first, shared = chosen[0].stored()
    field = RainField(
        site=f"MRMS_{_domain(grid)}".strip("_"),
        product=product.name,
        grid=grid,
        times=[int(one.valid.astype(int)) for one in chosen],
        units=product.units,
        period=product.period,
        read=read,
        credit="Source: NOAA MRMS",
    )
    # Each message has an encoding of its own, so those of a file of many are decoded one by one.
    yield replace(field, encoding=shared) if len(chosen) == 1 else field


def _domain(grid: Grid) -> str:
    return next((name for name, at in _DOMAINS.items() if grid.holds(*grid.row_col(*at))), "")
