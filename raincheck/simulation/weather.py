"""Simulated weather with planted facts, to show that the analysis finds what is there.

Every three hours brings a new, unrelated scene. Its rain falls three hours later, carried east.
Reflectivity brings rain, humidity strengthens it and pressure weakens it. So does cloud cover,
against physics. Lightning marks showers, but in the holdout it fires in dry air.
"""

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from db.support.atomic_writes import whole

#: How far the west wind carries rain in three hours.
WIND_PX = 6
SPACING_M = 4000
START = np.datetime64("2001-01-01T00:00", "s")
STEP = np.timedelta64(3, "h")
#: Name -> (long name, units, the values that 0 and 1 stand for).
FIELDS = {
    "refc": ("Reflectivity", "dBZ", (0, 60)),
    "r": ("Relative humidity", "%", (30, 100)),
    "mslp": ("Sea-level pressure", "Pa", (98000, 104000)),
    "tcc": ("Cloud cover", "%", (0, 100)),
    "ltng": ("Lightning", "1", (0, 10)),
    "noise": ("Random noise", "1", (0, 1)),
}


def simulate(path: Path, *, days: int, size: int, faulty_from_day: int, seed: int = 0) -> None:
    """Write a NetCDF file of FIELDS, `rain`, and a rival `forecast` that gets the wind wrong."""
    rng = np.random.default_rng(seed)
    times = START + STEP * np.arange(days * 8)

    def pattern(width_px: float) -> np.ndarray:
        """Standard normal, and wider than the tile by what the wind brings in."""
        white = rng.standard_normal((len(times), size, size + WIND_PX), np.float32)
        smooth = gaussian_filter(white, (0, width_px, width_px), mode="wrap")
        return smooth / smooth.std()

    def cells(width_px: float, above: float) -> np.ndarray:
        return np.clip((pattern(width_px) - above) / 1.5, 0, 1)

    fields = {name: np.clip(0.5 + pattern(5) / 4, 0, 1) for name in ("r", "mslp", "tcc", "noise")}
    fields["refc"], showers = cells(3, 0.3), cells(2.5, 1.0)
    faulty = (times >= START + np.timedelta64(faulty_from_day, "D"))[:, None, None]
    fields["ltng"] = np.where(faulty, cells(2.5, 0.5) * (fields["refc"] + showers == 0), showers)
    strength = (0.3 + 1.4 * fields["r"]) * (1.5 - fields["mslp"]) * (1.5 - fields["tcc"])
    brewing = np.roll(4 * fields["refc"] * strength + 2 * showers, 1, axis=0)

    def variable(values: np.ndarray, long_name: str, units: str) -> xr.Variable:
        return xr.Variable(("time", "y", "x"), values, {"long_name": long_name, "units": units})

    variables = {
        name: variable(low + (high - low) * fields[name][..., WIND_PX:], long_name, units)
        for name, (long_name, units, (low, high)) in FIELDS.items()
    }
    variables["rain"] = variable(brewing[..., :size], "Rain in the last hour", "mm")
    variables["forecast"] = variable(
        brewing[..., 3 : size + 3], "Forecast with half the wind", "mm"
    )
    metres = SPACING_M * np.arange(size)
    axes = {"time": times, "y": ("y", -metres, {"units": "m"}), "x": ("x", metres, {"units": "m"})}
    with whole(path) as scratch:
        xr.Dataset(variables, axes, {"simulated": "yes"}).to_netcdf(scratch)
