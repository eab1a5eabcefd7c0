"""Training the classic network on crops around labelled candidates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from db.radar.series import Series
from db.store.grids import pack, unpack
from db.support.arrays import Bools, Floats, Ints
from db.support.errors import UserError, argument
from db.workspace import Workspace
from phantomnet.data.cropper import Cropper
from phantomnet.data.folds import deal_days, folds_of
from phantomnet.data.points import Points, labelled_points
from phantomnet.model import classic
from phantomnet.model.baselines import best_cutoffs
from phantomnet.model.calibration import calibrate
from phantomnet.model.classifier import Card, Epoch, Model
from phantomnet.model.judge import Judge, rule_features_at
from phantomnet.scores import Scores, tally
from phantomnet.training.options import (
    History,
    TrainedModel,
    TrainingOptions,
    credit,
    require_enough,
)

MAX_LABELS = 120_000
RULE_SAMPLE = 5000
# Training stops after PATIENCE epochs without a gain. With no day to hold out, it is shorter.
EPOCHS, EPOCHS_UNCHECKED, PATIENCE = 100, 30, 15


def train_network(workspace: Workspace, options: TrainingOptions) -> TrainedModel:
    """Fit by cross-entropy, with one fold of days held out to stop on and to calibrate with."""
    cropper, rng = Cropper(workspace, options.design), np.random.default_rng(options.seed)
    with workspace.read() as connection:
        points = labelled_points(connection, workspace.settings, options.selection)
    used = [cropper.series[series_id] for series_id in np.unique(points.series_id).tolist()]
    _require_one_kind(used, options)
    left_out: dict[str, int] = {}
    points = points.keep(cropper.in_box(points), "outside the examination box", left_out)
    points = points.keep(cropper.visible(points), "hidden by the mask", left_out)
    require_enough(points, left_out)
    reason = f"past the limit of {MAX_LABELS:,} labels"
    points = points.keep(most_useful(points, MAX_LABELS, rng=rng), reason, left_out)

    days = deal_days(points.site, points.time, points.phantom, rng=rng, held_out=1)
    held_out = folds_of(days, points.site, points.time) == 0
    ruled = points[np.sort(rng.permutation(len(points))[:RULE_SAMPLE])]
    cutoffs = best_cutoffs(rule_features_at(workspace, ruled), ruled.phantom)
    packed = [pack(levels) for crops in cropper.batches(points) for levels in crops.levels]

    def inputs(some: Ints) -> Floats:
        levels = np.stack([unpack(packed[index], options.design.crop_shape) for index in some])
        return classic.inputs(levels, used[0].top_level)

    weights, history, best_epoch = _fit(inputs, points.phantom, held_out, options, rng)
    card = Card(
        design=options.design,
        km_per_pixel=used[0].picture.km_per_pixel,
        top_level=used[0].top_level,
        seed=options.seed,
        phantom_labels=int(points.phantom.sum()),
        rain_labels=int((~points.phantom).sum()),
        days=days,
        cutoffs=cutoffs,
        history=history,
        best_epoch=best_epoch,
        credit=credit(used),
    )
    masks = {series.name: cropper.mask(series.id) for series in used}
    kept = {name: mask.hidden for name, mask in masks.items() if mask.version}
    model = Model(card, weights, np.sort(points.keys), kept)
    return TrainedModel(*_calibrated(workspace, model, points[held_out]), points, left_out)


def most_useful(points: Points, limit: int, *, rng: Generator) -> Bools:
    """At most `limit` points, taken from the two classes in turn, people's answers first."""
    turn = np.zeros(len(points), int)
    for side in (points.phantom, ~points.phantom):
        members = rng.permutation(np.flatnonzero(side))
        turn[members[np.argsort(~points.by_people[members], kind="stable")]] = range(len(members))
    chosen = np.zeros(len(points), bool)
    chosen[np.argsort(turn, kind="stable")[:limit]] = True
    return chosen


def _require_one_kind(used: list[Series], options: TrainingOptions) -> None:
    box = options.design.box
    for series in used:
        if box and (box.bottom >= series.picture.height or box.right >= series.picture.width):
            raise UserError(
                f"The examination box ({box}) does not lie in the picture of {series.name}, "
                f"which has {series.picture.width} columns and {series.picture.height} rows."
            )
    if len({(series.picture.km_per_pixel, series.top_level) for series in used}) > 1:
        raise UserError(
            "The labels are on series of different pixel sizes or scales "
            f"({', '.join(series.name for series in used)}), and a classic model serves only one. "
            f"Choose with {argument('series')} or {argument('exclude')}."
        )


def _calibrated(workspace: Workspace, model: Model, check: Points) -> tuple[Model, Scores | None]:
    if not len(check):
        return model, None
    scores = Judge(workspace, model).member_scores(check)[:, 0]
    if check.phantom.any() and not check.phantom.all():
        changes = {"calibration": calibrate(scores, check.phantom), "calibrated": True}
        model = replace(model, card=model.card.model_copy(update=changes))
    called = model.card.calibration.probability(scores) >= model.threshold
    return model, Scores.of(tally(check.phantom, called))


def _fit(
    inputs: Callable[[Ints], Floats],
    phantom: Bools,
    held_out: Bools,
    options: TrainingOptions,
    rng: Generator,
) -> tuple[list[Floats], list[Epoch], int]:
    """Train until the held-out loss stops falling. Returns the best epoch's weights and number."""
    from phantomnet.model.backend import keras, make_repeatable

    def mean_loss(step: Callable[..., Any], chosen: Bools) -> float:
        order = rng.permutation(np.flatnonzero(chosen))
        batches = np.split(order, range(classic.BATCH, len(order), classic.BATCH))
        network.reset_metrics()  # Each step then returns the mean so far.
        return float([step(inputs(some), phantom[some, None] * 1.0) for some in batches][-1])

    make_repeatable(options.seed)
    network = classic.build(options.design)
    network.compile(keras.optimizers.Adam(), keras.losses.BinaryCrossentropy(from_logits=True))
    history = History(options, options.epochs or (EPOCHS if held_out.any() else EPOCHS_UNCHECKED))
    lowest, best_epoch, weights = np.inf, 0, []
    for epoch in range(1, history.epochs + 1):
        loss = mean_loss(network.train_on_batch, ~held_out)
        checked = mean_loss(network.test_on_batch, held_out) if held_out.any() else None
        history.record(loss, checked)
        if (judged_by := loss if checked is None else checked) < lowest - 1e-4:
            lowest, best_epoch, weights = judged_by, epoch, network.get_weights()
        if epoch - best_epoch >= PATIENCE:
            break
    return weights, history.found, best_epoch
