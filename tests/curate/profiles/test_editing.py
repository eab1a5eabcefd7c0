import shutil
from math import atan2, degrees, hypot
from pathlib import Path

import numpy as np
import pytest
from pyproj import Geod, Proj

import curate.profiles
from curate.profiles import load_profile
from curate.profiles.editing import Editor
from curate.profiles.form import Form
from curate.profiles.typed_values import parse_position, parse_rates
from db.radar.geography import pixel_of
from db.radar.profile import Bitmap, Box
from db.radar.series import Series
from db.support.errors import UserError
from tests.curate.profiles.agencies import palette, write_agency
from tests.curate.profiles.test_checks import PROFILE
from tests.pictures import grid, write_frames


@pytest.fixture
def editor(tmp_path):
    return Editor(write_agency(tmp_path, palette(6, 0), "boxed", frames=2), tmp_path / "isle.toml")


def changed(editor, **changes):
    filled = {"rates": "1 by 1", "unit": "mm/h", "km_per_pixel": "1"}
    return Form(**editor.form.model_dump() | filled | changes)


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("0.1, 1; 2 ", [0.1, 1, 2]),
        ("\N{MINUS SIGN}5 to 5", {"first": -5, "step": 5}),
        ("from 5 to 15 by 5", {"first": 5, "step": 5}),
        (".5 Times 2", {"first": 0.5, "factor": 2}),
    ],
)
def test_rates_are_a_list_or_a_rule(text, rates):
    assert parse_rates(text, 3) == rates


@pytest.mark.parametrize(
    ("text", "cause"), [("5 to 20 by 5", "ends at 15"), ("0,1 1 2", "4 rates"), ("a b c", "number")]
)
def test_rates_that_do_not_fit_the_colours_are_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_rates(text, 3)


@pytest.mark.parametrize("text", ["36.5, -83", "36.5°N 83°W", "83 W, 36.5 N", "(36.5; 83w)"])
def test_a_position_is_read_as_people_write_it(text):
    assert parse_position(text) == (36.5, -83)


@pytest.mark.parametrize("text", ["36,5 83,2", "-183, 36", "36"])
def test_what_is_no_position_is_refused(text):
    with pytest.raises(UserError, match="no latitude and longitude"):
        parse_position(text)


def position(drawn_in, row, col):
    """Where a pixel truly lies on a map of 2 km or 0.02 degrees a pixel, or on Mercator's."""
    if drawn_in == "degrees":
        return 50 - (row - 80) / 50, -5 + (col - 90) / 50
    if drawn_in == "mercator":
        return Proj("EPSG:3857")(-8e5 + 3e3 * (col + 0.5), 7e6 - 3e3 * (row + 0.5), True)[::-1]
    east, north = 2000 * (col - 90), 2000 * (80 - row)
    return Geod(ellps="WGS84").fwd(-5, 50, degrees(atan2(east, north)), hypot(east, north))[1::-1]


def place(drawn_in, row, col):
    return {"row": row, "col": col, "position": "{}, {}".format(*position(drawn_in, row, col))}


def pixel(editor, drawn_in, row, col):
    """Where the saved profile puts what truly lies on that pixel."""
    series = Series(0, "ISLE", "RAIN", load_profile(editor.path))
    return pixel_of(series, *position(drawn_in, row, col))


def save_again(editor, **changes):
    again = Editor(editor.folder, editor.path)
    again.save(Form(**again.form.model_dump() | changes))


def placed(editor, drawn_in, radar_first):
    """Saved by two places, or by a person who wrote Mercator's projection into the file."""
    places = [place(drawn_in, 80, 90), place(drawn_in, 180, 10)]
    if drawn_in != "mercator":
        editor.save(changed(editor, landmarks=places, radar_first=radar_first))
        return editor
    editor.save(changed(editor, landmarks=[places[0] if radar_first else None, None]))
    keys = 'projection = "EPSG:3857"\ncorner = [-8e5, 7e6]\nkm_per_pixel = 3'
    editor.path.write_text(editor.path.read_text().replace("km_per_pixel = 1.0", keys))
    return editor


@pytest.mark.parametrize("radar_first", [True, False])
@pytest.mark.parametrize("drawn_in", ["km", "degrees", "mercator"])
def test_a_map_stays_in_place_when_its_profile_is_opened_again(editor, drawn_in, radar_first):
    saved = placed(editor, drawn_in, radar_first).path.read_bytes()
    assert pixel(editor, drawn_in, 10, 190) == pytest.approx((10, 190), abs=0.1)
    save_again(editor)
    assert editor.path.read_bytes() == saved

    save_again(editor, map=Box(rows=(5, 199), cols=(7, 199)))
    assert pixel(editor, drawn_in, 10, 190) == pytest.approx((10, 190), abs=0.1)
    lat, lon = position(drawn_in, 80, 90)
    moved_by_70_m = {"row": 80, "col": 90, "position": f"{lat + 0.00063}, {lon}"}
    save_again(editor, landmarks=[moved_by_70_m, None])
    assert pixel(editor, drawn_in, 10, 190) == pytest.approx((10, 190), abs=0.15)
    save_again(editor, landmarks=[place(drawn_in, 80, 90), place(drawn_in, 190, 5)])
    assert pixel(editor, drawn_in, 10, 190) == pytest.approx((10, 190), abs=0.1)


@pytest.mark.parametrize(
    ("drawn_in", "radar_first"),
    [("km", False), ("degrees", False), ("degrees", True), ("mercator", True)],
)
def test_another_scale_leaves_the_known_place_on_its_pixel(editor, drawn_in, radar_first):
    km = load_profile(placed(editor, drawn_in, radar_first).path).picture.km_per_pixel
    save_again(editor, km_per_pixel=str(2 * km))
    assert pixel(editor, drawn_in, 80, 90) == pytest.approx((80, 90), abs=0.01)
    assert pixel(editor, drawn_in, 10, 190) == pytest.approx((45, 140), abs=0.1)


def test_a_saved_mistake_that_is_undone_leaves_no_trace(editor):
    saved = placed(editor, "mercator", True).path.read_bytes()
    again = Editor(editor.folder, editor.path)
    opened = again.form
    again.save(changed(again, landmarks=[None, None], colours=opened.colours[1:]))
    again.save(opened)
    assert editor.path.read_bytes() == saved


def test_a_profile_as_a_person_wrote_it_is_saved_byte_for_byte(editor):
    lettering = Bitmap.of(np.eye(200, 270, dtype=bool)).pixels
    text = PROFILE.replace("= 40", "= 270").replace("= 30", f'= 200\nfixed.pixels = "{lettering}"')
    text = text.replace("[0.5, 2, 10]", "{ first = 1, step = 1, factor = 2 }")
    written = text.replace("transparent", "#E2DCC4").replace("\n", "\r\n").encode("utf-8-sig")
    editor.path.write_bytes(written)
    save_again(editor)
    assert editor.path.read_bytes() == written
    save_again(editor, no_data=["123456"])
    assert load_profile(editor.path).picture.fixed.unpacked((200, 270))[100:, 100:].any()


@pytest.mark.parametrize("rates", ["10 to 60", "10 by 10"])
def test_a_colour_that_is_taken_out_or_put_in_changes_no_other_rate(editor, rates):
    colours = editor.form.colours
    editor.save(changed(editor, rates=rates, colours=[*colours[:2], *colours[3:]]))
    assert load_profile(editor.path).scales["rain"].rates == (10, 20, 40, 50, 60)
    save_again(editor, colours=[*colours[:2], *colours[3:5], "123456", colours[5]])
    assert load_profile(editor.path).scales["rain"].rates == (10, 20, 40, 50, 55, 60)


def test_a_reversed_gradient_begins_each_colour_at_its_other_end(editor):
    colours = editor.form.colours[:3]
    positions = dict(zip(colours, [0, 3, 3.5], strict=True))
    assert changed(editor, colours=colours[::-1], positions=positions).steps() == [0, 1, 1.5]


def test_the_position_is_that_of_the_site_whose_pictures_are_open(tmp_path):
    path = shutil.copy(Path(curate.profiles.__file__).with_name("eccc.toml"), tmp_path / "a.toml")
    write_frames(tmp_path, {0: grid((200, 200, 9, 1))}, site="XGO")
    assert Editor(tmp_path, path).form.landmarks[0].position == "45.0985, -63.70433"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"km_per_pixel": "", "rates": ""}, "in: two places or the km a pixel, the rates."),
        ({"km_per_pixel": "0"}, "A pixel must be between"),
        ({"range_km": "200"}, "needs the radar as the first place"),
        ({"rates": "60 to 10"}, "The rates must rise"),
    ],
)
def test_what_is_lacking_is_said_in_the_pages_own_words(editor, changes, message):
    with pytest.raises(UserError, match=message):
        editor.filled_in(changed(editor, **changes))


def test_saving_keeps_the_comments_and_keys_that_the_page_does_not_show(tmp_path):
    path = shutil.copy(Path(curate.profiles.__file__).with_name("eccc.toml"), tmp_path / "a.toml")
    write_frames(tmp_path, {0: grid((200, 200, 9, 1))})
    editor, before = Editor(tmp_path, path), Path(path).read_text("utf-8")
    editor.save(editor.form.model_copy(update={"credit": "Mine"}))
    credit = "Data Source: Environment and Climate Change Canada"
    assert Path(path).read_text("utf-8").replace(" ", "") == before.replace(credit, "Mine").replace(
        " ", ""
    )


def test_a_change_made_meanwhile_in_an_editor_is_kept_beside_the_saved_file(editor):
    editor.save(changed(editor))
    editor.save(changed(editor, credit="Mine"))
    assert not list(editor.path.parent.glob("*.old-*"))
    editor.path.write_text("# By hand")
    editor.save(changed(editor))
    assert editor.path.with_name("isle.old-1.toml").read_text() == "# By hand"
