"""Real agencies' pictures, from a draft through the page's form to levels and rates."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from curate.pictures.inspection import read_picture
from curate.profiles import load_profile
from curate.profiles.drafting import draft_profile
from curate.profiles.editing import Editor
from curate.workspace.importing import import_pictures
from db.radar.levels import HIDDEN
from db.workspace import Workspace
from tests.curate.profiles.test_drafting import OTHERS, finish
from tests.shared import needs_data

pytestmark = needs_data


def finished(tmp_path, agency, rates, unit):
    editor = Editor(OTHERS / agency, tmp_path / "agency.toml")
    editor.save(editor.form.model_copy(update={"rates": rates, "unit": unit, "km_per_pixel": "2"}))
    return editor


def decoded(editor):
    """The first picture's red, green and blue, and its levels."""
    path = min(editor.sample.paths)
    levels = read_picture(path, profile=editor.path).decoded.levels
    return np.asarray(Image.open(path).convert("RGB")).astype(int), levels


def test_the_half_of_spains_map_that_no_radar_covers_is_hidden(tmp_path):
    editor = finished(tmp_path, "aemet", "12 by 6", "dBZ")
    assert (editor.form.background, editor.form.no_data) == (["000000"], ["7f7f7f"])
    report = import_pictures(Workspace(tmp_path, create=True), editor.folder, profile=editor.path)
    assert (report.good, report.unknown_colours) == (6, [])
    rgb, levels = decoded(editor)
    assert (levels[(rgb == 0x7F).all(axis=2)] == HIDDEN).all()
    assert (levels[50:700][(rgb[50:700] == 0).all(axis=2)] == 0).all()


def test_blended_colours_in_hong_kongs_storm_are_hidden_and_its_ground_is_dry(tmp_path):
    rates = "0.15 0.5 1 2 3 5 7 10 15 30 50 75 100 150 200 300"
    rgb, levels = decoded(finished(tmp_path, "hong-kong", rates, "mm/h"))
    storm = levels[165:215, 25:95]
    assert (storm == HIDDEN).mean() > 0.3
    assert not (storm == 0).any()
    _, green, blue = np.moveaxis(rgb[:, :400], 2, 0)
    assert (levels[:, :400][(green > 150) & (blue == 0)] == 0).mean() < 0.005
    clear_of_rain = ~ndimage.binary_dilation((levels > 0) & (levels < HIDDEN), iterations=10)
    assert (levels[:, :400][clear_of_rain[:, :400]] == 0).mean() > 0.99


@pytest.mark.parametrize(
    ("agency", "colours"),
    [
        ("met-office", "0000fe 3265fe 7f7f00 fecb00 fe9800 fe0000 fe00fe e5fefe"),
        (
            "korea",
            "00c8ff 009bf5 004af5 00ff00 00be00 008c00 005a00 ffff00 ffdc1f f9cd00 e0b900 ccaa00 "
            "ff6600 ff3200 d20000",
        ),
    ],
)
def test_with_no_legend_the_colours_are_guessed_from_weak_to_strong(tmp_path, agency, colours):
    assert Editor(OTHERS / agency, tmp_path / "a.toml").form.colours == colours.split()


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_rule_gives_nexlabs_colours_the_dbz_that_is_printed_beside_them(tmp_path, by_hand):
    if by_hand:
        draft_profile(OTHERS / "nexlab", path := tmp_path / "a.toml")
        finish(path, f"{{ first = -32.6, step = {112.4 / 174} }}", "dBZ")
    else:
        path = finished(tmp_path, "nexlab", "-32.6 to 79.8", "dBZ").path
    profile = load_profile(path)
    dbz_of = dict(zip(profile.legends[0].colours, profile.scales["rain"].rates, strict=True))
    rgb = np.asarray(Image.open(min((OTHERS / "nexlab").iterdir())).convert("RGB"))
    for printed in range(-30, 80, 10):  # The labels run from row 771 for -30 to row 123 for 80.
        colour = bytes(rgb[round(771 - (printed + 30) * 648 / 110), 885]).hex()
        assert printed - 2 < dbz_of[colour] < printed + 0.3
