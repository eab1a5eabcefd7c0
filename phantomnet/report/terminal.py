"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from db.support.cli import table

if TYPE_CHECKING:
    from phantomnet.evaluation import Evaluation
    from phantomnet.model.versions import ModelVersion
    from phantomnet.relabelling import Relabelling
    from phantomnet.scores import Scores
    from phantomnet.training import Training

_TITLES = {
    "accuracy": "Accuracy",
    "rain_called_phantom": "Rain called phantom",
    "phantom_called_rain": "Phantom called rain",
    "heidke_skill": "Heidke skill",
}


def training_text(result: "Training") -> str:
    lines = [
        f"Trained model {result.model_id} ({result.arch}) on {result.phantom_labels:,} phantom and "
        f"{result.rain_labels:,} rain labels in {result.seconds:g} s on the {result.device}; "
        f"epoch {result.best_epoch} of {result.epochs} is kept.",
        *_reasons("Left out", result.left_out),
        f"Saved as {result.path}",
    ]
    if result.held_out:
        lines += ["", score_table("Days held out", {"this model": result.held_out})]
    if not result.calibrated:
        lines.append(
            "The labels are from too few days to hold out both classes, so the model is not "
            "properly tested or calibrated. Label rain and phantom on more days."
        )
    if found := result.comparison:
        both = {f"model {result.model_id}": found.new, f"model {found.model_id}": found.old}
        lines += ["", score_table("Held out from both", both)]
    if result.current:
        return "\n".join([*lines, "", "It is now the current model. Next: `phantomnet relabel`."])
    verdict = (
        "It scores worse (erased rain counts double), so the current model stays. "
        f"To take it anyway: `phantomnet use {result.model_id}`."
    )
    return "\n".join([*lines, "", verdict])


def evaluation_text(result: "Evaluation") -> str:
    name = f"Model {result.model_id}" if result.model_id else "The model"
    cells, calibration = result.confusion, result.calibration
    matrix = [
        (truth, cells[f"{truth}_as_rain"], cells[f"{truth}_as_phantom"])
        for truth in ("rain", "phantom")
    ]
    bins = [
        (
            f"{part['from']:.1f} to {part['to']:.1f}",
            part["count"],
            percent(part["probability"]),
            percent(part["phantom_share"]),
        )
        for part in calibration.bins
    ]
    rules = {f"rule: {rule}": scores for rule, scores in result.rules.items()}
    lines = [
        f"{name} ({result.arch}) on {result.count:,} labels that it was not trained on. "
        f"It calls phantom from a probability of {result.threshold:.2f}.",
        *_reasons("Left out", result.left_out),
        "",
        table(["Label", "Called rain", "Called phantom"], matrix),
        "",
        score_table("", {"network": result, **rules}),
        f"In brackets: 95% intervals from resampling {result.groups:,} {result.resampled}."
        if result.intervals
        else f"No intervals: they need labels from several {result.resampled}.",
    ]
    if len(result.by_site) > 1:
        lines += ["", score_table("Site", result.by_site)]
    lines += [
        "",
        table(["Probability", "Labels", "Mean given", "Were phantom"], bins),
        f"Brier score {calibration.brier:.4f}; mean calibration error {calibration.error:.1%}.",
    ]
    if result.on_training_days:
        lines.append(
            f"\n{result.on_training_days:,} labels are on days that the model learnt from. "
            "They were judged only by the members that never saw that day."
        )
    if result.derived:
        lines.append(
            f"\n{result.derived:,} labels are derived by rule. Rules leave out doubtful echo, "
            "so these scores flatter any model."
        )
    return "\n".join(lines)


def relabelling_text(result: "Relabelling") -> str:
    lines = [
        f"Model {result.model_id} gave {result.relabelled:,} verdicts, {result.phantom:,} of them "
        f"phantom; it had given {result.kept:,} before.",
        *_reasons("Skipped", result.skipped),
    ]
    if not result.current:
        lines.append(f"They count once it is current: `phantomnet use {result.model_id}`.")
    return "\n".join(lines)


def models_text(versions: Sequence["ModelVersion"]) -> str:
    if not versions:
        return "This workspace has no phantom model. Run `phantomnet train`."
    rows = [
        (
            version.id,
            "current" if version.current else "",
            version.arch,
            f"{version.created_at:%Y-%m-%d %H:%M}",
            version.labels,
            percent(version.held_out and version.held_out["accuracy"]),
            version.verdicts,
            version.phantoms,
        )
        for version in versions
    ]
    header = ["Model", "", "Network", "Added (UTC)", "Labels", "Held-out accuracy", "Verdicts"]
    return table([*header, "Phantom"], rows)


def score_table(title: str, rows: Mapping[str, "Scores"]) -> str:
    body = [(name, row.count, *(_cell(row, key) for key in _TITLES)) for name, row in rows.items()]
    return table([title, "Labels", *_TITLES.values()], body)


def percent(share: object) -> str:
    return f"{share:.1%}" if isinstance(share, float) else "-"


def _cell(scores: "Scores", key: str) -> str:
    value, form = getattr(scores, key), "{:.2f}" if key == "heidke_skill" else "{:.1%}"
    if value is None:
        return "-"
    low_high = " to ".join(form.format(end).rstrip("%") for end in scores.intervals.get(key, ()))
    return form.format(value) + (f" ({low_high})" if low_high else "")


def _reasons(word: str, counts: Mapping[str, int]) -> list[str]:
    return [f"{word} {count:,}: {reason}." for reason, count in counts.items()]
