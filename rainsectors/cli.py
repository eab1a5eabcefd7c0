"""The `rainsectors` command."""

import shlex
from pathlib import Path
from typing import Any

import click

import db
import rainsectors
from db.options import WorkspaceCommands, series_option, workspace_option
from db.support.cli import json_option, period_options, report
from rainsectors.report import terminal

dataset_argument = click.argument("dataset", required=False, type=click.Path(path_type=Path))
model_option = click.option(
    "--model", metavar="MODEL", help="A number, a file, previous or built-in. Default: the current."
)


def _open_if_any(folder: Path | None, dataset: Path | None) -> "db.Workspace | None":
    """The workspace named, else the default one or the one around the dataset; or none at all."""
    from db.workspace import DATABASE, locate

    if folder or dataset is None:
        return db.Workspace(folder)
    for root in (locate(None), *dataset.resolve().parents):
        if (root / DATABASE).exists():
            return db.Workspace(root)
    return None


@click.group(cls=WorkspaceCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="radar-curate")
def main() -> None:
    """Forecast rain at a place for the next five hours.

    \b
    Example:
      rainsectors predict
      rainsectors train && rainsectors evaluate
    """


@main.command()
@dataset_argument
@click.option(
    "--series",
    multiple=True,
    metavar="SITE/PRODUCT",
    help="With no DATASET; repeat it to pool. Default: all.",
)
@click.option("--arch", default="nowcast", metavar="NAME", help="nowcast (the default) or classic.")
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Also save it here.")
@click.option("--epochs", type=int, help="Default: 10; classic 15. The best one is kept.")
@click.option("--dense", type=int, help="Nodes before the recurrent layer: 16; classic 80.")
@click.option("--recurrent", type=int, help="Nodes of the GRU: 16; of the classic LSTM: 45.")
@click.option(
    "--joined", type=int, help="Nodes of the layer that joins the season: 24; classic 10."
)
@click.option("--dropout", type=float, help="Default: 0.1; classic 0.25.")
@click.option("--batch-norm", is_flag=True, help="Add batch normalisation.")
@click.option("--members", type=int, help="Heads whose forecasts are averaged: 4. Not for classic.")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same model.")
@workspace_option
@json_option
def train(dataset: Path | None, folder: Path | None, as_json: bool, **options: Any) -> None:
    """Train a nowcaster. Forecasts come from it if it proves no worse than the model in use.

    With no DATASET, the best one is built from the workspace's frames. With no workspace and no
    --out, the model is saved beside the dataset.

    \b
    Example:
      rainsectors train
      rainsectors train ottawa-set --arch classic --out classic.keras
    """
    result = rainsectors.train(dataset, workspace=_open_if_any(folder, dataset), **options)
    words: list[object] = [dataset] if dataset else []
    if not result.current:
        words += ["--model", result.id or result.model]
    if folder:
        words += ["-w", folder]
    evaluate = shlex.join(["rainsectors", "evaluate", *map(str, words)])
    report(result, terminal.training(result, evaluate=evaluate), as_json=as_json)


@main.command()
@workspace_option
@json_option
def models(folder: Path | None, as_json: bool) -> None:
    """List the workspace's nowcasters. None is ever overwritten.

    \b
    Example:
      rainsectors models
    """
    result = rainsectors.list_models(db.Workspace(folder))
    report(result, terminal.models(result), as_json=as_json)


@main.command()
@click.argument("model")
@workspace_option
@json_option
def use(model: str, folder: Path | None, as_json: bool) -> None:
    """Make forecasts come from MODEL: a number, previous, built-in or a file.

    \b
    Example:
      rainsectors use previous
      rainsectors use ../theirs.keras
    """
    result = rainsectors.use_model(db.Workspace(folder), model)
    report(result, terminal.models(result), as_json=as_json)


@main.command()
@dataset_argument
@model_option
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "holdout"], case_sensitive=False),
    default="validation",
    show_default=True,
    help="The holdout is read only if named here.",
)
@click.option("--borrowed", is_flag=True, help="Score the borrowed places as well as the targets.")
@click.option(
    "--report",
    "page",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The HTML report. Default: DATASET-SPLIT.html.",
)
@workspace_option
@json_option
def evaluate(
    dataset: Path | None, page: Path | None, folder: Path | None, as_json: bool, **options: Any
) -> None:
    """Score a model beside always-dry, climatology, persistence and extrapolation.

    With no DATASET, one is built by the model's recipe, at all the places that it serves.

    \b
    Example:
      rainsectors evaluate
      rainsectors evaluate rain-set --split holdout --report final.html
    """
    result = rainsectors.evaluate(dataset, workspace=_open_if_any(folder, dataset), **options)
    page = page or Path(f"{dataset.resolve() if dataset else 'nowcast'}-{result.split}.html")
    rainsectors.write_report(result, page)
    text = f"{terminal.evaluation(result)}\nPlots and training curves: {page}"
    report({**vars(result), "report": page}, text, as_json=as_json)


@main.command()
@model_option
@series_option
@click.option(
    "--target", "targets", multiple=True, metavar="NAME", help="Default: all that the model serves."
)
@period_options
@click.option("--csv", type=click.Path(dir_okay=False), metavar="FILE", help="Write them here.")
@workspace_option
@json_option
def predict(csv: str | None, folder: Path | None, as_json: bool, **options: Any) -> None:
    """The chance of rain and heavy rain in each of five hours, now or for past times.

    \b
    Example:
      rainsectors predict --target ottawa
      rainsectors predict --from 2024-07-10 --to 2024-07-12 --csv forecasts.csv
    """
    result = rainsectors.predict(db.Workspace(folder), **options)
    if csv:
        result.to_csv(csv)
    report(
        result.to_json() if as_json else {}, terminal.forecasts(result, csv=csv), as_json=as_json
    )


@main.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="sectors.gif",
    show_default=True,
    help="The animated GIF.",
)
@series_option
@click.option("--target", metavar="NAME", help="Centre the dartboard here, not on the radar.")
@click.option("--recipe", default="fraction-mean-rms", show_default=True, help="As for a dataset.")
@period_options
@workspace_option
@json_option
def render(out: Path, folder: Path | None, as_json: bool, **options: Any) -> None:
    """Draw each feature of the dartboard beside the radar. Default: three wet hours.

    \b
    Example:
      rainsectors render --recipe nowcast --from 2024-07-11T12:00 --to 2024-07-11T18:00
    """
    result = rainsectors.render(db.Workspace(folder), out, **options)
    text = (
        f"{out} shows {result.pictures} windows of {result.series}, {result.start} to {result.end}."
    )
    report(result, text, as_json=as_json)
