"""`curate serve`."""

from contextlib import suppress
from pathlib import Path

import click

from db.options import workspace_option


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes a free port.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Any address but loopback requires a token: CURATE_TOKEN, or a new one that is printed.",
)
@click.option(
    "--random-share",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="The share of /label that is picked at random, to measure the model's accuracy.",
)
@click.option(
    "--overlap",
    type=click.FloatRange(0, 1),
    default=0.05,
    show_default=True,
    help="The share of candidates that go to a second annotator, to measure agreement.",
)
@workspace_option
def serve(port: int, host: str, random_share: float, overlap: float, folder: Path | None) -> None:
    """Serve the pages for cleaning, labelling, targets, coverage and forecasts.

    \b
    Example:
      curate serve --port 8080
    """
    from curate.queue.lanes import Shares
    from curate.web.serving import serve as serve_pages
    from db.workspace import Workspace

    with suppress(KeyboardInterrupt):
        serve_pages(
            Workspace(folder),
            host=host,
            port=port,
            shares=Shares(random_share, overlap),
            announce=lambda url: click.echo(f"Open {url}\nCtrl-C stops the server."),
        )


commands = [serve]
