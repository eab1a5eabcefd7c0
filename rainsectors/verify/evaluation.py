"""Scoring a model on a dataset's windows, beside forecasts that need no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from db.support.arrays import Array
from db.support.errors import UserError, argument
from db.support.intervals import Estimate
from db.support.scores import plain, reliability_curve
from db.workspace import Workspace
from rainsectors.dataset.files import Split, dataset_id, load, verify
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.windows import HORIZON, HOURS, SLOTS, STEP
from rainsectors.model.files import beside, kept_models, load_model
from rainsectors.model.nowcaster import Model, NowcasterCard
from rainsectors.verify import baselines, findings
from rainsectors.verify.scores import ForecastCounts, by_output, count

CALIBRATION_WINDOWS = 20_000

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
    """Of `events`, the share `warned` of; and the share of warnings that were `false`."""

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
    dataset: str | Path,
    *,
    model: Model | str | Path | None = None,
    workspace: Workspace | None = None,
    split: str = "validation",
    borrowed: bool = False,
) -> Evaluation:
    """Score the windows of `split`, at the targets or at the `borrowed` places too.

    `model` defaults to the latest that was trained on this dataset, else the latest that fits.
    A classic recipe holds no motion, so its extrapolation baseline needs the `workspace`.
    """
    windows = load(dataset, split, borrowed=borrowed)
    if not len(windows):
        raise UserError(f"{dataset} has no {split} windows. Choose another {argument('split')}.")
    verify(dataset)
    model = _model_for(dataset, windows, model, workspace)
    card = model.card
    notes: list[str] = []
    if split != "train":
        windows, notes = _unseen(windows, card)
    known = _calibration_windows(dataset, windows)
    if known is None:
        notes.append("With no training windows, the baselines are fitted to the scored ones.")
    both = [windows, known or windows]

    signals = {"persistence": [np.tile(one.now, HOURS) for one in both]}
    if (coming := baselines.extrapolated(both, dataset=dataset, workspace=workspace)) is not None:
        signals["extrapolation"] = coming
    else:
        notes.append(
            "Extrapolation is left out: this recipe holds no motion. To have it, name the "
            "workspace that has these frames with -w."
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
    happened = np.average(windows.y, axis=0, weights=windows.weight)
    lacking = findings.without_skill(counts, happened)
    changing = {name: counts[name] for name in ("model", *signals)}
    return Evaluation(
        dataset=str(dataset),
        model=model.path,
        arch=card.design.arch,
        series=windows.manifest["series"],
        credit=windows.manifest["credit"],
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
            *overfitting,
            *findings.on_sample(windows, split=split, days=days),
            *notes,
        ],
        history=[epoch.model_dump() for epoch in card.history],
        best_epoch=card.best_epoch,
    )


def _model_for(
    dataset: str | Path,
    windows: Split,
    given: Model | str | Path | None,
    workspace: Workspace | None,
) -> Model:
    if given is not None:
        model = given if isinstance(given, Model) else load_model(given)
        model.card.require_fits(windows)
        return model
    cards = kept_models(workspace) if workspace else {}
    if beside(dataset).is_file():
        cards[beside(dataset)] = load_model(beside(dataset)).card
    own, problem = dataset_id(windows.manifest), None
    for path in sorted(
        cards, key=lambda path: (cards[path].dataset != own, -cards[path].trained.timestamp())
    ):
        try:
            cards[path].require_fits(windows)
        except UserError as error:
            problem = problem or error
        else:
            return load_model(path)
    raise problem or UserError(
        f"There is no model for {dataset}. Run `rainsectors train {dataset}`, or name a file with "
        "--model or its workspace with -w."
    )


def _unseen(windows: Split, card: NowcasterCard) -> tuple[Split, list[str]]:
    """Without the windows that share a frame with the model's training."""
    time, seen = windows.time.astype(np.int64), np.zeros(len(windows), bool)
    for start, end in card.learnt_from if windows.manifest["series"] == card.series else ():
        seen |= (time + HORIZON >= start) & (time - (SLOTS - 1) * STEP <= end)
    if seen.all():
        raise UserError(
            "The model was trained on all of these days, so a score would flatter it. "
            "Build a dataset of other days."
        )
    note = f"{seen.sum():,} windows are left out, as the model was trained on their frames."
    return windows[~seen], [note] if seen.any() else []


def _calibration_windows(dataset: str | Path, windows: Split) -> Split | None:
    """An even sample of the training windows at the same places."""
    known = load(dataset, "train", borrowed=True)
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
    """Each of `signals` has the scored windows' values, then the known; `windows` are `which`."""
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
    """For rain of any strength, by hour."""
    events = counts.total().changes(starting=starting)[0][0].tolist()
    warned = by_output(lambda drawn: drawn.changes(starting=starting)[1], counts)
    false = by_output(lambda drawn: drawn.changes(starting=starting)[2], counts)
    return [Change(*one) for one in zip(events, warned, false, strict=True)][::2]
