"""`curate clean`."""

from collections import Counter
from pathlib import Path

import click

from db.options import profile_option
from db.support.cli import json_option, report, some_lines


@click.command()
@click.argument(
    "paths", metavar="PICTURE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The folder for the drawings.",
)
@click.option(
    "--model", default="built-in", show_default=True, metavar="FILE", help="A phantom model."
)
@click.option("--time", metavar="TIME", help="When pictures were taken whose names do not say.")
@profile_option
@json_option
def clean(
    paths: tuple[Path, ...],
    out: Path,
    model: str,
    time: str | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Draw pictures before and after their phantom rain is removed. It needs no workspace.

    For cleaned data to compute with, use curate import and curate export.

    \b
    Example:
      curate clean 202509020148_CASFT_CAPPI_1.5_RAIN.gif --out before-and-after
    """
    from curate.cleaning import clean_pictures

    done = clean_pictures(paths, out, model=model, profile=profile, time=time)
    drawn = [
        f"{Path(one.drawing).name}: {one.removed:,} of {one.echo:,} pixels of echo removed"
        for one in done.pictures
    ]
    kept = Counter(one.kept_because for one in done.pictures if one.kept_because)
    parts = [
        some_lines(f"Drawn in {out}:", drawn),
        some_lines("Left unchanged:", [f"{count:,}, as {why}" for why, count in kept.items()]),
        some_lines("Skipped:", [f"{file}: {fault}" for file, fault in done.skipped.items()]),
    ]
    report(done, "\n".join(filter(None, parts)), as_json=as_json)


commands = [clean]
