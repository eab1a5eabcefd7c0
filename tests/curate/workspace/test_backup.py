import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from curate.cli import main
from curate.workspace.backup import back_up, restore_backup
from curate.workspace.status import workspace_status
from db.workspace import Workspace
from tests.curate.web.workspaces import label_candidates
from tests.pictures import grid, run, workspace_with


@pytest.fixture
def workspace(tmp_path):
    frames = {0: grid((204, 264, 2, 1)), 10: grid((204, 264, 3, 1))}
    workspace = workspace_with(tmp_path / "w", frames)
    with workspace.write() as connection:
        label_candidates(connection, "ann", {1: "y"}, "page")
    return workspace


def holdings(folder):
    status = workspace_status(Workspace(folder))
    return status.frames, status.labelled


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_backup_holds_what_was_committed_and_waits_for_no_writer(workspace, tmp_path):
    with workspace.write() as connection:
        label_candidates(connection, "ann", {2: "n"}, "page")
        run(main, "backup", tmp_path / "copy", "-w", workspace.root)
    assert "exists already" in run(
        main, "backup", tmp_path / "copy", "-w", workspace.root, fails=True
    )
    shutil.rmtree(workspace.root)
    status = run(main, "status", "-w", tmp_path / "copy")
    assert (status["frames"], status["labelled"]) == (2, 1)


def test_a_labels_only_backup_imports_into_a_new_workspace(workspace, tmp_path):
    backup = run(main, "backup", "--labels-only", "-w", workspace.root)["backup"]
    assert (
        run(main, "labels", "import", f"{backup}/labels.csv", "-w", tmp_path / "n")["imported"] == 1
    )


def test_a_restore_keeps_what_was_there_and_can_be_taken_back(workspace, tmp_path):
    backup = back_up(workspace, tmp_path / "copy")
    untouched, model = contents(backup), workspace.root / "models/nowcast/later.keras"
    workspace_with(workspace.root, {20: grid()})
    (workspace.root / "curate.toml").write_text("connections = 2")
    model.parent.mkdir(parents=True)
    model.write_bytes(b"a later model")

    with workspace.kept_open():
        kept = run(main, "restore", backup, "-w", workspace.root)["kept"]
        assert workspace_status(workspace).frames == 2
    assert (model.exists(), Workspace(workspace.root).settings.connections) == (False, 4)
    assert contents(backup) == untouched

    restore_backup(kept, workspace)
    assert (holdings(workspace.root), workspace.settings.connections) == ((3, 1), 2)
    assert model.read_bytes() == b"a later model"


def test_a_restore_leaves_the_models_of_the_user_where_they_are(workspace, tmp_path):
    backup, project = back_up(workspace, tmp_path / "copy"), tmp_path / "project"
    for folder in (project, workspace.root):
        (folder / "models").mkdir(parents=True)
        (folder / "models/mine.keras").write_bytes(b"mine")
    assert "is not a workspace" in run(main, "restore", backup, "-w", project, fails=True)
    assert contents(project) == {project / "models/mine.keras": b"mine"}
    restore_backup(backup, workspace)
    assert (workspace.root / "models/mine.keras").read_bytes() == b"mine"


KILLED_IMPORT = """
import os, sys
from pathlib import Path
from db.workspace import Workspace
from tests.pictures import grid, workspace_with
with Workspace(sys.argv[1]).kept_open():
    workspace_with(Path(sys.argv[1]), dict.fromkeys(range(20, 400, 10), grid()))
    os._exit(1)
"""


@pytest.fixture
def killed(workspace, tmp_path):
    """The backup from before an import that was killed with its work still in the log."""
    backup = back_up(workspace, tmp_path / "copy")
    subprocess.run([sys.executable, "-c", KILLED_IMPORT, workspace.root], check=False)
    assert (workspace.root / "curate.db-wal").stat().st_size
    return backup


def test_a_restore_is_safe_from_the_log_of_a_killed_import(workspace, killed, tmp_path):
    damages = {"none": None, "emptied": b"", "overwritten": b"no database" * 999, "deleted": ...}
    for name, damage in damages.items():
        folder = shutil.copytree(workspace.root, tmp_path / name)
        if damage is ...:
            (folder / "curate.db").unlink()
        elif damage is not None:
            (folder / "curate.db").write_bytes(damage)
        done = restore_backup(killed, folder)
        assert (holdings(folder), run(main, "check", "-w", folder)["ok"]) == ((2, 1), True)
        if damage is None:
            assert holdings(done.kept) == (40, 1)
        else:
            assert (done.kept / "curate.db-wal").stat().st_size


def test_a_read_only_workspace_is_read_with_the_log_that_it_has(workspace, killed):
    for _ in ("with the log's index", "without it"):
        before = workspace.database.read_bytes()
        assert workspace_status(Workspace(workspace.root, read_only=True)).frames == 40
        assert workspace.database.read_bytes() == before
        (workspace.root / "curate.db-shm").unlink(missing_ok=True)


def test_a_backup_or_its_database_alone_can_start_a_new_folder(workspace, tmp_path):
    backup = back_up(workspace)
    for name, source in (("a", backup), ("b", backup / "curate.db")):
        assert restore_backup(source, tmp_path / name).kept is None
        assert holdings(tmp_path / name) == (2, 1)


def test_what_is_no_sound_backup_is_refused_and_changes_nothing(workspace, tmp_path):
    labels = back_up(workspace, tmp_path / "labels", labels_only=True)
    cut, empty = back_up(workspace, tmp_path / "cut"), back_up(workspace, tmp_path / "empty")
    (cut / "curate.db").write_bytes((cut / "curate.db").read_bytes()[:100_000])
    (empty / "curate.db").write_bytes(b"")
    before = contents(workspace.root)
    for source, cause in [
        (labels, "curate labels import"),
        (cut, "is damaged"),
        (empty, "is damaged"),
        (labels / "labels.csv", "is damaged"),
        (workspace.root / "pictures", "no backup"),
        (workspace.root, "itself"),
    ]:
        assert cause in run(main, "restore", source, "-w", workspace.root, fails=True)
    assert contents(workspace.root) == before


def test_a_restore_gives_way_to_an_answer_that_arrives_meanwhile(workspace, monkeypatch):
    def back_up_while_someone_answers(*arguments):
        back_up(*arguments)
        with workspace.write() as connection:
            label_candidates(connection, "ann", {2: "n"}, "page")

    backup = back_up(workspace)
    monkeypatch.setattr("curate.workspace.backup.back_up", back_up_while_someone_answers)
    assert "Another command" in run(main, "restore", backup, "-w", workspace.root, fails=True)
    assert holdings(workspace.root) == (2, 2)
