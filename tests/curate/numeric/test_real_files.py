"""Composites as agencies publish them, against known answers and against independent readers."""

import gzip
import shutil

import h5py
import numpy as np
import pyproj
import pytest
import xarray as xr

from db.radar.geography import map_grid, pixel_km, pixel_of, position_of
from db.radar.rate_scale import THRESHOLDS_MM_H
from tests.curate.numeric.kit import causes, held, imported, series_names
from tests.shared import DATA, needs_data

pytestmark = [needs_data, pytest.mark.filterwarnings("ignore")]

NUMERIC = DATA / "numeric"
OPERA = NUMERIC / "opera/T_PAAH21_C_EUOC_20180824180000.hdf"
KNMI = NUMERIC / "knmi/RAD_NL25_RAP_5min_201008260000.h5"
MRMS = NUMERIC / "mrms/PrecipRate_00.00_20190610-000000.grib2"
FMI = NUMERIC / "fmi/201609281445_FINUTM.tif"
RW = NUMERIC / "radolan/raa01-rw_10000-1408102050-dwd---bin.gz"
BOM = DATA / "grids/bom-2020/66_20201031_040000.prcp-c10.nc"


def from_dbz(dbz):
    return (10 ** (dbz / 10) / 200) ** (1 / 1.6)


def first_frame(tmp_path, path, **options):
    series, times, values = held(imported(tmp_path, path, **options)[0])
    return series, str(times[0]), values[0]


def assert_agrees(ours, theirs):
    """To the precision that is promised. The other reader's float32 may be a little off."""
    assert np.array_equal(np.isnan(ours), np.isnan(theirs))
    wet = (theirs > 0) | (ours > 0)
    ours, theirs = ours[wet], theirs[wet].astype(float).round(6)
    promised = (theirs >= 0.1) & (theirs <= 300)
    assert np.abs(ours[promised] / theirs[promised] - 1).max() <= 0.03
    assert ours.sum(dtype=float) == pytest.approx(theirs.sum(), rel=0.01)
    for threshold in THRESHOLDS_MM_H:
        assert np.array_equal(ours >= threshold, theirs >= threshold)
        assert np.array_equal(ours > threshold, theirs > threshold)


def assert_placed(series, projection, x, y):
    """`x` and `y` are the other reader's middles of the upper left and lower right cells."""
    lon, lat = pyproj.Proj(projection)(x, y, inverse=True)
    found = [pixel_of(series, *position) for position in zip(lat, lon, strict=True)]
    rows, cols = series.picture.shape
    np.testing.assert_allclose(np.add(found, 0.5), [(0.5, 0.5), (rows - 0.5, cols - 0.5)], atol=0.1)


@pytest.mark.parametrize(
    ("name", "time", "hidden", "most", "place"),
    [
        (OPERA, "2018-08-24T18:00", 2_085_857, 1205.22, (64.598, -14.919)),
        ("opera-nimbus/T_PAAH*", "2024-11-26T01:00", None, 205.05, (50.531, 1.023)),
        ("opera-nimbus/T_PASH*", "2024-11-26T01:00", None, 51.26, (50.531, 1.023)),
        ("dwd-rv/*", "2025-09-23T08:55", 621_995, 1.848 * 12, (48.715, 7.943)),
        ("other-odim/composite*", "2009-05-01T12:00", None, from_dbz(47.2), (56.976, 21.318)),
        (KNMI, "2010-08-26T00:00", 398_271, 0.72 * 12, None),
        (RW, "2014-08-10T20:50", 179_061, 38.6, None),
        ("radolan/*-rx_*", "2014-08-10T20:50", None, from_dbz(56.5), None),
        ("radolan/*-ry_*2001011500*", "2020-01-01T15:00", None, 0.8 * 12, None),
    ],
)
def test_known_answers(tmp_path, name, time, hidden, most, place):
    path = next(NUMERIC.glob(name)) if isinstance(name, str) else name
    series, times, (values,) = held(imported(tmp_path, path)[0])
    assert times[0] == np.datetime64(time)
    assert hidden in (None, np.isnan(values).sum())
    assert np.nanmax(values) == pytest.approx(most, rel=0.03)
    if place:
        row, col = pixel_of(series, *place)
        assert values[round(row), round(col)] == np.nanmax(values)
        assert position_of(series, round(row), round(col)) == pytest.approx(place, abs=0.001)


@pytest.mark.parametrize(
    ("path", "importer", "to_mm_h"), [(OPERA, "opera_hdf5", 1), (KNMI, "knmi_hdf5", 12)]
)
def test_hdf5_agrees_with_pysteps(tmp_path, path, importer, to_mm_h):
    importers = pytest.importorskip("pysteps.io.importers")
    theirs, _, about = getattr(importers, f"import_{importer}")(str(path))
    series, _, ours = first_frame(tmp_path, path)
    if path == OPERA:
        assert ((ours >= 1).sum(), ours[407, 391]) == (65_697, np.nanmax(ours))
    else:
        assert ours[522, 328] == np.nanmax(ours)
    assert_agrees(ours, theirs * to_mm_h)
    half = about["xpixelsize"] / 2
    x, y = [about["x1"] + half, about["x2"] - half], [about["y2"] - half, about["y1"] + half]
    assert_placed(series, about["projection"], x, y)


def test_radolan_agrees_with_wradlibs_own_grid(tmp_path):
    (tmp_path / "rw").write_bytes(gzip.decompress(RW.read_bytes()))
    theirs = xr.open_dataset(tmp_path / "rw", engine="radolan").isel(y=slice(None, None, -1))
    series, _, ours = first_frame(tmp_path, RW)
    assert_agrees(ours, theirs["RW"].values)
    assert_placed(series, theirs["crs"].crs_wkt, theirs.x[[0, -1]].values, theirs.y[[0, -1]].values)
    # The format's description gives the outer corner.
    assert map_grid(series).lat_lon(899.5, -0.5) == pytest.approx((46.9526, 3.5889), abs=1e-3)


def test_knmi_reflectivity_agrees_with_pysteps(tmp_path):
    """The sample, with the coding and the projection string of KNMI's real-time composite."""
    importers = pytest.importorskip("pysteps.io.importers")
    projection = b"+proj=stere +lat_0=90 +lon_0=0 +lat_ts=60 +a=6378.14 +b=6356.75 +x_0=0 y_0=0"
    with h5py.File(path := shutil.copyfile(KNMI, tmp_path / "pcp.h5"), "r+") as file:
        image, amounts = file["image1"], file["image1/image_data"][:]
        del image["image_data"]
        image["image_data"] = np.minimum(amounts + 70.0 * (amounts > 0), 255).astype("u1")
        image.attrs["image_geo_parameter"] = np.bytes_("REFLECTIVITY_[DBZ]")
        image["calibration"].attrs.update(
            calibration_formulas=np.bytes_("GEO = 0.500000 * PV + -32.000000"),
            calibration_missing_data=[0],
            calibration_out_of_image=[255],
        )
        file["geographic/map_projection"].attrs["projection_proj4_params"] = np.bytes_(projection)
    theirs, _, about = importers.import_knmi_hdf5(str(path), qty="DBZH")
    series, _, ours = first_frame(tmp_path, path)
    assert_agrees(ours, np.where(theirs == -32, 0, from_dbz(theirs)))
    assert_placed(series, about["projection"], [500, 699_500], [-3_650_500, -4_414_500])


def write_radolan(path, product, terms, stored):
    """`terms` are the header's version, precision and interval."""
    rows, cols = stored.shape
    rest = f"{terms}GP{rows:4}x{cols:4}MS  5<boo>\x03"
    size = 29 + len(rest) + stored.nbytes
    path.write_bytes(f"{product}102050100000824BY{size:10}{rest}".encode() + stored.tobytes())
    return path


def test_radolan_reflectivity_on_wgs84_has_its_published_corners(tmp_path):
    stored = np.zeros((1200, 1100), "<u2")
    stored[-1, :3] = 1450, 0x29C4, 0x8000 + 2490  # 40 dBZ, no data and clutter.
    path = write_radolan(tmp_path / "wn", "WN", "VS 5SW P300001HPR E-01INT   5", stored)
    series, _, ours = first_frame(tmp_path, path)
    np.testing.assert_allclose(ours[0, :4], [from_dbz(40), np.nan, np.nan, 0], rtol=0.03)
    corners = map_grid(series).lat_lon([-0.5, 1199.5], [-0.5, 1099.5])
    np.testing.assert_allclose(corners, [[55.8621, 45.6846], [1.4633, 16.5809]], atol=1e-3)


def test_a_week_of_radolan_counts_its_interval_in_tens_of_minutes(tmp_path):
    stored = np.full((900, 900), 1680, "<u2")
    path = write_radolan(tmp_path / "w1", "W1", "VS 3SW   2.13.1PR E-01INT1008", stored)
    series, _, ours = first_frame(tmp_path, path)
    assert (series.name, ours[0, 0]) == ("RADOLAN/W1_168H", 1)


@pytest.mark.parametrize("packing", ["grid_png", "grid_simple"])
def test_mrms_reflectivity_tells_no_echo_from_no_cover(tmp_path, packing):
    eccodes = pytest.importorskip("eccodes")
    source = next((DATA / "mrms/GUAM").iterdir())
    message = eccodes.codes_new_from_message(gzip.decompress(source.read_bytes()))
    values = np.full(eccodes.codes_get(message, "numberOfDataPoints"), -99.0)
    values[:2] = -999, 40
    terms = {"parameterCategory": 10, "parameterNumber": 0, "packingType": packing}
    for name, value in (terms | {"bitsPerValue": 16}).items():
        eccodes.codes_set(message, name, value)
    eccodes.codes_set_values(message, values)
    (tmp_path / "a.grib2").write_bytes(eccodes.codes_get_message(message))
    eccodes.codes_release(message)
    series, _, ours = first_frame(tmp_path, tmp_path / "a.grib2")
    assert series.name == "MRMS_GUAM/COMPOSITE_QC"
    np.testing.assert_allclose(ours[0, :3], [np.nan, from_dbz(40), 0], rtol=0.03)


def test_geotiff_agrees_with_rioxarray(tmp_path):
    theirs = pytest.importorskip("rioxarray").open_rasterio(FMI)[0]
    series, time, ours = first_frame(tmp_path, FMI)
    assert (time, np.isnan(ours).sum()) == ("2016-09-28T14:45:00", 24_670_929)
    table = np.array([0, *from_dbz(np.arange(1, 255) * 0.5 - 32), np.nan], "f4")
    assert_agrees(ours, table[theirs.values])
    assert_placed(series, theirs.rio.crs, theirs.x[[0, -1]].values, theirs.y[[0, -1]].values)


def test_a_region_of_mrms_agrees_with_eccodes_and_has_true_km(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    message = eccodes.codes_new_from_message(MRMS.read_bytes())
    theirs = eccodes.codes_get_values(message).reshape(3500, 7000)[2000:3300, 4000:5500]
    eccodes.codes_release(message)
    series, time, ours = first_frame(tmp_path, MRMS, bbox=(-90, 22, -75, 35))
    assert (series.name, time) == ("MRMS_CONUS_28.5N_82.5W/PRECIPRATE", "2019-06-10T00:00:00")
    assert np.isnan(ours).any()
    assert_agrees(ours, np.where(theirs == -3, np.nan, theirs))
    assert position_of(series, 0, 0) == pytest.approx((34.995, -89.995), abs=1e-4)
    assert pixel_km(series, 0, 0) == pytest.approx((1.109, 0.913), abs=0.001)


def test_an_hour_of_mrms_is_an_amount_that_ends_at_its_time(tmp_path):
    series, time, _ = first_frame(tmp_path, next((DATA / "mrms/GUAM").iterdir()))
    assert (series.site, series.period_minutes, time) == ("MRMS_GUAM", 60, "2022-06-01T12:00:00")


def test_netcdf_of_one_time_agrees_with_xarray(tmp_path):
    theirs = xr.open_dataset(BOM)
    series, time, ours = first_frame(tmp_path, BOM)
    assert (time, series.period_minutes) == ("2020-10-31T04:00:00", 10)
    assert_agrees(ours, theirs["precipitation"].values * 6)
    assert position_of(series, 255.5, 255.5) == pytest.approx((-27.7178, 153.24))


def test_a_day_of_catalonia_keeps_its_rates_and_is_measured_on_the_ground(tmp_path):
    path = DATA / "catalonia-2026/radar/20260306.nc"
    series, times, ours = held(imported(tmp_path, path)[0])
    theirs = xr.open_dataset(path)
    assert np.array_equal(times, theirs.time)
    assert_agrees(ours[::10], theirs["rain_rate"][::10].values)
    assert_placed(series, "EPSG:3857", theirs.x[[0, -1]].values, theirs.y[[0, -1]].values)
    assert series.picture.km_per_pixel == pytest.approx(0.92, abs=0.01)
    assert "Meteocat" in series.profile.credit and not series.filtered


def test_an_hour_with_no_units_asks_for_them_and_is_placed_by_its_latitudes(tmp_path):
    path = NUMERIC / "radolan-gauges/radolan_ry_data_compressed.nc"
    assert "units=" in causes(imported(tmp_path, path)[1])
    series, times, ours = held(imported(tmp_path, path, units="mm/5min", stamp="end")[0])
    theirs = xr.open_dataset(path).isel(y=slice(None, None, -1))
    assert np.array_equal(times, theirs.time)
    assert_agrees(ours, theirs["RY"].values * 12)
    lat, lon = map_grid(series).lat_lon(*np.ogrid[:900, :900])
    assert max(abs(lat - theirs.latitude).max(), abs(lon - theirs.longitude).max()) < 0.001

    gauges = np.genfromtxt(
        path.with_name("radolan_rain_gauge_data.csv"),
        delimiter=",",
        skip_header=1,
        usecols=(3, -3, -4),
        encoding="latin-1",
    )
    gauges = gauges[np.isfinite(gauges).all(axis=1)]
    hour = ours.mean(axis=0)[map_grid(series).row_col(gauges[:, 1], gauges[:, 2])]
    both = np.isfinite(hour + gauges[:, 0])
    assert np.corrcoef(hour[both], gauges[both, 0])[0, 1] == pytest.approx(0.87, abs=0.015)


def test_units_that_are_wrong_are_not_guessed(tmp_path):
    path = NUMERIC / "radolan-yw/example_areal_reference_data.nc"
    assert "'kg'" in causes(imported(tmp_path, path)[1])
    options = {"units": "mm", "stamp": "end", "bbox": (2, 57.5, 2.5, 58)}
    series, times, ours = held(imported(tmp_path, path, **options)[0])
    assert (len(times), str(times[1])) == (3168, "2018-05-10T00:05:00")
    theirs = xr.open_dataset(path).isel(y=slice(None, None, -1))
    lat, lon = position_of(series, 0, 0)
    apart = np.hypot(theirs.latitudes - lat, (theirs.longitudes - lon) * 0.53).values
    top, left = np.unravel_index(apart.argmin(), apart.shape)
    rows, cols = series.picture.shape
    total = theirs["rainfall_amount"][:, top : top + rows, left : left + cols].sum()
    assert np.nansum(ours, dtype=float) / 12 == pytest.approx(float(total), rel=0.02)


def test_a_filtered_twin_is_a_series_of_its_own(tmp_path):
    workspace, report = imported(tmp_path, NUMERIC / "radisson")
    assert len(report.conflicts) == 1
    imported(tmp_path, NUMERIC / "radisson/cappi_aeqd_DBZH_drqc.h5", filtered=True)
    both = [held(workspace, name) for name in series_names(workspace)]
    assert [(one[0].filtered, (one[2] > 0).sum()) for one in both] == [
        (False, 89_585),
        (True, 39_900),
    ]


def test_forecasts_and_polar_volumes_stay_out(tmp_path):
    paths = [
        NUMERIC / "dwd-rv",
        NUMERIC / "other-odim/plrze_pvol_20120205T0430Z.h5",
        DATA / "hrrr/full-grid/hrrr.t06z.wrfsfcf01-TMP.grib2",
    ]
    _, report = imported(tmp_path, paths)
    assert (report.good, report.forecasts) == (1, 1)
    assert "Py-ART" in causes(report) and "not from MRMS" in causes(report)


@pytest.mark.parametrize("path", [OPERA, KNMI, MRMS, FMI, RW, BOM, *NUMERIC.glob("dwd-rv/*")])
def test_a_file_that_is_cut_short_is_called_so(tmp_path, path):
    (tmp_path / path.name).write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    _, report = imported(tmp_path, tmp_path / path.name)
    assert (report.good, [one["health"] for one in report.damage]) == (0, ["truncated"])
