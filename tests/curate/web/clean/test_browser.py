import re
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from curate.workspace.importing import import_pictures
from db.store.labels import Label, add_labels
from db.workspace import Workspace
from tests.curate.web.browser import (
    LAPTOP,
    PHONE,
    Server,
    control_places,
    is_uncovered,
    needs_chromium,
    on_map,
    press,
    use_wide_font,
    wait_until_saved,
)
from tests.curate.web.workspaces import people_say, stored_regions
from tests.pictures import grid, workspace_with
from tests.shared import RADAR, needs_data

pytestmark = needs_chromium

# A strong cell of 400 pixels that drifts east, and a weak patch of 900 over the target `ottawa`.
CELL, PATCH = (310, 110), (200, 260)
FRAMES = {10 * n: grid((300, 100 + 3 * n, 20, 6), (190, 250, 30, 1)) for n in range(4)}


@pytest.fixture
def workspace(tmp_path):
    return workspace_with(tmp_path, FRAMES)


@pytest.fixture
def page(workspace, serve, new_page):
    page = new_page(f"{serve(workspace)}/clean?annotator=ann")
    expect_frame(page, 1)
    return page


def expect_frame(page, frame_id):
    expect(page.locator("#map")).to_have_attribute("data-frame", str(frame_id))


def expect_selected(page, pixels):
    expect(page.locator("#selected")).to_have_attribute("data-pixels", str(pixels))


def look(page):
    """Leave the picture on screen for long enough to count as seen."""
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 100))")


def step_to(page, *frame_ids):
    for frame_id in frame_ids:
        look(page)
        page.locator("#position").fill(str(frame_id - 1))
        expect_frame(page, frame_id)
    look(page)


def saved(page, workspace):
    wait_until_saved(page)
    return [(one.frame_id, one.answer, one.mask.sum()) for one in stored_regions(workspace)]


def colour_at(page, row, col):
    read = "(node, [x, y]) => [...node.getContext('2d').getImageData(x, y, 1, 1).data]"
    return bytes(page.locator("#picture").evaluate(read, [col, row])[:3]).hex()


def drag(page, *pixels):
    page.mouse.move(*on_map(page, *pixels[0]))
    page.mouse.down()
    for pixel in pixels[1:]:
        page.mouse.move(*on_map(page, *pixel))
    page.mouse.up()


def give(workspace, annotator, answer, mask, frame_id=1):
    with workspace.write() as connection:
        add_labels(
            connection,
            [Label(frame_id, np.pad(mask, [(0, 0), (0, 100)]), answer, annotator, "clean")],
        )


def test_a_click_and_a_key_answer_an_echo_and_the_views_follow(workspace, page):
    page.mouse.click(*on_map(page, *PATCH))
    expect_selected(page, 900)
    press(page, "y")
    assert saved(page, workspace) == [(1, "y", 900)]
    assert people_say(workspace) == "y---"
    colours = []
    for view in "1232v":
        press(page, view)
        colours.append(colour_at(page, *PATCH))
    tint, level_1, land = "b3261e", "99ccff", "999966"
    assert colours == [tint, level_1, land, level_1, land]

    press(page, "z")
    expect(page.locator("#notice")).to_contain_text("Took back “phantom” for 900 pixels at")
    expect_selected(page, 900)
    press(page, "n")
    assert saved(page, workspace) == [(1, "n", 900)]
    assert colour_at(page, *PATCH) == level_1
    page.reload()
    press(page, "z")
    expect(page.locator("#redo")).to_be_enabled()
    assert saved(page, workspace) == []


def test_an_answer_is_carried_only_through_the_frames_that_showed_it(workspace, page):
    press(page, "ArrowRight")
    expect_frame(page, 2)
    page.mouse.click(*on_map(page, *CELL))
    look(page)
    page.locator("#position").fill("3")
    expect_frame(page, 4)
    press(page, "Shift+N")
    assert saved(page, workspace) == [(2, "n", 400), (4, "n", 400)]
    assert np.array_equal(stored_regions(workspace)[1].mask[:, :480], FRAMES[30] == 6)
    with page.expect_response("**/api/frames/2?*"):  # As the page renews its frames.
        give(workspace, "bo", "n", FRAMES[0] == 6)
    press(page, "z", "Shift+Y")
    assert saved(page, workspace)[1:] == [(2, "y", 400), (4, "y", 400)]


def test_a_correction_holds_in_the_later_frames_that_were_already_played(workspace, page):
    page.mouse.click(*on_map(page, *PATCH))
    step_to(page, 2, 3, 4, 2)
    press(page, "l", "x")
    drag(page, (180, 240), (180, 290), (199.5, 290), (199.5, 240))
    press(page, "Shift+Y")
    assert saved(page, workspace) == [(1, "y", 900), (2, "y", 600), (3, "y", 600), (4, "y", 600)]

    # An echo that is added is answered only in the frames that have shown it selected.
    press(page, "z", "e", "x")
    page.keyboard.down("Shift")
    page.mouse.click(*on_map(page, *CELL))
    page.keyboard.up("Shift")
    step_to(page, 3)
    press(page, "Shift+N")
    assert [pixels for *_, pixels in saved(page, workspace)] == [900, 1000, 1000, 600]


def test_nothing_out_of_view_is_answered(workspace, page):
    press(page, "a")
    look(page)
    page.mouse.move(*on_map(page, *PATCH))
    page.mouse.wheel(0, -1200)
    expect(page.locator(".sheet")).to_have_attribute("style", re.compile(r"scale\(9\."))
    step_to(page, 2)
    expect(page.locator("#selected")).to_contain_text("400 are out of view and get no answer.")
    press(page, "Shift+Y")
    assert saved(page, workspace) == [(1, "y", 1300), (2, "y", 900)]
    press(page, "Enter")
    expect(page.locator("#notice")).to_contain_text("Nothing was stored. This is the whole frame")
    press(page, "Enter")
    assert saved(page, workspace)[2:] == [(2, "y", 900), (2, "n", 400)]


def test_a_carried_selection_leaves_out_other_kinds_and_verdicts(tmp_path, serve, new_page):
    patch, storm = (190, 250, 30, 1), (185, 245, 40, 8)
    frames = [grid(patch), grid(patch), grid(storm), grid(patch)]
    workspace = workspace_with(tmp_path, {10 * n: one for n, one in enumerate(frames)})
    give(workspace, "bo", "y", grid((190, 250, 10, 1)) > 0, frame_id=2)
    page = new_page(f"{serve(workspace)}/clean?annotator=ann")
    for tool in "el":
        expect_frame(page, 1)
        press(page, "Escape", tool)
        drag(page, *[PATCH] if tool == "e" else [(170, 230), (170, 300), (240, 300), (240, 230)])
        expect_selected(page, 900)
        # An echo is lost for good once another covers it. A drawn area stays where it is.
        for frame_id, pixels in ((2, 800), (3, 0), (4, 0 if tool == "e" else 900)):
            step_to(page, frame_id)
            expect_selected(page, pixels)
        step_to(page, 1)


def test_a_tie_is_explained_and_the_tints_have_a_key(workspace, serve, new_page):
    give(workspace, "bo", "n", FRAMES[0] == 1)
    page = new_page(f"{serve(workspace)}/clean?annotator=ann")
    expect(page.locator("#key li")).to_have_text(["Removed by the model", "Removed by answers"])
    press(page, "ArrowDown", "y")
    expect(page.locator("#notice")).to_contain_text("Someone else said the opposite for 900")
    expect(page.locator("#summary")).to_contain_text("Answers are tied on 900")
    press(page, "5")
    assert colour_at(page, *PATCH) == "ffd400"
    expect(page.locator("#key li", has_text="Both")).to_have_css(
        "border-left-color", "rgb(255, 212, 0)"
    )


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_no_control_moves_in_a_wide_font(tmp_path, serve, new_page, device):
    workspace = workspace_with(tmp_path, {10 * n: FRAMES[0] for n in range(10)})
    page = new_page(f"{serve(workspace)}/clean?annotator=ann", device)
    expect_frame(page, 1)
    use_wide_font(page)
    places = control_places(page)
    press(page, "a")
    step_to(page, *range(2, 11))
    page.route("**/api/gestures", lambda route: route.abort())
    for key, words in (("Shift+Y", "10 pending, kept"), ("z", "11 pending, kept"), ("5", "kept")):
        assert control_places(page) == places
        press(page, key)
        expect(page.locator("#saved")).to_contain_text(words)
    page.unroute_all()
    wait_until_saved(page)
    press(page, "q")
    expect(page.locator("#selected .chip")).to_be_visible()
    assert control_places(page) == places
    cut = "(all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((n) => n.innerText)"
    assert page.locator("button, #key").evaluate_all(cut) == []


def test_brush_lasso_and_keys_adjust_the_selection(workspace, page):
    press(page, "ArrowDown")
    expect_selected(page, 900)
    press(page, "ArrowDown")
    expect_selected(page, 400)
    press(page, "l")
    drag(page, (180, 240), (180, 290), (199.5, 290), (199.5, 240))
    expect_selected(page, 400 + 10 * 30)
    press(page, "b", "x")
    for row in range(298, 324, 6):
        drag(page, (row, 90), (row, 130))
    expect_selected(page, 300)
    press(page, "u")
    assert saved(page, workspace) == [(1, "unsure", 300)]
    assert stored_regions(workspace)[0].mask[190:200, 250:280].all()


def test_right_as_shown_needs_the_cleaned_frame_in_view(workspace, page):
    page.mouse.click(*on_map(page, *PATCH))
    press(page, "y", "2", "Enter")
    expect(page.locator("#notice")).to_contain_text("Nothing was stored")
    press(page, "Enter")
    expect_frame(page, 2)
    assert saved(page, workspace)[1:] == [(1, "y", 900), (1, "n", 400)]


def test_an_answer_from_another_window_is_not_replaced_unseen(workspace, page):
    page.route("**/api/cleaning*", lambda route: route.abort())
    give(workspace, "Ann", "n", FRAMES[0] == 1)
    press(page, "a", "y")
    expect(page.locator("#notice")).to_contain_text("1 not stored: it had been answered in another")
    expect(page.locator("#summary")).to_contain_text("You have answered 900.")
    press(page, "a", "y")
    assert saved(page, workspace) == [(1, "n", 900), (1, "y", 1300)]


def test_a_picture_that_is_not_there_says_so_and_takes_no_answer(tmp_path, workspace, page):
    workspace_with(tmp_path, {0: grid()}, product="DPQPE_RAIN")
    page.route("**/api/frames/4*", lambda route: route.abort())
    page.reload()
    press(page, "a", "ArrowRight", "4")
    expect(page.locator("#lack")).to_have_text("DPQPE: none at this time")
    press(page, "y", "1")
    page.locator("#position").fill("3")
    expect(page.locator("#lack")).to_have_text("The server does not answer.")
    page.wait_for_timeout(90)
    page.keyboard.press("Shift+Y")
    assert saved(page, workspace) == []


def test_questions_follow_one_another_and_random_ones_give_estimates(workspace, page):
    press(page, "q")
    reasons = []
    while "Random question" not in reasons:
        expect(page.locator("#selected .chip")).to_be_visible()
        reasons.append(page.locator("#selected .chip").inner_text())
        press(page, "n")
    expect(page.locator("#estimates")).to_contain_text("has met no phantom and erases")
    expect(page.locator("#estimates")).to_contain_text("by 1 random question,")
    assert [one.sampled for one in sorted(stored_regions(workspace))] == [
        reason == "Random question" for reason in reasons
    ]


def test_a_random_question_counts_when_it_is_answered_from_another_frame(workspace, page):
    press(page, "q")
    while page.locator("#selected .chip").inner_text() != "Random question":
        press(page, "n")
    asked = int(page.locator("#map").get_attribute("data-frame"))
    other = asked + 1 if asked < 4 else 3
    step_to(page, other)
    press(page, "Enter")
    expect_frame(page, asked)
    step_to(page, other)
    press(page, "n")
    expect(page.locator("#estimates")).to_contain_text("by 1 random question,")
    assert [one.frame_id for one in stored_regions(workspace) if one.sampled] == [asked]


def test_review_leads_to_the_disputed_pixels_and_settles_them(workspace, serve, new_page):
    give(workspace, "ann", "y", FRAMES[0] > 0)
    give(workspace, "bo", "n", FRAMES[0] == 6)
    page = new_page(f"{serve(workspace)}/review?annotator=cy")
    expect(page.locator("#agreement tbody td")).to_have_text(
        ["ann", "bo", "0", "0", "\u2013", "400", "0", "0.00"]
    )
    page.get_by_role("link", name="Review disputed regions").click()
    expect(page.locator("#selected")).to_have_text("Disputed 400 pixels selected.")
    expect(page.locator("#answers li")).to_have_text(["ann: 1,300 phantom", "bo: 400 rain"])
    press(page, "n")
    expect(page.locator("#notice")).to_contain_text("There is no other dispute.")
    assert stored_regions(workspace)[-1].source == "review"


def test_one_list_leads_to_each_disputed_candidate_and_region(workspace, serve, new_page):
    for frame_id in (1, 4):
        give(workspace, "ann", "y", FRAMES[0] == 1, frame_id)
    give(workspace, "bo", "n", grid((190, 250, 20, 1)) > 0, 1)
    give(workspace, "bo", "n", grid((190, 250, 10, 1)) > 0, 4)
    page = new_page(f"{serve(workspace)}/review?annotator=cy")
    rows = page.locator("#listed-rows tr")
    expect(rows).to_contain_text(["undecided", "regions", "regions"])
    rows.last.get_by_role("link").click()
    expect_selected(page, 100)


def test_a_carried_dispute_answers_only_disputed_pixels(workspace, serve, new_page):
    page = new_page(f"{serve(workspace)}/review?annotator=cy")
    expect(page.locator("#progress")).to_have_text("0 to review")
    for frame_id in (1, 2, 4):
        give(workspace, "ann", "y", FRAMES[0] == 1, frame_id)
        give(workspace, "bo", "n", grid((190, 250, 20, 1)) > 0, frame_id)
    expect(page.locator("#progress")).to_have_text("3 candidates and 3 frames to review")
    expect(page.locator("#agreement tbody td").nth(5)).to_have_text("1,200")
    page.get_by_role("link", name="Review disputed regions").click()
    expect_selected(page, 400)
    page.get_by_role("button", name="Show this period").click()
    expect(page).to_have_url(re.compile("from=.*review"))
    expect(page.locator("#reviewing")).to_be_visible()
    press(page, "q")
    expect_selected(page, 400)
    step_to(page, 2, 3, 4)
    press(page, "Shift+N")
    wait_until_saved(page)
    settled = [one for one in stored_regions(workspace) if one.source == "review"]
    assert [(one.frame_id, one.mask.sum()) for one in settled] == [(1, 400), (2, 400), (4, 400)]


def test_on_a_phone_a_tap_and_a_lasso_select_and_the_buttons_are_in_view(
    workspace, serve, new_page
):
    page = new_page(f"{serve(workspace)}/clean?annotator=ann", PHONE)
    expect_frame(page, 1)
    page.touchscreen.tap(*on_map(page, CELL[0] - 20, CELL[1]))  # A finger may miss a little.
    expect_selected(page, 400)
    page.get_by_role("button", name="Lasso").tap()
    touch = partial(page.context.new_cdp_session(page).send, "Input.dispatchTouchEvent")
    for number, pixel in enumerate([(100, 200), (100, 400), (260, 400), (260, 200)]):
        point = dict(zip("xy", on_map(page, *pixel), strict=True))
        touch({"type": "touchMove" if number else "touchStart", "touchPoints": [point]})
    touch({"type": "touchEnd", "touchPoints": []})
    expect_selected(page, 1300)
    page.get_by_role("button", name="Rain", exact=True).tap()
    expect_selected(page, 0)
    assert saved(page, workspace) == [(1, "n", 1300)]
    use_wide_font(page)
    for width, height in ((844, 340), (667, 330), (390, 720)):
        page.set_viewport_size({"width": width, "height": height})
        parts = page.locator("#map, #play, .answer, #confirm").all()
        assert [is_uncovered(part) for part in parts] == [True] * 6, (width, height)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@needs_data
def test_franktowns_night_takes_three_keys_and_outlasts_a_killed_server(tmp_path, new_page):
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, [RADAR / "canada-2025/CASFT"])
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/clean?annotator=ann")
        press(page, "a", "Space")
        expect(page.locator("#run-y")).to_have_text("3 frames")
        expect(page.locator("#play")).to_have_text("Play")
        server.kill()
        press(page, "Shift+Y")
        expect(page.locator("#saved")).to_have_text("3 pending, kept in this browser")
        server.start()
        server.wait()
        regions = saved(page, workspace)
    assert [answer for _, answer, _ in regions] == ["y"] * 3
    assert 23_000 < regions[1][2] <= 23_726  # All its echo that lies within range.
