"""A dataset of a few tiny samples, and linear models whose behaviour on it is known."""

import numpy as np
import xarray as xr

import raincheck

NAMES = ["humidity", "mslp", "x<b>$odd$"]
SETTINGS = raincheck.BuildSettings(
    lead="0h",
    rival="forecast",
    period="1h",
    train="2021-01-01..2021-01-08",
    validation="2021-01-09..2021-01-10",
    holdout="2021-01-11..2021-01-16",
)


def write_weather(path, rain_of=lambda x: 4 * x[0]):
    """Sixteen daily frames, each feature spanning exactly 0 to 1; some rain is unknown."""
    x = np.random.default_rng(0).random((3, 16, 32, 32))
    x[..., 0, :2] = [0, 1]
    rain = rain_of(x)
    rain[:, 5:9, 5:9] = np.nan
    grids = dict(zip(NAMES, x, strict=True)) | {"rain": rain, "forecast": 4 * x[0] + 1}
    times = np.datetime64("2021-01-01", "s") + np.arange(16) * np.timedelta64(1, "D")
    variables = {name: (("time", "y", "x"), values) for name, values in grids.items()}
    xr.Dataset(variables, {"time": times}).to_netcdf(path)
    return path


def dataset(folder, **options):
    raincheck.build(write_weather(folder / "weather.nc", **options), folder / "set", SETTINGS)
    return folder / "set"


def dataset_of(folder, fields, rain, **attributes):
    """From (times, 32, 32) arrays, eight times a day, on cells of 0.02 degrees near 46 N 14 E."""
    times = np.datetime64("2021-01-01", "s") + np.arange(len(rain)) * np.timedelta64(3, "h")
    axes = {"time": times, "y": ("y", 46.31 - np.arange(32) / 50, {"units": "degrees_north"})}
    axes["x"] = ("x", 13.69 + np.arange(32) / 50, {"units": "degrees_east"})
    fields = fields | {"rain": (rain, {"units": "mm/h", "long_name": "Rain rate"})}
    variables = {name: (("time", "y", "x"), *field) for name, field in fields.items()}
    xr.Dataset(variables, axes, attributes).to_netcdf(folder / "weather.nc")
    raincheck.build(folder / "weather.nc", folder / "set")
    return folder / "set"


def linear_model(weights, bias=0.0, *, path=None):
    import keras

    last = keras.layers.Conv2D(1, 1, activation="relu")
    model = keras.Sequential([keras.Input((32, 32, len(weights))), last])
    last.set_weights([np.reshape(weights, (1, 1, -1, 1)), np.array([bias])])
    if path:
        model.save(path)
    return path or model
