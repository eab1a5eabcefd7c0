"""What is forgotten stays out until the user asks for it."""

import re
import shlex
import shutil

import pytest
from click.testing import CliRunner

from curate.cli import main
from curate.demo.server import RadarServer
from curate.fetch.watch import watch
from curate.workspace.forgetting import forget_pictures
from curate.workspace.status import workspace_status
from db.support.errors import UserError
from db.support.times import iso
from db.workspace import Workspace
from tests.curate.fetch.kit import curate, digests, period, picture, quick, served, stored
from tests.curate.workspace.sites import (
    bring_in,
    showers,
    stored_frames,
    write_pictures,
    write_profile,
)
from tests.pictures import START, run

MINUTES = range(0, 31, 6)


class Archive:
    """An imported folder with minutes 0 and 10 in `good`, and 20 and 30 in `bad`."""

    def __init__(self, root):
        self.folder, self.profile = root / "archive", write_profile(root / "small.toml")
        self.workspace = Workspace(root / "my work", create=True)
        write_pictures(self.folder / "good", {0: showers(0), 10: showers(1)})
        self.bad = write_pictures(self.folder / "bad", {20: showers(2), 30: showers(3)})
        self.bring(self.folder)

    def bring(self, path):
        self.report = bring_in(self.workspace, path, "EAST/RAW", self.profile)
        return self.minutes()

    def minutes(self):
        return list(stored_frames(self.workspace).get("EAST/RAW", {}))


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


def follow_advice(text):
    (command,) = re.findall(r"`curate (forget --undo[^`]*)`", text)
    return run(main, *shlex.split(command))


def test_a_forgotten_folder_comes_back_by_its_own_path_and_not_by_its_parent(archive):
    forget_pictures(archive.workspace, archive.bad[0])
    forget_pictures(archive.workspace, archive.folder / "bad")
    assert archive.bring(archive.folder) == [0, 10]
    assert (archive.report.skipped, archive.report.forgotten) == (2, [*map(str, archive.bad)])
    assert archive.bring(archive.folder / "bad") == [0, 10, 30]
    assert archive.bring(archive.bad[0]) == [0, 10, 20, 30]


def test_a_forgotten_period_stays_out_of_its_folder(archive):
    forget_pictures(archive.workspace, archive.folder, start=iso(START + 1800))
    assert archive.bring(archive.folder) == [0, 10, 20]


def test_a_forgotten_picture_stays_out_of_an_archive_that_has_moved(archive, tmp_path):
    forget_pictures(archive.workspace, archive.folder / "bad")
    moved = shutil.move(archive.folder, tmp_path / "moved")
    assert archive.bring(moved) == [0, 10]
    assert archive.bring(moved / "bad") == [0, 10, 20, 30]


def test_a_forgotten_series_is_not_listed_again_for_a_copy_that_stays_out(archive, tmp_path):
    forget_pictures(archive.workspace, series="EAST/RAW")
    archive.bring(shutil.copytree(archive.folder, tmp_path / "copy"))
    assert stored_frames(archive.workspace) == {}


@pytest.mark.parametrize("adviser", ["forget", "import"])
def test_the_advised_undo_works_from_another_folder(archive, adviser):
    where = ["-w", str(archive.workspace.root)]
    said = CliRunner().invoke(main, ["forget", str(archive.folder / "bad"), *where]).output
    if adviser == "import":
        said = CliRunner().invoke(main, ["import", str(archive.folder), *where]).output
    assert follow_advice(said)["frames"] == 2


def test_after_forgetting_a_series_the_advice_leads_to_a_corrected_import(archive, tmp_path):
    forget_pictures(archive.workspace, series="EAST/RAW")
    profile = write_profile(tmp_path / "boxed.toml", hide="{ rows = [0, 23], cols = [0, 23] }")
    options = "--site", "WEST", "--product", "RAW", "--profile", profile
    words = [*map(str, ("import", archive.folder, *options, "-w", archive.workspace.root))]
    said = CliRunner().invoke(main, words).output
    assert "run this import again" in said
    follow_advice(said)
    run(main, *words)
    fresh = Workspace(tmp_path / "fresh", create=True)
    bring_in(fresh, archive.folder, "WEST/RAW", profile)
    assert stored_frames(archive.workspace) == stored_frames(fresh)


def test_an_empty_name_forgets_nothing(archive, monkeypatch):
    monkeypatch.chdir(archive.folder)
    for words in ([""], ["good", ""], ["good", "--series", ""]):
        assert "empty" in run(main, "forget", *words, "-w", archive.workspace.root, fails=True)
    with pytest.raises(UserError, match="empty"):
        forget_pictures(archive.workspace, "")
    assert archive.minutes() == [0, 10, 20, 30]


def test_no_fetch_brings_a_forgotten_frame_back(tmp_path):
    def clock():
        return START + 60 * 40

    with RadarServer(served(MINUTES)) as server:
        download = "download", "--site", "CASFT", "--product", "DPQPE_RAIN", *period(0, 30)
        curate(server, tmp_path, *download)
        for minute in (12, 30):
            run(main, "forget", "--series", "CASFT", *period(minute, minute), "-w", tmp_path)
        assert not any("repair" in one for one in workspace_status(Workspace(tmp_path)).next_steps)
        assert curate(server, tmp_path, *download)["downloaded"] == 0
        assert curate(server, tmp_path, "repair", "--ask-again")["repaired"] == 0
        repaired = curate(server, tmp_path, "repair")
    with RadarServer(served(MINUTES), clock=clock) as server:
        (update,) = watch(Workspace(tmp_path), once=True, access=quick(server), clock=clock)
    assert (update.downloaded, update.latest, repaired["missing"]) == (0, iso(START + 24 * 60), 0)
    assert stored(tmp_path) == digests([0, 6, 18, 24])
    follow_advice(" ".join(repaired["notes"]))
    assert stored(tmp_path) == digests(MINUTES)


def test_asking_again_replaces_a_wrong_picture_but_not_the_one_forgotten(tmp_path):
    (right,), (wrong,) = served([12]), served([18])
    (tmp_path / "own").mkdir()
    for name, data in (served(MINUTES) | {wrong: picture(999)}).items():
        (tmp_path / "own" / name).write_bytes(data)
    run(main, "import", tmp_path / "own", "-w", tmp_path)
    run(main, "forget", tmp_path / "own" / right, tmp_path / "own" / wrong, "-w", tmp_path)
    with RadarServer(served(MINUTES)) as server:
        assert curate(server, tmp_path, "repair")["repaired"] == 0
        assert curate(server, tmp_path, "repair", "--ask-again")["repaired"] == 1
    assert stored(tmp_path) == digests([0, 6, 18, 24, 30])
