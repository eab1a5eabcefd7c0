import shutil
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import uvicorn

import raincheck
from raincheck.model.experiment import Experiment
from raincheck.viewer.app import create_app
from tests.raincheck import toys

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
PATIENCE_MS = 180_000


@contextmanager
def serving(dataset, port=0):
    config = uvicorn.Config(create_app(Experiment.of(dataset)), log_level="error")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def url(demo):
    with serving(demo["dataset"]) as url:
        yield url


@pytest.fixture
def page():
    trouble, local = [], ("http://127.0.0.1:", "file:", "data:")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(local) or trouble.append(sent.url))
        yield page
        browser.close()
    assert [text for text in trouble if "net::ERR_CONNECTION" not in text] == []


def numbers(page, selector):
    return [
        float(text.split()[0].replace(",", "")) for text in page.locator(selector).all_inner_texts()
    ]


def shows(page, selector, text):
    playwright.expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE_MS)


def test_a_visit(page, url):
    page.goto(url)
    shows(page, "#status", "Maps ready")
    key = page.input_value("#sample")
    stored = page.request.get(f"{url}api/samples/{key}").json()
    assert page.locator("#note").is_hidden()

    page.check("[value=error]")
    box = page.locator("#truth").bounding_box()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 0.5 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] - 20)
    expected = np.array(stored["error"])[:2, 1:].sum((0, 1)) / 32**2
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
    page.wait_for_url("**/#sample=mean*")
    mean = np.array(page.request.get(f"{url}api/samples/mean").json()["error"])
    assert numbers(page, "#total") == pytest.approx([mean[2, 2].sum() / 16**2], rel=0.006)


def test_one_sample_never_stands_under_anothers_date(page, wide):
    with serving(wide[0]) as url:
        page.goto(url)
        shows(page, "#status", "Maps ready")
    key, times = page.input_value("#sample"), page.inner_text("#times")
    page.click("#next")
    shows(page, "#problem", "does not answer")
    with serving(wide[0], int(url.rstrip("/").rpartition(":")[2])):
        page.click("#truth", position={"x": 5, "y": 5})
        shows(page, "#status", "Maps ready")
        assert (page.input_value("#sample"), page.inner_text("#times")) == (key, times)
        sources = page.locator("main img").evaluate_all("all => all.map(image => image.src)")
        assert len(sources) == 2 + 2 * 56
        assert all(f"/samples/{key}/" in source for source in sources)


def test_cards_speak_in_the_weathers_units_and_links_keep_the_view(page, wide):
    with serving(wide[0]) as url:
        number = wide[2]["sample_numbers"][0]
        page.goto(f"{url}#sample={number}&top=0&left=0&bottom=1&right=1")
        shows(page, "#status", "Maps ready")
        sample = raincheck.Dataset(wide[0]).sample(number)
        card, baseline = ".card:first-child", wide[2]["baseline"][0]
        shows(page, f"{card} h3", "Sea-level <i>pressure")
        shows(page, f"{card} .baseline", "1039 hPa")
        added = 2 * (baseline - sample.x[..., 0].mean())
        assert numbers(page, f"{card} .sum") == pytest.approx([added], rel=0.01)
        assert numbers(page, f"{card} .here") == [round(980 + 60 * sample.x[..., 0].mean())]
        time = np.datetime64("2021-01-01T00:00") + np.timedelta64(3 * (number + 3), "h")
        shows(page, "#times", f"valid at {str(time).replace('T', ' ')} UTC")
        shows(page, "#position", "49.4 km wide, centred on 46.00°N 14.00°E")
        shows(page, "#scale", "20 km")
        shows(page, "#credit", "Source: <A> & B")
        assert page.locator(".card .legend:has(span)").count() == 2 * 56

        for switch in ("#zoom", "#own-scale", "#sorted"):
            page.click(switch)
        link = page.url
        page.goto("about:blank")
        page.goto(link)
        shows(page, "#status", "Maps ready")
        assert [page.is_checked(s) for s in ("#zoom", "#own-scale", "#sorted")] == [
            True,
            True,
            False,
        ]
        assert page.locator("#notice").is_hidden()
        page.goto(link.replace(f"sample={number}", "sample=0"))
        shows(page, "#notice", "is not among those attributed")
        shows(page, "#status", "Maps ready")


def test_totals_equal_their_parts_and_unknown_rain_counts_for_nothing(page, tmp_path):
    humidity = np.random.default_rng(0).random((24, 32, 32))
    rain = 3 * np.roll(humidity, 1, 0)
    rain[:, :16, :16] = rain[::2, 16:, 16:] = np.nan
    dataset = toys.dataset_of(tmp_path, {"r": (humidity, {})}, rain)
    toys.linear_model([1, 0], 0.1, path=dataset / "unet.keras")
    found = raincheck.attribute_samples(dataset)
    samples = [raincheck.Dataset(dataset).sample(number) for number in found["sample_numbers"]]
    errors = np.array([(one.x[..., 0] + 0.1 - one.rain)[16:, 16:] ** 2 for one in samples])
    with serving(dataset) as url:
        for objective in ("prediction", "error"):
            page.goto(f"{url}#sample=mean&objective={objective}&top=1&left=1&bottom=1&right=1")
            shows(page, "#whole-name", "error" if objective == "error" else "rain")
            at_baseline, added, rest, whole = numbers(page, "#account dd")
            assert sum(numbers(page, ".sum")) == pytest.approx(added, rel=0.01)
            assert at_baseline + added == pytest.approx(whole, abs=0.01)
            assert abs(rest) < 0.001
        assert whole == pytest.approx(np.nanmean(errors), rel=0.006)
        shows(page, "#true-name", f"known in {np.isfinite(errors).mean():.0%} of the cells")

        page.click("#truth", position={"x": 5, "y": 5})
        shows(page, "#whole", "unknown")
        assert page.locator(".sum").all_inner_texts() == ["unknown"] * 2
        before = page.locator(".input .selection").first.bounding_box()["width"]
        page.check("#zoom")
        assert page.locator(".input .selection").first.bounding_box()["width"] > 1.3 * before


@pytest.mark.parametrize("which", [1, 2])
def test_each_report_can_be_read_by_itself_at_56_features(page, wide, which):
    page.goto(Path(wide[which]["report"]).as_uri())
    rows = page.locator("tbody").first.locator("tr")
    assert rows.count() == 56
    for words in ("Sea-level <i>pressure", "1039 hPa"):
        assert words in rows.first.inner_text()
    text = page.inner_text("body")
    assert "Sea-level <i>pressure (mslp)" in page.inner_text(".findings") or which == 1
    assert "How to read this" in text
    assert "Source: <A> & B" in text
    assert not [
        w for w in ("completeness gap", "at one value", "idle", "unclear") if w in text.lower()
    ]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 900)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
