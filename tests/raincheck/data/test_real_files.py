import numpy as np
import pytest
import xarray as xr
from pyproj import Proj

import raincheck
from db.support.grids import grib
from raincheck import BuildSettings, RaincheckError
from raincheck.data.fields import load_fields, parse_index
from raincheck.data.hrrr import catalogue
from raincheck.data.regridding import regrid
from raincheck.errors import DamagedFile
from tests.raincheck.data.archives import WIND, eccodes
from tests.shared import DATA, needs_data

pytestmark = needs_data
FULL, IDAHO = DATA / "hrrr/full-grid", DATA / "hrrr/idaho-2018"
RAIN = FULL / "subset_20201214_hrrr.t00z.wrfsfcf12.grib2"


@pytest.fixture(scope="module")
def gaugecorr():
    (message,) = grib.messages(DATA / "mrms/MRMS_GaugeCorr_QPE_01H_00.00_20170102-120000.grib2")
    return message.read(), message.grid


def volume(values, grid):
    """Rain times the true area of each cell, in mm km²."""
    lat, lon = grid.lat_lon(*np.indices(values.shape))
    return (
        np.nansum(values / Proj(grid.projection).get_factors(lon, lat).areal_scale)
        * (grid.cell_width / 1000) ** 2
    )


def test_hrrr_corners_are_where_noaa_says():
    grid = grib.messages(RAIN)[0].grid
    assert grid.lat_lon(1058, 0) == pytest.approx((21.138123, 237.280472 - 360), abs=1e-5)
    assert grid.lat_lon(0, 1798) == pytest.approx((47.842195, 299.082807 - 360), abs=1e-5)


@pytest.mark.parametrize(
    "path",
    [
        IDAHO / "hrrr.20180722/hrrr.t00z.wrfsfcf01.grib2",
        DATA / "mrms/GUAM/MRMS_MultiSensor_QPE_01H_Pass1_00.00_20220601-120000.grib2.gz",
    ],
)
def test_values_lie_where_eccodes_own_geography_puts_them(path):
    message = grib.messages(path)[0]
    with grib.open_grib(path) as file:
        handle = eccodes.codes_new_from_message(file.read(message.length))
    lat, lon, values = (
        eccodes.codes_get_array(handle, key)[::7] for key in ("latitudes", "longitudes", "values")
    )
    eccodes.codes_release(handle)
    assert np.ptp(values) > 0
    ours = message.read()[message.grid.row_col(lat, lon)]
    np.testing.assert_allclose(ours, np.where(values < 0, np.nan, values), rtol=1e-5)


def test_mrms_without_coverage_is_masked(gaugecorr):
    values, grid = gaugecorr
    assert np.isnan(values).mean() == pytest.approx(0.35, abs=0.01)
    assert (np.nanmin(values), np.nanmax(values)) == pytest.approx((0, 62.8))
    assert grid.lat_lon(0, 0) == pytest.approx((54.995, 230.005 - 360))
    assert grid.lat_lon(3499, 6999) == pytest.approx((20.005, 299.995 - 360))


@pytest.mark.parametrize("spacing_km", [1, 4])
def test_regridding_keeps_mrms_rain(gaugecorr, spacing_km):
    values, source = gaugecorr
    grid, size = grib.messages(RAIN)[0].grid.respaced(spacing_km), 256 // spacing_km
    wettest = source.lat_lon(*np.unravel_index(np.nanargmax(values), values.shape))
    tile = grid.tile(tuple(int(at) - size // 2 for at in grid.row_col(*wettest)), size)
    rows, cols = np.nonzero(values > 0)
    lat, lon = source.lat_lon(rows, cols)
    areas = np.radians(0.01) ** 2 * 6371.229**2 * np.cos(np.radians(lat))
    expected = (values[rows, cols] * areas)[tile.holds(*tile.row_col(lat, lon))].sum()
    assert volume(regrid(values, source, tile), tile) == pytest.approx(expected, rel=0.005)


def test_regridding_keeps_hrrr_rain():
    twelve_hours, one_hour = grib.messages(RAIN)
    assert [message for _, message in catalogue(RAIN, load_fields())] == [one_hour]
    assert twelve_hours.period == 12 * one_hour.period
    values, grid = one_hour.read(), one_hour.grid
    row, col = (at - 40 for at in np.unravel_index(values.argmax(), values.shape))
    fine = regrid(values, grid, grid.respaced(1).tile((3 * row, 3 * col), 240))
    assert fine.sum() == pytest.approx(9 * values[row : row + 80, col : col + 80].sum(), rel=1e-4)


def test_the_truncated_file_is_refused(tmp_path):
    with pytest.raises(DamagedFile, match="ends inside message 5"):
        raincheck.build(FULL / "hrrr.t11z.wrfsfcf12.grib2", tmp_path / "set")


def test_times_come_from_headers_not_names():
    path = IDAHO / "hrrr.20180722/hrrr.t01z.wrfsfcf03.grib2"
    assert str(grib.messages(path)[0].run) == "2018-07-22T03:00:00"


def test_a_folder_that_lacks_fields_says_which_it_has(tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/one.grib2").symlink_to(IDAHO / "hrrr.20180722/hrrr.t00z.wrfsfcf01.grib2")
    with pytest.raises(RaincheckError, match=r"lacks refc, .*fields='lcc,mcc,hcc,vis,"):
        raincheck.build(tmp_path / "raw", tmp_path / "set")
    with pytest.raises(RaincheckError, match="No MRMS"):
        raincheck.build(tmp_path / "raw", tmp_path / "set", BuildSettings(fields="temp,r"))


def test_every_field_is_in_every_real_index_once():
    paths, fields = [*DATA.glob("hrrr/**/*.idx"), *DATA.glob("hrrr/indexes/*.txt")], load_fields()
    assert (len(paths), len(fields)) == (9, 56)
    for path in paths:
        entries = parse_index(path.read_bytes(), name=path.name)
        assert {len(field.entries_in(entries)) for field in fields} == {1}


def test_the_hourly_strongest_wind_is_found_with_no_index(tmp_path):
    (tmp_path / "own.toml").write_text(WIND)
    path = IDAHO / "hrrr.20180722/hrrr.t00z.wrfsfcf01.grib2"
    found = catalogue(path, load_fields(tmp_path / "own.toml"))
    assert [message.kind for name, message in found if name == "wind"] == ["max"]


def test_a_folder_of_one_netcdf_file_a_time_builds(tmp_path):
    folder = DATA / "grids/bom-2020"
    with pytest.raises(RaincheckError, match="Try lead='10min'"):
        raincheck.build(folder, tmp_path / "set")
    raincheck.build(folder, tmp_path / "set", BuildSettings(lead="30min", tile=512))
    data = raincheck.Dataset(tmp_path / "set")
    assert (str(data.time[0]), data.units, data.spacing_km) == ("2020-10-31T04:00:00", "mm", 0.5)
    later = xr.load_dataset(folder / "66_20201031_043000.prcp-c10.nc").precipitation
    np.testing.assert_allclose(data.rain(0), later, rtol=1e-6)
    assert data.grid.centre() == pytest.approx((-27.7178, 153.24))
    assert "Bureau of Meteorology" in data.credit
