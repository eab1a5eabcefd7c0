import shutil
import socket
import threading

import numpy as np
import pytest
import uvicorn

from raincheck.model.experiment import Experiment
from raincheck.viewer.app import create_app

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
PATIENCE_MS = 300_000


@pytest.fixture
def url(demo):
    server = uvicorn.Server(
        uvicorn.Config(create_app(Experiment.of(demo["dataset"])), log_level="error")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(url):
    trouble = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or trouble.append(sent.url))
        page.goto(url)
        yield page
        browser.close()
    assert trouble == []


def numbers(page, selector):
    return [
        float(text.split()[0].replace(",", "")) for text in page.locator(selector).all_inner_texts()
    ]


def shows(page, selector, text):
    playwright.expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE_MS)


def test_a_visit(page, url):
    shows(page, "#status", "Maps ready")
    key = page.input_value("#sample")
    stored = page.request.get(f"{url}api/samples/{key}").json()
    assert page.locator("#note").is_hidden()

    page.check("[value=error]")
    box = page.locator("#truth").bounding_box()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 0.5 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] - 20)
    expected = np.array(stored["error"])[:2, 1:].sum((0, 1))
    shows(page, "#chosen", "Rows 0 to 31, columns 16 to 47")  # Totals need no server.
    assert numbers(page, "#total") == pytest.approx([expected.sum()], rel=0.006)
    assert numbers(page, ".sum") == pytest.approx(sorted(expected, key=abs)[::-1], rel=0.006)
    assert page.locator(".saliency img").first.is_hidden()
    page.mouse.up()
    shows(page, "#status", "Maps ready")
    shows(page, "#note", "reduced the error")
    assert (
        page.locator(".saliency img").evaluate_all("all => all.map(i => i.naturalWidth)")
        == [48] * 6
    )
    assert page.locator(".saliency img").first.is_visible()

    outline, tile = (
        page.locator(f".input{part}").first.bounding_box() for part in (" .selection", "")
    )
    assert (outline["x"] - tile["x"]) / tile["width"] == pytest.approx(1 / 3, abs=0.01)

    page.uncheck("#sorted")
    assert page.locator(".name").all_inner_texts() == ["refc", "r", "mslp", "tcc", "ltng", "noise"]
    assert page.locator(".card").first.get_attribute("title").startswith("Reflectivity")

    page.reload()
    shows(page, "#chosen", "Rows 0 to 31, columns 16 to 47")
    shows(page, "#status", "Maps ready")
    page.press("#predicted", "ArrowDown")
    shows(page, "#chosen", "Rows 32 to 47, columns 32 to 47")

    page.select_option("#sample", "mean")
    shows(page, "#status", "Making the maps")
    page.wait_for_url("**/#sample=mean*")
    mean = np.array(page.request.get(f"{url}api/samples/mean").json()["error"])
    assert numbers(page, "#total") == pytest.approx([mean[2, 2].sum()], rel=0.006)
