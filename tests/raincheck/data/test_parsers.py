import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db.support.grids.geometry import UNPLACED, Grid
from db.support.grids.grib import spans
from db.support.splits import parse_ranges
from raincheck import RaincheckError
from raincheck.data.fields import load_fields, parse_index
from raincheck.data.periods import HOUR, parse_duration
from raincheck.data.regridding import regrid
from raincheck.data.splits import assign_splits
from raincheck.errors import DamagedFile

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
MESSAGE = b"GRIB\0\0\0\2" + (30).to_bytes(8) + bytes(10) + b"7777"
START = np.datetime64("2021-01-01T00:00:00")


def parse_range(text):
    return np.array(parse_ranges({"train": text}).get("train", []), "datetime64[s]").ravel()


@pytest.mark.parametrize(
    "text",
    ["2021-07-06T18:00", " 2021/07/06 18:00 UTC", "2021-07-06t18z", "2021-07-06T14:00-04:00"],
)
def test_spellings_of_one_time(text):
    assert parse_range(text)[0] == np.datetime64("2021-07-06T18:00")


def test_a_range_includes_all_of_its_last_period():
    assert list(map(str, parse_range("2020..2021-02"))) == [
        "2020-01-01T00:00:00",
        "2021-02-28T23:59:59",
    ]
    with pytest.raises(RaincheckError, match="not a date"):
        parse_range("01/02/2021")


@quick
@given(st.text("0123456789-:.T hmd", max_size=24), st.binary(max_size=60))
def test_parsers_fail_only_with_a_message(text, content):
    for attempt in (
        lambda: parse_range(text),
        lambda: parse_duration(text),
        lambda: parse_index(f"1:{text}".encode() + content, name=""),
        lambda: spans(io.BytesIO(MESSAGE[:14] + content), name=""),
    ):
        try:
            attempt()
        except RaincheckError as error:
            assert str(error).endswith(".")


def test_every_cut_inside_a_message_is_noticed():
    assert spans(io.BytesIO(MESSAGE * 2), name="") == [(0, 30), (30, 30)]
    for size in {*range(60)} - {30, 31}:
        with pytest.raises(DamagedFile):
            spans(io.BytesIO((MESSAGE * 2)[:size]), name="")


def test_fields_are_found_under_old_names_and_none():
    index = (
        b"1:0:d=2015010100:PRMSL:mean sea level:anl:\r\n"
        b"2:9:d=2015010100:var discipline=0 center=7 parmcat=1 parm=242:entire atmosphere:anl:\n"
        b"3:20:d=2015010100:REFD:263 K level:0-1 hour max fcst:\n"
        b"4:30:d=2015010100:REFD:263 K level:1 hour fcst:\n"
    )
    entries = parse_index(index, name="")
    found = [
        [e.start for e in f.entries_in(entries)] for f in load_fields(["MSLP; rhpw", "refd-263k"])
    ]
    assert found == [[0], [9], [30]]
    (echo,) = load_fields("refd-263k")
    strongest = echo.model_copy(update={"index": "REFD:263 K level:max"})
    assert [entry.start for entry in strongest.entries_in(entries)] == [20]


def test_a_mistake_in_a_field_table_is_named(tmp_path):
    (tmp_path / "own.toml").write_text('u = { index = "UGRD:500 mb", code = "0.2.2" }')
    with pytest.raises(RaincheckError, match=r"u\.surface"):
        load_fields(str(tmp_path / "own.toml"))


@quick
@given(st.sets(st.integers(0, 300), min_size=40), st.integers(0, 3), st.integers(0, 3))
def test_no_moment_serves_two_splits(hours, before, after):
    times = START + np.array(sorted(hours)) * HOUR
    splits = assign_splits(times, before=before * HOUR, after=after * HOUR, ranges={})
    for earlier in (0, 1):
        last, first = times[splits == earlier].max(), times[splits == earlier + 1].min()
        assert last + after * HOUR < first - before * HOUR


def test_default_cuts_fall_at_midnight():
    splits = assign_splits(
        START + np.arange(245) * HOUR, before=0 * HOUR, after=3 * HOUR, ranges={}
    )
    assert np.bincount(splits + 1).tolist() == [6, 6 * 24 - 3, 2 * 24 - 3, 53]


def test_overlapping_ranges_are_refused():
    with pytest.raises(RaincheckError, match="overlap"):
        parse_ranges({"train": "..2021", "holdout": "2021-12-31.."})


def test_regridding_by_hand():
    grid = Grid(UNPLACED, 0, 0, 1000, 1000, 2, 4)
    values = np.array([[1, 3, np.nan, np.nan], [np.nan, 8, np.nan, 5]])
    np.testing.assert_equal(regrid(values, grid, grid.respaced(2)), [[4, np.nan]])
    smooth = regrid(values, grid, grid.respaced(0.5), smooth=True)
    np.testing.assert_equal(smooth[0, :5], [1, 1.5, 2.5, 3, np.nan])


def test_a_period_barely_longer_than_its_leads_still_has_three_splits():
    splits = assign_splits(START + np.arange(15) * HOUR, before=0 * HOUR, after=3 * HOUR, ranges={})
    assert splits.tolist() == [0] * 7 + [-1] * 3 + [1] + [-1] * 3 + [2]
