"""Cleaned frames: the one truth rule, for every pixel.

People's answers come first, then derived labels; other echo of a filtered product is rain, and the
rest is the model's to judge. It sees one frame as stored, so neither later frames nor a mask change
its answer. Apply the mask afterwards.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cleaner import NOT_JUDGED, Cleaner, called_phantom, strongest_phantom
from db.radar.levels import HIDDEN, Levels
from db.radar.series import Series
from db.settings import Settings
from db.store.frames import Frames
from db.store.grids import pack, read_packed, unpack
from db.store.labels import FrameAnswers, frame_answers
from db.store.verdicts import current_cleaner
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import UserError
from db.support.times import DAY
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

# Raise this when a model's answer for the same grid changes, so that no older one is served.
CACHE_FORMAT = 1
FRAMES_PER_JOB = 32

# By the model's answer in percent.
PROBABILITIES = np.where(np.arange(256) <= 100, np.arange(256) / 100, np.nan).astype("<f4")

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class CleanedFrame:
    """One unmasked frame. All arrays are (rows, cols), and each is worked out when first used.

    `judged` gives the model's answer in percent, and `called` is the pixels that it would remove.
    Both are None if it was not asked, and for an unfiltered frame `objection` then says why.
    """

    raw: Levels
    judged: Callable[[], Levels] | None = None
    called: Bools | None = None
    objection: str | None = None
    answers: FrameAnswers | None = None

    @cached_property
    def echo(self) -> Bools:
        return (self.raw > 0) & (self.raw != HIDDEN)

    @cached_property
    def answered(self) -> Ints:
        """1 where labels say phantom, -1 where they say rain, and 0 where they say nothing."""
        if self.answers is None:
            return np.zeros(self.raw.shape, np.int8)
        return self.answers.paint(self.raw.shape) * self.echo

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
        """The echo that is kept only because nothing says what it is."""
        if self.objection is None:
            return np.zeros(self.raw.shape, bool)
        return self.echo & (self.answered == 0)

    @property
    def percent(self) -> Levels:
        """The model's probability of phantom: 0 where dry; NOT_JUDGED where hidden or not asked."""
        return (np.uint8(NOT_JUDGED) if self.judged is None else self.judged()) * (self.raw > 0)

    @property
    def probability(self) -> Floats:
        """`percent` from 0 to 1, with NaN for NOT_JUDGED. Labels do not change it."""
        return PROBABILITIES.take(self.percent)

    def counts(self, visible: Bools) -> tuple[int, int]:
        """How many of the `visible` pixels are removed, and how many are not judged."""
        removed, kept = (np.count_nonzero(one & visible) for one in (self.removed, self.not_judged))
        return int(removed), int(kept)


@dataclass(frozen=True)
class CleaningRule:
    """How a series' frames are cleaned. The folder `cache` keeps the model's answers."""

    series: Series
    model: Cleaner
    settings: Settings = field(default_factory=Settings)
    cache: Path | None = None

    def objection(self, time: int) -> str | None:
        """Why the model does not judge an unfiltered frame of this time; None if it does."""
        return None if self.series.filtered else self.model.objection(self.series, time)

    def clean(
        self,
        levels: Levels,
        time: int,
        answers: FrameAnswers | None = None,
        *,
        sha256: bytes | None = None,
        only: Bools | None = None,
    ) -> CleanedFrame:
        """`levels` are unmasked. It is safe in threads and worker processes.

        The answer for a stored grid is cached by its `sha256`. With `only` (rows, cols), the model
        judges just those pixels, which is much quicker.
        """
        objection = self.objection(time)
        if self.series.filtered or objection:
            return CleanedFrame(levels, objection=objection, answers=answers)
        judge = partial(self.model.percent, levels, self.series, only)
        if self.cache is None or sha256 is None or only is not None:
            found = judge()
            return CleanedFrame(levels, lambda: found, self._called(found, levels), answers=answers)

        name = self._model_key.encode() + sha256
        percent = cache(lambda: _cached(self._path(name), levels.shape, judge))
        # Most callers want only these bits, which unpack several times as fast as the percents.
        bits = _cached(
            self._path(name + bytes([self.strongest])),
            (1, -(-levels.size // 8)),
            lambda: np.packbits(self._called(percent(), levels)),
        )
        called = np.unpackbits(bits, count=levels.size).view(bool).reshape(levels.shape)
        return CleanedFrame(levels, percent, called, answers=answers)

    def key(self, time: int) -> bytes:
        """Names all that the cleaning of a frame depends on, but for its grid and its labels."""
        if self.series.filtered or self.objection(time):
            return b""
        return f"{self._model_key} {self.strongest}".encode()

    @cached_property
    def strongest(self) -> int:
        """The highest level that the model may remove."""
        return strongest_phantom(self.series, self.settings)

    @cached_property
    def _model_key(self) -> str:
        picture, rates = self.series.picture.model_dump_json(), self.series.scale.rates
        return f"{CACHE_FORMAT} {self.model.sha256} {picture} {rates}"

    @cached_property
    def _lowest_percent(self) -> int:
        """The least that reaches the model's threshold."""
        return int(np.searchsorted(PROBABILITIES, np.float32(self.model.threshold)))

    def _called(self, percent: Levels, levels: Levels) -> Bools:
        called = called_phantom(percent, levels, self._lowest_percent, self.strongest)
        return called & (percent != NOT_JUDGED)

    def _path(self, name: bytes) -> Path:
        assert self.cache
        content = hashlib.sha256(name).hexdigest()
        return self.cache.joinpath(self.model.sha256[:16], content[:2], content[2:32])


def _cached(path: Path, shape: tuple[int, int], compute: Callable[[], Levels]) -> Levels:
    with suppress(OSError, UserError):  # The checksum exposes a half-written file.
        return unpack(path.read_bytes(), shape)
    found = compute()
    with suppress(OSError):  # A cache that cannot be written costs only time.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(found))
    return found


def workspace_rule(
    workspace: Workspace, series: Series, model: Cleaner | None = None
) -> CleaningRule:
    """By the workspace's settings, and `model` or else the current one."""
    model = model or current_cleaner(workspace)
    return CleaningRule(series, model, workspace.settings, workspace.cache / "cleaning")


class Cleaning:
    """Some `frames` of a series, cleaned as they are asked for, by the labels of this moment."""

    def __init__(
        self,
        workspace: Workspace,
        connection: Connection,
        series: Series,
        frames: Frames,
        *,
        model: Cleaner | None = None,
    ) -> None:
        self.rule = workspace_rule(workspace, series, model)
        self.series, self.frames, self.model = series, frames, self.rule.model
        self._connection = connection
        period = frames.time[[0, -1]].tolist() if len(frames) else None
        self._answers = frame_answers(connection, series, *period) if period else {}

    def clean(self, index: int, levels: Levels, *, only: Bools | None = None) -> CleanedFrame:
        """`levels` is the stored grid of `frames[index]`. Workers may call this."""
        answers = self._answers.get(int(self.frames.id[index]))
        time, sha256 = int(self.frames.time[index]), self.frames.sha256[index].tobytes()
        return self.rule.clean(levels, time, answers, sha256=sha256, only=only)

    def map(
        self, work: Callable[[CleanedFrame], Result], which: slice | Array = slice(None)
    ) -> Iterator[Result]:
        """`work(frame)` for each of `frames[which]`, in order, on all cores and in flat memory."""
        shape, indices = self.series.picture.shape, np.arange(len(self.frames))[which]
        jobs = (
            list(zip(some, read_packed(self._connection, self.frames.id[some]), strict=True))
            for some in chunks(indices.tolist(), FRAMES_PER_JOB)
        )

        def do(job: list[tuple[int, bytes]]) -> list[Result]:
            return [work(self.clean(index, unpack(packed, shape))) for index, packed in job]

        for results in parallel_map(do, jobs):
            yield from results

    def keys(self) -> NDArray[np.uint8]:
        """(n, 32): like `frames.sha256`, but it changes whenever the cleaned frame may."""
        keys = self.frames.sha256.copy()
        days = (self.frames.time // DAY).tolist()
        rules = {day: self.rule.key(day * DAY) for day in set(days)}
        for key, frame_id, day in zip(keys, self.frames.id.tolist(), days, strict=True):
            answers = self._answers.get(frame_id)
            if more := rules[day] + (answers.key if answers else b""):
                key[:] = np.frombuffer(hashlib.sha256(key.tobytes() + more).digest(), np.uint8)
        return keys

    def objections(self) -> list[str]:
        """Why frames are not judged, each reason once."""
        days = np.unique(self.frames.time // DAY).tolist()
        return list(dict.fromkeys(filter(None, (self.rule.objection(day * DAY) for day in days))))
