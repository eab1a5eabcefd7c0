"""Cleaned frames: the one rule that says whether a pixel's echo is rain or phantom.

The first of these that applies decides: people's answers; a derived label; rain, if the product is
filtered or the echo is stronger than the model may erase; the current model.

Everything that reads a workspace's frames cleaned does so through `Cleaning`. The model is shown
frames as they are stored, so a mask does not change its answer. Apply the mask afterwards.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from db import schema
from db.radar.cleaner import (
    ARCH,
    NOT_JUDGED,
    PROBABILITIES,
    Cleaner,
    called_phantom,
    load_cleaner,
    strongest_phantom,
)
from db.radar.levels import Levels, lit
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.candidates import IS_LISTED
from db.store.columns import Ids, read_columns
from db.store.frames import Frames
from db.store.grids import pack, read_packed, unpack
from db.store.labels import frame_answers
from db.store.models import BUILT_IN_ID, ModelStore, current_model
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import UserError
from db.support.times import DAY
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

# Raise this when a model's answer for the same grid changes, so that no older one is served.
CACHE_FORMAT = 1
FRAMES_PER_JOB = 32

Result = TypeVar("Result")

# Stored grids by the index of their frame, as they are handed to a worker.
Packed = dict[int, bytes]


@dataclass(frozen=True, eq=False)
class CleanedFrame:
    """An unmasked frame, or some of its pixels. All arrays have the shape of `raw`.

    - `answers`: 1 where labels say phantom, -1 where they say rain, else 0. None with no label.
    - `called`: the pixels that the model would remove. None if it was not asked.
    - `judge` gives the model's probability of phantom, in percent.
    - `objection`: why the model does not judge this frame, though its product is unfiltered.
    """

    raw: Levels
    answers: Ints | None = None
    called: Bools | None = None
    judge: Callable[[], Levels] | None = None
    objection: str | None = None

    @cached_property
    def echo(self) -> Bools:
        return lit(self.raw)

    @cached_property
    def answered(self) -> Ints:
        """`answers` where there is echo, and 0 elsewhere."""
        if self.answers is None:
            return np.zeros(self.raw.shape, np.int8)
        return self.answers * self.echo

    @cached_property
    def removed(self) -> Bools:
        """The echo that is phantom."""
        called = np.zeros(self.raw.shape, bool) if self.called is None else self.called
        if self.answers is None:
            return called
        return (self.answered > 0) | (called & (self.answered == 0))

    @cached_property
    def levels(self) -> Levels:
        """`raw`, with phantom echo at 0."""
        if self.called is None and self.answers is None:
            return self.raw
        return self.raw & (self.removed.view(np.uint8) - np.uint8(1))

    @property
    def not_judged(self) -> Bools:
        """The echo that is kept only because neither a label nor a model says what it is."""
        if self.objection is None:
            return np.zeros(self.raw.shape, bool)
        return (self.percent == NOT_JUDGED) & self.echo & (self.answered == 0)

    @property
    def percent(self) -> Levels:
        """The model's probability of phantom: 0 where dry; NOT_JUDGED where hidden or not asked."""
        return (self.judge() if self.judge else np.uint8(NOT_JUDGED)) * (self.raw > 0)

    @property
    def probability(self) -> Floats:
        """`percent` from 0 to 1, with NaN for NOT_JUDGED. Labels do not change it."""
        return PROBABILITIES.take(self.percent)

    def counts(self, visible: Bools) -> tuple[int, int]:
        """How many of the `visible` pixels are removed, and how many are not judged."""
        removed, kept = (np.count_nonzero(one & visible) for one in (self.removed, self.not_judged))
        return int(removed), int(kept)


def clean_picture(levels: Levels, series: Series, time: int, model: Cleaner) -> CleanedFrame:
    """A picture that is in no workspace, and so has no labels and no settings."""
    if reason := model.objection(series, time):
        return CleanedFrame(levels, objection=None if series.filtered else reason)
    percent = model.percent(levels, series)
    called = model.calls(percent, levels, strongest_phantom(series, Settings()))
    return CleanedFrame(levels, called=called, judge=lambda: percent)


def current_cleaner(workspace: Workspace) -> Cleaner:
    """The current model if it judges whole frames, and otherwise the built-in one."""
    for version in ModelStore.phantom(workspace).versions():
        if version.current and version.arch == ARCH and version.id != BUILT_IN_ID:
            return _load_once(version.intact_path("phantomnet"), version.sha256)
    return load_cleaner()


@lru_cache(4)
def _load_once(path: Path, sha256: str) -> Cleaner:
    return load_cleaner(path)


class Cleaning:
    """Some `frames` of a series, cleaned as they are asked for, by the labels of this moment.

    The workspace's current model judges them, unless another `model` is given. If the current one
    is a network for candidates, each of its verdicts holds for all pixels of its place, and the
    built-in model judges the rest. With `cached`, answers for whole frames are kept on disk.

    What the model is shown is settled in three methods: `fetch` reads it, `_ask_model` hands it
    over, and `_model_input` names it for the caches. A model that also needs earlier frames
    changes those three, and no caller.
    """

    def __init__(
        self,
        workspace: Workspace,
        connection: Connection,
        series: Series,
        frames: Frames,
        *,
        model: Cleaner | None = None,
        cached: bool = True,
    ) -> None:
        self.series, self.frames, self._connection = series, frames, connection
        self.model = model or current_cleaner(workspace)
        self.strongest = strongest_phantom(series, workspace.settings)
        self.weak_level = series.max_phantom_level(workspace.settings)
        self._cache, self._cached = workspace.cache / "cleaning" / self.model.sha256[:16], cached
        picture, rates = series.picture.model_dump_json(), series.scale.rates
        self._model_key = f"{CACHE_FORMAT} {self.model.sha256} {picture} {rates}"
        self._answers = frame_answers(connection, series, frame_ids=frames.id)
        self._verdicts: dict[int, Floats] = {}
        self._objections: dict[int, str | None] = {}
        self.notes: list[str] = []  # For an output that names only `model`.
        current = None if model or series.filtered else current_model(connection)
        if current and current.arch != ARCH:
            self._verdicts = _read_verdicts(connection, current.id, frames.id)
            self._verdict_threshold: float = current.threshold
            self.notes.append(
                f"A {current.arch} network, {current.sha256.hex()[:12]}, judged the candidates "
                "that have its verdict, and the built-in model all other pixels."
            )

    def frame(self, index: int) -> CleanedFrame:
        """`frames[index]`, cleaned."""
        return self.clean(index, self.fetch([index]))

    def map(
        self,
        work: Callable[[CleanedFrame], Result],
        which: slice | Array = slice(None),
        *,
        pixels: Callable[[int], Ints] | None = None,
    ) -> Iterator[Result]:
        """`work(frame)` for each of `frames[which]`, in order, on all cores and in flat memory.

        `pixels` gives, for a frame's index, the only pixels that are wanted of it; see `clean`.
        """
        indices = np.arange(len(self.frames))[which].tolist()
        jobs = ((some, self.fetch(some)) for some in chunks(indices, FRAMES_PER_JOB))

        def do(job: tuple[Ids, Packed]) -> list[Result]:
            return [work(self.clean(at, job[1], pixels(at) if pixels else None)) for at in job[0]]

        for results in parallel_map(do, jobs):
            yield from results

    def fetch(self, indices: Ids) -> Packed:
        """What `clean` needs from the database for these frames."""
        packed = read_packed(self._connection, self.frames.id.take(indices))
        return dict(zip(np.asarray(indices).tolist(), packed, strict=True))

    def clean(self, index: int, packed: Packed, pixels: Ints | None = None) -> CleanedFrame:
        """`frames[index]`, from what `fetch` gave. Threads and worker processes may call this.

        With `pixels`, which are indices into the flattened frame, the result has just those pixels
        in that order. They get the same answers as in the whole frame, and much sooner.
        """
        grid, frame_id = unpack(packed[index], self.series.picture.shape), self.frames.id[index]

        def wanted(plane: Array) -> Array:
            return plane if pixels is None else plane.take(pixels)

        frame = CleanedFrame(wanted(grid), objection=self.objection(int(self.frames.time[index])))
        if answers := self._answers.get(frame_id):
            frame = replace(frame, answers=wanted(answers.paint(grid.shape)))
        if not (self.series.filtered or frame.objection):
            frame = self._judged(frame, index, partial(self._ask_model, grid, pixels))
        if frame_id in self._verdicts:
            frame = self._with_verdicts(frame, wanted(_paint(self._verdicts[frame_id], grid.shape)))
        return frame

    def objection(self, time: int) -> str | None:
        """Why the model does not judge an unfiltered frame of this time; None if it does."""
        if (day := time // DAY) not in self._objections:
            self._objections[day] = self.model.objection(self.series, time)
        return None if self.series.filtered else self._objections[day]

    def objections(self) -> list[str]:
        """Why frames are not judged, each reason once."""
        days = np.unique(self.frames.time // DAY).tolist()
        return list(dict.fromkeys(filter(None, (self.objection(day * DAY) for day in days))))

    def may_change(self, highest: Levels) -> Bools:
        """Given some places' `highest` raw levels, (frames, places), the frames in which cleaning
        may lower one of those or leave it in doubt.
        """
        erasable = (highest > 0) & (highest <= max(self.strongest, self.weak_level))
        labelled = np.isin(self.frames.id, list(self._answers))
        return labelled | (erasable.any(axis=1) & (not self.series.filtered))

    def keys(self) -> NDArray[np.uint8]:
        """(n, 32): like `frames.sha256`, but it changes whenever the cleaned frame may."""
        keys, rule = self.frames.sha256.copy(), f"{self._model_key} {self.strongest}".encode()
        judged = ~self.model.objections(self.series, self.frames.time).astype(bool)
        for index, frame_id in enumerate(self.frames.id.tolist()):
            more = rule if judged[index] else b""
            if answers := self._answers.get(frame_id):
                more += answers.key
            if frame_id in self._verdicts:
                more += f"{self._verdict_threshold} {self.weak_level}".encode()
                more += self._verdicts[frame_id].tobytes()
            if more:
                key = hashlib.sha256(self._model_input(index) + more).digest()
                keys[index] = np.frombuffer(key, np.uint8)
        return keys

    def drop_cached(self) -> None:
        """Delete the model's cached answers for these frames."""
        for index in range(len(self.frames)):
            for calls in (False, True):
                self._cache_file(index, calls).unlink(missing_ok=True)

    def _cache_file(self, index: int, calls: bool) -> Path:
        """That of the frame's percents or, with `calls`, of the pixels that would be removed."""
        name = self._model_key.encode() + self._model_input(index) + bytes([self.strongest] * calls)
        digest = hashlib.sha256(name).hexdigest()
        return self._cache / f"{digest[:2]}/{digest[2:32]}"

    def _model_input(self, index: int) -> bytes:
        """A hash of all that the model is shown when it judges this frame."""
        return bytes(self.frames.sha256[index])

    def _ask_model(self, grid: Levels, pixels: Ints | None) -> Levels:
        if pixels is None:
            return self.model.percent(grid, self.series)
        wanted = np.zeros(grid.shape, bool)
        wanted.put(pixels, True)
        return self.model.percent(grid, self.series, wanted).take(pixels)

    def _judged(self, frame: CleanedFrame, index: int, ask: Callable[[], Levels]) -> CleanedFrame:
        """The frame with the model's answers. It is asked only when they are needed."""
        raw = frame.raw
        if raw.ndim == 1 or not self._cached:
            judge = cache(ask)
            erasable = ((raw > 0) & (raw <= self.strongest)).any()
            called = self.model.calls(judge(), raw, self.strongest) if erasable else None
            return replace(frame, called=called, judge=judge)

        judge = cache(lambda: _cached(self._cache_file(index, False), raw.shape, ask))
        # Most callers want only these bits, which unpack several times as fast as the percents.
        bits = _cached(
            self._cache_file(index, True),
            (1, -(-raw.size // 8)),
            lambda: np.packbits(self.model.calls(judge(), raw, self.strongest)),
        )
        called = np.unpackbits(bits, count=raw.size).view(bool).reshape(raw.shape)
        return replace(frame, called=called, judge=judge)

    def _with_verdicts(self, frame: CleanedFrame, probability: Floats) -> CleanedFrame:
        """The frame with a network's verdicts in place of the built-in model's answers."""
        own = frame.echo & ~np.isnan(probability)
        called = called_phantom(probability, frame.raw, self._verdict_threshold, self.weak_level)
        return replace(
            frame,
            called=np.where(own, called, False if frame.called is None else frame.called),
            judge=lambda: np.where(own, 100 * probability, frame.percent).astype(np.uint8),
        )


def _read_verdicts(connection: Connection, model_id: int, frame_ids: Ints) -> dict[int, Floats]:
    """By frame, a row of row, col, size and probability for each of the model's verdicts."""
    table, verdicts = schema.candidates, schema.verdicts
    query = select(*table.c["frame_id", "row", "col", "size"], verdicts.c.probability)
    query = query.join_from(table, verdicts).where(verdicts.c.model_id == model_id, IS_LISTED)
    columns = [*read_columns(connection, query, among=(table.c.frame_id, frame_ids)).values()]
    rows = np.column_stack(columns)[np.lexsort(columns[::-1])]
    ids, starts = np.unique(rows[:, 0].astype(int), return_index=True)
    return dict(zip(ids.tolist(), np.split(rows[:, 1:], starts[1:]), strict=False))


def _paint(verdicts: Floats, shape: tuple[int, ...]) -> Floats:
    """Each pixel's probability, or NaN. Where places overlap, the lowest holds."""
    probability = np.full(shape, np.nan)
    for *place, verdict in verdicts.tolist():
        pixels = probability[Place(*map(int, place)).slices]
        np.fmin(pixels, verdict, out=pixels)
    return probability


def _cached(path: Path, shape: tuple[int, int], compute: Callable[[], Levels]) -> Levels:
    with suppress(OSError, UserError):  # The checksum exposes a half-written file.
        return unpack(path.read_bytes(), shape)
    found = compute()
    with suppress(OSError):  # A cache that cannot be written costs only time.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(found))
    return found
