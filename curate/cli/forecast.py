"""`curate forecast`."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

import curate
import db
from curate.cli.fetch import access_options
from db.options import product_option, profile_option, site_option, workspace_option
from db.support.cli import json_option
from db.support.errors import UserError


@click.command()
@click.option("--lat", type=float, help="Degrees north.")
@click.option("--lon", type=float, help="Degrees east; west is negative.")
@click.option(
    "--target", metavar="NAME", help="A target to forecast for, or a name for --lat and --lon."
)
@click.option("--line", is_flag=True, help="Print one line, for a desktop bar.")
@click.option("--follow", is_flag=True, help="Go on with each new frame, until Ctrl-C.")
@click.option(
    "--notify",
    metavar="URL",
    multiple=True,
    envvar="CURATE_NOTIFY",
    help="Send a message there when rain becomes likely, or frames stop. Also CURATE_NOTIFY.",
)
@site_option
@product_option
@profile_option
@access_options
@workspace_option
@json_option
def forecast(line: bool, follow: bool, folder: Path | None, as_json: bool, **options: Any) -> None:
    """The chance of rain at a place in each of the next five hours, from live radar.

    It needs no other command first. It fetches the last hour from the nearest radar, and uses your
    nowcaster if you have trained one, else the built-in one.

    \b
    Examples:
      curate forecast --lat 44.65 --lon -63.57
      curate forecast --lat 44.65 --lon -63.57 --follow --notify ntfys://my-topic
    """
    with db.open_or_create(folder) as workspace:
        forecast_now = partial(curate.forecast, workspace, **options)
        if follow:
            with suppress(KeyboardInterrupt):
                for outlook in curate.follow(forecast_now):
                    _show(outlook, line=line, as_json=as_json, indent=None)
            return
        outlook = forecast_now()
    # The workspace stays even with no forecast, since it remembers which feeds are down.
    if line or as_json or not outlook.reason:
        _show(outlook, line=line, as_json=as_json, indent=2)
    if outlook.reason:
        raise UserError(outlook.sentence)


def _show(outlook: "curate.Outlook", *, line: bool, as_json: bool, indent: int | None) -> None:
    from rainsectors.report import terminal

    if as_json:
        click.echo(json.dumps(outlook.to_json(), indent=indent))
    elif line:
        click.echo(outlook.line)
    elif outlook.reason or outlook.forecasts is None:
        click.echo(outlook.sentence)
    else:
        notes = [note for note in outlook.forecasts.notes if note not in outlook.sentence]
        table = terminal.forecasts(replace(outlook.forecasts, notes=notes), csv=None)
        click.echo(f"{outlook.sentence}\n\n{table}\n")


commands = [forecast]
