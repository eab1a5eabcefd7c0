"""`curate check` and `curate backup`."""

from pathlib import Path

import click

from db.options import workspace_option
from db.support.cli import json_option, report, some_lines


@click.command()
@click.option("--mend", is_flag=True, help="Decode again the pictures of damaged stored grids.")
@workspace_option
@json_option
def check(mend: bool, folder: Path | None, as_json: bool) -> None:
    """Verify the database, stored grids, picture files and models.

    It fails if there is a problem. A picture that moved or changed is only noted, since its grid
    is stored.

    \b
    Example:
      curate check -w ottawa
    """
    from curate.workspace.check import check_workspace, mend_frames
    from db.workspace import Workspace

    workspace = Workspace(folder)
    found = check_workspace(workspace)
    if mend and mend_frames(workspace, found):
        found = check_workspace(workspace)
    parts = [f"Checked {found.frames:,} frames, {found.labels:,} labels and {found.models} models."]
    for title, findings in (("Problems:", found.problems), ("Notes:", found.notes)):
        parts.append(some_lines(title, [f"{one.what}: {one.cause}" for one in findings]))
        parts += dict.fromkeys(one.remedy for one in findings)
    parts.append("The workspace is sound." if found.ok else "")
    report(found, "\n".join(filter(None, parts)), as_json=as_json)
    if not found.ok:
        raise click.ClickException(f"{workspace.root} has {len(found.problems):,} problems.")


@click.command()
@click.argument("out", required=False, type=click.Path(path_type=Path))
@click.option("--labels-only", is_flag=True, help="Only the settings and the labels as CSV.")
@workspace_option
@json_option
def backup(out: Path | None, labels_only: bool, folder: Path | None, as_json: bool) -> None:
    """Copy labels, settings, database and models to the new folder OUT while people work.

    The copy is itself a workspace. Without OUT it goes in the workspace's backups folder.

    \b
    Example:
      curate backup /mnt/safe/ottawa-june
    """
    from curate.workspace.backup import back_up
    from db.workspace import Workspace

    path = back_up(Workspace(folder), out, labels_only=labels_only)
    report({"backup": path}, f"The backup is in {path}.", as_json=as_json)


commands = [check, backup]
