"""What each `forget` took out, and the rule for when an import brings it back.

The calls of `forget` are numbered, and each forgotten file has the number of its call.
"""

import os
from collections.abc import Collection, Sequence
from typing import Self

from sqlalchemy import Connection, exists, func, select

from db import schema
from db.radar.series import Series
from db.store.files.records import IMPORTED, FileRecord
from db.store.frames import GOOD
from db.store.state import recall, remember
from db.support.parts import split_part

# The health of a record whose file has changed, and no longer holds its frame.
GONE = "gone"

_files = schema.files.c


def last_forget(connection: Connection) -> int:
    """The number of the latest `forget` that still stands; 0 if there is none."""
    return connection.scalar(select(func.max(_files.forgotten))) or 0


def record_forgotten_paths(connection: Connection, number: int, paths: Sequence[str]) -> None:
    """Keep the files and folders that a `forget` took out whole, as `stored_path` gives them."""
    remember(connection, f"forget/{number}", list(paths))


class ReturnRule:
    """Says whether an import brings a forgotten picture back.

    It does if it names the file itself, the folder that was forgotten, or a folder in between. A
    folder above does not. The rule counts how many folders lie between the named path and the
    file, so it also holds for an archive that has moved since.
    """

    def __init__(self, imported: Collection[str] = (), root: str = "") -> None:
        self._imported, self._root = set(imported), root
        self._forgotten: dict[int, set[str]] = {}

    @classmethod
    def for_import(cls, connection: Connection, root: str, imported: Collection[str]) -> Self:
        """`root` is the workspace's folder, and `imported` are the absolute paths named."""
        rule = cls(imported, root)
        for number in range(1, last_forget(connection) + 1):
            paths = recall(connection, f"forget/{number}") or []
            rule._forgotten[number] = set(map(rule._absolute, paths))
        return rule

    def brings_back(self, path: str, forgotten: FileRecord) -> bool:
        """Whether the file found at `path`, which has the picture of `forgotten`, is taken in."""
        if forgotten.health == GONE:  # Its file dropped it and has it again; no user forgot it.
            return True
        named = self._forgotten.get(forgotten.forgotten or 0, set())
        allowed = max(_depths(self._absolute(forgotten.path), named), default=0)
        return any(depth <= allowed for depth in _depths(self._absolute(path), self._imported))

    def _absolute(self, stored: str) -> str:
        return os.path.join(self._root, stored)  # noqa: PTH118 (a Path for each file is slow)


def _depths(path: str, named: Collection[str]) -> list[int]:
    """How many steps up from `path` lead to each of the `named` paths that hold it."""
    return [depth for depth, one in enumerate(path_and_parents(path)) if one in named]


def path_and_parents(path: str) -> list[str]:
    """An absolute path, then each folder above it."""
    paths = [split_part(path)[0]]
    while parent := paths[-1].rpartition(os.sep)[0]:
        paths.append(parent)
    return paths


def forgotten_times(
    connection: Connection, series: Series, *, only_fetched: bool = False
) -> set[int]:
    """The times that have no frame because their picture was forgotten.

    The series is found by name, since one whose files are all forgotten may be given with id 0.
    """
    names, frames = schema.series.c, schema.frames.c
    has_frame = exists().where(frames.series_id == _files.series_id, frames.time == _files.time)
    query = select(_files.time).join_from(schema.files, schema.series)
    query = query.where(names.site == series.site, names.product == series.product)
    # A good file has no grid while it waits to be decoded by a changed profile.
    was_a_frame = (_files.health == GOOD) | _files.grid_sha256.is_not(None)
    query = query.where(_files.forgotten.is_not(None), was_a_frame, ~has_frame)
    if only_fetched:
        query = query.where(_files.source != IMPORTED)
    return set(connection.scalars(query))
