"""Giving every candidate a model's verdict, and going back to an earlier model."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from db.radar.cleaner import model_path
from db.radar.series import Series
from db.store.candidates import Scope
from db.store.columns import Ids
from db.store.models import BUILT_IN_ID, current_model_id
from db.store.state import recall, remember
from db.store.truth import load_candidates
from db.store.verdicts import (
    LOT,
    add_verdicts,
    count_verdicts,
    drop_verdicts,
    install_built_in,
    judge_candidates,
    unjudged_ids,
)
from db.support.arrays import Floats
from db.support.errors import UserError
from db.support.models.versions import ModelChoice, file_named
from db.support.progress import progress
from db.support.workers import chunks
from db.workspace import Workspace
from phantomnet.data.points import EVERYTHING, Points
from phantomnet.model.judge import Judge
from phantomnet.model.versions import list_models, open_model, register, set_current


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

    Other models' verdicts stay. Only the current model's count towards a candidate's truth. A file
    is kept in the workspace, and becomes current if it is the first model there.
    """
    network, model_id = open_model(workspace, model)
    with workspace.read() as connection:
        all_series = EVERYTHING.resolve(connection)
    if all_series and all(map(network.misfit, all_series)):
        raise UserError(f"{network.misfit(all_series[0])}. Train one here with `phantomnet train`.")
    if model_id == BUILT_IN_ID:
        install_built_in(workspace)
    elif file := file_named(model):
        is_first = not list_models(workspace)
        model_id = register(workspace, network, model_path(file)).id
        if is_first:
            set_current(workspace, model_id)
    assert model_id is not None
    judge = Judge(workspace, network)
    if not network.cleaner:
        _drop_stale(judge, model_id, all_series)

    with workspace.read() as connection:
        current = current_model_id(connection) == model_id
        kept, _ = count_verdicts(connection).get(model_id, (0, 0))
        pending = [unjudged_ids(connection, model_id, Scope([series])) for series in all_series]
    relabelled, phantom, skipped = 0, 0, Counter[str]()
    with workspace.kept_open(), progress("Relabelling", sum(map(len, pending))) as advance:
        for series, ids in zip(all_series, pending, strict=True):
            for lot in chunks(ids.tolist(), LOT):
                probability = _judge(judge, model_id, series, lot, skipped)
                relabelled += len(probability)
                phantom += int((probability >= network.threshold).sum())
                advance(len(lot))
    return Relabelling(model_id, current, relabelled, phantom, kept, dict(skipped))


def use_model(workspace: Workspace, model: ModelChoice) -> Relabelling:
    """Make a model current, once it has given the verdicts that it lacks."""
    result = relabel(workspace, model=model)
    set_current(workspace, result.model_id)
    return replace(result, current=True)


def _judge(judge: Judge, model_id: int, series: Series, ids: Ids, skipped: Counter[str]) -> Floats:
    """Store and return the verdicts that the model can give of these candidates."""
    workspace, model = judge.workspace, judge.model
    if misfit := model.misfit(series):
        skipped[misfit] += len(ids)
        return np.empty(0)
    with workspace.read() as connection:
        points = Points.of(connection, load_candidates(connection, workspace.settings, ids=ids))
    if model.cleaner:
        reasons = judge.objections(points)
        skipped.update(filter(None, reasons))
        judged = points.id[~reasons.astype(bool)]
        return judge_candidates(workspace, model.cleaner, model_id, series, judged)
    points = points.keep(judge.cropper.in_box(points), "outside the examination box", skipped)
    probability = judge.probability(points)
    add_verdicts(workspace, model_id, points.id, points.sha256, probability)
    return probability


def _drop_stale(judge: Judge, model_id: int, all_series: list[Series]) -> None:
    """Drop the verdicts that were given under another mask than the one now in force."""
    key = f"phantomnet/masks/{model_id}"
    masks = {series: judge.cropper.mask(series.id) for series in all_series}
    with judge.workspace.write(derived=True) as connection:
        before = recall(connection, key) or {}
        for series, mask in masks.items():
            # Revision 0001 recorded a mask by its version.
            if before.get(series.name, mask.sha256) not in (mask.sha256, mask.version):
                drop_verdicts(connection, model_id, series)
        remember(connection, key, {series.name: mask.sha256 for series, mask in masks.items()})
