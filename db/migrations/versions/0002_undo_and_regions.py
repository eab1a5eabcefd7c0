"""What it takes to undo a change, regions, and versions of nowcasters."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("DROP TRIGGER labels_no_update")
    _add_label_batches()
    _order_labels_by_time()
    _let_frames_follow_files()
    _let_labels_follow_files()
    _add_regions()
    _default_file("labels", "(SELECT frame_id FROM candidates WHERE id = new.candidate_id)")
    _default_file("regions", "new.frame_id")
    _complete_built_in_profiles()
    _forbid_changes(
        "labels",
        "annotator, answer, batch_id, derived, given_at, id, in_run, key, pixels, sampled, source",
    )
    op.create_table(
        "nowcasters",
        _id(),
        *_required(path=sa.Text, sha256=sa.LargeBinary, arch=sa.Text, current=sa.Boolean),
        *_required(created_at=sa.Float, details=sa.JSON),
        sqlite_autoincrement=True,
    )


def _add_label_batches() -> None:
    op.create_table(
        "label_batches",
        _id(),
        *_required(kind=sa.Text, created_at=sa.Float, undone=sa.Boolean, details=sa.JSON),
        sa.Column("key", sa.Text, unique=True),
        sa.Column("annotator", sa.Text),
    )
    op.create_index("label_batches_by_kind", "label_batches", ["kind"])
    op.execute("ALTER TABLE labels ADD COLUMN batch_id INTEGER REFERENCES label_batches (id)")
    op.create_index("labels_by_batch", "labels", ["batch_id"])
    _add_flags("candidates", "for_label")


def _order_labels_by_time() -> None:
    """The answer that stands was the last stored, and becomes the last given.

    So that it stays the same one, a label stored out of order takes the time of the one before it.
    """
    op.execute(
        """UPDATE labels SET given_at = ordered.given_at FROM (
            SELECT id, max(given_at) OVER (
                PARTITION BY candidate_id, derived, CASE WHEN derived THEN '' ELSE annotator END
                ORDER BY id
            ) AS given_at FROM labels
        ) AS ordered WHERE ordered.id = labels.id AND ordered.given_at > labels.given_at"""
    )


def _let_frames_follow_files() -> None:
    """Each frame's file takes over what the frame knew. Other good files are to be decoded."""
    _add_flags("series", "retired")
    _add_flags("files", "archive", "composite", "stale")
    for table, column in [
        ("series", "archive_changes INTEGER NOT NULL DEFAULT '0'"),
        ("files", "source TEXT NOT NULL DEFAULT 'import'"),
        ("files", "grid_sha256 BLOB"),
        ("files", "colours INTEGER NOT NULL DEFAULT '0'"),
        ("files", "forgotten INTEGER"),
        ("frames", "file_id INTEGER REFERENCES files (id)"),
        ("frames", "grid_sha256 BLOB"),
    ]:
        op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    op.create_index("files_by_time", "files", ["time"])
    op.create_index("stale_files", "files", ["series_id"], sqlite_where=sa.text("stale = 1"))
    op.create_table(
        "spare_grids",
        sa.Column("series_id", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
        sa.Column("time", sa.Integer, primary_key=True),
        sa.Column("sha256", sa.LargeBinary, primary_key=True),
        *_required(data=sa.LargeBinary),
    )
    database = op.get_bind().connection.driver_connection
    assert database is not None
    database.create_function("sha256", 1, lambda data: hashlib.sha256(data or b"").digest())
    op.execute(
        """INSERT OR IGNORE INTO files
        (path, size, mtime_ns, sha256, series_id, time, health, detail)
        SELECT path, 0, 0, sha256, series_id, time, 'good', '' FROM frames"""
    )
    op.execute(
        """UPDATE frames SET file_id = (SELECT id FROM files WHERE files.path = frames.path),
        grid_sha256 = sha256((SELECT data FROM grids WHERE frame_id = frames.id))"""
    )
    op.execute(
        """UPDATE files SET (sha256, source, grid_sha256, colours, archive, composite) = (
            frames.sha256, frames.source, frames.grid_sha256, frames.colours, frames.archive,
            frames.composite
        ) FROM frames WHERE frames.file_id = files.id
        AND (frames.series_id, frames.time) = (files.series_id, files.time)"""
    )
    # The first release left a frame behind when its file was imported into another series.
    op.execute(
        """UPDATE files SET stale = 1 WHERE health = 'good' AND grid_sha256 IS NULL OR id IN (
            SELECT file_id FROM frames JOIN files AS own ON own.id = file_id
            WHERE own.series_id IS NOT frames.series_id OR own.time IS NOT frames.time
        )"""
    )


def _let_labels_follow_files() -> None:
    """A label whose echo has changed was given for the picture that its frame's displaced.

    Where the frame's file belongs elsewhere, it stays too: at worst it then comes up for review.
    """
    for column in ("file_id", "twin_file_id"):
        op.execute(f"ALTER TABLE labels ADD COLUMN {column} INTEGER REFERENCES files (id)")
    op.execute(
        """UPDATE labels SET file_id = coalesce((
            SELECT min(id) FROM files WHERE health = 'good' AND id != frames.file_id
            AND (series_id, time) = (frames.series_id, frames.time)
            AND (labels.pixels != candidates.pixels OR own.stale)
        ), frames.file_id)
        FROM candidates JOIN frames ON frames.id = frame_id
        JOIN files AS own ON own.id = frames.file_id WHERE candidates.id = candidate_id"""
    )
    last_id = op.get_bind().scalar(
        sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'candidates'")
    )
    with op.batch_alter_table("candidates", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.alter_column("frame_id", nullable=True)
    op.execute(f"UPDATE sqlite_sequence SET seq = {last_id or 0} WHERE name = 'candidates'")


def _add_regions() -> None:
    op.create_table(
        "regions",
        _id(),
        sa.Column("frame_id", sa.Integer, sa.ForeignKey("frames.id", ondelete="SET NULL")),
        sa.Column("file_id", sa.Integer, sa.ForeignKey("files.id")),
        sa.Column("batch_id", sa.Integer, sa.ForeignKey("label_batches.id"), nullable=False),
        *_required(answer=sa.Text, annotator=sa.Text, derived=sa.Boolean, source=sa.Text),
        *_required(given_at=sa.Float, in_run=sa.Boolean, sampled=sa.Boolean),
        *_required(mask=sa.LargeBinary, echo=sa.Integer),
        sa.CheckConstraint("answer IN ('y', 'n', 'unsure')", name="known_region_answer"),
    )
    op.create_index("regions_by_frame", "regions", ["frame_id"])
    op.create_index("regions_by_batch", "regions", ["batch_id"])
    op.create_index("regions_by_file", "regions", ["file_id"])
    _forbid_changes(
        "regions",
        "annotator, answer, batch_id, derived, echo, given_at, id, in_run, mask, sampled, source",
    )


def _complete_built_in_profiles() -> None:
    """The stored copies gain the facts that have been added. No grid changes by them."""
    connection = op.get_bind()
    for series_id, text in connection.exec_driver_sql("SELECT id, profile FROM series").all():
        profile = json.loads(text)
        if profile["name"] == "eccc":
            profile |= {
                "agency": "ECCC",
                "country": "CA",
                "licence": "ECCC Data Servers End-use Licence v2.1",
                "licence_url": "https://eccc-msc.github.io/open-data/licence/readme_en/",
            }
            for product in ("PRECIPET_RAIN", "PRECIPET_SNOW"):
                profile["products"][product]["range_km"] = 255.5
        elif profile["name"] == "arso":
            profile |= {"agency": "ARSO", "country": "SI"}
            profile["picture"] |= {
                "projection": "+proj=lcc +lat_1=46.12 +lat_2=46.12 +lat_0=46.12 +lon_0=14.815 "
                "+R=6371000 +units=m",
                "corner": [-204250, 144250],
            }
        change = "UPDATE series SET profile = ? WHERE id = ?"
        connection.exec_driver_sql(change, (json.dumps(profile), series_id))


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _add_flags(table: str, *names: str) -> None:
    for name in names:
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default="0"))


def _default_file(table: str, frame_id: str) -> None:
    op.execute(
        f"CREATE TRIGGER {table}_file AFTER INSERT ON {table} WHEN new.file_id IS NULL BEGIN "
        f"UPDATE {table} SET file_id = (SELECT file_id FROM frames WHERE id = {frame_id}) "
        "WHERE id = new.id; END"
    )


def _forbid_changes(table: str, columns: str) -> None:
    for name, change in (("update", f"UPDATE OF {columns}"), ("delete", "DELETE")):
        op.execute(
            f"CREATE TRIGGER IF NOT EXISTS {table}_no_{name} BEFORE {change} ON {table} "
            f"BEGIN SELECT RAISE(ABORT, '{table} are append-only'); END"
        )
