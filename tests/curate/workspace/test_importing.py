import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.workspace.importing import import_pictures
from curate.workspace.status import workspace_status
from db import schema
from db.workspace import Workspace
from tests.pictures import frame_name, grid, run, workspace_with, write_frames
from tests.shared import RADAR, needs_data

DRY, DRIZZLE = grid(), grid((204, 264, 2, 1))


def counts(found, *names):
    return tuple(found[name] for name in names or ("good", "damaged", "skipped"))


def kept_paths(workspace):
    with workspace.read() as connection:
        return connection.scalars(select(schema.frames.c.path)).all()


def test_damage_and_gaps_are_counted_and_a_second_run_skips(tmp_path):
    paths = write_frames(tmp_path / "in/deep", {0: DRY, 10: DRIZZLE, 20: DRY, 30: DRY, 60: DRY})
    paths[2].write_bytes(paths[2].read_bytes()[:-1])
    (tmp_path / "in/notes.txt").write_text("not a picture")
    (tmp_path / f"in/._{frame_name(0)}").write_text("a Mac's resource fork")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    before, where = [path.read_bytes() for path in paths], ("-w", tmp_path / "w")

    assert counts(run(main, "import", tmp_path / "in", *where)) == (4, 1, 0)
    assert counts(run(main, "import", tmp_path / "in", *where)) == (0, 0, 5)
    status = run(main, "status", *where)
    assert counts(status, "frames", "damaged", "missing", "candidates", "unresolved") == (
        4,
        1,
        2,
        1,
        1,
    )
    assert status["series"][0]["gaps"] == [
        {"from": "2024-07-01T00:40:00Z", "to": "2024-07-01T00:50:00Z", "frames": 2}
    ]
    assert [path.read_bytes() for path in paths] == before

    paths[2].write_bytes(before[0])
    assert counts(run(main, "import", tmp_path / "in", *where)) == (1, 0, 4)
    assert counts(run(main, "status", *where), "frames", "damaged") == (5, 0)


def test_a_good_frame_outlives_damage_to_its_file(tmp_path):
    workspace = workspace_with(tmp_path, {0: DRIZZLE})
    (tmp_path / "pictures" / frame_name(0)).write_bytes(b"")
    assert import_pictures(workspace, [tmp_path / "pictures"]).damaged == 1
    status = workspace_status(workspace)
    assert (status.frames, status.candidates) == (1, 1)


def test_the_same_bytes_count_once(tmp_path):
    paths = [write_frames(tmp_path / name, {0: DRY})[0] for name in "ab"]
    report = import_pictures(Workspace(tmp_path, create=True), paths)
    assert (report.good, report.skipped, report.conflicts) == (1, 1, [])


@pytest.mark.parametrize("rival_is_archive", [False, True])
def test_the_choice_between_two_files_ignores_their_order(tmp_path, rival_is_archive):
    paths = write_frames(tmp_path / "a", {0: DRY})
    paths += write_frames(tmp_path / "b", {0: DRIZZLE}, archive=rival_is_archive)
    kept = set()
    for name, runs in enumerate([[paths], [paths[:1], paths[1:]], [paths[1:], paths[:1]]]):
        workspace = Workspace(tmp_path / str(name), create=True)
        (conflict,) = [import_pictures(workspace, some) for some in runs][-1].conflicts
        assert kept_paths(workspace) == [conflict.kept]
        assert workspace_status(workspace).candidates == (conflict.kept == str(paths[1]))
        kept.add(conflict.kept)
    assert len(kept) == 1
    assert not rival_is_archive or kept == {str(paths[0])}


@needs_data
def test_fourteen_colours_beat_eight(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    for ending in ("_A11Y.gif", ".gif"):
        import_pictures(workspace, RADAR.glob(f"variants/*_CAPPI_1.5_RAIN{ending}"))
    assert [path[-8:] for path in kept_paths(workspace)] == ["RAIN.gif"] * 2


def test_names_without_a_site_need_the_options_or_the_settings(tmp_path):
    (tmp_path / "radar_2015_06_01_00_00.gif").write_bytes(draw_frame(DRY))
    where = ("-w", tmp_path / "w")
    assert "--site and --product" in run(main, "import", tmp_path, *where, fails=True)
    run(main, "init", "--site", "XFT", "--product", "precipet_rain", *where)
    assert run(main, "import", tmp_path, *where)["good"] == 1
    assert run(main, "status", *where)["series"][0]["name"] == "CASFT/PRECIPET_RAIN"


def test_a_moved_workspace_knows_the_pictures_inside_it(tmp_path):
    workspace_with(tmp_path / "old", {0: DRY, 10: DRIZZLE})
    moved = Workspace(shutil.move(tmp_path / "old", tmp_path / "new"))
    assert import_pictures(moved, [tmp_path / "new"]).skipped == 2
    assert run(main, "check", "-w", moved.root)["notes"] == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_resumes(tmp_path, stop):
    write_frames(tmp_path / "in", dict.fromkeys(range(0, 20_000, 10), DRIZZLE))
    workspace = Workspace(tmp_path, create=True)
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from curate.workspace import picture_import; picture_import.FILES_PER_COMMIT = 128;"
        "from curate.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "import", tmp_path / "in", "-w", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        while not kept_paths(workspace) and process.poll() is None:
            time.sleep(0.01)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        # The pipe closes only when no worker is left behind.
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    report = import_pictures(workspace, [tmp_path / "in"])
    assert report.skipped > 0
    assert report.good + report.skipped == workspace_status(workspace).candidates == 2000


def test_what_is_no_picture_of_a_profile_is_refused_and_not_called_damaged(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    shutil.make_archive(str(folder / "a"), "zip", folder)
    (folder / "d.txt").write_text("notes")
    for name in ("other.png", "202407010000.gif", frame_name(0)):
        Image.new("RGB", (300, 200), "white").save(folder / name)
    for name, cause in [
        ("a.zip", "unpack it"),
        ("d.txt", "no GIF, PNG or WebP"),
        ("other.png", "curate profile draft"),
        ("202407010000.gif", "curate profile draft"),
        (frame_name(0), "300x200"),
    ]:
        assert cause in run(main, "import", folder / name, "-w", tmp_path / "w", fails=True)

    write_frames(folder, {10: DRY})
    found = run(main, "import", folder, "-w", tmp_path / "w")
    assert (counts(found), len(found["unplaced"]), len(found["ignored"])) == ((1, 1, 0), 2, 2)


def test_a_png_copy_and_a_numbered_download_are_taken(tmp_path):
    first, second = write_frames(tmp_path, {0: DRIZZLE, 10: DRY})
    with Image.open(first) as image:
        image.convert("RGB").save(first.with_suffix(".png"))
    second.rename(second.with_stem(f"{second.stem} (1)"))
    report = import_pictures(Workspace(tmp_path / "w", create=True), tmp_path)
    assert (report.good, report.skipped, report.conflicts, report.unplaced) == (2, 1, [], [])


def test_a_misspelt_site_is_refused_with_the_right_name(tmp_path):
    write_frames(tmp_path / "in", {0: DRY})
    for command in (["import", tmp_path / "in"], ["init"]):
        message = run(main, *command, "--site", "Franktwn", "-w", tmp_path / "w", fails=True)
        assert ("Franktown" in message, (tmp_path / "w").exists()) == (True, False)


def test_echo_in_a_colour_that_the_legend_lacks_is_named(tmp_path):
    frames = {10 * n: grid((100 + 40 * n, 300, 10 + n, 2)) for n in range(3)}
    for path in write_frames(tmp_path / "in", frames):
        with Image.open(path) as image:
            pixels = np.array(image.convert("RGB"))
        pixels[:, :480][(pixels[:, :480] == (0, 0x99, 0xFF)).all(axis=2)] = 0, 0x98, 0xFF
        path.unlink()
        Image.fromarray(pixels).save(path.with_suffix(".png"))
    write_frames(tmp_path / "in", {30: grid((200, 200, 100, 1))})
    found = run(main, "import", tmp_path / "in", "-w", tmp_path / "w")
    expected = {"colour": "0098ff", "pixels": 144, "nearest": "0099ff", "hidden": True}
    assert found["unknown_colours"] == [expected]
