import numpy as np
import pytest
import xarray as xr
from PIL import Image

from curate.cli import main
from curate.netcdf import read_for_pysteps
from db.radar.places import Place
from db.store.candidates import ensure_candidates
from db.store.labels import Label, add_labels
from db.store.series import find_series
from db.support.times import parse_time
from tests.pictures import grid, run, workspace_with
from tests.shared import RADAR, needs_data


def export(folder, *options):
    done = run(main, "export", folder / "out.nc", *options, "-w", folder)
    return done, xr.load_dataset(folder / "out.nc")


def test_levels_become_rates_and_hidden_and_missing_become_nan(tmp_path):
    shower = grid((100, 200, 2, 3), (300, 300, 1, 255))
    workspace_with(tmp_path, {0: shower, 10: grid(), 30: grid()})
    done, data = export(tmp_path)
    rates = data.rain_rate
    assert (done["frames"], done["missing"]) == (3, 1)
    assert (rates.dims, rates.shape, rates.units) == (("time", "y", "x"), (4, 480, 480), "mm/h")
    assert data.time.dt.minute.values.tolist() == [0, 10, 20, 30]
    assert data.frame_state.values.tolist() == [1, 1, 0, 1]
    assert rates.sum(["y", "x"]).values.tolist() == [8, 0, 0, 0]
    assert rates[0].sel(y=139_000, x=-40_000) == 2
    assert rates[1, 300, 300] == 0
    assert np.isnan([rates[0, 300, 300], rates[1, 470, 470], *rates[2].values.ravel()]).all()
    assert (data.lat[239, 240], data.lon[239, 240]) == pytest.approx((45.041, -76.116), abs=1e-3)
    assert data.lat[128, 240] == pytest.approx(46.04, abs=0.01)


def test_phantom_rain_is_removed_and_unresolved_echo_is_counted(tmp_path):
    workspace = workspace_with(tmp_path, dict.fromkeys([0, 10, 20], grid((204, 264, 3, 1))))
    ottawa, corner = Place(204, 264, 2), Place(204, 264)
    answers = {(1, ottawa): "y", (2, ottawa): "y", (2, corner): "n"}
    with workspace.write() as connection:
        ids = ensure_candidates(connection, find_series(connection), answers)
        labels = [
            Label(ids[key], answer, "someone", source="page") for key, answer in answers.items()
        ]
        add_labels(connection, labels)
    done, data = export(tmp_path)
    assert (data.rain_rate > 0).sum(["y", "x"]).values.tolist() == [5, 6, 9]
    assert (done["cleaned"], done["unresolved"]) == (2, 1)


def test_a_period_includes_both_ends_and_an_empty_one_leaves_no_file(tmp_path):
    workspace_with(tmp_path, dict.fromkeys(range(0, 50, 10), grid()))
    message = run(main, "export", tmp_path / "out.nc", "--from", 2025, "-w", tmp_path, fails=True)
    assert "2024-07-01T00:40:00Z" in message
    assert not (tmp_path / "out.nc").exists()
    _, data = export(tmp_path, "--from", "2024-07-01T00:10", "--to", "2024-07-01T00:30")
    assert data.time.dt.minute.values.tolist() == [10, 20, 30]


def test_pysteps_takes_the_export(tmp_path):
    conversion = pytest.importorskip("pysteps.utils.conversion")
    workspace_with(tmp_path, dict.fromkeys(range(0, 40, 10), grid((100, 200, 2, 3))))
    export(tmp_path)
    rates, metadata = read_for_pysteps(tmp_path / "out.nc", start=parse_time("2024-07-01T00:10"))
    depth, _ = conversion.to_raindepth(rates, metadata)
    assert depth[:, 100, 200] == pytest.approx([2 / 6] * 3)
    assert (metadata["x1"], metadata["y2"]) == (-240_500, 239_500)


@needs_data
def test_a_real_slovenian_frame_agrees_with_its_colours(tmp_path):
    day = RADAR / "slovenia-2026" / "2026" / "07" / "17"
    path = max(day.iterdir(), key=lambda one: one.stat().st_size)
    run(main, "import", path, "--profile", "arso", "-w", tmp_path)
    rates = export(tmp_path)[1].rain_rate.values[0]
    colours = np.asarray(Image.open(path).convert("RGB"))[49:650, 10:811]
    for colour, rate in {"ffffff": 0, "008cfe": 0.5, "42eb42": 2, "fec600": 15}.items():
        shown = (colours == list(bytes.fromhex(colour))).all(axis=2)
        assert shown.any()
        assert np.array_equal(shown, rates == rate)
