import numpy as np
import pytest
import xarray as xr
from mlcast_dataset_validator.specs.source_data.radar_precipitation import validate_dataset

from curate.cli import main
from curate.exports import mlcast
from curate.workspace.importing import import_pictures
from tests.curate.exports.kit import SPECKLE, answer, contents, export, night
from tests.pictures import run, workspace_with, write_frames
from tests.shared import RADAR, needs_data

THREE_YEARS = 1096 * 24 * 60
# Its check goes to the network, but only for an address at GitHub, which no test gives.
LEFT_OUT = "Global attribute 'mlcast_created_with'"
LICENCE = "License compliance"


def export_zarr(folder, *options, name="out.zarr"):
    return export(folder, *options, name=name)


def failures(path):
    report, _ = validate_dataset(xr.open_zarr(path))
    assert len(report.results) > 20
    return {one.requirement for one in report.results if one.status == "FAIL"} - {LEFT_OUT}


def test_the_validator_passes_three_years_with_gaps_and_a_change_of_cadence(tmp_path):
    minutes = [0, 10, 20, 40, *(THREE_YEARS + minute for minute in (0, 6, 12, 18, 30, 36))]
    workspace_with(tmp_path, dict.fromkeys(minutes, night()))
    _, data = export_zarr(tmp_path, "--created-by", "A. Publisher <publisher@example.org>")
    assert failures(tmp_path / "out.zarr") == {LICENCE}  # ECCC's has no SPDX name.
    assert "ECCC" in data.license
    assert data.mlcast_created_by == "A. Publisher <publisher@example.org>"
    assert data.mlcast_dataset_identifier == "CA-ECCC-rain_rate-CASFT_CAPPI_RAIN"
    assert data.missing_times.dt.minute.values[[0, -1]].tolist() == [30, 24]


@needs_data
def test_the_validator_passes_a_real_export_but_for_its_length_and_licence(tmp_path):
    run(main, "import", *RADAR.glob("canada-2025/CASFT/20250902*CAPPI*"), "-w", tmp_path)
    export_zarr(tmp_path)
    assert failures(tmp_path / "out.zarr") == {LICENCE, "Minimum 3-year coverage"}


def test_it_holds_what_the_netcdf_file_holds_but_for_missing_times(tmp_path):
    workspace_with(tmp_path, {0: night(), 10: night(1), 30: night(2)})
    (done, store), (same, file) = export_zarr(tmp_path), export(tmp_path)
    assert done | {"file": None} == same | {"file": None}
    for name in file.variables:
        expected = file[name].sel(time=store.time) if "time" in file[name].dims else file[name]
        assert np.array_equal(store[name], expected, equal_nan=True), name
    assert store.missing_times.dt.minute.values.tolist() == [20]


@pytest.mark.parametrize("options", [(), ("--from", "2024-07-01T00:15")])
def test_new_frames_extend_the_store_to_what_one_export_gives(tmp_path, options):
    workspace = workspace_with(tmp_path, {0: night(), 10: night(1)})
    export_zarr(tmp_path)
    chunk = tmp_path / "out.zarr" / "rain_rate" / "1.0.0"
    before = chunk.stat()
    import_pictures(workspace, write_frames(tmp_path / "later", {30: night(2), 40: night(3)}))
    done, _ = export_zarr(tmp_path, *options)
    assert (done["written"], done["frames"], done["missing"]) == (2, 4, 1)
    assert (chunk.stat().st_ino, chunk.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    export_zarr(tmp_path, name="once.zarr")
    assert contents(tmp_path / "out.zarr") == contents(tmp_path / "once.zarr")
    assert export_zarr(tmp_path)[0]["written"] == 0
    assert not list(tmp_path.glob("*.old*"))


def test_an_extension_that_is_cut_short_leaves_the_store_as_it_was(tmp_path, monkeypatch):
    workspace_with(tmp_path, {0: night(), 10: night(1), 20: night(2)})
    _, before = export_zarr(tmp_path, "--to", "2024-07-01T00:10")
    move_in = mlcast._move_in

    def all_but_the_last_file(draft, out):
        (draft / mlcast.METADATA).unlink()
        move_in(draft, out)

    with monkeypatch.context() as patch:
        patch.setattr(mlcast, "_move_in", all_but_the_last_file)
        assert export_zarr(tmp_path)[1].equals(before)
    assert export_zarr(tmp_path)[1].identical(export_zarr(tmp_path, name="once.zarr")[1])


@pytest.mark.parametrize("change", ["label", "late frame", "shorter period"])
def test_a_change_to_old_days_gives_a_new_store_and_keeps_the_old(tmp_path, change):
    workspace = workspace_with(tmp_path, {0: night(), 10: night(1), 30: night(2)})
    export_zarr(tmp_path)
    old = contents(tmp_path / "out.zarr")
    if change == "label":
        answer(workspace, SPECKLE, "n")
    if change == "late frame":
        import_pictures(workspace, write_frames(tmp_path / "late", {20: night(3)}))
    options = ("--to", "2024-07-01T00:10") if change == "shorter period" else ()
    export_zarr(tmp_path, *options)
    export_zarr(tmp_path, *options, name="once.zarr")
    assert contents(tmp_path / "out.zarr") == contents(tmp_path / "once.zarr") != old
    assert contents(tmp_path / "out.old-1.zarr") == old


def test_a_folder_of_something_else_is_left_alone(tmp_path):
    workspace_with(tmp_path, {0: night()})
    (tmp_path / "out.zarr").mkdir()
    (tmp_path / "out.zarr" / "notes.txt").write_text("mine")
    message = run(main, "export", tmp_path / "out.zarr", "-w", tmp_path, fails=True)
    assert "another name" in message
    assert contents(tmp_path / "out.zarr") == {"notes.txt": b"mine"}
