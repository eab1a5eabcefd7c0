"""Verdicts: a phantom model's probability for each candidate."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from sqlalchemy import Connection, delete, exists, func, insert, select, update

from db import schema
from db.radar.cleaner import ARCH, BUILT_IN, Cleaner, load_cleaner, strongest_phantom
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import Scope
from db.store.cleaning import Cleaning, current_cleaner
from db.store.columns import Columns, Ids, read_columns
from db.store.frames import good_frames
from db.store.grids import read_packed, unpack
from db.store.models import BUILT_IN_ID, current_model, current_model_id
from db.store.series import all_series
from db.store.truth import load_candidates
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import listed
from db.support.progress import progress
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

FRAMES_PER_JOB = 64
# Verdicts are committed in lots, so an interrupted run loses little.
LOT = 10_000

Result = TypeVar("Result")

# A frame that was replaced while the model ran gets no verdict, as it would be for the old picture.
_ADD_VERDICT = """
    INSERT OR IGNORE INTO verdicts (candidate_id, model_id, probability)
    SELECT candidates.id, ?, ? FROM candidates JOIN frames ON frames.id = candidates.frame_id
    WHERE candidates.id = ? AND frames.grid_sha256 = ?
"""


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts(Columns):
    """One model's stored verdicts, with their candidates' times."""

    candidate_id: Ints
    time: Ints
    probability: Floats


def install_built_in(workspace: Workspace) -> None:
    """Give the built-in model its row, current if no other is. A new release's starts afresh."""
    table, cleaner = schema.models, load_cleaner()
    values = {"sha256": bytes.fromhex(cleaner.sha256), "threshold": cleaner.threshold}
    with workspace.read() as connection:
        if connection.execute(select(table).filter_by(id=BUILT_IN_ID, **values)).first():
            return
    with workspace.write(derived=True) as connection:
        connection.execute(delete(schema.verdicts).filter_by(model_id=BUILT_IN_ID))
        if not connection.execute(update(table).filter_by(id=BUILT_IN_ID).values(values)).rowcount:
            row = insert(table).values(id=BUILT_IN_ID, path=BUILT_IN, arch=ARCH, details={})
            current = current_model_id(connection) is None
            connection.execute(row.values(**values, current=current, created_at=time.time()))


def give_verdicts(
    workspace: Workspace,
    series: Series | Sequence[Series] | None = None,
    *,
    place: Place | None = None,
) -> None:
    """Have the current model judge the candidates whose truth waits for it.

    Only their frames are read. A texture or classic model needs `phantomnet.relabel` instead.
    """
    with workspace.read() as connection:
        model = current_model(connection)
        chosen = all_series(connection) if series is None else listed(series)
    unfiltered = [one for one in chosen if not one.filtered]
    if not unfiltered or (model and model.arch != ARCH):
        return
    model_id = model.id if model else BUILT_IN_ID
    if model_id == BUILT_IN_ID:
        install_built_in(workspace)
    cleaner = None
    for one in unfiltered:
        strongest = strongest_phantom(one, workspace.settings)
        with workspace.read() as connection:
            ids = unjudged_ids(connection, model_id, Scope([one], place), max_level=strongest)
            if not len(ids):
                continue
            waiting = load_candidates(connection, workspace.settings, ids=ids)
        cleaner = cleaner or (current_cleaner(workspace) if model_id else load_cleaner())
        waiting = waiting[~waiting.labelled & ~cleaner.objections(one, waiting.time).astype(bool)]
        with progress(f"Judging {one.name}", len(waiting)) as advance:
            for lot in chunks(waiting.id[np.argsort(waiting.time)].tolist(), LOT):
                advance(len(judge_candidates(workspace, cleaner, model_id, one, lot)))


def judge_candidates(
    workspace: Workspace, cleaner: Cleaner, model_id: int, series: Series, ids: Ids
) -> Floats:
    """Store and return these candidates' verdicts: the lowest probability of their lit pixels."""
    with workspace.read() as connection:
        found = load_candidates(connection, workspace.settings, ids=ids)
        if not len(found := found[np.argsort(found.time, kind="stable")]):
            return np.empty(0)
        frames = good_frames(connection, series, start=found.time[0], end=found.time[-1])
        frames = frames[np.isin(frames.id, found.frame_id)]
        frame = np.searchsorted(frames.time, found.time)
        bounds, width = np.searchsorted(frame, range(len(frames) + 1)), series.picture.width

        def pixels(index: int) -> Ints:
            own = range(bounds[index], bounds[index + 1])
            return np.concatenate([found.place_of(one).pixels(width) for one in own])

        cleaning = Cleaning(workspace, connection, series, frames, model=cleaner)
        by_frame = cleaning.map(lambda one: np.where(one.echo, one.percent, 255), pixels=pixels)
        percent = np.concatenate([*by_frame])
    areas = found.size**2
    probability = np.minimum.reduceat(percent, areas.cumsum() - areas) / 100
    hashes = np.array([*map(bytes, frames.sha256[frame])], object)
    add_verdicts(workspace, model_id, found.id, hashes, probability)
    return probability


def covered(shape: tuple[int, ...], places: Sequence[Place]) -> Bools:
    pixels = np.zeros(shape, bool)
    for place in places:
        pixels[place.slices] = True
    return pixels


def map_places(
    connection: Connection,
    series: Series,
    ids: Ids,
    work: Callable[[Levels, list[Place]], Sequence[Result]],
) -> tuple[Ints, Array, list[Result]]:
    """`work(grid, places)`, which has a result for each place, for these candidates' frames.

    Returns the ids of those that still show echo, their grids' hashes and their results.
    """
    table = schema.candidates
    query = select(*table.c["id", "frame_id", "row", "col", "size"], schema.frames.c.grid_sha256)
    query = query.join_from(table, schema.frames).where(table.c.level > 0)
    found = read_columns(connection, query, among=(table.c.id, ids))
    order = np.argsort(found["frame_id"], kind="stable")
    frame_ids, starts = np.unique(found["frame_id"][order], return_index=True)
    places = np.split(np.stack([found[name][order] for name in Place._fields], 1), starts[1:])

    def jobs() -> Iterator[list[tuple[bytes, Ints]]]:
        for some in chunks(range(len(frame_ids)), FRAMES_PER_JOB):
            grids = read_packed(connection, frame_ids[some])
            yield [(packed, places[index]) for packed, index in zip(grids, some, strict=True)]

    def do(job: list[tuple[bytes, Ints]]) -> list[Result]:
        return [
            result
            for packed, its in job
            for result in work(unpack(packed, series.picture.shape), [*map(Place, *its.T.tolist())])
        ]

    results = [result for some in parallel_map(do, jobs()) for result in some]
    return found["id"][order], found["grid_sha256"][order], results


def unjudged_ids(
    connection: Connection, model_id: int, scope: Scope, *, max_level: int | None = None
) -> Ints:
    """The candidates with echo that have no verdict from this model, in time order."""
    table, frames, verdicts = schema.candidates, schema.frames, schema.verdicts
    judged = exists().where(verdicts.c.candidate_id == table.c.id, verdicts.c.model_id == model_id)
    query = select(table.c.id, frames.c.time).join_from(table, frames)
    query = query.where(table.c.level.between(1, 255 if max_level is None else max_level), ~judged)
    found = scope.read(connection, query)
    return found["id"][np.argsort(found["time"], kind="stable")]


def add_verdicts(
    workspace: Workspace, model_id: int, ids: Ints, grid_hashes: Array, probability: Floats
) -> None:
    columns = (probability.tolist(), ids.tolist(), grid_hashes.tolist())
    if rows := [(model_id, *row) for row in zip(*columns, strict=True)]:
        with workspace.write(derived=True) as connection:
            connection.exec_driver_sql(_ADD_VERDICT, rows)


def drop_verdicts(connection: Connection, model_id: int, series: Series) -> None:
    verdicts = schema.verdicts
    own = select(schema.candidates.c.id).join(schema.frames).filter_by(series_id=series.id)
    stale = delete(verdicts).filter_by(model_id=model_id)
    connection.execute(stale.where(verdicts.c.candidate_id.in_(own)))


def stored_verdicts(connection: Connection, model_id: int) -> Verdicts:
    verdicts = schema.verdicts
    query = select(verdicts.c.candidate_id, schema.frames.c.time, verdicts.c.probability)
    query = query.select_from(verdicts.join(schema.candidates).join(schema.frames))
    return Verdicts(**read_columns(connection, query.where(verdicts.c.model_id == model_id)))


def count_verdicts(connection: Connection) -> dict[int, tuple[int, int]]:
    """By model: how many verdicts it has given, and how many of them reach its threshold."""
    models, verdicts = schema.models, schema.verdicts
    called = func.count().filter(verdicts.c.probability >= models.c.threshold)
    tally = select(models.c.id, func.count(), called).join(verdicts).group_by(models.c.id)
    return {model_id: (given, phantom) for model_id, given, phantom in connection.execute(tally)}


def thresholds(connection: Connection) -> dict[int, float]:
    return {row.id: row.threshold for row in connection.execute(select(schema.models))}
