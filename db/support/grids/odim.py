"""Cartesian products in ODIM HDF5, the format of OPERA and most of Europe's weather services."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from db.support.errors import argument
from db.support.grids.errors import ForecastGrid, UnusableGrid, check_size
from db.support.grids.field import DBZ, Encoding, RainField, as_code, utc_seconds
from db.support.grids.geometry import LAT_LON, Grid, projector, read_projection
from db.support.grids.hdf5 import ArrayReader, attribute, open_hdf5
from db.support.times import MINUTE

# The quantities that tell of rain, and their units. The first that a file has is read.
UNITS = {"RATE": "mm/h", "ACRR": "mm", "DBZH": DBZ, "DBZ": DBZ, "DBZV": DBZ, "TH": DBZ, "TV": DBZ}
POLAR_OBJECTS = ("PVOL", "SCAN", "RAY", "AZIM", "ELEV")
POLAR_ADVICE = (
    "it holds polar data, by range and azimuth, and only maps can be imported; grid it first with "
    "Py-ART (pyart.map.grid_from_radars) or wradlib (wradlib.vpr.CAPPI), and save one height as "
    "NetCDF"
)
# A scan may begin some minutes after its nominal time. What begins later still is a forecast. An
# amount, or a map of one instant, is no scan, and is a forecast from the shortest usual lead on.
LATEST_SCAN_START, SHORTEST_LEAD = 15 * MINUTE, 5 * MINUTE
# By the WMO's number for the originating centre, in `source`.
_CENTRES = {"247": ("OPERA", "EUMETNET OPERA"), "78": ("DWD", "Deutscher Wetterdienst")}


@contextmanager
def open_odim(path: Path, variable: str | None) -> Iterator[RainField]:
    """`variable` is a quantity such as DBZH, or a group such as `dataset2/data1`."""
    with open_hdf5(path) as file:
        kind = attribute(file["what"], "object")
        if kind in POLAR_OBJECTS:
            raise UnusableGrid(POLAR_ADVICE)
        if kind not in ("COMP", "IMAGE", "CVOL"):
            raise UnusableGrid(f"it holds an ODIM object of the kind {kind}, which is no map")
        group = _chosen_group(file, variable)
        what, where, how = (partial(_inherited, group, part) for part in ("what", "where", "how"))
        data, quantity = group["data"], what("quantity")
        check_size(*data.shape)
        grid = _grid(where, *data.shape)
        time, period = _time_and_period(what, how)
        site, credit = _origin(str(what("source") or ""), str(how("nodes") or ""), kind)
        names = (what("prodname"), what("product"))
        product = next((one for one in names if re.fullmatch(r"\w{1,16}", one or "")), "COMP")
        yield RainField(
            site=site,
            product=as_code(quantity if product == "COMP" else f"{product}_{quantity}"),
            grid=grid,
            times=[time],
            units=UNITS[quantity],
            period=period,
            read=lambda _, window: iter([ArrayReader(data)[window]]),
            encoding=Encoding(
                gain=float(what("gain") or 1),
                offset=float(what("offset") or 0),
                missing=() if what("nodata") is None else (float(what("nodata")),),
                dry=() if what("undetect") is None else (float(what("undetect")),),
            ),
            variable=quantity,
            credit=credit,
        )


def _inherited(group: h5py.Group, part: str, name: str) -> Any:
    """An attribute of `what`, `where` or `how`, from the innermost group that has it."""
    while True:
        if part in group and (value := attribute(group[part], name)) is not None:
            return value
        if group.name == "/":
            return None
        group = group.parent


def _chosen_group(file: h5py.File, variable: str | None) -> h5py.Group:
    quantities = {
        f"{outer}/{inner}": str(_inherited(file[outer][inner], "what", "quantity"))
        for outer in file
        if re.fullmatch(r"dataset\d+", outer)
        for inner in file[outer]
        if re.fullmatch(r"data\d+", inner)
    }
    held = ", ".join(f"{quantity} ({name})" for name, quantity in quantities.items())
    wanted = variable or next((one for one in UNITS if one in quantities.values()), "")
    found = [
        name
        for name, quantity in quantities.items()
        if wanted.strip("/").lower() in (name, quantity.lower()) and quantity in UNITS
    ]
    if not found:
        called = f" called {variable}" if variable else ""
        raise UnusableGrid(f"it has no rate, amount or reflectivity{called}; it holds {held}")
    if len(found) > 1:
        raise UnusableGrid(f"it holds {held}; choose one, as in {argument('variable', found[0])}")
    return file[found[0]]


def _grid(where: partial[Any], rows: int, cols: int) -> Grid:
    """The corners that ODIM gives are the outer edges of the corner cells."""
    corners = {
        name: (where(f"{name}_lon"), where(f"{name}_lat")) for name in ("UL", "LR", "LL", "UR")
    }
    pair = ("UL", "LR") if None not in corners["UL"] + corners["LR"] else ("LL", "UR")
    if not where("projdef") or None in corners[pair[0]] + corners[pair[1]]:
        raise UnusableGrid("its `where` group lacks `projdef` or the corners, so it has no place")
    projection, _ = read_projection(where("projdef"))
    x, y = np.transpose([corners[name] for name in pair]).astype(float)
    if projection != LAT_LON:
        x, y = projector(projection)(x, y)
    width = _cell_size(abs(x[1] - x[0]), cols, where("xscale"))
    height = _cell_size(abs(y[1] - y[0]), rows, where("yscale"))
    return Grid(projection, float(x[0]), float(y.max()), width, height, rows, cols)


def _cell_size(extent: float, count: int, stated: float | None) -> float:
    """The stated size is the more exact, unless it is in other units than the projection's."""
    if stated and abs(extent / abs(stated) - count) < 1 + 0.02 * count:
        return abs(float(stated))
    return float(extent / count)


def _time_and_period(what: partial[Any], how: partial[Any]) -> tuple[int, int | None]:
    """An amount is timed by the end of its period, and all else by its nominal time."""

    def moment(prefix: str) -> int | None:
        date, time = what(f"{prefix}date"), what(f"{prefix}time")
        return utc_seconds(f"{date}{time:0<6}", "%Y%m%d%H%M%S") if date and time else None

    nominal, start, end = moment(""), moment("start"), moment("end")
    if nominal is None:
        raise UnusableGrid("its `what` group has no date and time")
    is_amount, lead = what("quantity") == "ACRR", (start or nominal) - nominal
    is_ahead = lead >= SHORTEST_LEAD if is_amount or start == end else lead > LATEST_SCAN_START
    if is_ahead or str(how("simulated")).lower() in ("true", "1"):
        raise ForecastGrid
    if not is_amount:
        return nominal, None
    if start and end and end - start >= MINUTE:
        return end, round((end - start) / MINUTE) * MINUTE
    # Without start and end, an accumulation gives its hours as its product's parameter.
    hours = what("prodpar") if what("product") == "RR" else None
    return nominal, round(hours * 60) * MINUTE if isinstance(hours, int | float) else None


def _origin(source: str, nodes: str, kind: str) -> tuple[str, str]:
    """A code for the site, and the credit. `source` is like `ORG:82,CMT:a comment`."""
    pairs = dict(re.findall(r"([A-Z]+):([^,;]*)", source))
    centre, credit = _CENTRES.get(pairs.get("ORG", ""), ("", source))
    radars = re.findall(r"\w+", nodes.replace("NOD:", ""))
    lone_radar = radars[0] if kind == "IMAGE" and len(radars) == 1 else ""
    numbered = [f"{key}{pairs[key]}" for key in ("WMO", "ORG", "CTY") if pairs.get(key, "0") != "0"]
    names = [pairs.get("NOD"), lone_radar, centre, pairs.get("RAD"), pairs.get("PLC"), *numbered]
    site = next(filter(None, names), pairs.get("CMT") or source)
    return as_code(site), f"Source: {credit}" if credit else ""
