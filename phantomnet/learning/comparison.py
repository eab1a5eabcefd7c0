"""Whether a new model is worse than the current one, on answers that neither learnt from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from db.radar.cleaner import called_phantom, strongest_phantom
from db.settings import Settings
from db.support.arrays import Bools, Ints
from db.workspace import Workspace
from phantomnet.data.examples import Material, read_material
from phantomnet.data.folds import NEVER_HELD_OUT, UNSEEN, folds_of
from phantomnet.data.frames import labelled_frames
from phantomnet.data.points import EVERYTHING, labelled_points
from phantomnet.learning.pixel import example_scores
from phantomnet.learning.plan import Learnt, Plan
from phantomnet.model.classifier import Model
from phantomnet.model.judge import Judge
from phantomnet.scores import Scores, tally

MAX_COMPARED = 20_000


@dataclass(frozen=True)
class Comparison:
    """The new model and the one that was current, whose number is `model_id`."""

    model_id: int
    new: Scores
    old: Scores


def compare(
    workspace: Workspace, learnt: Learnt, plan: Plan, old: Model, old_id: int
) -> Comparison | None:
    """On all the workspace's answers, whatever the new one was trained on. None if none is fair."""
    if learnt.material and old.cleaner:
        material = learnt.material
        if plan.selection != EVERYTHING:
            with workspace.read() as connection:
                rng = np.random.default_rng(plan.seed)
                frames = labelled_frames(connection, EVERYTHING, twins=plan.twins, rng=rng)
            material = read_material(frames, seed=plan.seed, advance=lambda _: None)
        calls_of = partial(_on_pixels, material, workspace.settings)
    else:
        calls_of = partial(_on_points, workspace)
    phantom, calls = calls_of(learnt.model, old)
    if not len(phantom):
        return None
    return Comparison(old_id, *(Scores.of(tally(phantom, called)) for called in calls))


def _on_pixels(material: Material, settings: Settings, *models: Model) -> tuple[Bools, list[Bools]]:
    folds = np.array([folds_of(one.card.days, material.sites, material.times) for one in models])
    fair = material.examples[(folds != NEVER_HELD_OUT).all(0)[material.examples.frames[:, 0]]]
    if not len(fair):
        return fair.phantom, []
    of, calls = fair.frames[:, 0], []
    strongest: Ints = np.array([strongest_phantom(f.series, settings) for f in material.frames])
    for model, own in zip(models, folds, strict=True):
        assert model.cleaner
        # Where only one member of one model is blind, the other is given only one too.
        blind = np.where(own == UNSEEN, folds.max(0), own)[of]
        probability = model.blind_probability(example_scores(fair, model.cell_scores), blind)
        used = np.array([not model.cleaner.objection(f.series, f.time) for f in material.frames])
        called = called_phantom(probability, fair.level, model.threshold, strongest[of])
        calls.append(called & used[of])
    return fair.phantom, calls


def _on_points(workspace: Workspace, *models: Model) -> tuple[Bools, list[Bools]]:
    with workspace.read() as connection:
        points = labelled_points(connection, workspace.settings)
    judges = [Judge(workspace, model) for model in models]
    for judge in judges:
        points = judge.judgeable(points[judge.folds(points) != NEVER_HELD_OUT])
    points = points[:: max(-(-len(points) // MAX_COMPARED), 1)]
    return points.phantom, [
        (judge.blind_probability(points) >= judge.model.threshold)
        & ~judge.objections(points).astype(bool)
        for judge in judges
    ]
