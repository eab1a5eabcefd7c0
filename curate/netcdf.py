"""Reading an exported NetCDF file for pysteps."""

from datetime import datetime
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from curate.exports.contents import STATES
from db.radar.cadence import LONG_GAP, Times
from db.support.arrays import Bools, Floats
from db.support.errors import UserError, argument
from db.support.times import MINUTE, When, iso, period_seconds

# pysteps' methods start a forecast from up to this many of the latest frames.
STARTING_FRAMES = 3


def read_for_pysteps(
    path: str | Path,
    *,
    start: When | None = None,
    end: When | None = None,
    allow_gaps: bool = False,
) -> tuple[Floats, dict[str, Any]]:
    """The rates (time, y, x) of an exported file in mm/h, and the metadata that pysteps asks for.

    A missing or suspect frame spoils the motion and the forecast, so it is an error; with
    `allow_gaps` it is NaN. Snow is given as water, taking one centimetre as one millimetre.
    """
    first, last = period_seconds(start, end)
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        if not {"rain_rate", "frame_state"} <= file.variables.keys():
            raise UserError(f"{path} is not an export. Make one with `curate export OUT.nc`.")
        times, x, y, variable = file["time"][:], file["x"][:], file["y"][:], file["rain_rate"]
        if variable.units != "mm/h" and not (variable.units == "cm/h" and "SNOW" in file.series):
            raise UserError(
                f"{path} is in {variable.units}, and pysteps needs mm/h. "
                "Export a product whose scale is in mm/h."
            )
        period = slice(
            int(np.searchsorted(times, first or 0)),
            int(np.searchsorted(times, times[-1] if last is None else last, "right")),
        )
        if not len(times[period]):
            span = f"{iso(times[0])} to {iso(times[-1])}"
            raise UserError(f"{path} has no frame in that period. It covers {span}.")
        missing = np.isin(
            file["frame_state"][:], [STATES.index("missing"), STATES.index("suspect")]
        )
        if not allow_gaps:
            _require_unbroken(path, times, missing, period)
        rates = variable[period]
        rates[missing[period]] = np.nan
        width, height, steps = float(x[1] - x[0]), float(y[0] - y[1]), np.diff(times[period])
        return rates, {
            "projection": file["crs"].proj4 if "crs" in file.variables else None,
            "institution": file.attribution,
            "x1": x[0] - width / 2,
            "x2": x[-1] + width / 2,
            "y1": y[-1] - height / 2,
            "y2": y[0] + height / 2,
            "xpixelsize": width,
            "ypixelsize": height,
            "cartesian_unit": "m",
            "yorigin": "upper",
            "unit": "mm/h",
            "transform": None,
            "accutime": float(np.median(steps)) / MINUTE if len(steps) else None,
            "zerovalue": 0.0,
            "threshold": float(np.min(variable.level_rates)),
            "timestamps": times[period].astype("datetime64[s]").astype(datetime),
        }


def _require_unbroken(path: str | Path, times: Times, missing: Bools, period: slice) -> None:
    """The error names the latest frames, up to the period's end, that a forecast can start from."""

    def unbroken(part: slice) -> bool:
        return not (missing[part].any() or (np.diff(times[part]) > LONG_GAP).any())

    if unbroken(period):
        return
    gaps = times[period][missing[period]]
    lacking = iso(gaps[-1]) if len(gaps) else "over a week"
    more = f" and {len(gaps) - 1:,} earlier times" if len(gaps) > 1 else ""
    advice = f"To read missing frames as NaN, give {argument('allow_gaps', True)}."
    for stop in range(period.stop, STARTING_FRAMES - 1, -1):
        if unbroken(part := slice(stop - STARTING_FRAMES, stop)):
            first, last = map(iso, times[part][[0, -1]])
            advice = f"Try {argument('start', first)}, {argument('end', last)}. {advice}"
            break
    raise UserError(
        f"{path} has no frame for {lacking}{more}, and a gap spoils pysteps' forecasts. {advice}"
    )
