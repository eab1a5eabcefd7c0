import pytest
from playwright.sync_api import expect

from curate.workspace.advice import main_steps, next_step
from curate.workspace.targets import list_targets, remove_target
from db.store.series import all_series
from db.workspace import Workspace
from tests.curate.web.browser import needs_chromium, on_map, shown
from tests.curate.web.client import serving
from tests.curate.web.workspaces import episodes
from tests.pictures import grid, workspace_with


def places(workspace):
    return {target.name: (target.row, target.col) for target in list_targets(workspace)}


@needs_chromium
def test_clicks_on_the_picture_add_move_and_remove_a_target(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 2)
    remove_target(workspace, "ottawa")
    page = new_page(serve(workspace))
    page.mouse.click(*on_map(page, 200.5, 260.5))
    page.get_by_label("Name").fill("<b>")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("'<b>' cannot name a target")
    page.get_by_label("Name").fill("Perth")
    page.keyboard.press("Enter")
    expect(page.locator("#targets")).to_contain_text("Perth pixel 200,260, 44 km NE of the station")
    expect(page.locator("#notice")).to_have_text("Added Perth. It has 2 frames with echo.")

    labelling = new_page(f"{page.url}label?annotator=ann")
    shown(labelling)
    expect(labelling.locator("#where")).to_contain_text("Perth")
    page.mouse.move(*on_map(page, 200, 260))
    page.mouse.down()
    page.mouse.move(*on_map(page, 300.5, 100.5))
    page.mouse.up()
    expect(page.locator("#targets")).to_contain_text("pixel 300,100")
    expect(labelling.locator("#where")).to_contain_text("pixel 200,260")

    page.mouse.click(*on_map(page, 300, 100))
    page.get_by_role("button", name="Move on the map").click()
    expect(page.locator("#hint")).to_contain_text("Click the new place of Perth")
    page.mouse.click(*on_map(page, 2, 2))
    expect(page.locator("#notice")).to_contain_text("is wholly hidden")
    page.get_by_role("button", name="Change Perth").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#targets li")).to_have_count(0)
    assert places(workspace) == {}
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#targets li")).to_have_count(1)
    assert places(workspace) == {"Perth": (300, 100)}
    page.get_by_role("button", name="Undo").click()  # Each press goes one step further back.
    expect(page.locator("#targets")).to_contain_text("pixel 200,260")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#targets li")).to_have_count(0)
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()


@needs_chromium
def test_a_message_on_a_page_names_no_option(tmp_path, serve, new_page):
    page = new_page(serve(episodes(tmp_path, 2)))
    page.mouse.click(*on_map(page, 2, 2))
    page.get_by_label("Name").fill("Corner")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("The nearest visible place is pixel ")


@pytest.mark.parametrize("frames", [0, 2])
def test_every_page_gives_the_same_next_step(tmp_path, frames):
    workspace = episodes(tmp_path, frames) if frames else Workspace(tmp_path, create=True)
    words = " ".join(next_step(workspace).text.split("'")[0].split("`")[0].split())
    with serving(workspace) as client:
        for path in ("/", "/clean", "/label", "/review", "/coverage", "/forecast"):
            reply = client.get(path, headers={"accept": "text/html"})
            assert (reply.status_code, words in reply.text) == (200, True), path


@needs_chromium
def test_a_target_is_typed_as_a_position_and_the_links_lead_to_its_forecast(
    tmp_path, serve, new_page
):
    frames = {minute: grid((250, 210 + minute // 6, 90, 5)) for minute in range(0, 67, 6)}
    workspace_with(tmp_path, {0: grid()})
    workspace = workspace_with(tmp_path, frames, site="CASGO", product="DPQPE_RAIN")
    page = new_page(f"{serve(workspace)}/?series=CASGO")
    page.get_by_role("button", name="Add by position").click()
    page.get_by_label("Name").fill("Halifax")
    page.get_by_label("Latitude").fill("44.65")
    page.get_by_label("Longitude").fill("63.57")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("with longitudes west of Greenwich negative")
    page.get_by_label("Longitude").fill("-63.57")
    page.keyboard.press("Enter")
    expect(page.locator("#targets")).to_contain_text("Halifax pixel 288,250")

    for links in (".ways", "nav"):
        page.locator(links).get_by_role("link", name="Forecast").click()
        expect(page.locator("h1")).to_have_text("Halifax")
        page.go_back()


def test_the_step_that_forecasts_a_past_time_leads_to_that_forecast(tmp_path):
    frames = {minute: grid((150, 210 + minute // 6, 90, 5)) for minute in range(0, 67, 6)}
    workspace = workspace_with(tmp_path, frames, product="DPQPE_RAIN")
    with workspace.read() as connection:
        *_, step = main_steps(workspace, connection, all_series(connection))
    assert "--from 2024-07-01T01:10 --to 2024-07-01T01:10" in step.command
    with serving(workspace) as client:
        assert "from 2024-07-01 01:10 UTC" in client.get(step.page).text
