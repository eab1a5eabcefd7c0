"""Finding, without the network, the files that have gone bad and the frames that are missing."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from curate.pictures.decoding import Decoder
from curate.pictures.names import Identity, NameReader
from curate.workspace.registration import CheckedFile, check_file
from db.radar.series import Series
from db.store.files.records import IMPORTED, frame_files
from db.store.frames import GOOD, Coverage, damaged_files
from db.support.atomic_writes import sha256_of
from db.support.times import MINUTE
from db.workspace import Workspace

VANISHED, ALTERED, UNREADABLE = "vanished", "altered", "unreadable"


class Damage(NamedTuple):
    path: str
    health: str


@dataclass
class Recheck:
    """What `recheck_files` found.

    `lost` are, by time, the frames whose stored grid is good but whose file is not. `damaged` times
    have no good frame. `changed` files are good now, and have yet to be recorded.
    """

    lost: dict[int, Damage] = field(default_factory=dict)
    damaged: dict[int, Damage] = field(default_factory=dict)
    changed: list[CheckedFile] = field(default_factory=list)


def recheck_files(
    workspace: Workspace,
    series: Series,
    period: range,
    *,
    only_fetched: bool = False,
    verify: bool = False,
) -> Recheck:
    """Look again at each file whose size or date is not as recorded; with `verify`, at every one.

    A user's file may have been changed into another good picture. A fetched file whose bytes
    differ is damaged even if it decodes. Nothing is written.
    """
    if series.profile.numbers:  # Only `curate import` reads such files, and no server has them.
        return Recheck()
    found, decoder, root = Recheck(), Decoder(series.profile), os.fspath(workspace.root)

    def health_now(row: Any, *, fetched: bool, composite: bool) -> str:
        path = os.path.join(root, row.path)  # noqa: PTH118 (a Path for each of 250,000 is slow)
        try:
            if _as_recorded(path, row, verify):
                return str(row.health)
            identity = Identity(series.site, series.product, row.time, composite)
            file = check_file(path, identity, decoder)
        except OSError as error:
            return VANISHED if isinstance(error, FileNotFoundError) else UNREADABLE
        if file.health == GOOD and fetched and row.sha256 != file.sha256:
            return ALTERED
        if file.health == GOOD:
            found.changed.append(file)
        return file.health

    with workspace.read() as connection:
        for row in frame_files(connection, series, period):
            fetched = row.source != IMPORTED
            if row.time is None or (only_fetched and not fetched):
                continue
            health = health_now(row, fetched=fetched, composite=row.composite)
            if health != GOOD:
                found.lost[row.time] = Damage(str(workspace.full_path(row.path)), health)
        damaged = [row for row in damaged_files(connection, series) if row.time in period]
    names, mended = NameReader(series.profile), set()
    for one in damaged:
        identity = names.read(one.path)
        health = health_now(one, fetched=False, composite=bool(identity and identity.composite))
        found.damaged[one.time] = Damage(str(workspace.full_path(one.path)), health)
        mended.update([one.time] if health == GOOD else [])
    found.damaged = {time: one for time, one in found.damaged.items() if time not in mended}
    return found


def _as_recorded(path: str, row: Any, verify: bool) -> bool:
    status = os.stat(path)  # noqa: PTH116
    same = (status.st_size, status.st_mtime_ns) == (row.size, row.mtime_ns)
    if not (same and verify):
        return same
    return bool(sha256_of(Path(path)) == row.sha256)


def expected(held: Coverage, series: Series, times: Collection[int]) -> list[int]:
    """Of `times` at which a frame might be, those at which the series' cadence expects one.

    A series with too few frames to tell takes the profile's first cadence that the times follow.
    """
    marks = np.array(sorted(times), np.int64)
    if len(held.known) > 1:
        before = np.maximum(np.searchsorted(held.known, marks, "right") - 1, 0)
        return list(marks[(marks - held.known[before]) % held.cadence[before] == 0].tolist())
    for minutes in series.profile.cadence_minutes:
        on_step = marks[marks % (minutes * MINUTE) == 0]
        if (np.diff(on_step) == minutes * MINUTE).any():
            return list(on_step.tolist())
    return list(marks.tolist())
