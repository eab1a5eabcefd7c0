"""Giving every candidate a model's verdict, and going back to an earlier model."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, delete, func, select

from db import schema
from db.radar.series import Series
from db.store.state import current_model_id, recall, remember
from db.support.errors import UserError
from db.support.progress import progress
from db.support.workers import chunks
from db.workspace import Workspace
from phantomnet.data.cropper import Judge
from phantomnet.data.crops import Floats
from phantomnet.data.points import EVERYTHING, Points, points_by_id, unjudged_ids
from phantomnet.model.versions import ModelChoice, file_named, open_model, register, set_current

# Verdicts are committed in lots, so an interrupted run loses little.
LOTS = {"texture": 20_000, "classic": 5_000}

# A frame that was replaced while the model ran gets no verdict, as it would be for the old picture.
_ADD_VERDICT = """
    INSERT OR IGNORE INTO verdicts (candidate_id, model_id, probability)
    SELECT candidates.id, ?, ? FROM candidates JOIN frames ON frames.id = candidates.frame_id
    WHERE candidates.id = ? AND frames.sha256 = ?
"""


@dataclass(frozen=True)
class Relabelling:
    """`relabelled` verdicts were given in this run, and `phantom` of them say phantom.

    `kept` were there already. `skipped` counts, by reason, the candidates it cannot judge.
    """

    model_id: int
    current: bool
    relabelled: int
    phantom: int
    kept: int
    skipped: dict[str, int]


def relabel(workspace: Workspace, *, model: ModelChoice = None) -> Relabelling:
    """Store the model's probability for each candidate of an unfiltered series that lacks one.

    Other models' verdicts stay. Only the current model's count towards a candidate's truth.
    """
    network, known_id = open_model(workspace, model)
    with workspace.read() as connection:
        all_series = EVERYTHING.resolve(connection)
    if all_series and all(map(network.misfit, all_series)):
        raise UserError(f"{network.misfit(all_series[0])}. Train one here with `phantomnet train`.")
    file = file_named(model)
    model_id = register(workspace, network, file) if file else known_id
    assert model_id is not None
    judge = Judge(workspace, network)
    _forget_stale(judge, model_id, all_series)

    skipped: dict[str, int] = {}
    pending: list[int] = []
    with workspace.read() as connection:
        current = current_model_id(connection) == model_id
        kept = _count_verdicts(connection, model_id)
        for series in all_series:
            ids, misfit = unjudged_ids(connection, model_id, series), network.misfit(series)
            if ids and misfit:
                skipped[misfit] = len(ids)
            else:
                pending += ids

    relabelled = phantom = 0
    with workspace.kept_open(), progress("Relabelling", len(pending)) as advance:
        for lot in chunks(pending, LOTS[network.design.arch]):
            with workspace.read() as connection:
                points = points_by_id(connection, lot)
            points = points.keep(judge.in_box(points), "outside the examination box", skipped)
            probability = judge.probability(points)
            with workspace.write() as connection:
                _store(connection, model_id, points, probability)
            relabelled += len(points)
            phantom += int((probability >= network.threshold).sum())
            advance(len(lot))
    return Relabelling(model_id, current, relabelled, phantom, kept, skipped)


def use_model(workspace: Workspace, model: ModelChoice) -> Relabelling:
    """Make a model current, once it has given the verdicts that it lacks."""
    result = relabel(workspace, model=model)
    set_current(workspace, result.model_id)
    return replace(result, current=True)


def _store(connection: Connection, model_id: int, points: Points, probability: Floats) -> None:
    columns = (probability.tolist(), points.id.tolist(), points.sha256.tolist())
    if rows := [(model_id, *row) for row in zip(*columns, strict=True)]:
        connection.exec_driver_sql(_ADD_VERDICT, rows)


def _count_verdicts(connection: Connection, model_id: int) -> int:
    query = select(func.count()).where(schema.verdicts.c.model_id == model_id)
    return connection.execute(query).scalar_one()


def _forget_stale(judge: Judge, model_id: int, all_series: list[Series]) -> None:
    """Drop the verdicts that were given under another mask than the one now in force."""
    verdicts, key = schema.verdicts, f"phantomnet/masks/{model_id}"
    now = {series.name: judge.mask(series.id).version for series in all_series}
    with judge.workspace.write() as connection:
        before = recall(connection, key) or {}
        for series in all_series:
            if before.get(series.name, now[series.name]) != now[series.name]:
                own = select(schema.candidates.c.id).join(schema.frames)
                own = own.where(schema.frames.c.series_id == series.id)
                stale = (verdicts.c.model_id == model_id, verdicts.c.candidate_id.in_(own))
                connection.execute(delete(verdicts).where(*stale))
        remember(connection, key, now)
