"""Have composites decoded again, and say in ARSO's stored profile what its pixels measure.

Earlier releases stored all of a composite's background as dry, also where no neighbouring radar
reaches. The next import, or `curate check --mend`, now hides that ground.
"""

import json

from alembic import op

revision = "0007"
down_revision = "0006"

COLUMN_MAXIMA = (
    "Each pixel is a column maximum: the largest rate at any height, not the rate at the ground."
)


def upgrade() -> None:
    connection = op.get_bind()
    connection.exec_driver_sql("UPDATE files SET stale = 1 WHERE composite")
    for series_id, text in connection.exec_driver_sql("SELECT id, profile FROM series").all():
        profile = json.loads(text)
        if profile["name"] == "arso":
            for scale in profile["scales"].values():
                scale["note"] = f"{COLUMN_MAXIMA} {scale.get('note', '')}".strip()
            change = "UPDATE series SET profile = ? WHERE id = ?"
            connection.exec_driver_sql(change, (json.dumps(profile), series_id))
