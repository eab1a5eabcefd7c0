import shutil
from math import atan2, degrees, hypot
from pathlib import Path

import pytest
from pyproj import Geod

import curate.profiles
from curate.profiles import load_profile
from curate.profiles.editing import Editor, Form
from curate.profiles.entries import parse_position, parse_rates
from db.radar.geography import pixel_of
from db.radar.profile import Box
from db.radar.series import Series
from db.support.errors import UserError
from tests.curate.profiles.agencies import palette, write_agency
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


@pytest.mark.parametrize("radar_first", [True, False])
@pytest.mark.parametrize("drawn_in", ["km", "degrees"])
def test_two_places_put_a_third_on_its_pixel(editor, drawn_in, radar_first):
    def position(row, col):
        if drawn_in == "degrees":
            return 50 - (row - 80) / 50, -5 + (col - 90) / 50
        east, north = 2000 * (col - 90), 2000 * (80 - row)
        bearing = degrees(atan2(east, north))
        return Geod(ellps="WGS84").fwd(-5, 50, bearing, hypot(east, north))[1::-1]

    places = [
        {"row": row, "col": col, "position": "{}, {}".format(*position(row, col))}
        for row, col in ((80, 90), (180, 10))
    ]
    editor.save(changed(editor, landmarks=places, radar_first=radar_first))
    series = Series(0, "ISLE", "RAIN", load_profile(editor.path))
    assert pixel_of(series, *position(10, 190)) == pytest.approx((10, 190), abs=0.1)

    again = Editor(editor.folder, editor.path)
    again.save(again.form.model_copy(update={"map": Box(rows=(5, 199), cols=(7, 199))}))
    series = Series(0, "ISLE", "RAIN", load_profile(editor.path))
    assert pixel_of(series, *position(10, 190)) == pytest.approx((10, 190), abs=0.1)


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
