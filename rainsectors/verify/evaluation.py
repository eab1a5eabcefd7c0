"""Scoring a model on a dataset's windows, beside forecasts that need no network."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from db.store.series import all_series
from db.support.arrays import Array
from db.support.errors import UserError, argument
from db.support.intervals import Estimate
from db.support.models.versions import BUILT_IN, ModelChoice
from db.support.scores import plain, reliability_curve
from db.workspace import Workspace
from rainsectors.dataset.arrays import Split, dataset_id, load, verify
from rainsectors.dataset.build import build_best_dataset
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.recipes import RECIPES, SectorRecipe
from rainsectors.features.windows import HOURS
from rainsectors.model.nowcaster import Model, NowcasterCard
from rainsectors.model.saving import beside, load_model
from rainsectors.model.versions import all_models, find_model, models_in_use
from rainsectors.verify import baselines, findings
from rainsectors.verify.scores import ForecastCounts, by_output, count

CALIBRATION_WINDOWS = 20_000

# Where extrapolation has to be worked out from the frames, it is calibrated on this many times.
CALIBRATION_TIMES = 4_000

ByForecast = dict[str, Array]


@dataclass(frozen=True)
class OutputScore:
    """One forecast's scores for one output. Skill is against climatology.

    `curve` has, for each tenth of probability that was used, the windows, the mean probability
    and how often it happened.
    """

    brier: float | None
    brier_skill: Estimate
    csi: Estimate
    accuracy: Estimate
    reliability: Estimate
    curve: list[tuple[float, float, float]]


@dataclass(frozen=True)
class Change:
    """Rain starting or stopping: the number of `events`, the share that the forecast `warned` of,
    and the share of its warnings that were `false`.
    """

    events: float
    warned: Estimate
    false: Estimate


@dataclass(frozen=True)
class Evaluation:
    """`scores` go by output, then forecast; `starts` and `stops` by forecast, then hour.

    `lead` is the model's Brier skill minus that of `rival`, the best baseline at hand, by output.
    """

    dataset: str
    model: str | None
    arch: str
    series: str
    credit: str
    split: str
    windows: int
    days: int
    places: list[str]
    happened: dict[str, float]
    scores: dict[str, dict[str, OutputScore]]
    rival: str
    lead: dict[str, Estimate]
    starts: dict[str, list[Change]]
    stops: dict[str, list[Change]]
    no_skill: list[str]
    overfitting: bool
    findings: list[str]
    history: list[dict[str, Any]]
    best_epoch: int

    def __repr__(self) -> str:
        skills = (self.scores[output]["model"].brier_skill.value for output in OUTPUTS[::2])
        hours = ", ".join("-" if skill is None else f"{skill:.2f}" for skill in skills)
        title = f"{self.model} on {self.windows:,} {self.split} windows of {self.dataset}"
        return "\n".join([title, f"Brier skill for rain, by hour: {hours}", *self.findings])


def evaluate(
    dataset: str | Path | None = None,
    *,
    model: Model | ModelChoice = None,
    workspace: Workspace | None = None,
    split: str = "validation",
    borrowed: bool = False,
) -> Evaluation:
    """Score the windows of `split`, at the targets or at the `borrowed` places too.

    `model` defaults to the latest that was trained on this dataset, else the one in use that fits.
    With no `dataset`, one is built by the model's recipe, and scored at all the places that it
    serves. A classic recipe holds no motion, so its extrapolation baseline needs the `workspace`.
    """
    if dataset is None:
        workspace, borrowed = workspace or Workspace(), True
        model = find_model(workspace, model) if model else next(models_in_use(workspace, set()))[0]
        dataset = _dataset_for(workspace, model.card)
    windows = load(dataset, split, borrowed=borrowed, partial=True)
    if not len(windows):
        raise UserError(f"{dataset} has no {split} windows. Choose another {argument('split')}.")
    verify(dataset)
    model, notes = _model_for(dataset, windows, model, workspace)
    card = model.card
    if split != "train":
        windows, seen = _unseen(windows, card)
        notes += seen
    known = _calibration_windows(dataset, windows)
    if known is None:
        notes.append("With no training windows, the baselines are fitted to the scored ones.")
    both = [windows, known or windows]

    signals = {"persistence": [np.tile(one.now, HOURS) for one in both]}
    coming = [baselines.extrapolated(one, dataset=dataset, workspace=workspace) for one in both]
    found = [one for one in coming if one is not None and not np.isnan(one).any()]
    if len(found) == len(both):
        signals["extrapolation"] = found
    else:
        notes.append(
            "Extrapolation is left out: this recipe holds no motion. To have it, name the "
            f"workspace that has these frames with {argument('workspace')}."
        )
    rival = list(signals)[-1]
    counts = _count(windows, _forecasts(model, windows, both[1], signals, which=0))
    lead = by_output(
        lambda ours, theirs, usual: ours.skill(usual) - theirs.skill(usual),
        *(counts[name] for name in ("model", rival, "climatology")),
    )
    scores = {name: _scores(one, counts["climatology"]) for name, one in counts.items()}

    learnt = None
    if known and split != "train" and card.dataset == dataset_id(windows.manifest):
        learnt = _count(known, _forecasts(model, known, known, signals, which=1))
    overfitting = findings.overfitting(card, scored=counts, learnt=learnt, rival=rival)
    skills = [score.brier_skill for score in scores["model"]]
    days = len(counts["model"].table)
    happened = baselines.climatology(windows.y, windows.weight, 1)[0]
    lacking = findings.without_skill(counts, happened)
    changing = {name: counts[name] for name in ("model", *signals)}
    return Evaluation(
        dataset=str(dataset),
        model=model.path,
        arch=card.design.arch,
        series=windows.series,
        credit="; ".join(dict.fromkeys(one["credit"] for one in windows.manifest["sources"])),
        split=split,
        windows=len(windows),
        days=days,
        places=[windows.places[index]["name"] for index in np.unique(windows.target)],
        happened=dict(zip(OUTPUTS, happened.tolist(), strict=True)),
        scores={o: {name: s[i] for name, s in scores.items()} for i, o in enumerate(OUTPUTS)},
        rival=rival,
        lead=dict(zip(OUTPUTS, lead, strict=True)),
        starts={name: _changes(one, starting=True) for name, one in changing.items()},
        stops={name: _changes(one, starting=False) for name, one in changing.items()},
        no_skill=lacking,
        overfitting=bool(overfitting),
        findings=[
            *findings.on_skill(
                skills, lead, lacking=lacking, happened=happened, rival=rival, days=days
            ),
            *findings.on_rival(counts, card, rival=rival),
            *overfitting,
            *findings.on_sample(windows, split=split, days=days),
            *notes,
        ],
        history=[epoch.model_dump() for epoch in card.history],
        best_epoch=card.best_epoch,
    )


def _dataset_for(workspace: Workspace, card: NowcasterCard) -> Path:
    """Builds a dataset with the model's inputs, of the workspace's series that it learnt from."""
    with workspace.read() as connection:
        known = {one.name for one in all_series(connection)}
    own = [source.series for source in card.sources if source.series in known]
    return build_best_dataset(
        workspace,
        own if card.keeps_masks else [],
        recipe=card.recipe,
        clean=card.cleaned,
        only_at=[] if card.any_target else list(card.targets),
    )


def _model_for(
    dataset: str | Path, windows: Split, given: Model | ModelChoice, workspace: Workspace | None
) -> tuple[Model, list[str]]:
    """The model, and a message for each damaged model file that was skipped."""
    if given is not None:
        model = find_model(workspace, given)
        model.card.require_fits(windows)
        return model, []
    in_use = list(models_in_use(workspace, set())) if workspace else [(load_model(BUILT_IN), [])]
    problems = in_use[-1][1]
    others = [load_model(beside(dataset))] if beside(dataset).is_file() else []
    own = dataset_id(windows.manifest)
    trained = [
        m for m in (*others, *(all_models(workspace) if workspace else ())) if m.card.dataset == own
    ]
    trained.sort(key=lambda one: one.card.trained, reverse=True)
    for model in (*trained, *others, *(one for one, _ in in_use)):
        with suppress(UserError):
            model.card.require_fits(windows)
            return model, problems
    raise UserError(
        " ".join([*problems, f"No model takes {dataset}. Run `rainsectors train {dataset}`."])
    )


def _unseen(windows: Split, card: NowcasterCard) -> tuple[Split, list[str]]:
    """The windows that share no frame with the model's training, and notes for the user."""
    seen = card.has_seen(windows)
    if seen.all() and not card.keeps_masks:
        return windows, ["The built-in model was trained on these days, so the scores flatter it."]
    if seen.all():
        raise UserError(
            "The model was trained on all of these days, so a score would flatter it. "
            "Build a dataset of other days."
        )
    note = f"{seen.sum():,} windows are left out, as the model was trained on their frames."
    return windows[~seen], [note] if seen.any() else []


def _calibration_windows(dataset: str | Path, windows: Split) -> Split | None:
    """An even sample of the training windows at the same places."""
    known = load(dataset, "train", borrowed=True, partial=True)
    if isinstance(RECIPES[known.manifest["recipe"]], SectorRecipe):
        known = known.sampled(CALIBRATION_TIMES)
    same = np.flatnonzero(np.isin(known.target, np.unique(windows.target)))
    picked = np.random.default_rng(0).permutation(same)[:CALIBRATION_WINDOWS]
    return known[np.sort(picked)] if len(picked) else None


def _forecasts(
    model: Model,
    windows: Split,
    known: Split,
    signals: dict[str, list[Array]],
    *,
    which: int,
) -> ByForecast:
    """The forecasts of the model and of each baseline, which is calibrated on the `known` windows.

    Each of `signals` is a pair: its values for the scored windows and for the known ones. `which`
    says which of the two belongs to `windows`.
    """
    forecasts: ByForecast = {
        "model": model.predict(windows),
        "always_dry": np.zeros(windows.y.shape),
        "climatology": baselines.climatology(known.y, known.weight, len(windows)),
    }
    for name, signal in signals.items():
        forecasts[name] = baselines.calibrated(signal[1], known.y, known.weight, signal[which])
    return forecasts


def _count(windows: Split, forecasts: ByForecast) -> dict[str, ForecastCounts]:
    day, now = windows.time.astype("datetime64[D]"), np.tile(windows.now, HOURS)
    return {
        name: count(probability, windows.y, day=day, now=now, weight=windows.weight)
        for name, probability in forecasts.items()
    }


def _scores(counts: ForecastCounts, usual: ForecastCounts) -> list[OutputScore]:
    total = counts.total()
    curves = [list(reliability_curve(bins).values()) for bins in total.bins[0]]
    columns = (
        plain(total.brier()[0]),
        by_output(ForecastCounts.skill, counts, usual),
        by_output(ForecastCounts.csi, counts),
        by_output(ForecastCounts.accuracy, counts),
        by_output(ForecastCounts.reliability, counts),
        curves,
    )
    return [OutputScore(*one) for one in zip(*columns, strict=True)]


def _changes(counts: ForecastCounts, *, starting: bool) -> list[Change]:
    """The scores for rain that starts, or else stops, in each hour. Heavy rain is left out."""
    events = counts.total().changes(starting=starting)[0][0].tolist()
    warned = by_output(lambda drawn: drawn.changes(starting=starting)[1], counts)
    false = by_output(lambda drawn: drawn.changes(starting=starting)[2], counts)
    return [Change(*one) for one in zip(events, warned, false, strict=True)][::2]
