import json

import numpy as np
import pytest
import xarray as xr

import raincheck
from raincheck import BuildSettings, Dataset, RaincheckError
from raincheck.data import build as building

TIMES = np.datetime64("2026-07-16T00:00:00") + np.arange(16) * np.timedelta64(10, "m")
SETTINGS = BuildSettings(lead="10min", history=2)


def radar():
    """The rain is the frame's number, and one more in the northern half."""
    rain = np.arange(16.0)[:, None, None] + (np.arange(32) < 16)[:, None] + np.zeros(32)
    rain[:, 0, 0] = np.nan
    metres = 500.0 * np.arange(32)
    axes = {"time": TIMES, "y": ("y", -metres, {"units": "m"}), "x": ("x", metres, {"units": "m"})}
    return xr.Dataset({"rain_rate": (("time", "y", "x"), rain, {"units": "mm h-1"})}, axes)


def build(data, folder, settings=SETTINGS):
    data.to_netcdf(folder / "radar.nc")
    raincheck.build(folder / "radar.nc", folder / "set", settings)
    return Dataset(folder / "set")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(radar(), tmp_path_factory.mktemp("radar"))


def test_last_frames_are_features_and_a_later_one_is_the_rain(built):
    assert (built.names, built.units) == (["rain_rate", "rain_rate-10min"], "mm/h")
    assert built.manifest["samples"] == {"train": 6, "validation": 1, "holdout": 3}
    assert [(f.low, f.high) for f in built.features] == [(1, 7), (0, 6)]
    assert built.sample(2).x[20, 5] == pytest.approx([2 / 6, 2 / 6], abs=1e-4)
    assert (built.rain(2)[20, 5], built.rain(2)[5, 5], built.rival(2)[20, 5]) == (4, 5, 3)
    assert built.sample(9).x[1:].min() == 1  # Beyond the training range.
    assert built.sample(2).missing.sum() == 2
    assert np.isnan(built.rain(2)[0, 0])


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.sortby("y").sortby("x", ascending=False),
        lambda data: data.transpose("x", "time", "y").rename(time="valid_time", x="lon", y="lat"),
        lambda data: data.isel(time=slice(None, None, -1)).expand_dims(level=[2]),
        lambda data: data.assign(
            quality=data.rain_rate,
            rain_rate=data.rain_rate.assign_attrs(ancillary_variables="quality"),
        ),
        lambda data: data.fillna(-999).assign_coords(y=np.arange(32)),
    ],
)
def test_the_same_weather_laid_out_otherwise_gives_the_same_dataset(built, resave, tmp_path):
    assert build(resave(radar()), tmp_path).id == built.id


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_zarr_gives_the_same_dataset_unless_it_asks_for_pickle(built, tmp_path):
    radar().to_zarr(tmp_path / "radar.zarr", zarr_format=2)
    assert raincheck.build(tmp_path / "radar.zarr", tmp_path / "set", SETTINGS)["id"] == built.id
    path = tmp_path / "radar.zarr/rain_rate/.zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(RaincheckError, match="could run code"):
        raincheck.build(tmp_path / "radar.zarr", tmp_path / "other", SETTINGS)


def test_gaps_spacing_and_means(tmp_path):
    settings = BuildSettings(lead="20min", mean_over="20min", spacing_km=1, train="2026")
    data = build(radar().drop_isel(time=8), tmp_path, settings)
    assert data.manifest["times_left_out"] == {"a frame is missing": 4}
    assert (data.shape, data.spacing_km) == ((16, 16, 1), 1)
    assert data.rain(0)[[0, 15], 0].tolist() == [2.5, 1.5]


def test_a_stopped_build_leaves_no_dataset_and_carries_on(built, tmp_path, monkeypatch):
    def fail_late(arrays, first, *rest, write=building.write_samples):
        if first == 5:
            raise OSError("disk full")
        write(arrays, first, *rest)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(building, "write_samples", fail_late)
        build(radar(), tmp_path)
    assert not (tmp_path / "set").exists()
    monkeypatch.setattr(building.gridded.Moment, "read", None)
    raincheck.build(tmp_path / "radar.nc", tmp_path / "set", SETTINGS)
    resumed = Dataset(tmp_path / "set")
    assert all(np.array_equal(resumed.sample(n).x, built.sample(n).x) for n in range(10))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["radar.nc", "set"]


def test_an_existing_dataset_is_never_overwritten(built):
    source = built.path.parent / "radar.nc"
    assert raincheck.build(source, built.path, SETTINGS) == built.manifest
    with pytest.raises(RaincheckError, match="Name a new folder"):
        raincheck.build(source, built.path, BuildSettings(lead="20min"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lead": "25min"}, "frames every 10 min"),
        ({"lead": "0min", "fields": "rain_rate"}, "is the answer"),
        ({"label": "snow"}, "There are: rain_rate"),
        ({"tile": 256}, "32x32 cells"),
        ({"train": "2025"}, "No sample is left"),
        ({"coverage": "none"}, "does not apply"),
    ],
)
def test_mistakes_are_named(built, tmp_path, settings, message):
    with pytest.raises(RaincheckError, match=message):
        source = built.path.parent / "radar.nc"
        raincheck.build(source, tmp_path / "set", BuildSettings(**{"lead": "10min"} | settings))


def test_a_damaged_or_newer_dataset_is_refused(tmp_path):
    data = build(radar(), tmp_path)
    (data.path / "samples.zarr/x/0.0.0.0").unlink()
    (data.path / "samples.zarr/rain/1.0.0").write_bytes(b"not a chunk")
    for number in (0, 1):
        with pytest.raises(RaincheckError, match=f"Sample {number} .* damaged"):
            data.sample(number)
    (data.path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(RaincheckError, match="Upgrade"):
        Dataset(data.path)


def test_inches_become_mm(built, tmp_path):
    inches = radar()
    inches["rain_rate"] = (inches.rain_rate / 25.4).assign_attrs(units="in/hr")
    data = build(inches, tmp_path)
    assert (data.units, data.features[0].units) == ("mm/h", "mm/h")
    np.testing.assert_allclose(data.rain(2), built.rain(2), rtol=1e-6)


@pytest.mark.parametrize(("label", "rival"), [("in", ""), ("mm/h", "mm")])
def test_a_rival_whose_units_may_differ_is_refused(tmp_path, label, rival):
    data = radar()
    data["forecast"] = data.rain_rate.assign_attrs(units=rival)
    data.rain_rate.attrs["units"] = label
    with pytest.raises(RaincheckError, match="same units"):
        build(data, tmp_path, BuildSettings(lead="10min", rival="forecast"))


@pytest.mark.parametrize(
    "parts",
    [
        lambda data: [data.isel(time=n) for n in range(16)],
        lambda data: [data.isel(time=[n]) for n in reversed(range(16))],
        lambda data: [data.isel(time=slice(9)), data.isel(time=slice(7, None))],
    ],
)
def test_a_folder_of_files_gives_the_dataset_of_one_file(built, parts, tmp_path):
    (tmp_path / "in").mkdir()
    for number, part in enumerate(parts(radar().assign_attrs(attribution="Source: A & B"))):
        part.to_netcdf(tmp_path / f"in/{number}.nc")
    (tmp_path / "in/cut.nc").write_bytes(b"CDF")
    manifest = raincheck.build(tmp_path / "in", tmp_path / "set", SETTINGS)
    assert (manifest["id"], manifest["credit"]) == (built.id, "Source: A & B")
    assert "cut.nc" in manifest["damaged"][0]


def test_files_that_disagree_are_not_mixed(tmp_path):
    (folder := tmp_path / "in").mkdir()
    radar().to_netcdf(folder / "all.nc")
    radar().isel(time=[0]).clip(9).to_netcdf(folder / "other.nc")
    manifest = raincheck.build(folder, tmp_path / "set", SETTINGS)
    assert manifest["times_left_out"]["two files disagree"] == 1
    radar().isel(x=slice(16)).to_netcdf(folder / "smaller.nc")
    with pytest.raises(RaincheckError, match="another grid"):
        raincheck.build(folder, tmp_path / "two", SETTINGS)
