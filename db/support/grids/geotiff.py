"""GeoTIFF, read by rasterio. The format has a place for geometry, but none for time or meaning."""

import html
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from db.support.arrays import Array
from db.support.errors import argument, import_extra
from db.support.grids.errors import ForecastGrid, UnusableGrid, check_size
from db.support.grids.field import Encoding, RainField, as_code, utc_seconds
from db.support.grids.geometry import UNPLACED, Grid, Window, read_projection
from db.support.grids.hdf5 import LARGEST_CHUNK_BYTES
from db.support.times import to_seconds

# GDAL would otherwise look in the files beside this one for geometry, masks and overviews.
_THIS_FILE_ONLY = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
# TIFF's own DateTime is not among these, as it says when the file was made.
_TIME_TAGS = ("observation time", "valid_time", "time", "timestamp", "datetime")
_FORECAST_TAGS = ("forecast start time", "forecast timestep", "lead_time")
_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T_ .-]?(\d\d)[:_-]?(\d\d)", re.I)
_NESTED_ITEM = re.compile(r'<Item name="([^"]+)"(?: unit="([^"]*)")?[^>]*>([^<]*)')


@contextmanager
def open_geotiff(path: Path, variable: str | None) -> Iterator[RainField]:
    """`variable` is a band's number or description. Without a tag, the name gives the time."""
    rasterio = import_extra("rasterio", extra="numeric", purpose="Reading GeoTIFF")
    with rasterio.Env(**_THIS_FILE_ONLY):
        with warnings.catch_warnings(action="ignore"):  # Of a missing place, which we report.
            file = rasterio.open(path, driver="GTiff", GEOREF_SOURCES="INTERNAL")
        with file:
            yield _field(file, path.name, _chosen_band(file, variable))


def _field(file: Any, name: str, band: int) -> RainField:
    check_size(*file.shape)
    block_rows, block_cols = file.block_shapes[band - 1]
    if block_rows * block_cols * file.count > LARGEST_CHUNK_BYTES:
        raise UnusableGrid(f"its header claims tiles of {block_rows:,} x {block_cols:,} cells")
    grid, tags = _grid(file), _tags(file.tags() | file.tags(band))
    if tags.keys() & _FORECAST_TAGS:
        raise ForecastGrid

    def read(_: range, window: Window) -> Iterator[Array]:
        (rows, cols), down = window, 1 if file.transform.e < 0 else -1
        if down < 0:
            rows = slice(file.height - rows.stop, file.height - rows.start)
        part = (rows.start, rows.stop), (cols.start, cols.stop)
        stored = file.read(band, window=part)
        # A mask or an alpha band may say where there is no data, in place of a number.
        if "per_dataset" in {flag.name for flag in file.mask_flag_enums[band - 1]}:
            stored = np.where(file.read_masks(band, window=part), stored, np.float32(np.nan))
        yield stored[::down]

    def numbers(*names: str) -> tuple[float, ...]:
        return tuple(float(tags[one]) for one in names if one in tags)

    gain, offset = file.scales[band - 1], file.offsets[band - 1]
    if (gain, offset) == (1, 0):
        gain = next(iter(numbers("gain", "scale", "scale_factor")), 1.0)
        offset = next(iter(numbers("offset", "add_offset")), 0.0)
    missing = numbers("nodata", "_fillvalue") + (() if file.nodata is None else (file.nodata,))
    units = file.units[band - 1] or tags.get("units") or tags.get("unit") or ""
    hours = numbers("accumulation time") if tags.get("accumulation time unit") == "h" else ()
    owner = tags.get("tifftag_copyright") or tags.get("institution") or tags.get("attribution")
    return RainField(
        site="",
        product=as_code(file.descriptions[band - 1] or "") or as_code(units) or "RAIN",
        grid=grid,
        times=[_time(tags, name)],
        units=units,
        period=round(hours[0] * 3600) if hours else None,
        read=read,
        encoding=Encoding(gain, offset, missing, numbers("undetect")),
        variable=f"band {band}",
        credit=f"Source: {owner}" if owner else "",
        fixed_by_format=False,
    )


def _chosen_band(file: Any, variable: str | None) -> int:
    if {one.name for one in file.colorinterp} >= {"red", "green", "blue"}:
        raise UnusableGrid("it is a coloured picture; save it as a PNG, and make a profile for it")
    names = {band: text or "" for band, text in enumerate(file.descriptions, 1)}
    names = {band: names[band] for band in names if file.colorinterp[band - 1].name != "alpha"}
    found = [
        band
        for band, text in names.items()
        if variable is None or variable.lower() in (str(band), text.lower())
    ]
    if len(found) != 1:
        bands = ", ".join(f"{band} {text}".strip() for band, text in list(names.items())[:12])
        raise UnusableGrid(f"say with {argument('variable')} which band is the rain: {bands}")
    return found[0]


def _grid(file: Any) -> Grid:
    place = file.transform
    if place.is_identity:
        raise UnusableGrid("it is a plain TIFF, which gives no size or place of its pixels")
    if place.b or place.d or place.a < 0:
        raise UnusableGrid("its grid is rotated; make it north up with gdalwarp")
    projection, metres = read_projection(file.crs.to_wkt()) if file.crs else (UNPLACED, 1.0)
    if not file.crs and place.a < 10:
        raise UnusableGrid("it names no projection; give it one with gdal_edit -a_srs")
    north = max(place.f, place.f + place.e * file.height)
    west, north, width, height = (metres * one for one in (place.c, north, place.a, abs(place.e)))
    return Grid(projection, west, north, width, height, *file.shape)


def _tags(given: Mapping[str, str]) -> dict[str, str]:
    """By lower-case name. The Finnish service nests its tags, with their units, inside one tag."""
    tags = {name.lower(): value.strip() for name, value in given.items()}
    for name, unit, value in _NESTED_ITEM.findall(html.unescape(tags.get("gdal_metadata", ""))):
        tags[name.lower()] = value.strip()
        if unit:
            tags["units" if name == "Quantity" else f"{name.lower()} unit"] = unit
    return tags


def _time(tags: Mapping[str, str], name: str) -> int:
    for one in sorted(tags.keys() & _TIME_TAGS):
        with suppress(ValueError):
            if (time := datetime.fromisoformat(tags[one])).tzinfo:
                return to_seconds(time)
    for text in (*(tags[one] for one in _TIME_TAGS if one in tags), name):
        with suppress(ValueError):
            if len(found := set(_TIME.findall(text))) == 1:
                return utc_seconds("".join(found.pop()), "%Y%m%d%H%M")
    raise UnusableGrid(
        "neither its tags nor its name give one time; put that in its name, in UTC, as in "
        "202407101830.tif"
    )
