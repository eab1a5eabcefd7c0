"""Workspaces with known rain on the small numeric grid."""

import csv

import numpy as np
import pyproj

from curate.cli import main
from tests.curate.numeric.kit import COLS, ROWS, UTM, cube, imported
from tests.pictures import run

_TO_DEGREES = pyproj.Proj(UTM)


def lon_lat(row, col):
    """Of a point that is so many pixels from the grid's outer corner."""
    return _TO_DEGREES(500_000 + 1000 * col, 5_600_000 - 1000 * row, inverse=True)


def rainy(folder, start, minutes, values, *, units="mm h-1", **options):
    """Frames at these `minutes` after `start`. `values` are maps, or one number for each frame."""
    values = np.asarray(values, "f4")
    values = values if values.ndim == 3 else values.reshape(-1, 1, 1)
    data = cube(len(minutes), units=units)
    data["rain"][:] = np.broadcast_to(values, (len(minutes), ROWS, COLS))
    data["time"] = np.datetime64(start, "s") + np.asarray(minutes).astype("timedelta64[m]")
    folder.mkdir(exist_ok=True)
    data.to_netcdf(folder / "rain.nc")
    workspace, _ = imported(folder, folder / "rain.nc", **options)
    run(main, "target", "add", "farm", "--pixel", "10,10", "-w", workspace.root)
    return workspace


def totals(workspace, *options):
    """The rows of the table, as (start, end, mm or None, coverage) by place."""
    out, places = workspace.root / "totals.csv", {}
    run(main, "totals", out, *options, "-w", workspace.root)
    for row in csv.DictReader(out.read_text("utf-8").splitlines()):
        mm = float(row["rain_mm"]) if row["rain_mm"] else None
        values = row["start"], row["end"], mm, float(row["coverage"])
        places.setdefault(row["place"], []).append(values)
    return places


def amounts(workspace, *options, place="farm"):
    return [row[2:] for row in totals(workspace, *options)[place]]
