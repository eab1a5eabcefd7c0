"""A series' bad ground era by era, since wind farms get built and radars get moved.

An era is a run of calendar months that ends as soon as it has had enough rain. The days after the
last such era are judged together with it. The newest day is left out until it is over, so the
ground changes at most once a day.
"""

import json
from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection

from db.radar.ground import SAMPLE_SECONDS, Era, Ground
from db.radar.series import Series
from db.store.day_cache import DayCache, days_of
from db.store.frames import Frames, good_frames
from db.store.suspects import read_marks, usable_frames
from db.support.arrays import Array, Bools
from db.support.progress import progress
from db.support.times import DAY, HOUR
from db.workspace import Workspace

# The counts of a larger map, which is a whole continent's, would take gigabytes.
MOST_PIXELS = 5_000_000
# A month's counts are cached too, unless it has so few days that adding them up again is as quick.
FEWEST_DAYS_TO_KEEP = 10


def bad_ground(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    *,
    start: int | None = None,
    end: int | None = None,
) -> tuple[Bools, Bools]:
    """The blind ground and the hot spots of the eras from `start` to `end` seconds.

    A time that is in no era takes the next one, or after the last era, that one.
    """
    blind, hot = np.zeros((2, *series.picture.shape), bool)
    earlier = None
    for era in find_eras(workspace, connection, series):
        if start is not None and era.last < start // DAY:
            earlier = era.blind, era.hot
            continue
        earlier, blind, hot = None, blind | era.blind, hot | era.hot
        if end is not None and era.last >= end // DAY:
            break
    return earlier or (blind, hot)


def find_eras(workspace: Workspace, connection: Connection, series: Series) -> Iterator[Era]:
    """In time order. Together they cover every day but the newest."""
    if np.prod(series.picture.shape) > MOST_PIXELS:
        return
    frames = good_frames(connection, series)
    end = int(frames.time.max(initial=0)) // DAY * DAY - 1
    frames = frames[frames.time <= end + HOUR]  # These decide which are suspect up to `end`.
    if not len(frames) or frames.time[0] > end:
        return
    cache, shape = DayCache(workspace, series, "ground-1"), series.picture.shape
    key = cache.key(frames, f"{end} {read_marks(connection, series, frames)}")
    saved = cache.load("eras", key)
    if saved is None:
        rows = [
            [era.first, era.last, era.enough_rain, _run_ends(era.blind), _run_ends(era.hot)]
            for era in _judge(workspace, connection, series, cache, end)
        ]
        saved = cache.save("eras", key, json.dumps(rows).encode())
    for first, last, enough_rain, blind, hot in json.loads(saved):
        yield Era(first, last, enough_rain, _pixels(blind, shape), _pixels(hot, shape))


def _judge(
    workspace: Workspace, connection: Connection, series: Series, cache: DayCache, end: int
) -> Iterator[Era]:
    frames = usable_frames(workspace, connection, series, end=end)
    frames = frames[~frames.composite]
    frames = frames[np.unique(frames.time // SAMPLE_SECONDS, return_index=True)[1]]
    months, ground = frames.time.astype("datetime64[s]").astype("datetime64[M]"), Ground(series)
    sums, of_last_era = np.zeros((2, *ground.counts_shape), np.uint32)
    days: list[int] = []
    with progress("Adding up months of frames", len(np.unique(months))) as advance:
        for month in np.unique(months):
            own = frames[months == month]
            sums += _month_counts(connection, cache, ground, str(month), own)
            days += days_of(own)
            advance(1)
            if ground.completes_an_era(sums):
                yield ground.judge(days[0], days[-1], sums)
                days, of_last_era, sums = [], sums, np.zeros_like(sums)
    if days:
        yield ground.judge(days[0], days[-1], sums + of_last_era)


def _month_counts(
    connection: Connection, cache: DayCache, ground: Ground, name: str, frames: Frames
) -> Array:
    key, days = cache.key(frames), days_of(frames)
    if saved := cache.load(name, key):
        return np.frombuffer(saved, np.uint32).reshape(ground.counts_shape)
    sums = np.zeros(ground.counts_shape, np.uint32)
    for result in cache.results(connection, days, lambda grids: ground.count_day(grids).tobytes()):
        sums += np.frombuffer(result, np.uint16).reshape(sums.shape)
    if len(days) >= FEWEST_DAYS_TO_KEEP:
        cache.save(name, key, sums.tobytes())
    return sums


def _run_ends(pixels: Array) -> list[int]:
    """The flat indices at which the pixels turn on or off, which is a short way to store them."""
    return np.flatnonzero(np.diff(pixels.ravel(), prepend=False)).tolist()


def _pixels(run_ends: list[int], shape: tuple[int, int]) -> Array:
    turns = np.zeros(shape[0] * shape[1], bool)
    turns[run_ends] = True
    return np.logical_xor.accumulate(turns).reshape(shape)
