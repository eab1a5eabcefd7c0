"""The models that a workspace keeps: phantom models and nowcasters alike."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Row, Table, insert, select, update

from db import schema
from db.radar.cleaner import BUILT_IN_FILE
from db.support.files import sha256_of, whole
from db.support.models.files import SUFFIX
from db.support.models.versions import Version
from db.support.times import to_datetime
from db.workspace import Workspace

BUILT_IN_ID = 0


@dataclass(frozen=True)
class ModelStore:
    """One kind of model in a workspace. No file or row is ever removed."""

    workspace: Workspace
    table: Table
    folder: Path
    prefix: str

    @classmethod
    def phantom(cls, workspace: Workspace) -> Self:
        return cls(workspace, schema.models, workspace.root / "models", "phantom")

    @classmethod
    def nowcast(cls, workspace: Workspace) -> Self:
        return cls(workspace, schema.nowcasters, workspace.root / "models" / "nowcast", "nowcast")

    def versions(self) -> list[Version]:
        """Every version, oldest first."""
        with self.workspace.read() as connection:
            return self._versions(connection)

    def version_of(self, file: Path) -> Version | None:
        """The version that has this file's content."""
        sha256 = sha256_of(file).hex()
        return next((known for known in self.versions() if known.sha256 == sha256), None)

    def add(self, file: Path, *, arch: str, details: dict[str, Any], **columns: float) -> Version:
        """Keep a copy of a model file, unless it lies in the folder already. It is not yet current.

        A file that is known keeps its number, and takes the place of a lost or damaged copy.
        """
        sha256, known = sha256_of(file), self.version_of(file)
        path = known.path if known else file.resolve()
        if not known and path.parent != self.folder:
            path = self.folder / f"{self.prefix}-{sha256.hex()[:12]}{SUFFIX}"
        if not (path.is_file() and sha256_of(path) == sha256):
            with whole(path) as draft:
                shutil.copyfile(file, draft)
        values = {"path": self.workspace.stored_path(path), "arch": arch, "details": details}
        with self.workspace.write() as connection:
            if not connection.execute(select(self.table).filter_by(sha256=sha256)).first():
                row = insert(self.table).values(**values, **columns)
                connection.execute(row.values(sha256=sha256, current=False, created_at=time.time()))
            return next(one for one in self._versions(connection) if one.sha256 == sha256.hex())

    def make_current(self, model_id: int) -> None:
        with self.workspace.write() as connection:
            versions = self._versions(connection)
            latest = max(version.turn for version in versions)
            for version in sorted(versions, key=lambda one: one.id == model_id):
                chosen = version.id == model_id
                turn = latest + 1 if chosen and not version.current else version.turn
                change = update(self.table).filter_by(id=version.id)
                details = version.details | {"turn": turn}
                connection.execute(change.values(current=chosen, details=details))

    def _versions(self, connection: Connection) -> list[Version]:
        rows = connection.execute(select(self.table).order_by(self.table.c.id)).all()
        # Revision 0001 recorded no turns, only which model the current one had replaced.
        replaced = [row.details.get("replaced") for row in rows if row.current]
        return [
            Version(
                id=row.id,
                arch=row.arch,
                path=self.workspace.full_path(row.path) if row.id else BUILT_IN_FILE,
                sha256=row.sha256.hex(),
                created_at=to_datetime(int(row.created_at)),
                current=row.current,
                turn=row.details.get("turn", 2 * row.current + (row.id in replaced)),
                details={key: value for key, value in row.details.items() if key != "turn"},
            )
            for row in rows
        ]


def current_model(connection: Connection) -> Row[Any] | None:
    """The row of the phantom model whose verdicts count."""
    return connection.execute(select(schema.models).where(schema.models.c.current)).first()


def current_model_id(connection: Connection) -> int | None:
    model = current_model(connection)
    return model.id if model else None
