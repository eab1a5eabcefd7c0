import pytest
from playwright.sync_api import expect

from curate.profiles import load_profile
from curate.profiles.editing import Editor
from curate.queue import labelling_queue
from curate.web.profile import profile_app
from curate.workspace.importing import import_pictures
from curate.workspace.targets import add_target
from db.radar.geography import pixel_of
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.series import all_series
from db.workspace import Workspace
from tests.curate.profiles.agencies import SEA, names, palette, write_agency
from tests.curate.web.browser import needs_chromium
from tests.shared import RADAR, needs_data

pytestmark = needs_chromium


def on_screen(page, row, col):
    canvas = page.locator("#original canvas")
    box = canvas.bounding_box()
    scale = box["width"] / int(canvas.get_attribute("width"))
    return box["x"] + (col + 0.5) * scale, box["y"] + (row + 0.5) * scale


def click(page, row, col):
    page.mouse.click(*on_screen(page, row, col))


def drag(page, first, last):
    page.mouse.move(*on_screen(page, *first))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *last), steps=2)
    page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save(page):
    expect(page.locator("#status")).to_have_text("Ready to save")
    press(page, "Save")
    expect(page.locator("#messages")).to_contain_text("curate import")


@needs_data
def test_ridge_is_finished_in_eight_actions_and_its_bloom_is_in_the_queue(
    tmp_path, serve, new_page
):
    folder = RADAR / "other-agencies/nws-ridge"
    page = new_page(serve(profile_app(Editor(folder, tmp_path / "mrx.toml"))))
    expect(page.locator("#levels li")).to_have_count(22)
    page.get_by_label("Rates").fill("-30 to 75")
    page.get_by_label("Unit").select_option("dBZ")
    press(page, "First place")
    click(page, 275, 300)
    page.keyboard.insert_text("36.168, -83.402")
    click(page, 397, 92)  # Chattanooga.
    page.keyboard.insert_text("35.046 N 85.310 W")
    save(page)

    workspace = Workspace(tmp_path / "w", create=True)
    done = import_pictures(workspace, folder, profile=tmp_path / "mrx.toml")
    assert (done.good, done.unknown_colours) == (6, [])
    with workspace.read() as connection:
        [series] = all_series(connection)
        grids = list(read_grids(connection, good_frames(connection, series).id, (550, 600)))
    assert not any(((grid >= 17) & (grid < 255)).any() for grid in grids)  # 50 dBZ and up.
    assert pixel_of(series, 38.040, -84.503) == pytest.approx((69, 181), abs=4)  # Lexington.
    add_target(workspace, "bloom", pixel=(290, 290))
    assert len(labelling_queue(workspace).order) == 6


def test_each_tool_changes_the_profile_and_a_mistake_can_be_undone(tmp_path, serve, new_page):
    colours = palette(6, 0)
    folder = write_agency(tmp_path / "isle", colours, "touching", frames=2)
    page = new_page(serve(profile_app(Editor(folder, tmp_path / "isle.toml"))))
    expect(page.locator("#status")).to_contain_text("Still to fill in")
    press(page, "Reverse")
    press(page, "Legend")
    drag(page, (48, 210), (186, 232))  # All but the strongest colour.
    expect(page.locator("#levels li")).to_have_count(5)
    press(page, "One colour")
    click(page, 30, 220)
    for tool in ("One colour", "Background", "No cover"):  # No stray click takes a colour out.
        press(page, tool)
        click(page, 30, 220)
    page.locator("#levels button").nth(2).click()
    expect(page.locator("#levels li")).to_have_count(6)
    press(page, "Take out")
    expect(page.locator("#levels li")).to_have_count(5)
    page.locator("#levels button").nth(1).click()
    press(page, "Take out to the end")
    expect(page.locator("#levels li")).to_have_count(3)
    press(page, "Undo")
    press(page, "Undo")
    click(page, 198, 1)
    press(page, "Hide")
    drag(page, (10, 20), (30, 60))
    page.get_by_label("Rates").fill("1 2 4")
    expect(page.locator("#status")).to_have_text("There are 3 rates for 6 colours.")
    page.get_by_label("Rates").fill("0.5 times 2")
    page.get_by_label("Unit").select_option("mm/h")
    page.get_by_label("km a pixel").fill("2")
    page.get_by_label("Credit").fill('<b>"Isle"</b>')
    save(page)

    profile = load_profile(tmp_path / "isle.toml")
    assert list(profile.legends[0].colours) == names(colours)
    assert (profile.picture.no_data, len(profile.picture.background)) == (tuple(names([SEA])), 1)
    assert profile.picture.hide[0].model_dump() == {"rows": (10, 30), "cols": (20, 60)}
    assert (profile.scales["rain"].rates, profile.credit) == (
        (0.5, 1, 2, 4, 8, 16),
        '<b>"Isle"</b>',
    )


def test_the_page_asks_whether_day_or_month_comes_first(tmp_path, serve, new_page):
    for path in list(write_agency(tmp_path, palette(6, 0), "boxed", frames=2).iterdir()):
        path.rename(path.with_name(path.name.replace("20240701", "07-11-2024")))
    page = new_page(serve(profile_app(Editor(tmp_path, tmp_path / "isle.toml"))))
    page.get_by_label("Rates").fill("1 by 1")
    page.get_by_label("Unit").select_option("mm/h")
    page.get_by_label("km a pixel").fill("2")
    expect(page.locator("#status")).to_have_text("Still to fill in: the pattern of names.")
    press(page, "11 July 2024")
    expect(page.locator("#time")).to_contain_text("2024-07-11 12:0")
