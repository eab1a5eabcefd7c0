"""A cleaned frame as /clean needs it, so that the page can draw and select without asking again.

static/clean/frames.js reads it.
"""

import json
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from curate.labels.review import region_disputes
from db.radar.echoes import echoes_and_solid
from db.radar.levels import Levels, lit
from db.radar.series import Series
from db.store.cleaning import Cleaning
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.labels import StoredLabel, same_name, standing_regions
from db.store.masks import Mask, quick_mask
from db.store.pages import ChangeWatcher
from db.support.arrays import Bools
from db.workspace import Workspace

# The bits of a pixel's state. The two bits of MINE hold this person's answer, as a value of SAID.
# OTHERS has a bit for each answer that anyone else has given.
SAID, MINE = {"y": 1, "n": 2, "unsure": 3}, 3
OTHERS = {"y": 4, "n": 8, "unsure": 16}
REMOVED, LABELLED, NOT_JUDGED = 32, 64, 128
# The bits of a pixel's traits, which decide what a carried selection may take in.
SOLID, DISPUTED = 1, 2

States = NDArray[np.uint8]


@dataclass(frozen=True)
class ShownFrame:
    """A frame's levels with the series' mask applied, as the page shows them."""

    levels: Levels

    @cached_property
    def lit(self) -> Bools:
        return lit(self.levels)

    @property
    def stamp(self) -> int:
        """A checksum, by which an answer is refused if the picture has changed meanwhile."""
        return zlib.crc32(np.ascontiguousarray(self.levels).data)

    def to_runs(self, mask: Bools) -> list[int]:
        """Lengths of the runs of lit pixels, row by row, that are in turn out of and in `mask`."""
        edges = np.flatnonzero(np.diff(mask[self.lit], prepend=False))
        return np.diff(edges, prepend=0, append=np.count_nonzero(self.lit)).tolist()

    def from_runs(self, runs: Sequence[int]) -> Bools:
        mask = np.zeros_like(self.lit)
        mask[self.lit] = np.repeat(np.arange(len(runs)) % 2, runs)
        return mask


@dataclass(frozen=True)
class FrameReader:
    """Reads frames for the page, with the series' mask as of one `version` of the database."""

    workspace: Workspace
    series: Series
    mask: Mask
    version: int

    def shown(self, connection: Connection, frame_id: int) -> ShownFrame:
        (levels,) = read_grids(connection, [frame_id], self.mask.hidden.shape)
        return ShownFrame(self.mask.apply(levels))

    def pack(
        self, connection: Connection, frame_id: int, time: int, annotator: str, *, review: bool
    ) -> bytes:
        """The bytes of five arrays over the map, and then some facts about the frame as JSON.

        The arrays hold echo numbers, levels, states, the model's percent phantom, and traits.
        In `review`, the traits also mark the disputed pixels that wait for this annotator.
        """
        series, frames = self.series, good_frames(connection, self.series, start=time, end=time)
        cleaning = Cleaning(self.workspace, connection, series, frames)
        cleaned = cleaning.frame(0)
        shown = ShownFrame(self.mask.apply(cleaned.raw))
        said = latest_answers(standing_regions(connection, [frame_id]), shown.lit)
        state = answer_states(said, annotator, shown.lit)
        flags = cleaned.removed, cleaned.answered != 0, cleaned.not_judged
        for bit, flag in zip((REMOVED, LABELLED, NOT_JUDGED), flags, strict=True):
            state |= (flag & shown.lit) * np.uint8(bit)
        numbers, solid = echoes_and_solid(shown.levels, weak_level=cleaning.weak_level)
        traits = solid * np.uint8(SOLID)
        for _, disputed in region_disputes(connection, annotator, [frame_id]) if review else ():
            traits[disputed] |= DISPUTED
        planes = (
            numbers.astype("<u2"),
            shown.levels * ~series.picture.unobserved(),  # The base map already shades those.
            state,
            cleaned.percent,
            traits,
        )
        facts = {
            "time": time,
            "stamp": shown.stamp,
            "litCount": int(np.count_nonzero(shown.lit)),
            "note": _note(series, cleaned.objection),
            "others": [
                {"annotator": name, "answer": answer, "pixels": pixels}
                for name, theirs in said.items()
                if not same_name(name, annotator)
                for answer, code in SAID.items()
                if (pixels := int(np.count_nonzero(theirs == code)))
            ],
        }
        area = series.picture.area.slices
        return b"".join([*(plane[area].tobytes() for plane in planes), json.dumps(facts).encode()])


class FrameReaders:
    """Keeps each series' reader, since learning a mask is too slow for every frame."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._watcher = ChangeWatcher(workspace)
        self._kept: dict[str, FrameReader] = {}
        self._lock = threading.Lock()
        self.close = self._watcher.close

    def of(self, series: Series) -> FrameReader:
        """The one that is kept, even if the database has changed since."""
        kept = self._kept.get(series.name)
        return kept if kept and vars(kept.series) == vars(series) else self.renewed(series)

    def renewed(self, series: Series) -> FrameReader:
        """As `of`, but made again if the database has changed, since the mask may have too."""
        workspace = self._workspace
        with self._lock:
            version, kept = self._watcher.version(), self._kept.get(series.name)
            if not kept or kept.version != version:
                mask = quick_mask(workspace, series)
                kept = self._kept[series.name] = FrameReader(workspace, series, mask, version)
        return kept


def latest_answers(regions: Iterable[StoredLabel], lit: Bools) -> dict[str, States]:
    """By person, their latest answer for each lit pixel as a value of SAID, or else 0."""
    said: dict[str, States] = defaultdict(lambda: np.zeros(lit.shape, np.uint8))
    for region in regions:
        if not region.derived:
            said[region.annotator][region.mask & lit] = SAID.get(region.answer, 0)
    return said


def answer_states(said: dict[str, States], annotator: str, lit: Bools) -> States:
    """Each pixel's state with only its MINE and OTHERS bits set, as `annotator` sees them."""
    state = np.zeros(lit.shape, np.uint8)
    as_others = np.array([0, *OTHERS.values()], np.uint8)
    for name, theirs in said.items():
        state |= theirs if same_name(name, annotator) else as_others[theirs]
    return state


def _note(series: Series, objection: str | None) -> str | None:
    if series.filtered:
        return "The agency has filtered this product, so only answers remove echo."
    return objection and f"Not judged: {objection}"
