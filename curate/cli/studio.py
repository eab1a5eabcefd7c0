"""`curate studio`."""

from pathlib import Path

import click

from db.options import workspace_option
from db.support.cli import json_option, report, some_lines

url_option = click.option("--url", help="Label Studio's address. Default: LABEL_STUDIO_URL.")
project_option = click.option(
    "--project",
    metavar="TITLE_OR_NUMBER",
    help="Default: the one last pushed to, else one named after the workspace.",
)


@click.group()
def studio() -> None:
    """Label in Label Studio. Put a personal or legacy token in LABEL_STUDIO_API_KEY.

    \b
    Example:
      curate studio push --url http://127.0.0.1:8765
    """


@studio.command()
@url_option
@project_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    help="How many candidates from the head of the queue.",
)
@workspace_option
@json_option
def push(
    url: str | None, project: str | None, limit: int, folder: Path | None, as_json: bool
) -> None:
    """Make tasks of the head of the queue, in order. Pushing twice adds nothing.

    \b
    Example:
      curate studio push --url http://127.0.0.1:8765 --limit 200
    """
    from curate.studio.push import push as push_queue
    from db.workspace import Workspace

    done = push_queue(Workspace(folder), url=url, project=project, limit=limit)
    lines = [f"{done.pushed:,} tasks pushed, {done.known:,} there already: {done.url}"]
    if done.left:
        lines.append(f"{done.left:,} more are queued. Push again after a pull, or raise --limit.")
    report(done, "\n".join(lines), as_json=as_json)


@studio.command()
@url_option
@project_option
@click.option("--full", is_flag=True, help="Read every task, not only those that have changed.")
@workspace_option
@json_option
def pull(
    url: str | None, project: str | None, full: bool, folder: Path | None, as_json: bool
) -> None:
    """Bring in each annotator's answers, following edits, skips and deletions.

    \b
    Example:
      curate studio pull --url http://127.0.0.1:8765
    """
    from curate.studio.pull import pull as pull_answers
    from db.workspace import Workspace

    done = pull_answers(Workspace(folder), url=url, project=project, full=full)
    text = (
        f"{done.tasks:,} tasks read: {done.imported:,} answers imported, "
        f"{done.withdrawn:,} withdrawn, {done.rejected:,} rejected."
    )
    listing = some_lines("Rejected (--json lists all):", done.problems)
    report(done, f"{text}\n{listing}".strip(), as_json=as_json)


commands = [studio]
