"""Opening a workspace folder, and its transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, event

from db.migrations import REVISIONS
from db.settings import Settings
from db.support.errors import UserError
from db.support.files import always, whole
from db.support.toml import read_toml

DATABASE = "curate.db"
SETTINGS = "curate.toml"
WAIT_FOR_WRITER_SECONDS = 120


class Workspace:
    """A folder with `curate.toml`, `curate.db`, downloaded frames and models.

    `folder` defaults to CURATE_WORKSPACE, else the current folder. An older database is backed up
    and migrated; one from a newer release is refused. Threads may share one `Workspace`.
    """

    def __init__(self, folder: str | Path | None = None, *, create: bool = False) -> None:
        self.root = locate(folder)
        self.database = self.root / DATABASE
        if not (create or self.database.exists() or (self.root / SETTINGS).exists()):
            raise UserError(
                f"{self.root} is not a workspace. Name one with -w DIR, "
                "or start one with `curate init`, `curate import` or `curate download`."
            )
        self.root.mkdir(parents=True, exist_ok=True)
        self._engine = create_engine(
            URL.create("sqlite", database=str(self.database)),
            poolclass=NullPool,
            connect_args={"timeout": WAIT_FOR_WRITER_SECONDS, "isolation_level": None},
        )
        event.listen(self._engine, "connect", _configure)
        self._migrate()
        if create and not (self.root / SETTINGS).exists():
            self.save_settings(Settings())
        exists = (self.root / SETTINGS).exists()
        self.settings = read_toml(self.root / SETTINGS, Settings) if exists else Settings()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot. It never waits for a writer, nor holds one up."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that waits its turn and commits at the end. Keep slow work outside it."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Speeds up a run of transactions: SQLite rebuilds its log when the last user leaves."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA schema_version").all()
            yield

    def save_settings(self, settings: Settings) -> None:
        with whole(self.root / SETTINGS, supersedes=always) as draft:
            draft.write_text(settings.to_toml(), "utf-8")
        self.settings = settings

    def stored_path(self, path: str | Path) -> str:
        """How an absolute path is recorded: relative if inside, so that the folder can move."""
        return os.fspath(path).removeprefix(f"{self.root}{os.sep}")

    def full_path(self, stored: str) -> Path:
        return self.root / stored

    def copy_database(self, path: Path) -> None:
        """A consistent copy, taken while others work."""
        with self.read() as connection, whole(path) as draft:
            source = connection.connection.driver_connection
            assert source is not None
            with closing(sqlite3.connect(draft)) as copy:
                source.backup(copy)

    def _revision(self) -> str | None:
        with self.read() as connection:
            tables = set(connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
            if "alembic_version" in tables:
                return connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
        if tables:
            raise UserError(f"{self.database} belongs to another program. Choose another folder.")
        return None

    def _migrate(self) -> None:
        revision = self._revision()
        if revision == REVISIONS[-1]:
            return
        if revision is None:
            self._start_database()
        elif revision in REVISIONS:
            self.copy_database(self.root / "backups" / f"curate-{revision}.db")
        else:
            raise UserError(
                f"{self.root} was written by a newer release of radar-curate and is left as it is. "
                "Upgrade radar-curate to open it."
            )

        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "db:migrations")
        with self.write() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _start_database(self) -> None:
        from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

        # SQLite does not wait for the lock that a change of journal mode takes.
        for attempt in Retrying(
            retry=retry_if_exception_message(match=".*database is locked"),
            wait=wait_random(0, 0.05),
            stop=stop_after_delay(WAIT_FOR_WRITER_SECONDS),
            reraise=True,
        ):
            with attempt, self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA page_size = 8192")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def locate(folder: str | Path | None) -> Path:
    """The folder that a command means, whether or not it is a workspace yet."""
    return Path(folder or os.environ.get("CURATE_WORKSPACE") or ".").expanduser().resolve()


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
