import io
import tomllib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from curate.cli import main
from curate.pictures.decoding import Decoder
from curate.pictures.names import NameReader
from curate.pictures.zones import time_zone
from curate.profiles import check_site, load_profile
from curate.profiles.checks import profile_from
from db.radar.levels import HIDDEN
from db.support.errors import UserError
from tests.pictures import run
from tests.shared import RADAR, needs_data

PROFILE = """
name = "island"
names = ["rain-%Y%m%d-%H%M.png"]
[picture]
width = 40
height = 30
km_per_pixel = 2
background = ["transparent"]
[[legends]]
colours = ["#0000FF", "00ff00", "ff0000"]
[scales.rain]
rates = [0.5, 2, 10]
[products.rain]
scale = "rain"
[sites.isle]
"""
KNMI = "+proj=stere +lat_0=90 +lat_ts=60 +a=6378.137 +b=6356.752"
MERCATOR = 'projection = "EPSG:3857"\ncorner = [5e5, 6.83e6]\n'


def draw(path, mode="RGBA"):
    pixels = np.zeros((30, 40, 4), np.uint8)
    pixels[..., 0] = 255  # Red, but transparent.
    pixels[5, 5:8] = [(0, 0, 255, 255), (255, 0, 0, 255), (9, 9, 9, 255)]
    image = Image.fromarray(pixels)
    (image.quantize() if mode == "P" else image).save(path)


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("P", "png"), ("RGBA", "gif")])
def test_a_users_profile_reads_a_transparent_background(tmp_path, mode, suffix):
    (tmp_path / "p.toml").write_text(PROFILE)
    draw(tmp_path / f"x.{suffix}", mode)
    found = run(main, "inspect", tmp_path / f"x.{suffix}", "--profile", tmp_path / "p.toml")
    assert (found["level_counts"], found["hidden_pixels"]) == ([1, 0, 1], 1)
    assert run(main, "inspect", tmp_path / f"x.{suffix}")["colours"]["transparent"] == 1197


def test_a_corrected_profile_is_tried_again_and_then_remembered(tmp_path):
    profile, where = tmp_path / "p.toml", ("-w", tmp_path / "w")
    draw(tmp_path / "rain-20240101-0000.png")
    profile.write_text(PROFILE.replace("40", "41"))
    assert "not 41x30" in run(main, "import", tmp_path, "--profile", profile, *where, fails=True)
    profile.write_text(PROFILE)
    assert run(main, "import", tmp_path, "--profile", profile, *where)["good"] == 1
    draw(tmp_path / "rain-20240101-0010.png")
    assert run(main, "import", tmp_path, *where)["good"] == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("00ff00", "green", "not a colour"),
        ("2, 10", "2", "one rate for each"),
        ("0.5, 2", "2, 0.5", "must rise"),
        ("width", "widht", "widht"),
        ("40", "70000", "width"),
        ('"transparent"', '"00FF00"', "both a background"),
        ('"#0000FF"', '"transparent"', "both a background"),
        (
            '["transparent"]\n[[legends]]\ncolours = ["#0000FF"',
            '["ffffff"]\n[[legends]]\ncolours = ["transparent"',
            "cannot be transparent",
        ),
        ("[sites.isle]", '[sites.isle]\ntimezone = "Europe/Lisboa"', "Did you mean Europe/Lisbon"),
        ("[picture]", 'names_timezone = "../etc"\n[picture]', "not a time zone"),
        ("%d-", "", "must give year, day and hour"),
        ("width", 'projection = "EPSG:4326"\ncorner = [0, 0]\nwidth', "projection in metres"),
        ("width", f'projection = "{KNMI}"\ncorner = [0, -3650]\nwidth', "radius of 6,378 m"),
        ("width", 'projection = "EPSG:3857"\ncorner = [-12, 61]\nwidth', "in degrees"),
        ("width", f"{MERCATOR}pixel_metres = [2, 2]\nwidth", "a pixel is 0.00123 km"),
        ("width", "corner = [0, 0]\nwidth", "both `projection` and `corner`"),
        ("width", 'fixed.pixels = "abcd"\nwidth', "not drafted from pictures of this size"),
        ("[0.5, 2, 10]", "{ first = 1, by = 2 }", "`by` is not a known key"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, old, new, cause):
    (tmp_path / "p.toml").write_text(PROFILE.replace(old, new))
    with pytest.raises(UserError, match=cause):
        load_profile(tmp_path / "p.toml")


def test_a_projection_must_agree_with_the_sites_position(tmp_path):
    text = PROFILE.replace("width", f"{MERCATOR}centre = [15, 20]\nwidth")
    (tmp_path / "p.toml").write_text(f"{text}lat = 51.99\nlon = 4.86")
    assert load_profile(tmp_path / "p.toml").picture.corner == (5e5, 6.83e6)
    (tmp_path / "p.toml").write_text(f"{text}lat = 51.99\nlon = -4.86")
    with pytest.raises(UserError, match=r"puts the radar at 51.99, 4.86, which is 66\d km"):
        load_profile(tmp_path / "p.toml")


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("KST", "Did you mean Asia/Pyongyang or Asia/Seoul?"),
        ("hkt", "Did you mean Asia/Hong_Kong?"),
        ("hong kong", "Did you mean Asia/Hong_Kong?"),
        ("GMT+9", "Did you mean Etc/GMT-9?"),
        ("UTC-03:00", "Did you mean Etc/GMT+3?"),
        ("utc", "Did you mean UTC?"),
        ("QST", "or UTC."),
    ],
)
def test_a_time_zone_is_suggested_by_what_was_meant(typed, advice):
    with pytest.raises(UserError) as error:
        time_zone(typed)
    assert str(error.value).endswith(advice)


def decode(pixels, **picture):
    """The levels of (30, 40) colour names under PROFILE, with these keys changed."""
    table = tomllib.loads(PROFILE)
    table["picture"] |= picture
    rgb = bytes.fromhex("".join(pixels.ravel()))
    Image.frombytes("RGB", (40, 30), rgb).save(stream := io.BytesIO(), "PNG")
    return Decoder(profile_from(table, name="It")).decode(stream.getvalue()).levels


def test_ground_that_no_radar_covers_does_not_count_as_unknown_colours():
    pixels = np.full((30, 40), "7f7f7f")
    pixels[:, :10] = "ffffff"
    levels = decode(pixels, background=["ffffff"], no_data=["7f7f7f"])
    assert (levels == np.where(pixels == "ffffff", 0, HIDDEN)).all()
    pixels[:, :6] = "123456"
    with pytest.raises(UserError, match="15% of its map"):
        decode(pixels, background=["ffffff"], no_data=["7f7f7f"])


def test_a_refused_picture_is_read_again_once_its_no_data_colour_is_named(tmp_path):
    picture = Image.new("RGBA", (40, 30), "#7f7f7f")
    picture.paste((0, 0, 0, 0), (0, 0, 10, 30))
    picture.save(tmp_path / "rain-20240101-0000.png")
    command = "import", tmp_path, "--profile", tmp_path / "p.toml", "-w", tmp_path / "w"
    (tmp_path / "p.toml").write_text(PROFILE)
    assert "75% of its map" in run(main, *command, fails=True)
    (tmp_path / "p.toml").write_text(PROFILE.replace("width", 'no_data = ["7f7f7f"]\nwidth'))
    assert run(main, *command)["good"] == 1


def test_on_shaded_relief_a_lacking_colour_and_a_line_over_rain_are_not_dry():
    pixels = np.random.default_rng(0).choice([f"8080{n:02}" for n in range(9)], (30, 40))
    pixels[4:26, 4:21] = "0000ff"
    pixels[7:17, 7:17] = "ff00ff"  # The storm's core has a colour that the legend lacks.
    pixels[20] = "000000"
    wanted = (pixels == "0000ff").astype(np.uint8)
    wanted[7:17, 7:17] = wanted[20, 4:21] = HIDDEN
    assert (decode(pixels, background=["other"]) == wanted).all()


@pytest.mark.parametrize(
    ("site", "hint"),
    [
        ("Franktwn", r"Franktown \(CASFT\)\?"),
        ("gorre", r"Gore \(CASGO\)\?"),
        ("Atlantis", "Choose"),
    ],
)
def test_a_misspelt_site_is_refused_with_a_suggestion(site, hint):
    with pytest.raises(UserError, match=hint):
        check_site([load_profile("eccc")], site)


@pytest.mark.parametrize("site", ["xft", " king city", "CASZZ", "MYRADAR"])
def test_known_sites_new_codes_and_the_workspaces_own_pass(site):
    assert check_site([load_profile("eccc")], site, held=["MYRADAR"]) is None


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    at=st.integers(0, len(PROFILE)),
    cut=st.integers(0, 4),
    junk=st.sampled_from(["", "0", "-1", "nan", "[]", '""', "\n", "=", "[", "%", "1e999", "é"]),
)
def test_a_mangled_profile_works_or_gets_a_plain_error(tmp_path_factory, at, cut, junk):
    path = tmp_path_factory.getbasetemp() / "mangled.toml"
    path.write_text(PROFILE[:at] + junk + PROFILE[at + cut :], "utf-8")
    with suppress(UserError):
        profile = load_profile(path)
        NameReader(profile)
        assert Decoder(profile).picture.off_map().shape == profile.picture.shape


@needs_data
def test_slovenian_frames_need_no_option(tmp_path):
    day = RADAR / "slovenia-2026/2026/07/19"
    pixels = np.asarray(Image.open(day / "00h50m.webp"))[49:650, 10:811]
    found = run(main, "inspect", day / "00h50m.webp")
    assert found["time"] == "2026-07-19T00:50:00Z"
    assert found["level_counts"][14] == (pixels == (0xCB, 0, 0xCC)).all(axis=2).sum() > 0
    assert run(main, "import", day / "00h50m.webp", "-w", tmp_path)["good"] == 1
