"""Tables for the readings of rain gauges."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _link(name: str, table: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "gauge_imports",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(sa.Text, "file"),
        *_required(sa.LargeBinary, "sha256"),
        *_required(sa.Float, "created_at"),
        *_required(sa.Boolean, "undone"),
        *_required(sa.JSON, "details"),
    )
    op.create_table(
        "gauge_stations",
        sa.Column("id", sa.Integer, primary_key=True),
        _link("import_id", "gauge_imports"),
        *_required(sa.Text, "name", "key"),
        *_required(sa.Float, "lat", "lon", "total_mm"),
        *_required(sa.Integer, "start", "end"),
    )
    op.create_table(
        "gauge_readings",
        _link("station_id", "gauge_stations"),
        *_required(sa.Integer, "start", "end"),
        *_required(sa.Float, "rain_mm"),
        sa.PrimaryKeyConstraint("station_id", "end"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "gauge_replacements",
        _link("import_id", "gauge_imports"),
        _link("station_id", "gauge_stations"),
        *_required(sa.Integer, "start", "end"),
    )
    op.create_index("gauge_stations_by_import", "gauge_stations", ["import_id"])
    op.create_index("gauge_stations_by_key", "gauge_stations", ["key"])
    op.create_index("gauge_replacements_by_station", "gauge_replacements", ["station_id"])
