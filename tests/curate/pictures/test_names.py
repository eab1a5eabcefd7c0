import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curate.pictures.names import NameReader, compile_name
from curate.profiles import load_profile
from db.support.errors import UserError
from db.support.times import iso, to_datetime

ECCC = NameReader(load_profile("eccc"))


@pytest.mark.parametrize(
    ("name", "site", "product", "composite"),
    [
        ("202403100230_CASFT_CAPPI_1.5_RAIN.gif", "CASFT", "CAPPI_RAIN", False),
        ("a/b/202403100230_casgo_cappi_1.0_snow_a11y.GIF", "CASGO", "CAPPI_SNOW", False),
        ("20240310T0230Z_MSC_Radar-DPQPE_CASFM_Rain.gif", "CASFM", "DPQPE_RAIN", False),
        ("20240310T0230Z_MSC_Radar-DPQPE_CASFT_Snow-Contingency.gif", "CASFT", "DPQPE_SNOW", True),
        ("202403100230_WKR_COMP_PRECIPET_RAIN_A11Y.gif", "CASKR", "PRECIPET_RAIN", True),
        ("C:\\radar\\XFT_PRECIP_RAIN_2024_03_10_02_30.GIF", "CASFT", "PRECIPET_RAIN", False),
        ("WMN_COMP_PRECIP_SNOW_2024_03_10_02_30.GIF", "WMN", "PRECIPET_SNOW", True),
        ("XFT_PRECIPET_SNOW_WEATHEROFFICE_2024-03-10T02-30.gif", "CASFT", "PRECIPET_SNOW", False),
        ("radar_2024_03_10_02_30.gif", None, None, False),
        ("202403100230.gif", None, None, False),
    ],
)
def test_every_name_form_is_read_as_utc(toronto, name, site, product, composite):
    found = ECCC.read(name)
    assert (found.site, found.product, found.composite) == (site, product, composite)
    assert iso(found.time) == "2024-03-10T02:30:00Z"


@pytest.mark.parametrize(
    "name", ["202402300230.gif", "202403102460.gif", "202403100230_CASFT_VELOCITY.gif", "logo.gif"]
)
def test_other_names_are_not_guessed_at(name):
    assert ECCC.read(name) is None


def test_a_name_beats_the_options():
    reader = NameReader(load_profile("eccc"), "xft", "precip")
    assert reader.read("202403100230.gif")[:2] == ("CASFT", "PRECIPET_RAIN")
    assert reader.read("202403100230_CASGO_CAPPI_1.5_RAIN.gif")[:2] == ("CASGO", "CAPPI_RAIN")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    minute=st.integers(17_000_000, 50_000_000),
    template=st.sampled_from(["%Y/%m/%d/%Hh%Mm.webp", "%y%j%H%M.png", "%Y/r%Y%m%d-%H%M%S.png"]),
)
def test_a_written_name_reads_back(minute, template):
    reader = NameReader(load_profile("arso").model_copy(update={"names": (template,)}))
    assert reader.read("/x/" + to_datetime(60 * minute).strftime(template)).time == 60 * minute


@settings(max_examples=300, derandomize=True, deadline=None)
@given(at=st.integers(0, 45), junk=st.text(max_size=3), cut=st.integers(0, 3))
def test_a_mangled_name_is_read_by_its_digits_or_not_at_all(at, junk, cut):
    name = "202403100230_CASFT_CAPPI_1.5_RAIN.gif"
    name = name[:at] + junk + name[at + cut :]
    if found := ECCC.read(name):
        assert f"{to_datetime(found.time):%Y%m%d%H%M}" in name


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"[]*%{}(\\./a", "%Y", "%d", "%Q", "{site}", "{product}", "{x}"])))
def test_a_mangled_template_compiles_or_gets_a_plain_error(tokens):
    with suppress(UserError):
        assert "H" in compile_name("%Y%m%d%H" + "".join(tokens)).groupindex


@pytest.mark.parametrize(
    "ending", [".png", ".webp", ".gif.png", " (1).gif", "(2).GIF", " copy 2.gif", " - Copy (2).gif"]
)
def test_a_copy_keeps_its_time(ending):
    assert ECCC.read(f"202403100230_CASFT_CAPPI_1.5_RAIN{ending}") == ECCC.read(
        "202403100230_CASFT_CAPPI_1.5_RAIN.gif"
    )


def in_zone(zone):
    changes = {"names": ("%Y%m%d%H%M.png",), "names_timezone": zone}
    return NameReader(load_profile("arso").model_copy(update=changes))


@pytest.mark.parametrize(
    ("zone", "name", "time"),
    [
        ("Asia/Seoul", "202306230000", "2023-06-22T15:00:00Z"),
        ("Europe/Ljubljana", "202410270155", "2024-10-26T23:55:00Z"),
        ("Europe/Ljubljana", "202410270300", "2024-10-27T02:00:00Z"),
        ("Europe/Ljubljana", "20241027T0030Z", "2024-10-27T00:30:00Z"),
    ],
)
def test_names_in_local_time_are_read_in_their_zone(zone, name, time):
    assert iso(in_zone(zone).read(f"{name}.png").time) == time


@pytest.mark.parametrize(
    ("name", "cause"), [("202410270230", "ambiguous.*20241027T0030Z"), ("202403310230", "never")]
)
def test_an_hour_that_clocks_repeat_or_skip_is_refused(name, cause):
    reader = in_zone("Europe/Ljubljana")
    assert reader.read(f"{name}.png") is None
    assert re.search(cause, reader.why_unread(f"{name}.png"))
