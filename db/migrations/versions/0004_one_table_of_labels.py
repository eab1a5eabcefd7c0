"""Points and regions become rows of one table, which names frames and no longer candidates."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_KEPT = "batch_id, answer, annotator, derived, source, given_at, in_run, sampled, file_id"


def upgrade() -> None:
    op.create_table(
        "new_labels",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("batch_id", sa.Integer, sa.ForeignKey("label_batches.id")),
        sa.Column("frame_id", sa.Integer, sa.ForeignKey("frames.id", ondelete="SET NULL")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("row", "col", "size")),
        sa.Column("mask", sa.LargeBinary),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("answer", "annotator", "source")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("derived", "in_run", "sampled")),
        sa.Column("given_at", sa.Float, nullable=False),
        sa.Column("key", sa.Text, unique=True),
        sa.Column("file_id", sa.Integer, sa.ForeignKey("files.id")),
        sa.Column("twin_file_id", sa.Integer, sa.ForeignKey("files.id")),
        sa.Column("echo", sa.LargeBinary, nullable=False),
        sa.Column("changed", sa.Boolean, nullable=False),
        sa.CheckConstraint("answer IN ('y', 'n', 'unsure', 'withdrawn')", name="known_answer"),
    )
    op.execute(
        f"""INSERT INTO new_labels
        (id, frame_id, row, col, size, key, twin_file_id, echo, changed, {_KEPT})
        SELECT labels.id, frame_id, row, col, size, key, twin_file_id, labels.pixels,
            labels.pixels != candidates.pixels, {_KEPT}
        FROM labels JOIN candidates ON candidates.id = candidate_id ORDER BY labels.id"""
    )
    database = op.get_bind().connection.driver_connection
    assert database is not None
    database.create_function("seven_bytes", 1, lambda number: number.to_bytes(7))
    op.execute(
        f"""INSERT INTO new_labels (frame_id, row, col, size, mask, echo, changed, {_KEPT})
        SELECT frame_id, 0, 0, 0, mask, seven_bytes(echo), seven_bytes(echo) IS NOT (
            SELECT substr(grid_sha256, 1, 7) FROM frames WHERE frames.id = frame_id
        ), {_KEPT} FROM regions ORDER BY id"""
    )
    op.create_table(
        "model_labels",
        sa.Column("model_id", sa.Integer, sa.ForeignKey("models.id", ondelete="CASCADE")),
        sa.Column("label_id", sa.Integer, sa.ForeignKey("labels.id")),
        sa.PrimaryKeyConstraint("model_id", "label_id"),
    )
    op.execute(
        """INSERT INTO model_labels
        SELECT model_id, labels.id FROM model_candidates JOIN labels USING (candidate_id)"""
    )
    for table in ("labels", "regions", "model_candidates"):
        op.drop_table(table)
    op.rename_table("new_labels", "labels")
    op.execute(
        """INSERT INTO state (key, value)
        SELECT 'labels.last_upgraded', id FROM labels ORDER BY id DESC LIMIT 1"""
    )
    op.create_index("labels_by_place", "labels", ["frame_id", "row", "col", "size"])
    op.create_index("labels_by_batch", "labels", ["batch_id"])
    op.create_index("regions", "labels", ["frame_id"], sqlite_where=sa.text("mask IS NOT NULL"))
    fixed = (
        "annotator, answer, batch_id, col, derived, echo, given_at, id, in_run, key, mask, row, "
        "sampled, size, source"
    )
    for name, change in (("update", f"UPDATE OF {fixed}"), ("delete", "DELETE")):
        op.execute(
            f"CREATE TRIGGER labels_no_{name} BEFORE {change} ON labels "
            "BEGIN SELECT RAISE(ABORT, 'labels are append-only'); END"
        )

    # These candidates were kept only to hold labels whose echo or frame had gone.
    op.execute("DELETE FROM candidates WHERE level = 0 OR frame_id IS NULL")
    op.execute("DELETE FROM verdicts WHERE candidate_id NOT IN (SELECT id FROM candidates)")
