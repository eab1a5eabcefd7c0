"""The same weather, saved in the ways that each format allows, and files that must be refused."""

import gzip
import json
import sys
import tarfile

import h5py
import netCDF4
import numpy as np
import pyproj
import pytest

from db.radar.geography import position_of
from db.support.errors import UserError
from tests.curate.numeric.kit import (
    COLS,
    ROWS,
    START,
    STEP,
    UTM,
    causes,
    cube,
    held,
    imported,
    rates,
    series_names,
    write_odim,
)

pytestmark = pytest.mark.filterwarnings("ignore")

NORTH_WEST = pyproj.Proj(UTM)(500_500, 5_599_500, inverse=True)[::-1]


def assert_is_the_cube(workspace, count=4, shift=0):
    series, times, values = held(workspace)
    assert np.array_equal(times, START + STEP * (np.arange(count) + shift))
    np.testing.assert_array_equal(values, rates(count))
    assert position_of(series, 0, 0) == pytest.approx(NORTH_WEST, abs=3e-4)
    assert series.picture.km_per_pixel == pytest.approx(1, abs=0.002)
    return series


def in_km(data):
    return data.assign_coords(
        {dim: (dim, data[dim].values / 1000, {"units": "km"}) for dim in "xy"}
    )


def by_lat_lon(data):
    lon, lat = pyproj.Proj(UTM)(*np.meshgrid(data.x, data.y), inverse=True)
    placed = data.assign(latitude=(("y", "x"), lat), longitude=(("y", "x"), lon))
    return placed.drop_vars(["x", "y", "crs"]).isel(y=slice(None, None, -1))


def with_lat_lon(data):
    return data.assign(by_lat_lon(data).isel(y=slice(None, None, -1))[["latitude", "longitude"]])


def in_unstated_km(data):
    return with_lat_lon(data).assign_coords(x=data.x.values / 1000, y=data.y.values / 1000)


def on_an_unstated_sphere(data):
    """Read as WGS84, its grid mapping would put it kilometres off."""
    shape = ("semi_", "inverse", "reference", "horizontal", "geographic", "projected", "crs_wkt")
    terms = {name: term for name, term in UTM.to_cf().items() if not name.startswith(shape)}
    x, y = pyproj.Proj(proj="tmerc", lon_0=9, x_0=5e5, R=6.36e6)(*NORTH_WEST[::-1])
    moved = {"x": data.x - 500_500 + x, "y": data.y - 5_599_500 + y}
    axes = {dim: (dim, at.values, {"units": "m"}) for dim, at in moved.items()}
    return with_lat_lon(data).assign(crs=((), 0, terms)).assign_coords(axes)


def coded_as_odim(data):
    stored = (data.rain * 2 + 2).where(data.rain != 0, 254).fillna(255).astype("u1")
    coding = {"gain": 0.5, "offset": -1.0, "undetect": 254, "nodata": 255}
    return data.assign(rain=stored.assign_attrs(data.rain.attrs | coding))


def described(data, **attributes):
    return data.assign(rain=data.rain.assign_attrs(attributes))


def in_units(data, units, factor):
    return data.assign(rain=(data.rain * factor).assign_attrs(data.rain.attrs, units=units))


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.sortby("y").sortby("x", ascending=False),
        lambda data: data.transpose("x", "time", "y").rename(time="valid_time"),
        lambda data: data.isel(time=slice(None, None, -1)).expand_dims(height=[2]),
        lambda data: data.assign(quality=data.rain, temperature=data.rain.assign_attrs(units="K")),
        lambda data: data.fillna(-999),
        lambda data: data.assign(crs=((), 0, {"proj4": "+proj=utm +zone=32 +nadgrids=/a/file"})),
        lambda data: in_units(data, "kg m-2 s-1", 1 / 3600),
        lambda data: by_lat_lon(data).assign_coords(x=np.arange(COLS) + 1, y=np.arange(ROWS) + 1),
        lambda data: by_lat_lon(data).isel(y=slice(None, None, -1)).assign(y=np.arange(ROWS) + 1),
        lambda data: data.assign(base_time=START, time_offset=data.time),
        lambda data: data.assign(start_time=START - STEP),
        lambda data: data.assign(crs=((), 0, {"epsg_code": "EPSG:32632"})),
        lambda data: described(data.drop_vars("crs"), esri_pe_string=UTM.to_wkt("WKT1_ESRI")),
        lambda data: data.drop_vars("crs").assign_attrs(projection="UTM", crs="EPSG:32632"),
        in_unstated_km,
        on_an_unstated_sphere,
        coded_as_odim,
        in_km,
        by_lat_lon,
    ],
)
def test_netcdf_laid_out_otherwise_gives_the_same_frames(tmp_path, resave):
    resave(cube()).to_netcdf(tmp_path / "a.nc")
    assert_is_the_cube(imported(tmp_path, tmp_path / "a.nc")[0])


PACKED = {"dtype": "i2", "scale_factor": np.float32(0.01), "_FillValue": -1}


@pytest.mark.parametrize(
    "save",
    [
        lambda data, path: data.to_netcdf(path, format="NETCDF3_64BIT"),
        lambda data, path: data.to_netcdf(path, encoding={"rain": PACKED | {"zlib": True}}),
        lambda data, path: data.to_netcdf(
            path, encoding={"rain": {"zlib": True, "chunksizes": (3, 5, 7)}}
        ),
        lambda data, path: data.to_zarr(path, zarr_format=2, encoding={"rain": PACKED}),
        lambda data, path: data.to_zarr(path, zarr_format=3),
        lambda data, path: described(data, valid_range=[0, 300]).to_netcdf(
            path, encoding={"rain": PACKED}
        ),
    ],
)
def test_any_storage_gives_the_same_frames_whatever_its_name(tmp_path, save, monkeypatch):
    monkeypatch.setattr("curate.numeric.frames.MOST_FRAMES_PER_JOB", 3)
    (tmp_path / "in").mkdir()
    save(cube(7), tmp_path / "in/radar")
    assert_is_the_cube(imported(tmp_path, tmp_path / "in")[0], 7)


def test_degrees_across_the_date_line_are_placed_and_can_be_cut(tmp_path):
    lon, lat = (179.85 + 0.01 * np.arange(COLS) + 180) % 360 - 180, -17 - 0.01 * np.arange(ROWS)
    data = cube().drop_vars("crs").assign_coords(x=lon, y=lat).rename(x="lon", y="lat")
    data.to_netcdf(tmp_path / "a.nc")
    workspace, _ = imported(tmp_path, tmp_path / "a.nc", bbox=(179.875, -17.1, -179.955, -17.015))
    series, _, values = held(workspace)
    assert position_of(series, 0, 0) == pytest.approx((-17.02, 179.88))
    assert (values.shape[2], values[0, 0, 0]) == (17, 1)


def test_a_rotated_pole_is_placed(tmp_path):
    pole = {"grid_north_pole_latitude": 40.0, "grid_north_pole_longitude": -170.0}
    axes = {"x": 0.01 * np.arange(COLS), "y": -0.01 * np.arange(ROWS)}
    data = cube().assign(crs=((), 0, {"grid_mapping_name": "rotated_latitude_longitude"} | pole))
    data = data.assign_coords({dim: (dim, at, {"units": "degrees"}) for dim, at in axes.items()})
    data.to_netcdf(tmp_path / "a.nc")
    series, _, _ = held(imported(tmp_path, tmp_path / "a.nc")[0])
    assert position_of(series, 10, 0) == pytest.approx((49.9, 10), abs=1e-4)


@pytest.mark.parametrize("stamp", [0, 1])
def test_an_amount_is_timed_by_the_end_of_its_bounds(tmp_path, stamp):
    """Amounts of a quarter of an hour come every five minutes, so they overlap."""
    data = in_units(cube(), "mm", 1 / 4)
    bounds = np.stack([data.time - 3 * STEP, data.time], axis=1)
    bounds[1, 0] += np.timedelta64(2, "s")
    data = data.assign_coords(time=("time", bounds[:, stamp], {"bounds": "edges"}))
    data.assign(edges=(("time", "two"), bounds)).to_netcdf(tmp_path / "a.nc")
    assert assert_is_the_cube(imported(tmp_path, tmp_path / "a.nc")[0]).period_minutes == 15


@pytest.mark.parametrize(
    ("words", "minutes"),
    [
        ("5-minute rainfall sum", 5),
        ("Hourly rainfall", 60),
        ("3 hourly rainfall", 180),
        ("2D rainfall", None),
        ("0.5 h rainfall", None),
        ("half hourly rainfall", None),
        ("5 min scans summed to hourly amounts", None),
        ("1-minute rainfall", None),
    ],
)
def test_a_description_gives_the_period_only_if_it_is_clear(tmp_path, words, minutes):
    data = in_units(cube(), "mm", (minutes or 60) / 60)
    described(data, long_name=words, cell_methods="time: sum (interval: 10 min)").to_netcdf(
        path := tmp_path / "a.nc"
    )
    workspace, report = imported(tmp_path, path, stamp="end")
    if minutes:
        assert assert_is_the_cube(workspace).period_minutes == minutes
    else:
        assert "over how long" in causes(report) and not report.good


def test_a_frame_that_was_called_an_amount_can_be_corrected_to_a_rate(tmp_path):
    cube(1, units=None).to_netcdf(path := tmp_path / "a.nc")
    imported(tmp_path, path, units="mm/5min", stamp="start")
    assert assert_is_the_cube(imported(tmp_path, path, units="mm/h")[0], 1).period_minutes is None


def test_the_user_says_what_a_stamp_means_and_the_frames_move(tmp_path):
    in_units(cube(), "mm", 1 / 12).to_netcdf(path := tmp_path / "a.nc")
    assert "units='mm/5min' stamp='end'" in causes(imported(tmp_path, path)[1])
    assert_is_the_cube(imported(tmp_path, path, units="mm/5min", stamp="end")[0])
    workspace, report = imported(tmp_path, path, stamp="start")
    assert (assert_is_the_cube(workspace, shift=1).period_minutes, report.moved) == (5, 4)


@pytest.mark.parametrize(
    ("resave", "options", "cause"),
    [
        (lambda data: data.assign(rain2=data.rain), {}, "which is the rain: rain (mm h-1), rain2"),
        (lambda data: data, {"variable": "snow"}, "no map called snow"),
        (lambda data: in_units(data, "K", 1), {}, "'K', which is no unit of rain"),
        (lambda data: data, {"units": "dBZ"}, "it says that rain is in mm h-1"),
        (lambda data: in_units(data, "mm", 1).isel(time=0), {}, "over how long"),
        (lambda data: in_units(data, "mm", 1), {"stamp": "end"}, "units='mm/5min'"),
        (lambda data: in_units(data, "mm/5min", 1), {}, "the start or the end of its period"),
        (lambda data: in_units(data, "in", 1), {"units": "mm/5min"}, "units='in/5min'"),
        (lambda data: in_units(data, "m s-1", 1e-7).rename(rain="wind"), {}, "not called rain"),
        (lambda data: described(data, long_name="Rain rate nowcast"), {}, "a forecast"),
        (lambda data: data.assign_coords(reference_time=START), {}, "a forecast"),
        (lambda data: data.assign_attrs(forecast_reference_time="2024-07-10"), {}, "a forecast"),
        (lambda data: data.isel(time=[0, 1, 3]), {"stamp": "end"}, "uneven times"),
        (lambda data: data.expand_dims(member=3), {}, "a forecast"),
        (lambda data: data.isel(time=0).assign_coords(step=STEP), {}, "a forecast"),
        (lambda data: data.isel(time=[0, 1, 1]), {}, "2 frames for 2024-07-10T12:05"),
        (lambda data: data.isel(time=0, drop=True), {}, "gives no date"),
        (lambda data: data.drop_vars(["x", "y"]), {}, "how large the cells"),
        (lambda data: data.assign(crs=((), 0, {"proj4": "EPSG:4326"})), {}, "no sound map"),
        (lambda data: data.fillna(9999).clip(9999), {}, "nodata="),
        (lambda data: data, {"bbox": (50, 9, 51, 10)}, "off its grid"),
        (lambda data: data.assign(crs=((), 0, {"proj4": "+proj=utm +init=/a:b"})), {}, "another"),
    ],
)
def test_what_a_file_leaves_open_is_asked_for(tmp_path, resave, options, cause):
    resave(cube()).to_netcdf(tmp_path / "a.nc")
    workspace, report = imported(tmp_path, tmp_path / "a.nc", **options)
    assert cause in causes(report)
    assert not series_names(workspace)


@pytest.mark.parametrize(
    "options", [{"units": "K"}, {"bbox": (10, 50, 9, 51)}, {"bbox": (1, 2)}, {"site": "a/b"}]
)
def test_an_option_that_cannot_be_right_stops_the_import(tmp_path, options):
    cube().to_netcdf(tmp_path / "a.nc")
    with pytest.raises(UserError):
        imported(tmp_path, tmp_path / "a.nc", **options)


def test_odim_takes_the_innermost_attribute_and_tells_dry_from_unobserved(tmp_path):
    stored = np.nan_to_num(rates(1)[0] * 2, nan=255).astype("u1")
    stored[stored == 0] = 254
    path = write_odim(
        tmp_path / "a", stored, gain=0.5, undetect=254, top={"gain": 9, "nodata": 255}
    )
    assert assert_is_the_cube(imported(tmp_path, path)[0], 1).name == "TEST/RATE"


def test_odim_floats_may_hold_nan_and_an_amount_needs_its_period(tmp_path):
    period = {"startdate": "20240710", "starttime": "113000", "enddate": "20240710"}
    path = write_odim(tmp_path / "a.h5", rates(1)[0] / 2, quantity="ACRR")
    assert "over how long" in causes(imported(tmp_path, path)[1])
    write_odim(path, rates(1)[0] / 2, time="113000", quantity="ACRR", endtime="120000", **period)
    assert assert_is_the_cube(imported(tmp_path, path)[0], 1).name == "TEST/ACRR_30MIN"


@pytest.mark.parametrize(
    ("quantity", "start", "end", "is_forecast"),
    [
        ("RATE", "120712", "120741", False),
        ("RATE", "120500", "120500", True),
        ("ACRR", "120500", "130500", True),
    ],
)
def test_odim_tells_a_late_scan_from_a_forecast(tmp_path, quantity, start, end, is_forecast):
    times = {"startdate": "20240710", "starttime": start, "enddate": "20240710", "endtime": end}
    path = write_odim(tmp_path / "a.h5", rates(1)[0], quantity=quantity, nodata="-9999", **times)
    _, report = imported(tmp_path, path)
    assert ("a forecast" in causes(report), report.good) == (is_forecast, not is_forecast)


def test_a_geotiff_with_no_tags_takes_its_time_from_its_name_and_asks_for_the_rest(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": UTM.to_wkt(), "transform": rasterio.Affine(1000, 0, 5e5, 0, -1000, 5.6e6)}
    layout = {"width": COLS, "height": ROWS, "count": 1, "dtype": "uint16", "driver": "GTiff"}
    with rasterio.open(path := tmp_path / "r_2024-07-10_1200.tif", "w", **layout, **place) as file:
        file.write(np.nan_to_num(rates(1) * 100, nan=65535).astype("u2"))
    path.with_suffix(".tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:3857</SRS></PAMDataset>")
    assert "has no units" in causes(imported(tmp_path, path)[1])
    assert_is_the_cube(imported(tmp_path, path, units="mm/h", gain=0.01, nodata=65535)[0], 1)


def test_the_largest_number_of_a_type_is_not_taken_for_rain(tmp_path):
    data = cube()
    data.assign(rain=data.rain.fillna(0).where(data.x > 504_000, 255).astype("u1")).to_netcdf(
        path := tmp_path / "a.nc"
    )
    assert "such as 255" in causes(imported(tmp_path, path)[1])
    assert np.nanmax(held(imported(tmp_path, path, nodata=255)[0])[2]) == 4


@pytest.mark.parametrize("down", [1, -1])
def test_a_geotiff_may_hide_cells_with_a_mask_and_begin_in_the_south(tmp_path, down):
    rasterio = pytest.importorskip("rasterio")
    edge = 5.6e6 if down > 0 else 5.6e6 - 1000 * ROWS
    place = {"crs": UTM.to_wkt(), "transform": rasterio.Affine(1000, 0, 5e5, 0, -1000 * down, edge)}
    layout = {"width": COLS, "height": ROWS, "count": 1, "dtype": "uint8", "driver": "GTiff"}
    with rasterio.open(path := tmp_path / "202407101200.tif", "w", **layout, **place) as file:
        file.write(np.nan_to_num(rates(1)[:, ::down]).astype("u1"))
        file.write_mask(np.isfinite(rates(1)[0, ::down]))
    assert_is_the_cube(imported(tmp_path, path, units="mm/h")[0], 1)


def test_archives_within_archives_are_read_and_their_links_are_not(tmp_path):
    cube(3).to_netcdf(tmp_path / "a.nc")
    cube(1, 3).to_netcdf(tmp_path / "b.nc")
    cube(1, 9).to_netcdf(tmp_path / "outside.nc")
    (tmp_path / "b.nc.gz").write_bytes(gzip.compress((tmp_path / "b.nc").read_bytes()))
    (tmp_path / "link.nc").symlink_to(tmp_path / "outside.nc")
    with tarfile.open(tmp_path / "day.tar.bz2", "w:bz2") as tar:
        for name in ("a.nc", "b.nc.gz", "link.nc"):
            tar.add(tmp_path / name, f"../{name}")
    with tarfile.open(tmp_path / "month.tgz", "w:gz") as tar:
        tar.add(tmp_path / "day.tar.bz2", "day.tar.bz2")
    assert_is_the_cube(imported(tmp_path, tmp_path / "month.tgz")[0])
    again = imported(tmp_path, tmp_path / "month.tgz")[1]
    assert (again.good, again.skipped, again.gone) == (0, 4, 0)


def test_a_store_in_a_tar_is_read(tmp_path):
    cube().to_zarr(tmp_path / "a.zarr")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(tmp_path / "a.zarr", "data/a.zarr")
    assert_is_the_cube(imported(tmp_path, tmp_path / "a.tar")[0])


@pytest.mark.parametrize("link", ["external", "virtual", "storage"])
def test_an_hdf5_file_that_points_to_another_is_not_followed(tmp_path, link):
    other = write_odim(tmp_path / "other.h5", rates(1)[0])
    name, shape = "dataset1/data1/data", (ROWS, COLS)
    with h5py.File(write_odim(tmp_path / "a.h5", rates(1)[0]), "r+") as file:
        del file[name]
        if link == "external":
            file[name] = h5py.ExternalLink(str(other), name)
        elif link == "virtual":
            layout = h5py.VirtualLayout(shape, "f4")
            layout[:] = h5py.VirtualSource(str(other), name, shape)
            file.create_virtual_dataset(name, layout)
        else:
            file.create_dataset(name, shape, "u1", external=[(str(other), 0, ROWS * COLS)])
    _, report = imported(tmp_path, tmp_path / "a.h5")
    assert not report.good and "link to another file" in causes(report)


def test_a_store_with_a_link_or_pickle_is_not_opened(tmp_path):
    for name in ("linked.zarr", "pickled.zarr"):
        cube().to_zarr(tmp_path / name, zarr_format=2, consolidated=False)
    (tmp_path / "linked.zarr/rain/0.0.0").unlink()
    (tmp_path / "linked.zarr/rain/0.0.0").symlink_to(tmp_path / "pickled.zarr/rain/0.0.0")
    array = tmp_path / "pickled.zarr/rain/.zarray"
    array.write_text(json.dumps(json.loads(array.read_text()) | {"filters": [{"id": "pickle"}]}))
    _, report = imported(tmp_path, [tmp_path / "linked.zarr", tmp_path / "pickled.zarr"])
    assert not report.good and "link out of" in causes(report) and "pickle" in causes(report)


def test_bad_files_each_get_a_cause_and_the_others_go_in(tmp_path):
    (folder := tmp_path / "in").mkdir()
    cube(2).to_netcdf(folder / "1.nc")
    cube(1, 7).assign_coords(x=lambda data: data.x + 3000).to_netcdf(folder / "2-moved.nc")
    cube(1, 8).isel(x=slice(20)).to_netcdf(folder / "3-smaller.nc")
    for name, kind in (("4-cut.nc", "NETCDF4"), ("5-cut.nc", "NETCDF3_CLASSIC")):
        cube(1, 9).to_netcdf(folder / name, format=kind)
        (folder / name).write_bytes((folder / name).read_bytes()[:-40])
    with h5py.File(write_odim(folder / "6-huge.h5", rates(1)[0]), "r+") as file:
        del file["dataset1/data1/data"]
        file.create_dataset("dataset1/data1/data", (10**6, 10**6), "f8", chunks=(64, 64))
    for name, sizes in (("7-long.nc", (10**10, 9, 9)), ("8-wide.nc", (1, 10**6, 10**6))):
        with netCDF4.Dataset(folder / name, "w") as file:
            for dim, size in zip(("time", "y", "x"), sizes, strict=True):
                file.createDimension(dim, size)
            time = file.createVariable("time", "i4", "time", chunksizes=[1], fill_value=0)
            time.units = "days since 2024-1-1"
            file.createVariable("rain", "f4", ("time", "y", "x"), chunksizes=(1, 9, 9))
    cube(2, 2).to_netcdf(folder / "9.nc")

    workspace, report = imported(tmp_path, folder)
    assert_is_the_cube(workspace)
    assert [one["health"] for one in report.damage] == ["truncated"] * 2
    expected = ["lies elsewhere", "24 x 20 cells", "1,000,000 x", "10,000,000,000", "1,000,000 x"]
    for cause, one in zip(expected, report.unplaced, strict=True):
        assert cause in one["cause"]


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    (tmp_path / "a.tif").write_bytes(b"II*\0" + bytes(99))
    assert "radar-curate[numeric]" in causes(imported(tmp_path, tmp_path / "a.tif")[1])


def test_reflectivity_becomes_rain_by_marshall_and_palmer(tmp_path):
    data = cube(1, units="dBZ")
    data["rain"][0, 0, :4] = [10 * np.log10(200), 10 * np.log10(200 * 10**1.6), -99, -999]
    data.to_netcdf(tmp_path / "a.nc")
    _, _, values = held(imported(tmp_path, tmp_path / "a.nc")[0])
    np.testing.assert_allclose(values[0, 0, :4], [1, 10, 0, np.nan], rtol=0.02)
