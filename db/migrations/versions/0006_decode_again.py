"""Mark the files that are now decoded otherwise, so that the next import reads them again.

With a background of "other", blended colours in rain used to be dry, and are now hidden. A picture
used to be refused if over half of it had a `no_data` colour. No table changes.
"""

import json

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    for series_id, profile in connection.exec_driver_sql("SELECT id, profile FROM series").all():
        picture = json.loads(profile)["picture"]
        mark = "UPDATE files SET stale = 1 WHERE series_id = ?"
        if "other" in picture["background"]:
            connection.exec_driver_sql(mark, (series_id,))
        elif picture.get("no_data"):
            connection.exec_driver_sql(f"{mark} AND health = 'unknown legend'", (series_id,))
