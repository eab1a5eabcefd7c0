import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, insert, select, update
from sqlalchemy.exc import IntegrityError

from curate.cli import main
from db import migrations, schema
from db.migrations import REVISIONS
from db.support.errors import UserError
from db.workspace import Workspace, open_or_create
from tests.pictures import grid, run, workspace_with


def test_the_migrations_give_the_schema(tmp_path):
    config = Config()
    config.set_main_option("script_location", "db:migrations")
    scripts = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS
    (tmp_path / "old").mkdir()
    with create_engine(f"sqlite:///{tmp_path}/old/curate.db").connect() as connection:
        connection.connection.driver_connection.isolation_level = None
        migrations.upgrade(connection, "0001")
    found = []
    for workspace in (Workspace(tmp_path / "old"), Workspace(tmp_path, create=True)):
        with workspace.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
            triggers = "SELECT sql FROM sqlite_master WHERE type = 'trigger' ORDER BY name"
            found.append(connection.exec_driver_sql(triggers).all())
            mode = connection.exec_driver_sql("PRAGMA journal_mode").scalar()
    assert (found[0], mode) == (found[1], "wal")


def test_foreign_keys_hold(tmp_path):
    with pytest.raises(IntegrityError), Workspace(tmp_path, create=True).write() as connection:
        connection.execute(insert(schema.grids).values(frame_id=1, data=b""))


def test_writers_that_read_first_wait_for_each_other(tmp_path):
    def count_up(_):
        workspace = Workspace(tmp_path, create=True)
        for _ in range(10):
            with workspace.write() as connection:
                value = connection.scalar(select(schema.state.c.value))
                if value is None:
                    connection.execute(insert(schema.state).values(key="n", value=1))
                else:
                    connection.execute(update(schema.state).values(value=value + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count_up, range(6)))
    with Workspace(tmp_path).read() as connection:
        assert connection.scalar(select(schema.state.c.value)) == 60


def test_a_newer_workspace_is_refused_untouched(tmp_path):
    with Workspace(tmp_path, create=True).write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    (tmp_path / "curate.toml").write_text("setting_from_the_future = 1")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert "newer release" in run(main, "import", tmp_path, "-w", tmp_path, fails=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_migration_backs_up_first(tmp_path, monkeypatch):
    with Workspace(tmp_path, create=True).write() as connection:
        connection.execute(insert(schema.state).values(key="kept", value=1))
    monkeypatch.setattr(migrations, "REVISIONS", (*REVISIONS, "next"))
    Workspace(tmp_path)
    with closing(sqlite3.connect(tmp_path / f"backups/curate-{REVISIONS[-1]}.db")) as copy:
        assert copy.execute("SELECT key FROM state").fetchall() == [("kept",)]


def test_the_workspace_comes_from_the_flag_then_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CURATE_WORKSPACE", str(tmp_path / "a ?#%"))
    assert run(main, "init")["workspace"] == str(tmp_path / "a ?#%")
    assert (tmp_path / "a ?#%/curate.db").exists()
    assert run(main, "init", "-w", tmp_path / "b")["workspace"] == str(tmp_path / "b")
    assert "curate init" in run(main, "status", "-w", tmp_path / "c", fails=True)
    assert not (tmp_path / "c").exists()


def test_init_keeps_settings_edited_by_hand(tmp_path):
    assert run(main, "init", "--site", "franktown", "-w", tmp_path)["site"] == "CASFT"
    with (tmp_path / "curate.toml").open("a") as settings:
        settings.write("max_phantom_level = 2  # mine\n")
    assert "edited" in run(main, "init", "--site", "CASGO", "-w", tmp_path, fails=True)
    settings = Workspace(tmp_path).settings
    assert (settings.site, settings.max_phantom_level) == ("CASFT", 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_fantom_level = 2", "max_fantom_level"),
        ("site = CASFT", "line 1"),
        ("site = 3", "site"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, cause):
    (tmp_path / "curate.toml").write_text(text + "\n")
    with pytest.raises(UserError, match=cause):
        Workspace(tmp_path)


def test_a_file_that_is_no_database_gets_a_plain_message(tmp_path):
    (tmp_path / "curate.db").write_text("not a database at all" * 50)
    assert "damaged" in run(main, "status", "-w", tmp_path, fails=True)


@pytest.mark.parametrize("command", [["check"], ["status"], ["init"], ["import", "."]])
def test_a_database_of_no_bytes_is_not_taken_for_a_new_one(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Workspace(create=True).database.write_bytes(b"")
    assert "curate restore" in run(main, *command, fails=True)
    assert (tmp_path / "curate.db").read_bytes() == b""


def test_a_lost_database_is_not_replaced_unasked(tmp_path):
    Workspace(tmp_path, create=True).database.unlink()
    assert "curate restore" in run(main, "status", "-w", tmp_path, fails=True)
    assert not (tmp_path / "curate.db").exists()


def test_a_failed_command_leaves_no_empty_workspace(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for folder in (tmp_path, tmp_path / "new/deep"):
        run(main, "import", tmp_path, "-w", folder, fails=True)
        assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]

    def interrupted_halfway():
        with open_or_create(tmp_path):
            workspace_with(tmp_path, {0: grid()})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_halfway()
    assert run(main, "status", "-w", tmp_path)["frames"] == 1


def test_a_read_only_workspace_is_read_exported_and_backed_up(tmp_path, monkeypatch):
    folder = workspace_with(tmp_path / "w", {0: grid((204, 264, 2, 1))}, archive=True).root
    before = {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}
    # Permissions do not bind root, as whom tests may run.
    monkeypatch.setattr(
        os, "access", lambda path, mode: mode != os.W_OK or folder not in (path, Path(path).parent)
    )
    for command in (
        ["status"],
        ["check"],
        ["target", "list"],
        ["export", tmp_path / "rain.nc"],
        ["labels", "export", tmp_path / "labels.csv"],
        ["mask", "--show", "--picture", tmp_path / "mask.png"],
        ["backup", tmp_path / "copy"],
    ):
        run(main, *command, "-w", folder)
    assert "read-only" in run(main, "target", "remove", "ottawa", "-w", folder, fails=True)
    assert {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))} == before
    assert run(main, "target", "remove", "ottawa", "-w", tmp_path / "copy")["candidates"] == 1


def test_ctrl_c_while_a_connection_closes_prints_no_traceback(
    tmp_path, monkeypatch, caplog, capsys
):
    def interrupted(_):
        raise KeyboardInterrupt

    workspace = Workspace(tmp_path, create=True)
    monkeypatch.setattr(workspace._engine.dialect, "do_close", interrupted)
    with pytest.raises(KeyboardInterrupt), workspace.read():
        pass
    assert "Traceback" not in caplog.text + capsys.readouterr().err
