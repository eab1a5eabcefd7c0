"""`curate inspect` and `curate import`."""

from collections.abc import Sequence
from pathlib import Path

import click

from db.options import product_option, profile_option, site_option, workspace_option
from db.support.cli import json_option, report, some_lines, table
from db.support.errors import UserError


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@profile_option
@json_option
def inspect(file: Path, profile: str | None, as_json: bool) -> None:
    """Say what one picture file is. Needs no workspace.

    Where no profile fits, it lists the picture's colours, to start a profile from.

    \b
    Example:
      curate inspect 202509020148_CASFT_CAPPI_1.5_RAIN.gif
    """
    from curate.pictures.inspection import inspect_picture

    found = inspect_picture(file, profile=profile)
    facts = {
        "health": found.health + (f": {found.detail}" if found.detail else ""),
        "site": found.site or "not in the name",
        "product": found.product or "not in the name",
        "time": found.time or "not in the name",
        "size": found.size and f"{found.size[0]}x{found.size[1]}",
        "profile": found.profile
        and f"{found.profile}, {found.legend_colours} colours, {found.style}",
        "composite": found.composite and "made from neighbouring radars; gives no y-values",
        "levels": ", ".join(map(str, found.level_counts)),
    }
    text = "\n".join(f"{name:<10}{value}" for name, value in facts.items() if value)
    if found.colours:
        text += (
            "\n\nNo profile fits. To write one (docs/guides/profiles.md), start from its colours:\n"
        )
        text += table(["colour", "pixels"], found.colours.items())
    report(found, text, as_json=as_json)


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@site_option
@product_option
@profile_option
@workspace_option
@json_option
def import_(
    paths: Sequence[Path],
    site: str | None,
    product: str | None,
    profile: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Check, decode and register pictures where they lie.

    Your files are never changed. A second run skips what is known, so an interrupted import
    resumes. --site and --product fill in what a file's name lacks.

    \b
    Example:
      curate import ~/radar --site XFT --product PRECIPET_RAIN
    """
    from curate.workspace.importing import import_pictures
    from db.workspace import Workspace

    workspace = Workspace(folder, create=True)
    done = import_pictures(workspace, paths, site=site, product=product, profile=profile)
    unplaced = [f"{one['file']}: {one['cause']}" for one in done.unplaced]
    if not (done.good or done.skipped):
        if unplaced:
            raise UserError(some_lines("No frame was imported:", unplaced, most=3))
        if not done.damaged:
            raise UserError(
                f"There are no radar pictures in {', '.join(map(str, paths))}. "
                "For another agency's pictures, give --profile."
            )
    damage = [f"{one['file']}: {one['health']}, {one['detail']}" for one in done.damage]
    conflicts = [f"{one.time}: kept {one.kept}, not {one.passed_over}" for one in done.conflicts]
    parts = [
        f"{done.good:,} good, {done.damaged:,} damaged, {done.skipped:,} known already.",
        some_lines("Damaged (`curate repair` fetches them again):", damage),
        some_lines("Different files for one time:", conflicts),
        some_lines("Not imported:", unplaced),
    ]
    report(done, "\n".join(filter(None, parts)), as_json=as_json)


commands = [inspect, import_]
