"""A series' bad ground era by era, since wind farms get built and radars get moved.

An era is a run of calendar months that ends as soon as it has had enough rain. The days after the
last such era are judged together with it. The newest day is left out until it is over, so the
ground changes at most once a day.
"""

import json
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from db.radar.ground import SAMPLE_SECONDS, Era, Ground
from db.radar.series import Series
from db.store.day_cache import DayCache, TimedGrids, days_of
from db.store.frames import good_frames
from db.store.suspects import read_marks, usable_frames
from db.support.arrays import Array, Bools
from db.support.times import DAY, HOUR
from db.workspace import Workspace

# The counts of a larger map, which is a whole continent's, would take gigabytes.
MOST_PIXELS = 5_000_000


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
    days = days_of(frames[np.unique(frames.time // SAMPLE_SECONDS, return_index=True)[1]])
    ground = Ground(series)

    def work(grids: TimedGrids) -> bytes:
        return ground.count_day(grids).tobytes()

    results = cache.results(connection, days, work, "Adding up days of frames")
    sums, of_last_era = np.zeros((2, *ground.counts_shape), np.uint32)
    first = day = None
    for _, month in groupby(zip(results, days, strict=True), lambda pair: _month(pair[1])):
        for result, day in month:
            sums += np.frombuffer(result, np.uint16).reshape(sums.shape)
            first = day if first is None else first
        if first is not None and day is not None and ground.completes_an_era(sums):
            yield ground.judge(first, day, sums)
            first, of_last_era, sums = None, sums, np.zeros_like(sums)
    if first is not None and day is not None:
        yield ground.judge(first, day, sums + of_last_era)


def _month(day: int) -> np.datetime64:
    return np.datetime64(day, "D").astype("datetime64[M]")


def _run_ends(pixels: Array) -> list[int]:
    """The flat indices at which the pixels turn on or off, which is a short way to store them."""
    return np.flatnonzero(np.diff(pixels.ravel(), prepend=False)).tolist()


def _pixels(run_ends: list[int], shape: tuple[int, int]) -> Array:
    turns = np.zeros(shape[0] * shape[1], bool)
    turns[run_ends] = True
    return np.logical_xor.accumulate(turns).reshape(shape)
