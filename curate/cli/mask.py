"""`curate mask`."""

from collections.abc import Sequence
from pathlib import Path

import click

from db.options import series_option, site_option, workspace_option
from db.support.cli import json_option, report
from db.support.errors import UserError


@click.command()
@click.argument("overlays", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--learn", is_flag=True, help="Add what the archive frames hide to the overlays.")
@click.option("--show", is_flag=True, help="Only draw the latest mask.")
@click.option("--version", type=int, metavar="N", help="Only draw this earlier mask.")
@click.option(
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Where to draw it. Default: masks/ in the workspace.",
)
@series_option
@site_option
@workspace_option
@json_option
def mask(
    overlays: Sequence[Path],
    learn: bool,
    show: bool,
    version: int | None,
    picture: Path | None,
    series: str | None,
    site: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Make a new mask for a series, and draw it.

    A mask hides the same pixels in archive and live frames. It is the union of the transparent
    OVERLAYS or, with none, is learnt from the archive frames. The first is learnt without this
    command, when a dataset or model needs it.

    \b
    Example:
      curate mask
      curate mask CASFT_towns.gif CASFT_roads.gif radar_circle.gif --picture mask.png
    """
    from curate.masking import make_mask, show_mask
    from db.workspace import Workspace

    workspace = Workspace(folder)
    if show or version is not None:
        if overlays or learn:
            raise UserError("--show and --version only draw. Leave them out to make a new mask.")
        done = show_mask(workspace, series=series, site=site, version=version, picture=picture)
    else:
        done = make_mask(
            workspace, overlays, series=series, site=site, learn=learn, picture=picture
        )
    lines = [
        f"{'New mask' if done.new else 'Mask'} {done.version} of {done.series} ({done.origin}) "
        f"hides {done.hidden_pixels:,} pixels, {done.hidden_share:.1%} of the area in range.",
        f"Picture: {done.picture}",
        *(f"Target '{name}' is wholly hidden by it." for name in done.hidden_targets),
    ]
    if done.new and done.version > 1:
        lines.append("Datasets and models keep their own mask. New ones take this one.")
    report(done, "\n".join(lines), as_json=as_json)


commands = [mask]
