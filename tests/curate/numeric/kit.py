"""Small numeric files with known contents, and what a workspace holds after importing them."""

import h5py
import numpy as np
import pyproj
import xarray as xr

from curate.workspace.importing import import_pictures
from db.radar.levels import rate_table
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.series import all_series, find_series
from db.workspace import Workspace

START = np.datetime64("2024-07-10T12:00:00")
STEP = np.timedelta64(5, "m")
UTM = pyproj.CRS("EPSG:32632")
ROWS, COLS = 24, 32


def rates(count=4, first=0):
    """Frame n has n + 1 mm/h in the north-west, and its south-east corner is not observed."""
    values = np.zeros((count, ROWS, COLS), "f4")
    values[:, 2:6, 3:9] = np.arange(first + 1, first + count + 1)[:, None, None]
    values[:, -2:, -2:] = np.nan
    return values


def cube(count=4, first=0, units="mm h-1"):
    """Cells of 1 km, whose north-west corner is on the central meridian of UTM zone 32."""
    described = {"units": units, "grid_mapping": "crs"} if units else {"grid_mapping": "crs"}
    return xr.Dataset(
        {"rain": (("time", "y", "x"), rates(count, first), described), "crs": ((), 0, UTM.to_cf())},
        {
            "time": START + STEP * np.arange(first, first + count),
            "y": ("y", 5_600_000 - 500 - 1000.0 * np.arange(ROWS), {"units": "m"}),
            "x": ("x", 500_000 + 500 + 1000.0 * np.arange(COLS), {"units": "m"}),
        },
        {"institution": "TEST"},
    )


def write_odim(path, stored, *, time="120000", top=None, **what):
    """On the grid of `cube`. `what` goes under the data, and `top` at the top of the file."""
    to_degrees, (rows, cols) = pyproj.Proj(UTM), stored.shape
    corners = {"UL": (0, 0), "UR": (cols, 0), "LL": (0, rows), "LR": (cols, rows)}
    with h5py.File(path, "w") as file:
        about = {"object": "COMP", "date": "20240710", "time": time, "source": "NOD:test"}
        file.create_group("what").attrs.update(about | (top or {}))
        where = file.create_group("where").attrs
        where.update(projdef=to_degrees.srs, xscale=1000.0, yscale=1000.0)
        for name, (col, row) in corners.items():
            place = to_degrees(500_000 + 1000 * col, 5_600_000 - 1000 * row, inverse=True)
            where[f"{name}_lon"], where[f"{name}_lat"] = place
        file.create_dataset("dataset1/data1/data", data=stored, compression="gzip", chunks=(7, 9))
        file.create_group("dataset1/data1/what").attrs.update({"quantity": "RATE"} | what)
    return path


def imported(folder, paths, **options):
    """The workspace in `folder`, and the report of importing these paths into it."""
    workspace = Workspace(folder / "workspace", create=True)
    return workspace, import_pictures(workspace, paths, **options)


def held(workspace, name=None):
    """A series, its times, and its rates as (frames, rows, cols) with NaN where hidden."""
    with workspace.read() as connection:
        series = find_series(connection, name)
        frames = good_frames(connection, series)
        levels = np.stack(list(read_grids(connection, frames.id, series.picture.shape)))
    return series, frames.time.astype("datetime64[s]"), rate_table(series.scale.rates)[levels]


def series_names(workspace):
    with workspace.read() as connection:
        return [series.name for series in all_series(connection)]


def causes(report):
    """Why files were left out or called damaged, as one text."""
    return " ".join(
        [one["cause"] for one in report.unplaced] + [one["detail"] for one in report.damage]
    )
