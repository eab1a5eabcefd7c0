import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import insert, select, update
from sqlalchemy.exc import IntegrityError

from curate.cli import main
from db import migrations as module
from db import schema
from db.migrations import REVISIONS
from db.support.errors import UserError
from db.workspace import Workspace
from tests.pictures import run


def test_the_migrations_give_the_schema(tmp_path):
    config = Config()
    config.set_main_option("script_location", "db:migrations")
    scripts = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS
    with Workspace(tmp_path, create=True).read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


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
    monkeypatch.setattr(module, "REVISIONS", (*REVISIONS, "next"))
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
