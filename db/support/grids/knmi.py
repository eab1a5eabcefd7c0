"""Images in the HDF5 format of KNMI, the Dutch weather service."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
from dateutil import parser

from db.support.errors import argument
from db.support.grids.errors import ForecastGrid, UnusableGrid, check_size
from db.support.grids.field import DBZ, Encoding, RainField, as_code
from db.support.grids.geometry import Grid, read_projection
from db.support.grids.hdf5 import ArrayReader, attribute, open_hdf5
from db.support.grids.odim import POLAR_ADVICE
from db.support.times import to_seconds

_NUMBER = r"[-+]?[\d.]+(?:E[-+]?\d+)?"
# Such as `GEO=0.01*PV+0.0` or `GEO = 0.500000 * PV + -32.000000`, without the spaces.
_CALIBRATION = re.compile(rf"GEO=({_NUMBER})\*PV(?:\+?({_NUMBER}))?", re.I)
# By the unit that ends the name of what an image shows, as in `REFLECTIVITY_[DBZ]`.
_UNITS = {"MM": "mm", "MM/H": "mm/h", "MM/HR": "mm/h", "DBZ": DBZ}


@contextmanager
def open_knmi(path: Path, variable: str | None) -> Iterator[RainField]:
    """`variable` is an image's group, such as `image1`."""
    with open_hdf5(path) as file:
        if "scan1" in file:
            raise UnusableGrid(POLAR_ADVICE)
        overview = partial(attribute, file["overview"])
        name = str(overview("product_group_name") or "")
        start, end = (_seconds(overview(f"product_datetime_{one}")) for one in ("start", "end"))
        images = {key: file[key] for key in file if re.fullmatch(r"image\d+", key)}
        valid = {attribute(image, "image_datetime_valid") for image in images.values()} - {None}
        if "_FM" in name.upper() or len(valid) > 1:
            raise ForecastGrid
        chosen, units = _chosen_image(images, variable)
        data = images[chosen]["image_data"]
        check_size(*data.shape)
        # Names are like `RAD_NL25_RAU_5mi`: the area and its grid, the product, and the period.
        area, product = (name.upper().removeprefix("RAD_").split("_") + [""] * 2)[:2]
        yield RainField(
            site=as_code(f"KNMI_{area}"),
            product=as_code(product or units),
            grid=_grid(file["geographic"], *data.shape),
            times=[end if units == "mm" else start],
            units=units,
            period=(end - start or None) if units == "mm" else None,
            read=lambda _, window: iter([ArrayReader(data)[window]]),
            encoding=_encoding(images[chosen]["calibration"], units),
            variable=chosen,
            credit="Source: KNMI",
        )


def _seconds(text: str) -> int:
    """From the like of `26-AUG-2010;00:00:00.000`. Daily totals may end at hour 24."""
    date, _, clock = text.partition(";")
    hours, minutes, seconds = map(float, clock.split(":"))
    return to_seconds(parser.parse(date)) + round(hours * 3600 + minutes * 60 + seconds)


def _chosen_image(images: dict[str, h5py.Group], variable: str | None) -> tuple[str, str]:
    """Its name and its units."""
    shown = {name: str(attribute(image, "image_geo_parameter")) for name, image in images.items()}
    rain = {
        name: _UNITS[unit]
        for name, what in shown.items()
        if (unit := what.upper().rpartition("[")[2].strip("] ")) in _UNITS
        if (variable or name).lower() in (name, what.lower())
    }
    held = ", ".join(f"{what} ({name})" for name, what in shown.items())
    if not rain:
        called = f" called {variable}" if variable else ""
        raise UnusableGrid(f"it has no rate, amount or reflectivity{called}; it holds {held}")
    if len(rain) > 1:
        raise UnusableGrid(f"it holds {held}; choose one, as in {argument('variable', min(rain))}")
    return rain.popitem()


def _encoding(calibration: h5py.Group, units: str) -> Encoding:
    formula = str(attribute(calibration, "calibration_formulas"))
    if not (found := _CALIBRATION.fullmatch(formula.replace(" ", ""))):
        raise UnusableGrid(f"its calibration, {formula[:60]!r}, is not of the form GEO=a*PV+b")
    missing, outside = (
        attribute(calibration, f"calibration_{name}") for name in ("missing_data", "out_of_image")
    )
    # Reflectivity images call 0 missing data, but it is what they store wherever there is no echo.
    dry = (0,) if units == DBZ else ()
    unobserved = tuple(code for code in (missing, outside) if code is not None and code not in dry)
    return Encoding(float(found[1]), float(found[2] or 0), unobserved, dry)


def _grid(geographic: h5py.Group, rows: int, cols: int) -> Grid:
    """The offsets count cells from the projection's origin to the image's upper left corner."""
    about = partial(attribute, geographic)
    projection, metres = read_projection(
        attribute(geographic["map_projection"], "projection_proj4_params")
    )
    metres = 1000 if str(about("geo_dim_pixel")).upper().startswith("KM") else metres
    width, step = about("geo_pixel_size_x") * metres, about("geo_pixel_size_y") * metres
    west, north = about("geo_column_offset") * width, about("geo_row_offset") * step
    return Grid(projection, west, north, width, abs(step), rows, cols)
