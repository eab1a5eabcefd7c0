import csv
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from PIL import Image

import rainsectors
from curate.web.app import create_app
from curate.workspace.importing import import_pictures
from db.store.masks import save_mask
from db.store.series import find_series
from db.support.errors import UserError
from db.support.times import to_datetime
from rainsectors.cli import main
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.report import panels
from rainsectors.report.terminal import in_words, light
from tests.pictures import START, grid, run, workspace_with, write_frames

NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)
RAIN = grid((190, 200, 100, 5))


def at(minute):
    return to_datetime(START + 60 * minute)


def test_predict_equals_the_models_output_on_the_datasets_windows(
    rainy, trained, borrowed_set, classic, classic_set, tmp_path
):
    for done, dataset in [(trained, borrowed_set), (classic, classic_set)]:
        options = "--model", done.model, "--target", "ottawa", "--csv", tmp_path / "out.csv"
        run(main, "predict", "-w", rainy.root, "--from", "2024-07-01", *options)
        with (tmp_path / "out.csv").open() as stream:
            header, *rows = csv.reader(stream)
        assert header == ["time", "target", *OUTPUTS]
        by_time = {row[0]: [float(cell) for cell in row[2:]] for row in rows}
        for split in ("train", "holdout"):
            windows = rainsectors.load(dataset, split, borrowed=False)
            found = [by_time[f"{time}Z"] for time in windows.time]
            expected = rainsectors.load_model(done.model).predict(windows)
            assert np.abs(found - expected).max() < 1e-6


def test_a_forecast_takes_the_models_mask_not_the_workspaces_newest(own_copy):
    before = rainsectors.predict(own_copy, start=NOON, end=NOON)
    with own_copy.write() as connection:
        hidden = np.zeros((480, 580), bool)
        hidden[:, :190] = True
        save_mask(connection, find_series(connection), hidden, origin="a test")
    after = rainsectors.predict(own_copy, start=NOON, end=NOON)
    assert (after.probability == before.probability).all()


def test_only_a_model_of_borrowed_places_serves_other_targets(rainy, trained, classic):
    found = rainsectors.predict(rainy, start=NOON, end=NOON)
    assert found.targets == ["ottawa", "perth"]
    assert not np.allclose(*found.probability[0])
    assert rainsectors.predict(rainy, model=classic.model).targets == ["ottawa"]
    with pytest.raises(UserError, match="has learnt only ottawa"):
        rainsectors.predict(rainy, model=classic.model, targets=["perth"])


def test_a_model_serves_another_site_of_its_kind_and_refuses_another_kind(trained, tmp_path):
    frames = dict.fromkeys(range(0, 72, 6), RAIN)
    same = workspace_with(tmp_path / "same", frames, site="CASGO", product="DPQPE_RAIN")
    found = rainsectors.predict(same, model=trained.model, start=at(0))
    assert (found.series, len(found.time), found.skipped) == ("CASGO/DPQPE_RAIN", 2, 5)
    assert found.probability[0, 0, 0] > 0.8
    other = workspace_with(tmp_path / "other", {0: RAIN})
    message = run(main, "predict", "-w", other.root, "--model", trained.model, fails=True)
    assert "another kind of series: they differ in product" in message
    assert "no nowcaster yet" in run(main, "predict", "-w", other.root, fails=True)


def test_now_means_the_latest_whole_hour_of_frames_within_30_minutes(trained, tmp_path):
    minutes = [*range(0, 70, 10), *range(90, 130, 10)]
    workspace = workspace_with(tmp_path, dict.fromkeys(minutes, RAIN), product="DPQPE_RAIN")
    forecaster = rainsectors.Forecaster(workspace, model=trained.model)
    for now, issued in [(55, "00:50"), (60, "01:00"), (90, "01:00")]:
        forecasts, frames = forecaster.latest(at(now))
        assert next(forecasts.rows())["time"] == f"2024-07-01T{issued}:00Z"
        assert len(frames) == 6
    assert "no frame for 01:10, 01:20 UTC" in forecaster.latest(at(121))[0].reason
    assert "2024-07-01 02:00 UTC, 45 minutes old" in forecaster.latest(at(165))[0].reason
    assert "no frame up to" in forecaster.latest(at(-1))[0].reason
    shown = CliRunner().invoke(
        main, ["predict", "-w", str(tmp_path), "--model", str(trained.model)]
    )
    assert shown.stdout.startswith("No forecast. The latest frame")


def test_lights_and_words_change_at_the_same_probabilities():
    found = [(light(p), in_words(p)) for p in (0.199, 0.2, 0.8, 0.801)]
    assert found == [
        ("green", "unlikely"),
        ("amber", "possible"),
        ("amber", "likely"),
        ("red", "very likely"),
    ]


def lights_on(page):
    return re.findall(r'class="light (\w+)"', page)


def test_the_page_shows_ten_lights_and_follows_new_frames(own_copy):
    client = TestClient(create_app(own_copy), base_url="http://localhost")
    assert "Loading the model" in client.get("/forecast").text
    stale = client.get("/forecast?wait=1").text
    assert "No forecast" in stale
    assert "days old" in stale
    assert not lights_on(stale)

    place = "CASFT/DPQPE_RAIN/perth"
    past = client.get("/forecast", params={"time": "2024-07-01T12:00", "place": place}).text
    expected = rainsectors.predict(own_copy, targets=["perth"], start=NOON, end=NOON).probability
    assert lights_on(past) == [light(p) for p in expected.ravel()]
    assert "08:00" in past  # Noon UTC in Ontario.
    pictures = re.findall(r'src="(/frames/[^"]+)"', past)
    assert [client.get(one).status_code for one in pictures] == [200] * 6

    now = int(datetime.now(UTC).timestamp() - START) // 600 * 10
    fresh = dict.fromkeys(range(now - 50, now + 1, 10), RAIN)
    import_pictures(own_copy, write_frames(own_copy.root / "new", fresh, product="DPQPE_RAIN"))
    live = client.get("/forecast").text
    assert len(lights_on(live)) == 10
    assert lights_on(live)[0] == "red"
    assert client.get("/forecast?time=soon").status_code == 400
    assert "perth" in client.get("/forecast?place=CASFT/DPQPE_RAIN/paris").json()["detail"]


def test_the_page_says_how_to_get_a_model(tmp_path):
    client = TestClient(
        create_app(workspace_with(tmp_path, {0: RAIN})), base_url="http://localhost"
    )
    assert "no nowcaster yet" in client.get("/forecast").text
    (tmp_path / "models/nowcast").mkdir(parents=True)
    (tmp_path / "models/nowcast/<i>.keras").write_text("half a download")
    assert "&lt;i&gt;.keras is damaged" in client.get("/forecast").text


def test_render_paints_each_feature_where_the_rain_is(tmp_path):
    north_west = grid((100, 100, 100, 7))
    workspace = workspace_with(tmp_path, dict.fromkeys(range(0, 80, 10), north_west))
    for recipe in ("nowcast", "mean-max"):
        options = "--recipe", recipe, "--out", tmp_path / "a.gif"
        assert run(main, "render", "-w", workspace.root, *options)["pictures"] == 3
        with Image.open(tmp_path / "a.gif") as gif:
            assert gif.n_frames == 3
            shown = np.asarray(gif.convert("RGB"))
    half = list(panels.PALETTE[3 * 120 : 3 * 121])  # Level 7 of 14.
    for panel in range(3):
        left = panels.GAP + panel * (panels.SIDE + panels.GAP)
        wet = (shown[50:480, left : left + panels.SIDE] == half).all(axis=2)
        assert wet[:200, :200].sum() > 3000
        assert not wet[220:].any()
        assert not wet[:, 220:].any()
