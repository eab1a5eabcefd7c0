import csv
import re

import pytest
from playwright.sync_api import expect

from curate.labels.exporting import export_labels
from curate.workspace.importing import import_pictures
from curate.workspace.targets import add_target
from db.workspace import Workspace
from tests.curate.web.browser import (
    LAPTOP,
    PHONE,
    Server,
    chromium,
    needs_chromium,
    shown,
    type_answers,
    wait_until_saved,
)
from tests.curate.web.workspaces import (
    answer,
    candidates,
    episodes,
    give_model,
    stored_labels,
    truths,
)
from tests.shared import RADAR, needs_data

pytestmark = needs_chromium
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_page(browser):
    contexts, errors = [], []

    def opened(url, device=LAPTOP):
        contexts.append(browser.new_context(**device))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert errors == []


def press(page, *keys):
    for key in keys:
        shown(page)
        page.keyboard.press(key)


def expect_shown(page, candidate):
    expect(page.locator("[data-candidate]")).to_have_attribute("data-candidate", str(candidate))


def wait_for_filmstrip(page):
    expect(page.locator("#run-y")).not_to_have_text(re.compile("^0 "))


def truth_of(page, workspace):
    wait_until_saved(page)
    return "".join({"phantom": "y", "rain": "n", None: "-"}[row.truth] for row in truths(workspace))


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
    assert len(counted) >= 15
    assert [(row.candidate_id, row.answer) for row in stored_labels(workspace)] == counted


def test_pending_labels_are_shown_and_outlast_a_reload(tmp_path, new_page):
    workspace = episodes(tmp_path, 1, 1, 1)
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label")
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


def test_moving_about_undoing_help_and_the_models_opinion(tmp_path, new_page):
    workspace = episodes(tmp_path, 1, 1, 1)
    give_model(workspace, dict.fromkeys(candidates(workspace), 0.875))
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label?annotator=ann")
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
        page.get_by_role("button", name="Rain n", exact=True).click()
        wait_until_saved(page)
    assert {row.id: row.truth for row in truths(workspace) if row.basis == "people"} == {
        second: "rain"
    }


def test_runs_parts_and_exceptions(tmp_path, new_page):
    workspace = episodes(tmp_path, 8)
    ids = candidates(workspace)
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label?annotator=ann&candidate={ids[0]}")
        wait_for_filmstrip(page)
        press(page, "s", ".", "x", ".", "Shift+Y")
        assert truth_of(page, workspace) == "yny-----"
        assert shown(page) == ids[3]
        press(page, "Y")  # As with Caps Lock.
        page.locator(f"[data-member='{ids[6]}'] .corner").click()
        press(page, "Shift+N")
        assert truth_of(page, workspace) == "ynyynnyn"
        assert [row.in_run for row in stored_labels(workspace)] == [1, 1, 1, 0, 1, 1, 1, 1]
        page.keyboard.press("z")
        assert truth_of(page, workspace) == "ynyy----"
        expect(page.locator("#run-n")).to_have_text("3 rain, 1 phantom")


def test_on_a_phone_a_run_answers_only_the_frames_scrolled_into_view(tmp_path, new_page):
    workspace = episodes(tmp_path, 90)
    with Server(workspace.root) as server:
        url = f"{server.url}/label?annotator=ann&candidate={candidates(workspace)[0]}"
        page = new_page(url, PHONE)
        shown(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.evaluate("scrollBy(0, 150)")
        wait_for_filmstrip(page)
        in_view = page.evaluate(
            """[...document.querySelectorAll(".tile")].filter((tile) =>
            tile.getBoundingClientRect().top < document.querySelector(".keys").offsetTop).length"""
        )
        page.locator("[data-do=runN]").tap()
        truth = truth_of(page, workspace)
    assert re.fullmatch("n+-+", truth)
    assert in_view - 8 <= truth.count("n") <= in_view


def test_hostile_names_stay_text_in_the_pages_and_the_export(tmp_path, new_page):
    workspace = episodes(tmp_path, 1)
    markup, formula = "<img src=x onerror=window.hacked=1>", "=1+1"
    (candidate,) = candidates(workspace)
    answer(workspace, formula, {candidate: "n"})
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label?candidate={candidate}&annotator={markup}")
        press(page, "y")
        wait_until_saved(page)
        page.goto(f"{server.url}/review")
        expect(page.locator("#who")).to_have_text(markup)
        expect(page.locator("#answers li")).to_have_text([f"{formula}: rain", f"{markup}: phantom"])
        expect(page.locator("#agreement")).to_contain_text(markup)
        assert page.locator("img[src=x]").count() == 0
    export_labels(workspace, tmp_path / "labels.csv")
    rows = csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())
    assert [row["annotator"] for row in rows] == ["'=1+1", markup]


@needs_data
def test_the_flood_at_the_valley_takes_under_twenty_keys_and_clicks(tmp_path, new_page):
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, [RADAR / "maritimes-2024/CASGO/CAPPI"])
    add_target(workspace, "valley", pixel=(204, 200))
    strokes, exceptions = 0, []
    with Server(workspace.root) as server:
        page = new_page(f"{server.url}/label?annotator=ann")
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
