import csv
import re

import pytest
from playwright.sync_api import expect

from curate.labels.exporting import export_labels
from curate.queue.lanes import Shares
from curate.workspace.importing import import_pictures
from curate.workspace.targets import add_target
from db.workspace import Workspace
from tests.curate.web.browser import (
    LAPTOP,
    PHONE,
    Server,
    control_places,
    is_uncovered,
    needs_chromium,
    press,
    shown,
    type_answers,
    use_wide_font,
    wait_until_saved,
)
from tests.curate.web.workspaces import (
    DRY,
    answer,
    candidates,
    episodes,
    give_model,
    people_say,
    stored_labels,
    truths,
)
from tests.pictures import workspace_with
from tests.shared import RADAR, needs_data

pytestmark = needs_chromium


def expect_shown(page, candidate):
    expect(page.locator("[data-candidate]")).to_have_attribute("data-candidate", str(candidate))


def wait_for_filmstrip(page):
    expect(page.locator("#run-y")).to_have_text(re.compile("^[1-9]"))


def truth_of(page, workspace):
    wait_until_saved(page)
    return people_say(workspace)


def test_typing_through_a_killed_server_loses_and_doubles_nothing(tmp_path, new_page):
    workspace = episodes(tmp_path, *[2] * 120)
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label?annotator=ann")
        shown(page)
        page.wait_for_load_state("networkidle")
        events = {20: server.kill, 30: server.start}
        keys = type_answers(page, 60, on_key=lambda number: events.get(number, int)())
        server.wait()
        wait_until_saved(page)
    # On a busy machine a picture may be late; a key pressed then must be stored nowhere.
    counted = [(candidate, key) for candidate, key, _ in keys if candidate]
    assert len(counted) >= 5
    assert [(row.candidate_id, row.answer) for row in stored_labels(workspace)] == counted


def test_pending_labels_are_shown_and_outlast_a_reload(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 1, 1, 1)
    page = new_page(f"{serve(workspace)}/label")
    page.get_by_label("Name").fill("  Zoë yun ")
    page.keyboard.press("Enter")
    first = shown(page)

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/api/gestures", lose_the_reply, times=1)
    press(page, "y")
    wait_until_saved(page)
    page.route("**/api/gestures", lambda route: route.abort())
    second = shown(page)
    press(page, "n")
    expect(page.locator("#saved")).to_have_text("1 pending, kept in this browser")
    page.reload()
    expect(page.locator("#saved")).to_have_text("1 pending, kept in this browser")
    assert shown(page) not in (first, second)
    assert len(stored_labels(workspace)) == 1
    page.unroute("**/api/gestures")
    wait_until_saved(page)
    rows = [(row.candidate_id, row.answer, row.annotator) for row in stored_labels(workspace)]
    assert rows == [(first, "y", "Zoë yun"), (second, "n", "Zoë yun")]

    for candidate in (second, first):
        press(page, "z")
        expect_shown(page, candidate)
    assert truth_of(page, workspace) == "---"


def test_moving_about_undoing_help_and_the_models_opinion(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 1, 1, 1)
    give_model(workspace, dict.fromkeys(candidates(workspace), 0.875))
    page = new_page(f"{serve(workspace)}/label?annotator=ann")
    first = shown(page)
    expect(page.locator("#when")).to_have_text(re.compile(r"00:\d0 UTC · Sun.* 20:\d0 EDT"))
    assert "87.5" not in page.content()
    press(page, "m")
    expect(page.locator("#opinion")).to_contain_text("Model 1 says phantom: 87.5% phantom")
    press(page, "?", "y", "?", "Control+y", "ArrowRight")
    second = shown(page)
    expect(page.locator("#opinion")).to_be_empty()
    press(page, "ArrowLeft")
    assert shown(page) == first != second
    assert stored_labels(workspace) == []

    press(page, "u", "y", "n")
    expect(page.locator("#rest-text")).to_have_text("Nothing more needs a label.")
    page.keyboard.press("z")
    press(page, "z")
    assert shown(page) == second
    page.wait_for_timeout(90)
    page.get_by_role("button", name="Rain n", exact=True).click()
    wait_until_saved(page)
    assert [(row.id, row.truth) for row in truths(workspace) if row.basis == "people"] == [
        (second, "rain")
    ]


def test_runs_parts_and_exceptions_and_their_undo_and_redo(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 8)
    ids = candidates(workspace)
    page = new_page(f"{serve(workspace)}/label?annotator=ann&candidate={ids[0]}")
    wait_for_filmstrip(page)
    press(page, "s", ".", "x", ".", "Shift+Y", "z")
    expect(page.locator("#notice")).to_contain_text(
        "Took back a run of 3 frames from 2024-07-01 00:00 UTC (2 phantom, 1 rain)."
    )
    press(page, "Shift+N")
    assert truth_of(page, workspace) == "nyn-----"
    assert shown(page) == ids[3]
    press(page, "Y")  # As with Caps Lock.
    page.locator(f"[data-member='{ids[6]}'] .corner").click()
    press(page, "Shift+N")
    assert truth_of(page, workspace) == "nynynnyn"
    assert [row.in_run for row in stored_labels(workspace)][3:] == [1, 1, 1, 0, 1, 1, 1, 1]
    page.keyboard.press("z")
    assert truth_of(page, workspace) == "nyny----"
    expect(page.locator("#run-n")).to_have_text("3 rain, 1 phantom")
    press(page, "Shift+Z")
    assert truth_of(page, workspace) == "nynynnyn"
    page.keyboard.press("z")
    wait_for_filmstrip(page)
    page.wait_for_timeout(90)
    page.locator("[data-do=runUnsure]").click()
    wait_until_saved(page)
    assert [row.answer for row in stored_labels(workspace)][11:] == ["unsure"] * 3


def test_undo_reaches_into_other_pages_work_only_when_asked(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 3)
    give_model(workspace, dict.fromkeys(candidates(workspace), 0.5))
    url = serve(workspace)
    page = new_page(f"{url}/label?annotator=ann")
    wait_for_filmstrip(page)
    press(page, "Shift+Y")
    wait_until_saved(page)
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("#rest-text")).to_have_text("Nothing is waiting for your review.")
    page.keyboard.press("Backspace")
    expect(page.locator("#notice")).to_have_text("There is nothing to undo on this page.")

    other = new_page(f"{url}/label?annotator=ann")
    expect(other.locator("#rest-text")).to_have_text("Nothing more needs a label.")
    for choice, left in (("Leave it", "yyy"), ("Take it back", "---")):
        other.keyboard.press("Backspace")
        expect(other.locator("#elsewhere")).to_contain_text("a run of 3 frames, given at")
        other.get_by_role("button", name=choice).click()
        expect(other.locator("#redo")).to_be_enabled(enabled=left == "---")
        assert truth_of(other, workspace) == left
    press(other, "Shift+Z")
    expect(other.locator("#notice")).to_contain_text("Put back a run of 3 frames")
    assert truth_of(other, workspace) == "yyy"


def test_undo_and_redo_do_not_claim_an_answer_that_was_refused_or_replaced(
    tmp_path, serve, new_page
):
    workspace = episodes(tmp_path, 1, 1)
    page = new_page(f"{serve(workspace)}/label?annotator=ann")
    first = shown(page)
    press(page, "y", "z")
    expect(page.locator("#notice")).to_contain_text("Took back")
    page.route("**/api/visit", lambda route: route.abort())
    expect(page.locator("#notice")).to_contain_text("The server does not answer.")
    answer(workspace, "Ann", dict.fromkeys(candidates(workspace), "n"))
    press(page, "Shift+Z")
    expect(page.locator("#notice")).to_contain_text("That answer was not put back")
    assert shown(page) != first
    press(page, "y")
    expect(page.locator("#notice")).to_contain_text("1 not stored")
    page.keyboard.press("z")
    expect(page.locator("#notice")).to_contain_text("That answer was never stored")
    expect(page.locator("#redo")).to_be_disabled()
    assert truth_of(page, workspace) == "nn"


def act_at(page, milliseconds, what):
    """Press a key, or click what a selector finds, at a stated time however busy the machine is."""
    shown(page)
    page.evaluate(
        """([what, milliseconds]) => {
          const [button, bubbles] = [what.length > 1 && document.querySelector(what), true];
          const event = button
            ? new MouseEvent("click", { detail: 1, bubbles })
            : new KeyboardEvent("keydown", { key: what, shiftKey: what < "a", bubbles });
          Object.defineProperty(event, "timeStamp", { value: 1e7 + milliseconds });
          (button || document.body).dispatchEvent(event);
        }""",
        [what, milliseconds],
    )


def test_a_bouncing_key_counts_once_but_ten_keys_a_second_all_count(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, *[1] * 21)
    page = new_page(f"{serve(workspace)}/label?annotator=ann")
    for milliseconds in (0, 60, *range(100, 2000, 100)):
        act_at(page, milliseconds, "y")
    assert truth_of(page, workspace).count("y") == 20


def test_a_double_click_answers_once(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 12, 1, 1, 1)
    first = candidates(workspace)[0]
    page = new_page(f"{serve(workspace)}/label?annotator=ann&candidate={first}")
    wait_for_filmstrip(page)
    for start, run in ((0, "[data-do=runN]"), (1000, "N")):
        press(page, "s", ".", ".", ".")
        for milliseconds in (0, 260):
            act_at(page, start + milliseconds, run)
    assert truth_of(page, workspace) == "nnnnnnnn-------"
    for milliseconds in (2000, 2100, 2360, 2800):
        act_at(page, milliseconds, "[data-do=y]")
    assert truth_of(page, workspace) == "nnnnnnnnyy-----"


@pytest.mark.parametrize("how", ["keys", "clicks"])
def test_picking_an_exception_leaves_a_marked_part_whole(tmp_path, serve, new_page, how):
    workspace = episodes(tmp_path, 7)
    ids = candidates(workspace)
    page = new_page(f"{serve(workspace)}/label?annotator=ann&candidate={ids[0]}")
    wait_for_filmstrip(page)
    press(page, "s")
    if how == "keys":
        press(page, *"....,,")
    for index in (4, 2) if how == "clicks" else ():
        page.locator(f"[data-member='{ids[index]}']").click()
    press(page, "x", "Shift+N")
    assert truth_of(page, workspace) == "nnynn--"


def test_a_second_opinion_does_not_wait_behind_the_cards_that_a_page_holds(
    tmp_path, serve, new_page
):
    workspace = episodes(tmp_path, *[20] * 8)
    page = new_page(f"{serve(workspace, shares=Shares(overlap=0.5))}/label?annotator=ann")
    with page.expect_response(lambda reply: "visit" in reply.url and not reply.json()["more"]):
        shown(page)
    with page.expect_response(lambda reply: "visit" in reply.url and "second_" in reply.text()):
        answer(workspace, "bo", dict.fromkeys(candidates(workspace)[::10], "n"))
    reasons = []
    for _ in range(4):
        press(page, "n")
        shown(page)
        reasons.append(page.locator("#reason").text_content())
    assert "Second opinion" in reasons


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_no_answer_button_moves_in_a_wide_font(tmp_path, serve, new_page, device):
    workspace = episodes(tmp_path, 12)
    give_model(workspace, dict.fromkeys(candidates(workspace), 0.875))
    page = new_page(f"{serve(workspace, shares=Shares(overlap=0))}/label?annotator=ann", device)
    shown(page)
    use_wide_font(page)
    places = control_places(page, "#keys button")
    page.route("**/api/gestures", lambda route: route.abort())
    steps = [
        (".xm", "#opinion", "87.5%"),
        ("y", "#saved", "kept in this browser"),
        (",m", "#opinion", "87.5%"),
    ]
    for keys, selector, words in steps:
        press(page, *keys)
        expect(page.locator(selector)).to_contain_text(words)
        assert control_places(page, "#keys button") == places
    page.unroute_all()
    answer(workspace, "bo", dict.fromkeys(candidates(workspace), "y"))
    page.reload()
    expect(page.locator("#rest-text")).to_have_text("Nothing more needs a label.")
    use_wide_font(page)
    assert control_places(page, "#keys button") == places


def test_a_run_spares_a_single_answer_from_another_browser(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 4)
    ids = candidates(workspace)
    page = new_page(f"{serve(workspace)}/label?annotator=ann&candidate={ids[0]}")
    wait_for_filmstrip(page)
    answer(workspace, "Ann", {ids[1]: "y"})
    expect(page.locator("#run-n")).to_have_text("3 rain")
    page.route("**/api/visit", lambda route: route.abort())
    expect(page.locator("#notice")).to_be_visible()
    answer(workspace, "Ann", {ids[2]: "y"})
    press(page, "Shift+N")
    expect(page.locator("#notice")).to_contain_text("1 not stored: it had been answered in another")
    assert truth_of(page, workspace) == "nyyn"
    for key, words, truth in (("z", "Took back", "-yy-"), ("Shift+Z", "Put back", "nyyn")):
        page.keyboard.press(key)
        expect(page.locator("#notice")).to_contain_text(f"{words} what was stored of a run of 3")
        assert truth_of(page, workspace) == truth


def test_review_shows_everyones_answers_and_a_run_takes_only_disputes(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 5)
    ids = candidates(workspace)
    answer(workspace, "ann", dict.fromkeys(ids, "y"))
    answer(workspace, "bo", {ids[1]: "n", ids[3]: "n"})
    page = new_page(f"{serve(workspace)}/review?annotator=cy")
    expect(page.locator("#run-n")).to_have_text("2 rain")
    expect(page.locator("#listed-rows tr")).to_have_count(2)
    disputed = page.locator(".tile.disputed")
    assert [int(tile.get_attribute("data-member")) for tile in disputed.all()] == ids[1::2]
    assert [page.locator(f".votes .{one}").count() for one in "yn"] == [5, 2]
    press(page, "Shift+N")
    assert truth_of(page, workspace) == "ynyny"
    expect(page.locator("#rest-text")).to_have_text("Nothing is waiting for your review.")
    expect(page.locator("#listed-rows tr")).to_have_count(0)


@pytest.mark.parametrize("is_told", [True, False])
def test_a_second_reviewer_does_not_reopen_what_was_just_settled(
    tmp_path, serve, new_page, is_told
):
    workspace = episodes(tmp_path, 1)
    (tie,) = candidates(workspace)
    answer(workspace, "ann", {tie: "y"})
    answer(workspace, "bo", {tie: "n"})
    page = new_page(f"{serve(workspace)}/review?annotator=di")
    shown(page)
    if not is_told:
        page.route("**/api/visit", lambda route: route.abort())
        expect(page.locator("#notice")).to_be_visible()
    answer(workspace, "cy", {tie: "y"}, source="review")
    expect(page.locator("#answers li")).to_have_count(2 + is_told)
    press(page, "n")
    expect(page.locator("#notice")).to_contain_text("in another window meanwhile")
    assert truth_of(page, workspace) == "y"


def test_each_tab_keeps_its_name_and_escape_changes_none(tmp_path, serve, new_page):
    url = serve(episodes(tmp_path, 1))
    page = new_page(f"{url}/label")
    page.get_by_label("Name").fill("an")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Name")).to_have_value("")
    page.get_by_label("Name").fill("ann")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="ann").click()
    page.get_by_label("Name").fill("half")
    page.keyboard.press("Escape")
    other = page.context.new_page()
    other.goto(f"{url}/label?annotator=bo")
    expect(other.locator("#who")).to_have_text("bo")
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("#listed-title")).to_have_text("0 for you to review")
    expect(page.locator("#who")).to_have_text("ann")


def test_the_page_says_what_is_skipped_unloaded_or_unknown(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 2)
    workspace_with(tmp_path, {0: DRY, 10: DRY}, product="DPQPE_RAIN")
    url = serve(workspace)
    page = new_page(f"{url}/static/icon.svg")
    page.route(re.compile(r"/frames/[45]\.png"), lambda route: route.abort())
    page.goto(f"{url}/label?annotator=ann&candidate=abc")
    expect(page.locator("#notice")).to_have_text("This workspace has no candidate 'abc'.")
    expect(page.locator("#twin-title")).to_have_text("DPQPE: not loaded")
    page.unroute_all()
    expect(page.locator("#twin-title")).to_have_text("DPQPE: phantoms removed")
    press(page, "ArrowRight", "ArrowRight")
    expect(page.locator("#rest-text")).to_have_text("You skipped the remaining 2.")
    page.keyboard.press("y")
    expect(page.locator("#notice")).to_contain_text("That key did not count")
    page.get_by_role("button", name="Go through the skipped ones").click()
    assert shown(page) in candidates(workspace)


def test_on_small_screens_every_button_and_the_ring_are_in_view(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 21)
    workspace_with(tmp_path, {0: DRY}, product="DPQPE_RAIN")
    page = new_page(f"{serve(workspace)}/label?annotator=ann", PHONE)
    shown(page)
    use_wide_font(page)
    for width, height in ((844, 340), (667, 330), (390, 720), (320, 568)):
        page.set_viewport_size({"width": width, "height": height})
        parts = page.locator("#keys button, #crop").all()
        assert [is_uncovered(part) for part in parts] == [True] * 15, (width, height)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_a_run_answers_just_the_frames_that_were_in_view(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 90)
    url = f"{serve(workspace)}/label?annotator=ann&candidate={candidates(workspace)[80]}"
    page = new_page(url, PHONE)
    shown(page)
    page.evaluate("scrollBy(0, 150)")
    wait_for_filmstrip(page)
    in_view = page.evaluate(
        """[...document.querySelectorAll(".tile")].filter((tile) =>
        tile.getBoundingClientRect().top < document.querySelector("#keys").offsetTop).length"""
    )
    page.locator("[data-do=runN]").tap()
    truth = truth_of(page, workspace)
    assert re.fullmatch("n+-+n-{9}", truth)  # The frame in the large pictures is the 81st.
    assert in_view - 8 <= truth.count("n") - 1 <= in_view


def test_hostile_names_stay_text_in_the_pages_and_the_export(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 1)
    markup, formula = "<img src=x onerror=window.hacked=1>", "=1+1"
    (candidate,) = candidates(workspace)
    answer(workspace, formula, {candidate: "n"})
    url = serve(workspace)
    page = new_page(f"{url}/label?candidate={candidate}&annotator={markup}")
    press(page, "y")
    wait_until_saved(page)
    page.goto(f"{url}/review?annotator=cy")
    expect(page.locator("#answers li")).to_have_text([f"{formula}: rain", f"{markup}: phantom"])
    expect(page.locator("#agreement")).to_contain_text(markup)
    assert page.locator("img[src=x]").count() == 0
    export_labels(workspace, tmp_path / "labels.csv")
    rows = csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())
    assert [row["annotator"] for row in rows] == ["'=1+1", markup]


@needs_data
def test_the_flood_at_the_valley_takes_under_twenty_keys_and_clicks(tmp_path, serve, new_page):
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, [RADAR / "maritimes-2024/CASGO/CAPPI"])
    add_target(workspace, "valley", pixel=(204, 200))
    strokes, exceptions = 0, []
    page = new_page(f"{serve(workspace)}/label?annotator=ann")
    while "-" in truth_of(page, workspace):
        shown(page)
        wait_for_filmstrip(page)
        tiles = page.locator(".tile:not(.spare)")
        for number in (1, 30, 70) if tiles.count() > 70 else ():
            tiles.nth(number).locator(".corner").click()
            exceptions.append(int(tiles.nth(number).get_attribute("data-member")))
            strokes += 1
        press(page, "Shift+N")
        strokes += 1
    rows = truths(workspace)
    assert [row.basis for row in rows] == ["people"] * 89
    assert [row.id for row in rows if row.truth == "phantom"] == exceptions
    assert (len(exceptions), strokes) == (3, 9)
