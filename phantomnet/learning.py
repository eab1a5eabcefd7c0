"""From labelled points to a calibrated model. Nothing here writes a model anywhere."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from db.store.grids import pack, unpack
from db.support.progress import progress
from db.support.times import DAY
from phantomnet.data.augmentation import Scenery, augment
from phantomnet.data.cropper import Cropper, Judge
from phantomnet.data.crops import Crops, Floats, Ints
from phantomnet.data.folds import deal_folds
from phantomnet.data.points import Points
from phantomnet.model.baselines import best_cutoff, rule_figures
from phantomnet.model.calibration import calibrate
from phantomnet.model.classifier import Card, Model
from phantomnet.model.design import Design, Fitting
from phantomnet.model.texture import texture

if TYPE_CHECKING:
    from phantomnet.model.fitting import Fit

# With this many days, a day is held out at all sites at once, as neighbours share their weather.
MANY_DAYS = 20
ROWS_WANTED = 12_800
MAX_COPIES = 24
SAMPLE = 1000
PEOPLE_WEIGHT = 3


def learn(
    cropper: Cropper,
    points: Points,
    *,
    seed: int = 0,
    epochs: int | None = None,
    quiet: bool = False,
) -> tuple[Model, Floats]:
    """A model, and each point's probability by members blind to its day (NaN if none was)."""
    design, rng = cropper.design, np.random.default_rng(seed)
    days = points.time // DAY
    groups = days if len(np.unique(days)) >= MANY_DAYS else points.site_day
    folds = deal_folds(groups, points.phantom, rng=rng, held_out=design.folds)
    used = [cropper.series[series_id] for series_id in np.unique(points.series_id).tolist()]
    cutoffs = _rule_cutoffs(cropper, points, rng)

    fitting = Fitting(design, seed, epochs, quiet)
    figures = None
    if design.arch == "texture":
        figures = _texture_figures(cropper, points, folds, seed, rng)
        fit = _learn_texture(figures, points, folds, fitting)
    else:
        fit = _learn_classic(cropper, points, folds, fitting, used[0].top_level)

    card = Card(
        design=design,
        km_per_pixel=used[0].picture.km_per_pixel,
        top_level=used[0].top_level,
        seed=seed,
        phantom_labels=int(points.phantom.sum()),
        rain_labels=int((~points.phantom).sum()),
        days=_folds_by_day(points, folds),
        cutoffs=cutoffs,
        history=fit.history,
        best_epoch=fit.best_epoch,
        credit="; ".join(sorted({series.profile.credit for series in used} - {""})),
    )
    masks = {series.name: cropper.mask(series.id) for series in used}
    kept = {name: mask.hidden for name, mask in masks.items() if mask.version}
    model = Model(card, fit.weights, np.sort(points.keys), kept)

    held_out, scores = folds >= 0, np.full(len(points), np.nan)
    if held_out.any():
        if figures is None:
            member_scores = Judge(cropper.workspace, model).member_scores(points[held_out])
        else:
            member_scores = model.member_scores(figures[0, held_out])
        scores[held_out] = model.blind_scores(member_scores, folds[held_out])
    if len(set(points.phantom[held_out].tolist())) == 2:
        calibration = calibrate(scores[held_out], points.phantom[held_out])
        card = card.model_copy(update={"calibration": calibration, "calibrated": True})
    return replace(model, card=card), card.calibration.probability(scores)


def _texture_figures(
    cropper: Cropper, points: Points, folds: Ints, seed: int, rng: Generator
) -> Floats:
    """(1 + copies, n, figures): those of each point's crop, then of its altered copies."""
    copies = int(np.clip(ROWS_WANTED // len(points) - 1, 1, MAX_COPIES))
    classes = (np.flatnonzero(side) for side in (points.phantom, ~points.phantom))
    lenders = np.sort(np.concatenate([_sample(side, rng) for side in classes]))
    lent = cropper.crops(points[lenders])
    # Scenery stays in its own fold, so that members stay blind to that fold.
    scenery = {
        fold: Scenery.of(
            lent[folds[lenders] == fold], points.phantom[lenders][folds[lenders] == fold]
        )
        for fold in np.unique(folds)
    }

    def describe(which: slice, crops: Crops) -> Floats:
        own_rng = np.random.default_rng([seed, which.start])
        figures = np.repeat(texture(crops)[None], 1 + copies, axis=0)
        for fold in np.unique(folds[which]):
            chosen = folds[which] == fold
            some, phantom = crops[chosen], points.phantom[which][chosen]
            for copy in range(1, 1 + copies):
                altered = augment(some, phantom, scenery=scenery[fold], rng=own_rng)
                figures[copy, chosen] = texture(altered)
        return figures

    batches = []
    with progress("Reading crops", len(points)) as advance:
        for batch in cropper.map(points, describe):
            batches.append(batch)
            advance(batch.shape[1])
    return np.concatenate(batches, axis=1)


def _learn_texture(figures: Floats, points: Points, folds: Ints, fitting: Fitting) -> "Fit":
    from phantomnet.model.fitting import fit_texture

    source = np.tile(np.arange(len(points)), len(figures))
    weight = np.where(points.by_people, PEOPLE_WEIGHT, 1.0)
    return fit_texture(np.concatenate(figures), source, points.phantom, weight, folds, fitting)


def _learn_classic(
    cropper: Cropper, points: Points, folds: Ints, fitting: Fitting, top_level: int
) -> "Fit":
    from phantomnet.model.fitting import fit_classic

    design = cropper.design
    batches = cropper.map(points, lambda _, crops: [pack(levels) for levels in crops.levels])
    packed = [crop for batch in batches for crop in batch]

    def inputs(some: Ints) -> Floats:
        levels = np.stack([unpack(packed[index], design.crop_shape) for index in some])
        return design.inputs(Crops(levels, np.zeros((len(some), 2))), top_level)

    return fit_classic(inputs, points.phantom, folds, fitting)


def _rule_cutoffs(cropper: Cropper, points: Points, rng: Generator) -> tuple[float, float]:
    some = points[_sample(np.arange(len(points)), rng, 5 * SAMPLE)]
    centred = Cropper(cropper.workspace, Design())
    share, size = np.concatenate(list(centred.map(some, lambda _, crops: rule_figures(crops)))).T
    return best_cutoff(share, some.phantom), best_cutoff(size, some.phantom)


def _sample(indices: Ints, rng: Generator, most: int = SAMPLE) -> Ints:
    return np.sort(rng.permutation(indices)[:most])


def _folds_by_day(points: Points, folds: Ints) -> dict[str, dict[str, int]]:
    days: dict[str, dict[str, int]] = {}
    first = np.unique(points.site_day, return_index=True)[1]
    for site, date, fold in zip(points.site[first], points[first].date, folds[first], strict=True):
        days.setdefault(site, {})[str(date)] = int(fold)
    return days
