"""What it takes to undo a change, regions, and versions of nowcasters."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_label_batches()
    _order_labels_by_time()
    _add_regions()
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
    op.add_column(
        "candidates", sa.Column("for_label", sa.Boolean, nullable=False, server_default="0")
    )


def _order_labels_by_time() -> None:
    """The answer that stands was the last stored, and becomes the last given.

    So that it stays the same one, a label stored out of order takes the time of the one before it.
    """
    op.execute("DROP TRIGGER labels_no_update")
    op.execute(
        """UPDATE labels SET given_at = ordered.given_at FROM (
            SELECT id, max(given_at) OVER (
                PARTITION BY candidate_id, derived, CASE WHEN derived THEN '' ELSE annotator END
                ORDER BY id
            ) AS given_at FROM labels
        ) AS ordered WHERE ordered.id = labels.id AND ordered.given_at > labels.given_at"""
    )
    _forbid("update", "labels")


def _add_regions() -> None:
    op.create_table(
        "regions",
        _id(),
        sa.Column("frame_id", sa.Integer, sa.ForeignKey("frames.id"), nullable=False),
        sa.Column("batch_id", sa.Integer, sa.ForeignKey("label_batches.id"), nullable=False),
        *_required(answer=sa.Text, annotator=sa.Text, derived=sa.Boolean, source=sa.Text),
        *_required(given_at=sa.Float, in_run=sa.Boolean, sampled=sa.Boolean),
        *_required(mask=sa.LargeBinary, echo=sa.Integer),
        sa.CheckConstraint("answer IN ('y', 'n', 'unsure')", name="known_region_answer"),
    )
    op.create_index("regions_by_frame", "regions", ["frame_id"])
    op.create_index("regions_by_batch", "regions", ["batch_id"])
    _forbid("update", "regions")
    _forbid("delete", "regions")


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _forbid(change: str, table: str) -> None:
    op.execute(
        f"CREATE TRIGGER {table}_no_{change} BEFORE {change.upper()} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} are append-only'); END"
    )
