"""The `phantomnet` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

import phantomnet
from db.options import Commands, workspace_option
from db.support.cli import Command, json_option, period_options, report
from phantomnet.report import terminal as summaries

if TYPE_CHECKING:
    from db.workspace import Workspace

model_option = click.option(
    "--model", metavar="FILE", help="A model file, or a model's number. Default: the current one."
)


def label_options(command: Command) -> Command:
    """Which labels to use: passed on as `series`, `exclude`, `start` and `end`."""
    only = click.option(
        "--series",
        "--site",
        "series",
        multiple=True,
        metavar="NAME",
        help="Only labels of this site, product or SITE/PRODUCT. Repeatable.",
    )
    without = click.option(
        "--exclude", multiple=True, metavar="NAME", help="No labels of this one. Repeatable."
    )
    return only(without(period_options(command)))


def _open(folder: Path | None) -> "Workspace":
    from db.workspace import Workspace

    return Workspace(folder)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="radar-curate")
def main() -> None:
    """Tell phantom rain from real rain.

    \b
    Example:
      phantomnet train && phantomnet relabel && phantomnet audit
    """


@main.command()
@click.option("--arch", metavar="NAME", help="texture (the default) or classic.")
@click.option("--out", type=Path, metavar="FILE", help="Also save the model here.")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same model.")
@label_options
@click.option("--epochs", type=int, help="At most so many. Training stops early by itself.")
@click.option("--dense-layer-nodes", default=20, show_default=True, help="Width of that layer.")
@click.option(
    "--examination-box",
    metavar="COLS,ROWS",
    help="A fixed crop for the classic network. Ottawa's is 240-320,160-240.",
)
@click.option("--make-current", is_flag=True, help="Even if it scores worse than the current one.")
@workspace_option
@json_option
def train(
    arch: str | None,
    out: Path | None,
    seed: int,
    series: tuple[str, ...],
    exclude: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    epochs: int | None,
    dense_layer_nodes: int,
    examination_box: str | None,
    make_current: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Train a model on the workspace's labels.

    It becomes current, unless it scores worse than the current model on labels that neither
    learnt from.

    \b
    Example:
      phantomnet train --exclude CASFT --out phantom.keras
    """
    result = phantomnet.train(
        _open(folder),
        arch=arch,
        out=out,
        seed=seed,
        series=series,
        exclude=exclude,
        start=start,
        end=end,
        epochs=epochs,
        dense_layer_nodes=dense_layer_nodes,
        examination_box=examination_box,
        make_current=make_current,
    )
    report(result, summaries.training_text(result), as_json=as_json)


@main.command()
@model_option
@label_options
@click.option(
    "--resample",
    type=click.Choice(["days", "sites"], case_sensitive=False),
    help="What the intervals resample. Default: sites, if there are five or more.",
)
@workspace_option
@json_option
def evaluate(
    model: str | None,
    series: tuple[str, ...],
    exclude: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    resample: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Score a model on labels it was not trained on.

    \b
    Example:
      phantomnet evaluate --model phantom.keras --site CASFT
    """
    result = phantomnet.evaluate(
        _open(folder),
        model=model,
        series=series,
        exclude=exclude,
        start=start,
        end=end,
        resample=resample,
    )
    report(result, summaries.evaluation_text(result), as_json=as_json)


@main.command()
@model_option
@workspace_option
@json_option
def relabel(model: str | None, folder: Path | None, as_json: bool) -> None:
    """Give a verdict to each candidate that lacks one.

    Labels and other models' verdicts are left as they are.

    \b
    Example:
      phantomnet relabel
    """
    result = phantomnet.relabel(_open(folder), model=model)
    report(result, summaries.relabelling_text(result), as_json=as_json)


@main.command()
@click.option("--out", type=Path, metavar="FILE", help="Default: audit.html in the workspace.")
@model_option
@click.option(
    "--review-url",
    default="http://127.0.0.1:8000",
    show_default=True,
    metavar="URL",
    help="Where `curate serve` runs.",
)
@workspace_option
@json_option
def audit(
    out: Path | None, model: str | None, review_url: str, folder: Path | None, as_json: bool
) -> None:
    """Write a page on the verdicts, and where they differ from labels.

    \b
    Example:
      phantomnet audit --out audit.html
    """
    result = phantomnet.audit(_open(folder), out=out, model=model, review_url=review_url)
    text = (
        f"Model {result.model_id} disagrees with {result.disagreements:,} of "
        f"{result.labels:,} labels. Open {result.path}"
    )
    report(result, text, as_json=as_json)


@main.command()
@workspace_option
@json_option
def models(folder: Path | None, as_json: bool) -> None:
    """List the workspace's models.

    \b
    Example:
      phantomnet models
    """
    versions = phantomnet.list_models(_open(folder))
    report({"models": versions}, summaries.models_text(versions), as_json=as_json)


@main.command()
@click.argument("model")
@workspace_option
@json_option
def use(model: str, folder: Path | None, as_json: bool) -> None:
    """Make a model current, and give the verdicts it lacks.

    MODEL is a number from `phantomnet models`, `previous`, or a model file.

    \b
    Example:
      phantomnet use previous
    """
    result = phantomnet.use_model(_open(folder), model)
    text = f"Model {result.model_id} is now current.\n{summaries.relabelling_text(result)}"
    report(result, text, as_json=as_json)
