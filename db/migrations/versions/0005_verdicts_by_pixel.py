"""A verdict also keeps the model's answer for each pixel of its place."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("verdicts", sa.Column("percents", sa.LargeBinary))
