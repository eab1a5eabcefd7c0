import sys
import time

from playwright.sync_api import expect

from curate.web.app import create_app
from tests.curate.web.browser import needs_chromium
from tests.curate.web.client import serving
from tests.curate.web.workspaces import candidates, episodes, give_model

# Stands in for the training process: it reports some progress, and ends once a file appears.
SCRIPT = """
import json, os, sys, time
print(json.dumps({"text": "Learning", "share": 0.5, "running": True}), flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)
print(json.dumps({"text": "Model 1 is better."}))
"""


def outcome(client):
    client.post("/api/training", json={})
    while (state := client.get("/api/training").json())["running"]:
        time.sleep(0.05)
    return state


def test_too_few_answers_or_a_crash_end_in_a_plain_message(tmp_path):
    with serving(episodes(tmp_path, 2)) as client:
        refused = outcome(client)
        assert refused["failed"] and "stopped short" not in refused["text"]
        client.app.state.training.command = [sys.executable, "-c", "raise SystemExit(9)"]
        assert "Training stopped short" in outcome(client)["text"]


@needs_chromium
def test_every_open_page_shows_the_progress_and_the_outcome(tmp_path, serve, new_page):
    workspace = episodes(tmp_path, 2)
    app = create_app(workspace)
    app.state.training.command = [sys.executable, "-c", SCRIPT, tmp_path / "finish"]
    page = new_page(f"{serve(app)}/label?annotator=ann")
    page.locator("[data-candidate]").wait_for()
    page.get_by_role("button", name="Retrain").click()
    expect(page.locator("#training")).to_have_text("Learning")
    page.get_by_role("link", name="Clean", exact=True).click()
    expect(page.locator("#training-bar")).to_have_js_property("value", 0.5)
    expect(page.get_by_role("button", name="Retrain")).to_be_disabled()
    (tmp_path / "finish").touch()
    expect(page.locator("#training")).to_have_text("Model 1 is better.")
    expect(page.get_by_role("button", name="Retrain")).to_be_enabled()
    give_model(workspace, dict.fromkeys(candidates(workspace), 0.5))
    expect(page.locator("#training")).to_be_empty()  # It spoke of a model that is no longer in use.
