import shutil
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr

import raincheck
from db.support import http
from db.support.grids import grib
from raincheck import BuildSettings, Dataset, RaincheckError
from raincheck.data.fields import load_fields, parse_index, whole_index
from raincheck.reports import terminal
from tests.raincheck.data.archives import COLS, FIELDS, ROWS, WIND, archive, message, served
from tests.shared import DATA, needs_data

TIMES = [np.datetime64("2021-07-06T00:00:00").item() + timedelta(hours=6 * n) for n in range(8)]
SETTINGS = {"fields": FIELDS, "train": "2021-07-06", "holdout": "2021-07-07"}
ANALYSIS = "hrrr.20210706/conus/hrrr.t00z.wrfsfcf00.grib2"


@pytest.fixture(scope="module")
def files():
    return archive(TIMES)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(http, "UNPACED_BACK_OFF_SECONDS", 0)


def fetch(folder, url, last="2021-07-07", **options):
    options = {"first": "2021-07-06", "every": "6h", "fields": FIELDS} | options
    return raincheck.fetch(folder, last=last, hrrr_url=url, mrms_url=url, **options)


@pytest.fixture(scope="module")
def raw(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    with served(files) as (url, _):
        assert fetch(folder, url)["downloaded"] == 8 * 4 + 1
    return folder


@pytest.fixture
def copy(raw, tmp_path):
    return shutil.copytree(raw, tmp_path / "raw")


@pytest.fixture(scope="module")
def built(raw, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "set"
    raincheck.build(raw, out, BuildSettings(**SETTINGS))
    return Dataset(out)


def test_only_the_wanted_messages_come_and_only_once(files, copy):
    codes = [m.code for m in grib.messages(next(copy.rglob("*t00z.wrfsfcf00.subset.grib2")))]
    assert codes == ["0.16.196", "0.16.3", "0.3.0"]
    with served(files) as (url, asked):
        assert fetch(copy, url)["skipped"] == 33
    assert asked == []


def test_damaged_files_and_new_fields_are_fetched_again(files, copy):
    for pattern in ("*t06z.wrfsfcf03.subset.grib2", "*20210706-030000.grib2.gz"):
        path = next(copy.rglob(pattern))
        path.write_bytes(path.read_bytes()[:-9])
    with served(files) as (url, _):
        assert fetch(copy, url)["downloaded"] == 2
        assert fetch(copy, url, last="2021-07-06T00:00", fields="temp")["downloaded"] == 1
    assert len(grib.messages(copy / "hrrr.20210706/hrrr.t00z.wrfsfcf00.subset.grib2")) == 4


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda body: (206, body[:-20]), "truncated"),
        (lambda body: (206, b"<html>Sorry</html>"), "not GRIB2"),
        (lambda body: (200, body), "ignores byte ranges"),
        (lambda body: (503, b""), "503"),
    ],
)
def test_a_bad_reply_is_reported_and_never_saved(files, tmp_path, reply, reason):
    def tamper(key, status, body):
        return reply(body) if key == ANALYSIS else (status, body)

    with served(files, tamper) as (url, _):
        found = fetch(tmp_path, url, last="2021-07-06T00:00")
    assert reason in found["failed"]["HRRR 2021-07-06T00 f00"]
    assert found["downloaded"] == 4
    assert not list(tmp_path.rglob("*wrfsfcf00*"))


def test_a_passing_failure_is_retried(files, tmp_path):
    failures = [(500, b""), (206, b"GRIB")]

    def tamper(key, status, body):
        return failures.pop() if failures and key == ANALYSIS else (status, body)

    with served(files, tamper) as (url, _):
        assert fetch(tmp_path, url, last="2021-07-06T00:00")["failed"] == {}
    assert not failures


def test_an_archive_with_nothing_has_moved(tmp_path):
    with served({}) as (url, _), pytest.raises(RaincheckError, match="moved"):
        fetch(tmp_path, url)


def test_a_local_mirror_and_its_whole_files_give_the_same_dataset(files, built, tmp_path):
    mirror = tmp_path / "mirror"
    for key, content in files.items():
        (mirror / key).parent.mkdir(parents=True, exist_ok=True)
        (mirror / key).write_bytes(content)
    assert fetch(tmp_path / "raw", str(mirror))["bytes"] > 0
    for index in mirror.rglob("*.idx"):
        index.unlink()  # Fields are then known by their codes alone.
    assert raincheck.build(mirror, tmp_path / "set", BuildSettings(**SETTINGS))["id"] == built.id


@needs_data
def test_fetch_takes_the_right_ranges_of_a_real_index(tmp_path):
    index = (DATA / "hrrr/full-grid/20221014/hrrr.t01z.wrfsfcf00.grib2.idx").read_bytes()
    entries = parse_index(index, name=ANALYSIS)
    whole = bytearray(entries[-1].start + 1000)
    for entry in entries:  # Empty messages, at the real offsets and of the real lengths.
        end = entry.end or len(whole)
        whole[entry.start : entry.start + 16] = b"GRIB\0\0\0\2" + (end - entry.start).to_bytes(8)
        whole[end - 4 : end] = b"7777"
    with served({ANALYSIS: memoryview(whole), f"{ANALYSIS}.idx": index}) as (url, asked):
        found = fetch(tmp_path, url, last="2021-07-06T00:00", fields=None)
    held = whole_index(next(tmp_path.rglob("*.grib2")))
    assert sorted(f"{e.variable}:{e.level}" for e in held) == sorted(
        field.index for field in load_fields() if field.name not in ("ltng", "r", "q", "dpt")
    )
    assert 40e6 < found["bytes"] < 0.5 * len(whole)
    assert all(wanted for key, wanted in asked if key == ANALYSIS)


def test_inputs_rain_and_rival_are_paired_by_time(built):
    assert built.manifest["samples"] == {"train": 4, "validation": 0, "holdout": 4}
    assert built.shape == (32, 32, 4)
    for number, time in enumerate(TIMES):
        assert built.time[number] == np.datetime64(time)
        assert np.nanmean(built.rain(number)) == pytest.approx(time.hour + 3, abs=1e-3)
        assert built.rival(number).mean() == pytest.approx((time.hour + 3) / 10, abs=1e-3)
        lightning = built.sample(number).x[..., 1]  # From the run before, where it is not constant.
        assert lightning.mean() == pytest.approx(time.hour / 18, abs=1e-3)


def test_missing_values_are_masked_and_north_is_up(built):
    _, _, pressure, top = built.features
    assert (pressure.low, pressure.high) == pytest.approx((9999, 27999))
    assert (top.low, top.high) == pytest.approx((5000, 5018))
    sample = built.sample(0)
    assert not sample.missing[:15].any()
    assert sample.missing[17:, :, 2:].all()
    assert sample.x[-1, 0].tolist() == [0, 0, 1, 0]  # Clear sky: the highest pressure, no echo.


def test_pass2_rain_is_masked_where_no_radar_sees(built, copy, tmp_path):
    assert set(built.col) == {4}
    assert np.isnan(built.rain(0)[:, -5:]).all()
    assert np.nanmin(built.rain(0)) > 2.9
    shutil.rmtree(copy / "mrms.20201001")
    with pytest.raises(RaincheckError, match="coverage='none'"):
        raincheck.build(copy, tmp_path / "set", BuildSettings(**SETTINGS))


def test_xarray_reads_the_store(built):
    stored = xr.open_dataset(built.path / "samples.zarr", engine="zarr", consolidated=False)
    sample = built.sample(2)
    np.testing.assert_allclose(stored.x[2], np.where(sample.missing, np.nan, sample.x), atol=1e-6)
    assert stored.time[2] == np.datetime64(TIMES[2])
    assert (stored.latitude[2], stored.longitude[2]) == pytest.approx((38.648, -97.287), abs=0.003)


def test_one_damaged_file_costs_one_time(copy, tmp_path):
    path = copy / "hrrr.20210707/hrrr.t06z.wrfsfcf00.subset.grib2"
    path.write_bytes(path.read_bytes()[:-100])
    manifest = raincheck.build(copy, tmp_path / "set", BuildSettings(**SETTINGS))
    assert manifest["samples"]["holdout"] == 3
    assert manifest["times_left_out"] == {"a field is missing": 1}
    assert "truncated" in manifest["damaged"][0]


def test_two_mrms_products_are_not_mixed(copy, tmp_path):
    old = archive([np.datetime64("2019-05-01T00:00:00").item()])
    with served(old) as (url, _):
        fetch(copy, url, first="2019-05-01", last="2019-05-01T00:00")
    with pytest.raises(RaincheckError, match="not comparable"):
        raincheck.build(copy, tmp_path / "set", BuildSettings(**SETTINGS))


def test_the_credit_and_the_cropping_are_recorded(built):
    assert "NOAA" in built.credit
    assert built.manifest["tiling"] == {
        "tiles": 2,
        "share_of_grid": 2 * 32 * 32 / (36 * 72),
        "cells_cropped": {"north": 2, "east": 4, "south": 2, "west": 4},
    }
    assert "cropped: 2 in the north, 4 in the east" in " ".join(terminal.built(built.manifest))


@pytest.mark.parametrize("name", ["a.grib2", "z.grib2"])
def test_two_different_messages_of_one_field_cost_their_time(copy, tmp_path, name):
    other = message(np.full((ROWS, COLS), 50.0), "0.16.196", TIMES[1], surface=(10, 0))
    (copy / name).write_bytes(other)
    shutil.copytree(copy / "hrrr.20210707", copy / "the same again")
    manifest = raincheck.build(copy, tmp_path / "set", BuildSettings(**SETTINGS))
    assert manifest["times_left_out"] == {"two files disagree": 1}
    assert manifest["features"][0]["high"] == pytest.approx(28)
    assert name in manifest["damaged"][0]


def test_a_field_that_spans_an_hour_is_fetched_and_built(files, copy, tmp_path):
    table = tmp_path / "own.toml"
    settings = BuildSettings(**SETTINGS | {"fields": table})
    with served(files) as (url, _):
        table.write_text(WIND)
        with pytest.raises(RaincheckError, match="forecast_hour = 1"):
            fetch(copy, url, fields=table)
        table.write_text(WIND.replace(" }", ", forecast_hour = 1 }"))
        assert fetch(copy, url, fields=table)["downloaded"] == 8
    (wind,) = raincheck.build(copy, tmp_path / "set", settings)["features"]
    assert (wind["long_name"], wind["low"], wind["high"]) == ("wind (hourly max)", 0, 36)


def test_humidity_comes_from_hour_one():
    assert [f.name for f in load_fields() if f.forecast_hour == 1] == ["ltng", "r", "q", "dpt"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": "refc,cape"}, "2021-07-06T00 f00 has no cape"),
        ({"fields": None, "first": "2017-06-01"}, "no dlwrf before 2018-07-12"),
        ({"lead": "18h", "first": "2016-06-01"}, "only 15 hours"),
    ],
)
def test_a_period_that_lacks_fields_is_refused_before_the_download(files, tmp_path, options, cause):
    with served(files) as (url, asked), pytest.raises(RaincheckError, match=cause):
        fetch(tmp_path, url, **options)
    assert all(key.endswith(".idx") for key, _ in asked)
    assert not list(tmp_path.iterdir())
