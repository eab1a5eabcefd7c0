import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from curate.workspace.importing import import_pictures
from db.workspace import Workspace
from tests.curate.web.browser import needs_chromium
from tests.curate.web.client import serving
from tests.curate.web.workspaces import DRY, STRONG, WEAK, answer, candidates, give_model
from tests.pictures import frame_name, workspace_with


def test_the_calendar_counts_each_day_and_a_day_lists_its_frames(tmp_path):
    frames = {1400: WEAK, 1410: STRONG, 1430: DRY, 1440: WEAK, 1460: DRY, 1440 * 70: DRY}
    workspace = workspace_with(tmp_path, frames)
    damaged = tmp_path / frame_name(1450)
    damaged.write_bytes(b"")
    import_pictures(workspace, [damaged])
    give_model(workspace, {candidates(workspace)[0]: 0.5})
    answer(workspace, "ann", {candidates(workspace)[0]: "y"})
    with serving(workspace) as client:
        calendar = client.get("/coverage").text
        day = client.get("/coverage?series=casft/cappi_rain&day=2024-07-02").text
        pictures = [client.get(url).status_code for url in re.findall('img src="(/fr.*?)"', day)]
    assert re.findall('title="(2024.*?)"', calendar) == [
        "2024-07-01: 3 good, 0 damaged, 1 missing; 1 rain, 1 phantom, 0 unresolved",
        "2024-07-02: 2 good, 1 damaged, 0 missing; 0 rain, 0 phantom, 1 unresolved",
        "2024-09-09: 1 good, 0 damaged, 0 missing; 0 rain, 0 phantom, 0 unresolved",
    ]
    assert re.findall('data-state="(.*?)"', day) == ["good", "damaged", "good"]
    assert "Damaged: empty" in day and f"/label?candidate={candidates(workspace)[2]}" in day
    assert pictures == [200, 200]


def test_every_page_opens_in_an_empty_workspace(tmp_path):
    with serving(Workspace(tmp_path, create=True)) as client:
        assert [client.get(path).status_code for path in ("/", "/review")] == [200, 200]
        assert "has no frames" in client.get("/coverage").text


@needs_chromium
def test_the_pages_name_targets_and_gaps_show_a_lone_frame_and_stay_current(
    tmp_path, serve, new_page
):
    frames = dict.fromkeys([0, 10, 20, 1440 + 700, 2 * 1440 + 1430], WEAK) | {1440 * 70: DRY}
    workspace = workspace_with(tmp_path, frames)
    page = new_page(f"{serve(workspace)}/coverage")
    expect(page.locator(".gap")).to_contain_text("No frame for 67 days, from 2024-07-03 23:50 UTC")
    lone = page.locator("[data-day='2024-07-02']")
    assert int(re.search(r"1 good, 0 damaged, (\d+) missing", lone.get_attribute("title"))[1]) > 50
    row = np.asarray(Image.open(io.BytesIO(lone.screenshot())).convert("RGB"))[3]
    assert (row == (0x7F, 0xCC, 0x9C)).all(axis=1).sum() >= 4

    lone.click()
    expect(page.locator("figure")).to_have_count(3)
    expect(page.locator("figcaption a")).to_contain_text("ottawa: ")
    answer(workspace, "ann", dict.fromkeys(candidates(workspace), "y"))
    page.go_back()
    expect(page.locator(".key")).to_contain_text("5 phantom")
