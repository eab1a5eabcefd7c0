"""Starting `curate.db`, and bringing an older one up to date with Alembic."""

from pathlib import Path

from sqlalchemy import Connection

from db import schema
from db.support.errors import UserError

# Oldest first. Listed here so that opening a workspace need not load Alembic.
REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006", "0007", "0008")


def revision_of(connection: Connection, path: Path) -> str | None:
    """None for a database with no tables. One that this release cannot open is refused."""
    tables = set(connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    if not tables:
        return None
    if "alembic_version" not in tables:
        raise UserError(f"{path} belongs to another program. Choose another folder.")
    revision = connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
    if revision not in REVISIONS:
        raise UserError(
            f"{path.parent} was written by a newer release of radar-curate and is left as it is. "
            "Upgrade radar-curate to open it."
        )
    return str(revision)


def start(connection: Connection, *, wait_seconds: float) -> None:
    """Give an empty database today's tables, unless another command has just done so."""
    from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

    # SQLite does not wait for the lock that a change of journal mode takes.
    for attempt in Retrying(
        retry=retry_if_exception_message(match=".*database is locked"),
        wait=wait_random(0, 0.05),
        stop=stop_after_delay(wait_seconds),
        reraise=True,
    ):
        with attempt:
            connection.exec_driver_sql("PRAGMA page_size = 8192")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    if not connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
        schema.metadata.create_all(connection, checkfirst=False)
        for statement in (
            *schema.triggers(),
            "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)",
            f"INSERT INTO alembic_version VALUES ('{REVISIONS[-1]}')",
        ):
            connection.exec_driver_sql(statement)
    connection.commit()


def is_unused(connection: Connection) -> bool:
    """Whether no file, outage or nowcaster has been recorded since the start."""
    tables = schema.files, schema.outages, schema.nowcasters
    return not any(connection.execute(table.select().limit(1)).first() for table in tables)


def upgrade(connection: Connection, revision: str = "head", *, root: Path | None = None) -> None:
    """Run the migrations that the database lacks, in one transaction.

    `root` is the workspace's folder, for the migrations that record files in it.
    """
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "db:migrations")
    config.attributes.update(connection=connection, root=root)
    # SQLite changes a column by rebuilding its table, which would delete the rows that link to it.
    connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    command.upgrade(config, revision)
    connection.commit()
