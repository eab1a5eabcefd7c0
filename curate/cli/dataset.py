"""`curate build-dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from db.options import series_option, workspace_option
from db.support.cli import json_option, report, some_lines, table

if TYPE_CHECKING:
    from db.workspace import Workspace


@click.command("build-dataset")
@click.argument("out", type=click.Path(path_type=Path))
@series_option
@click.option("--target", "targets", multiple=True, metavar="NAME", help="Default: the only one.")
@click.option(
    "--recipe",
    default="fraction-mean-rms",
    show_default=True,
    help="Also mean-max, mean-max-interior, or nowcast, which forecasts best.",
)
@click.option(
    "--borrow",
    default=0,
    metavar="N",
    help="Also learn from N other places; 40 is good. The model then serves any target.",
)
@click.option("--train", metavar="RANGE", help="Such as 2015..2017 or 2026-07-16..2026-08-07.")
@click.option("--validation", metavar="RANGE", help="Such as 2018.")
@click.option("--holdout", metavar="RANGE", help="With no ranges, time is cut 60/20/20.")
@click.option(
    "--unresolved",
    type=click.Choice(["stop", "rain", "drop"]),
    default="stop",
    show_default=True,
    help="For echo that nothing settles: stop, call it rain, or drop the windows that hang on it.",
)
@click.option("--keep-dry", default=1.0, help="The share of all-dry training windows to keep.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Decides which of those are kept.")
@workspace_option
@json_option
def build_dataset(
    out: Path,
    series: str | None,
    targets: tuple[str, ...],
    recipe: str,
    borrow: int,
    train: str | None,
    validation: str | None,
    holdout: str | None,
    unresolved: Literal["stop", "rain", "drop"],
    keep_dry: float,
    seed: int,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Build the nowcaster's training set in the folder OUT.

    \b
    Example:
      curate build-dataset rain-set --recipe nowcast --borrow 40
      curate build-dataset ottawa-set --train 2015..2017 --validation 2018 --holdout 2019
    """
    from db.workspace import Workspace
    from rainsectors.dataset import build

    manifest = build.build_dataset(
        Workspace(folder),
        out,
        series=series,
        targets=targets,
        recipe=recipe,
        borrow=borrow,
        train=train,
        validation=validation,
        holdout=holdout,
        unresolved=unresolved,
        keep_dry=keep_dry,
        seed=seed,
        relabel=_relabel,
    )
    report(manifest, _summary(out, manifest), as_json=as_json)


def _relabel(workspace: "Workspace") -> None:
    import phantomnet

    phantomnet.relabel(workspace)


def _summary(out: Path, manifest: dict[str, Any]) -> str:
    from rainsectors.dataset.selection import REASONS

    rows = [
        [
            split,
            manifest["windows"][split],
            *manifest["positives"][split][:2],
            ", ".join(f"{start[:16]} to {end[:16]}" for start, end in spans),
        ]
        for split, spans in manifest["ranges"].items()
    ]
    left_out = [f"{n:,}: {REASONS[name]}" for name, n in manifest["left_out"].items() if n]
    as_rain = manifest["settings"]["unresolved"] == "rain" and (
        manifest["unresolved"] + manifest["borrowed_unresolved"]
    )
    borrowed = (
        f"{manifest['borrowed_windows']['train']:,} training windows come from "
        f"{len(manifest['borrowed'])} borrowed places, where it changed "
        f"{manifest['borrowed_corrected']:,}."
    )
    parts = [
        f"{out} holds the training set of {manifest['series']}.",
        table(["split", "windows", "rain in 1 h", "heavy in 1 h", "UTC"], rows),
        some_lines("Windows left out:", left_out),
        f"The phantom correction changed {manifest['corrected']:,} y-values.",
        borrowed if manifest["borrowed"] else "",
        f"{as_rain:,} unresolved candidates count as rain." if as_rain else "",
        _dead_features(manifest),
    ]
    return "\n".join(filter(None, parts))


def _dead_features(manifest: dict[str, Any]) -> str:
    lines = [
        f"{target['name']}: '{feature}' in {len(sectors)} of the visible sectors"
        for target in manifest["targets"]
        for feature, sectors in target["dead_features"].items()
    ]
    advice = (
        "\nEither it never rained there in these frames, or the radar does not see those sectors. "
        "The manifest lists them under dead_features, and `rainsectors render` draws them."
    )
    return some_lines("Features that never change:", lines) + advice if lines else ""


commands = [build_dataset]
