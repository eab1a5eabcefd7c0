"""Scoring a model on labels that it did not learn from."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from db.support.arrays import Array, Bools, Ints
from db.support.errors import UserError, unknown_choice
from db.support.models.versions import ModelChoice
from db.support.times import When
from db.workspace import Workspace
from phantomnet.data.folds import NEVER_HELD_OUT, UNSEEN
from phantomnet.data.points import (
    Names,
    Points,
    Selection,
    labelled_points,
    site_days,
    site_numbers,
)
from phantomnet.model.baselines import RULES
from phantomnet.model.judge import Judge, rule_features_at
from phantomnet.model.versions import open_model
from phantomnet.scores import Reliability, Scores, reliability, tally

ENOUGH_SITES = 5


@dataclass(frozen=True)
class Evaluation(Scores):
    """The network's own scores, and beside them:

    - `rules`: the simple rules on the same labels; `by_site`: the network at each site.
    - `groups`: how many of `resampled` (days or sites) the intervals rest on.
    - `derived`: how many of the labels came from a rule, not from people.
    - `on_training_days`: new labels on a day that the model learnt from. Only the members of the
      ensemble that never saw that day judge them.
    - `left_out`: the labels not scored, by reason.
    - `not_judged`: labels that are scored here, but on echo that the model leaves alone in use.
    """

    model_id: int | None
    arch: str
    threshold: float
    calibration: Reliability = field(repr=False)
    rules: dict[str, Scores] = field(repr=False)
    by_site: dict[str, Scores] = field(repr=False)
    resampled: str
    groups: int
    derived: int
    on_training_days: int
    left_out: dict[str, int]
    not_judged: dict[str, int]


def evaluate(
    workspace: Workspace,
    *,
    model: ModelChoice = None,
    series: Names = (),
    exclude: Names = (),
    start: When | None = None,
    end: When | None = None,
    resample: str | None = None,
) -> Evaluation:
    """Score the network alone, not the truth rule, on the workspace's labels.

    Labels that the model was trained on are never scored, in whatever workspace they turn up.
    `resample` is `days` or `sites`; by default sites, where there are at least five.
    """
    network, model_id = open_model(workspace, model)
    judge = Judge(workspace, network)
    with workspace.read() as connection:
        selection = Selection(series, exclude, start, end)
        points = labelled_points(connection, workspace.settings, selection)
    points, left_out = _fair_test(judge, points)

    sites = np.unique(points.site).tolist()
    resample, groups = resampling(points.site, points.time, resample)
    probability = judge.blind_probability(points)
    called = probability >= network.threshold
    by_rules = rule_features_at(workspace, points) < network.card.cutoffs
    rule_calls = dict(zip(RULES, by_rules.T, strict=True))
    return Evaluation(
        **vars(_score(points, called, groups)),
        model_id=model_id,
        arch=network.design.arch,
        threshold=network.threshold,
        calibration=reliability(probability, points.phantom),
        rules={name: _score(points, calls, groups) for name, calls in rule_calls.items()},
        by_site={
            site: Scores.of(tally(points.phantom[points.site == site], called[points.site == site]))
            for site in sites
        },
        resampled=resample,
        groups=len(np.unique(groups)),
        derived=int((~points.by_people).sum()),
        on_training_days=int((judge.folds(points) != UNSEEN).sum()),
        left_out=left_out,
        not_judged=dict(Counter(filter(None, judge.objections(points)))),
    )


def resampling(sites: Array, times: Ints, choice: str | None) -> tuple[str, Ints]:
    """What intervals resample, `days` or `sites`, and the group of each sample."""
    if choice not in (None, "days", "sites"):
        raise unknown_choice("way to resample", str(choice), ["days", "sites"])
    choice = choice or ("sites" if len(set(sites)) >= ENOUGH_SITES else "days")
    return choice, site_numbers(sites) if choice == "sites" else site_days(sites, times)


def _score(points: Points, called: Bools, groups: Ints) -> Scores:
    return Scores.of(tally(points.phantom, called, groups))


def _fair_test(judge: Judge, points: Points) -> tuple[Points, dict[str, int]]:
    if not len(points):
        raise UserError(
            "There are no labels to score on (those on filtered products do not count). Add some "
            "with `curate serve` or `curate labels import`, or score against filtered twins with "
            "`phantomnet evaluate --frames`."
        )
    left_out: dict[str, int] = {}
    points = points.keep(~np.isin(points.keys, judge.model.trained_on), "trained on", left_out)
    points = points.keep(judge.folds(points) != NEVER_HELD_OUT, "on a training day", left_out)
    points = judge.judgeable(points, left_out)
    if not len(points):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        raise UserError(
            f"No label here is a fair test of this model: {reasons}. Add labels from other days "
            "or sites, or keep some back with `phantomnet train --exclude SITE` or `--to DATE`."
        )
    return points, left_out
