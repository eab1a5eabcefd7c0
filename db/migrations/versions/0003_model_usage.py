"""One record of which models are in use, and a row for each nowcaster that was only a file.

Earlier releases forecast from any model file that lay in `models/nowcast`. Those that lie there
now are recorded under the numbers that `rainsectors models` showed, and forecasts stay as they are.
"""

import hashlib
import json
import zipfile
import zlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0003"
down_revision = "0002"

BUILT_IN_ID = 0
_NO_MODEL = (OSError, EOFError, zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError)


def upgrade() -> None:
    _record_usage("phantomnet", "models", _order_of_use("models"), chosen=None)

    connection, key = op.get_bind(), "WHERE key = 'chosen nowcaster'"
    stored = connection.exec_driver_sql(f"SELECT value FROM state {key}").scalar()
    connection.exec_driver_sql(f"DELETE FROM state {key}")
    chosen = None if stored is None else json.loads(str(stored))
    order = _order_of_use("nowcasters")
    if root := context.config.attributes["root"]:
        order = _record_files(root)[::-1] + order
    if chosen:
        chosen = BUILT_IN_ID if chosen == "built-in" else chosen
        order = [chosen, *(one for one in order if one != chosen)]
    _record_usage("rainsectors", "nowcasters", order, chosen=chosen)


def _order_of_use(table: str) -> list[int]:
    """The models that have been current, the latest first. Their rows lose their count of turns."""
    connection = op.get_bind()
    found = connection.exec_driver_sql(f"SELECT id, current, details FROM {table}")
    rows = [(model_id, current, json.loads(details)) for model_id, current, details in found]
    # Revision 0001 recorded no turns, only which model the current one had replaced.
    replaced = [details.get("replaced") for _, current, details in rows if current]
    turns = {
        model_id: details.get("turn", 2 * current + (model_id in replaced))
        for model_id, current, details in rows
    }
    op.execute(f"UPDATE {table} SET details = json_remove(details, '$.turn', '$.replaced')")
    return sorted((one for one in turns if turns[one]), key=lambda one: -turns[one])


def _record_files(root: Path) -> list[int]:
    """Give each nowcaster in the folder a row, if it lacks one. Returns the new numbers."""
    connection, found = op.get_bind(), []
    recorded = {*connection.exec_driver_sql("SELECT path FROM nowcasters").scalars()}
    for path in sorted(root.glob("models/nowcast/[!.]*")):
        if str(path.relative_to(root)) not in recorded:
            with suppress(*_NO_MODEL):
                found.append(_row_for(path) | {"path": str(path.relative_to(root))})
    add = sa.text(
        """INSERT INTO nowcasters (path, sha256, arch, current, created_at, details)
        SELECT :path, :sha256, :arch, 0, :created_at, :details
        WHERE :sha256 NOT IN (SELECT sha256 FROM nowcasters) RETURNING id"""
    )
    found.sort(key=lambda row: row["created_at"])
    return [model_id for row in found for model_id in connection.scalars(add, row).all()]


def _row_for(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        card = json.loads(archive.read("rainsectors/card.json"))
    details = {key: card[key] for key in ("recipe", "windows", "any_target")}
    details["series"] = ", ".join(source["series"] for source in card.get("sources", [card]))
    return {
        "sha256": hashlib.sha256(path.read_bytes()).digest(),
        "arch": card["design"]["arch"],
        "created_at": datetime.fromisoformat(card["trained"]).timestamp(),
        "details": json.dumps(details),
    }


def _record_usage(package: str, table: str, order: list[int], *, chosen: int | None) -> None:
    """`order` has the current model first. Before any other, the built-in one was current."""
    if not order:
        return
    order = list(dict.fromkeys([*order, BUILT_IN_ID]))
    history = [
        {
            "current": model_id,
            "fallbacks": [one for one in order[index + 1 :] if one != BUILT_IN_ID],
            "chosen": model_id == chosen,
        }
        for index, model_id in enumerate(order[:2])
    ]
    record = "INSERT INTO state (key, value) VALUES (?, ?)"
    op.get_bind().exec_driver_sql(record, (f"{package}/usage", json.dumps(history)))
    op.execute(f"UPDATE {table} SET current = 0")
    op.execute(f"UPDATE {table} SET current = 1 WHERE id = {int(order[0])}")
