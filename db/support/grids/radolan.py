"""The binary RADOLAN composites of DWD, the German weather service, read by wradlib."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from db.support.arrays import Array
from db.support.errors import import_extra
from db.support.grids.errors import DamagedGrid, ForecastGrid, UnusableGrid, check_size
from db.support.grids.field import DBZ, Encoding, RainField
from db.support.grids.geometry import Grid, Window, projector
from db.support.times import DAY, to_seconds

ONE_BYTE_REFLECTIVITIES, REFLECTIVITIES = ("RX", "EX", "WX"), ("RX", "EX", "WX", "WN")
AMOUNTS = (
    *("RY", "RZ", "RO", "RK", "RH", "RB", "RL", "RU", "RW", "RA", "RM", "RN", "RJ", "RR"),
    *("RV", "RQ", "RS", "YW", "SQ", "SH", "SF", "SM", "SZ", "SJ", "SY", "D2", "D3"),
    *("W1", "W2", "W3", "W4", "EY", "EZ", "EH", "EB", "EW"),
)
_STEREOGRAPHIC = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +units=m"
# From this version of the format on, the Earth is WGS84's ellipsoid and no longer a sphere.
_FIRST_ON_WGS84 = 5
_NOT_OBSERVED = -1


@contextmanager
def open_radolan(path: Path, variable: str | None) -> Iterator[RainField]:
    """A file has one product, so there is no `variable` to choose."""
    wradlib = import_extra("wradlib", extra="numeric", purpose="Reading RADOLAN")
    with path.open("rb") as stream:
        header = wradlib.io.parse_dwd_composite_header(wradlib.io.read_radolan_header(stream))
        data_bytes = path.stat().st_size - stream.tell()
    product, rows, cols = header["producttype"], header["nrow"], header["ncol"]
    if header.get("predictiontime"):
        raise ForecastGrid
    if product not in AMOUNTS + REFLECTIVITIES:
        raise UnusableGrid(f"its RADOLAN product, {product}, is no amount of rain or reflectivity")
    check_size(rows, cols)
    if data_bytes < rows * cols * (1 if product in ONE_BYTE_REFLECTIVITIES else 2):
        raise DamagedGrid(
            f"it is truncated: {data_bytes:,} bytes cannot fill {rows} x {cols} cells"
        )
    precision, in_dbz = header.get("precision", 1.0), product in REFLECTIVITIES

    def read(_: range, window: Window) -> Iterator[Array]:
        with path.open("rb") as stream:
            values, flags = wradlib.io.read_radolan_composite(stream, missing=0)
        stored = np.rint(values / precision).astype(np.int16)
        for name in ("nodatamask", "cluttermask"):
            stored.flat[flags[name]] = _NOT_OBSERVED
        yield stored[::-1][window]  # The southernmost row is stored first.

    yield RainField(
        site="RADOLAN" if (rows, cols) == (900, 900) else f"RADOLAN_{rows}X{cols}",
        product=product,
        grid=_grid(wradlib, rows, cols, header.get("formatversion", 0) >= _FIRST_ON_WGS84),
        times=[to_seconds(header["datetime"])],
        units=DBZ if in_dbz else "mm",
        period=None if in_dbz else _period(product, header["intervalseconds"]),
        read=read,
        encoding=Encoding(
            gain=precision / 2 if in_dbz else precision,
            offset=-32.5 if in_dbz else 0,
            missing=(_NOT_OBSERVED,),
            dry=(0,),
        ),
        credit="Source: Deutscher Wetterdienst",
    )


def _period(product: str, seconds: int) -> int:
    """A week's minutes do not fit the header's four digits, so W1 to W4 count tens of minutes."""
    return seconds * 10 if product in ("W1", "W2", "W3", "W4") and seconds < 7 * DAY else seconds


@lru_cache(maxsize=8)
def _grid(wradlib: Any, rows: int, cols: int, on_wgs84: bool) -> Grid:
    """A file gives only its grid's size. wradlib knows where the grid of each size lies."""
    projection = f"{_STEREOGRAPHIC} {'+ellps=WGS84' if on_wgs84 else '+R=6370040'}"
    crs = projector(projection).crs
    try:
        x, y = wradlib.georef.get_radolan_coordinates(rows, cols, crs=crs, mode="edge")
    except ValueError:
        raise UnusableGrid(f"no RADOLAN grid has {rows} x {cols} cells") from None
    cell = round(float(x[1] - x[0]), 3)
    return Grid(projection, float(x[0]), float(y[0]) + rows * cell, cell, cell, rows, cols)
