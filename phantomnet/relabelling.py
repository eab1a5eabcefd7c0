"""Giving every candidate a model's verdict, and going back to an earlier model."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sqlalchemy import Connection

from db.radar.cleaner import model_path
from db.radar.series import Series
from db.store.candidate_view import Candidates, load_candidates
from db.store.models import BUILT_IN_ID, ModelStore, current_model_id
from db.store.state import recall, remember
from db.store.verdicts import (
    Verdicts,
    count_verdicts,
    drop_verdicts,
    install_built_in,
    pixel_verdicts,
    store_verdicts,
)
from db.support.errors import UserError
from db.support.models.versions import ModelChoice, file_named
from db.workspace import Workspace
from phantomnet.data.points import EVERYTHING
from phantomnet.model.judge import Judge
from phantomnet.model.versions import list_models, open_model, register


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

    Other models' verdicts stay, but only those of the current model count. A model from a file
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
            ModelStore.phantom(workspace).make_current(model_id)
    assert model_id is not None
    judge = Judge(workspace, network)
    if not network.cleaner:
        _drop_stale(judge, model_id, all_series)

    with workspace.read() as connection:
        current = current_model_id(connection) == model_id
        _, kept, _ = count_verdicts(connection)[model_id]
    given, skipped = list[float](), Counter[str]()
    with workspace.kept_open():
        for series in all_series:
            given += _relabel_series(judge, model_id, series, skipped)
    phantom = sum(probability >= network.threshold for probability in given)
    return Relabelling(model_id, current, len(given), phantom, kept, dict(skipped))


def use_model(workspace: Workspace, model: ModelChoice) -> Relabelling:
    """Make a model current, once it has given the verdicts that it lacks."""
    result = relabel(workspace, model=model)
    ModelStore.phantom(workspace).make_current(result.model_id)
    return replace(result, current=True)


def _relabel_series(
    judge: Judge, model_id: int, series: Series, skipped: Counter[str]
) -> list[float]:
    """Store and return the probabilities that the model can give. The rest go into `skipped`."""
    workspace, cleaner = judge.workspace, judge.model.cleaner
    with workspace.read() as connection:
        waiting = load_candidates(
            connection, workspace.settings, series=series, unjudged_by=model_id
        )

    def from_crops(_: Connection, some: Candidates) -> Verdicts:
        return [(probability, None) for probability in judge.probability(some).tolist()]

    if cleaner:
        reasons = cleaner.objections(series, waiting.time)
    elif misfit := judge.model.misfit(series):
        reasons = np.full(len(waiting), misfit, object)
    else:
        reasons = np.array([None, "outside the examination box"]).take(
            ~judge.cropper.in_box(waiting)
        )
    skipped.update(filter(None, reasons))
    judging = partial(pixel_verdicts, workspace, cleaner, series) if cleaner else from_crops
    return store_verdicts(workspace, model_id, series, waiting[~reasons.astype(bool)], judging)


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
