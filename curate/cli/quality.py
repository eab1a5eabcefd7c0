"""`curate quality`."""

from collections import Counter
from pathlib import Path

import click

import curate
import db
from db.options import series_option, workspace_option
from db.support.cli import json_option, report, some_lines
from db.support.errors import UserError


@click.command()
@click.option("--bad", multiple=True, metavar="TIME", help="Mark this frame bad, to leave it out.")
@click.option("--good", multiple=True, metavar="TIME", help="Mark this frame good, to keep it.")
@click.option(
    "--unmark", multiple=True, metavar="TIME", help="Leave this frame to the rules again."
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    help="Where to write the page. Default: quality.html in the workspace.",
)
@series_option
@workspace_option
@json_option
def quality(
    bad: tuple[str, ...],
    good: tuple[str, ...],
    unmark: tuple[str, ...],
    out: Path | None,
    series: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Show the suspect frames and the bad ground, or mark frames.

    Suspect frames are left out of datasets, totals, training and forecasts, and bad ground is
    hidden, whether or not you run this.

    \b
    Example:
      curate quality
      curate quality --good 2026-08-12T14:50 --series SIRAD
    """
    workspace = db.Workspace(folder)
    if sum(map(bool, (bad, good, unmark, out))) > 1:
        raise UserError("Give only one of --bad, --good, --unmark and --out at a time.")
    if not (times := bad or good or unmark):
        found = curate.check_quality(workspace, series=series, out=out)
        return report(found, workspace.advice(_described(found)), as_json=as_json)
    mark = "bad" if bad else "good" if good else None
    before = curate.mark_frames(workspace, times, mark, series=series)
    same_series = f" --series {series}" if series else ""
    lines = (
        f"The frame of {time} is {f'marked {mark}' if mark else 'left to the rules'}. "
        f"To take this back: `curate quality --{old or 'unmark'} {time}{same_series}`."
        for time, old in before.items()
    )
    report({"mark": mark, "before": before}, workspace.advice("\n".join(lines)), as_json=as_json)


def _described(found: "curate.Quality") -> str:
    lines = []
    for name, frames in found.frames.items():
        own = [one for one in found.suspect if one.series == name]
        reasons = Counter(one.reason for one in own).most_common()
        counted = ", ".join(f"{count:,} {reason}" for reason, count in reasons)
        title = f"{name}: {len(own):,} of {frames:,} frames are suspect ({counted}). Worst first:"
        listing = some_lines(title, [f"{one.time}  {one.reason}" for one in own], most=5)
        lines.append(listing or f"{name}: none of {frames:,} frames is suspect.")
        lines += [f"  {one.sentence}" for one in found.ground if one.series == name]
        if beams := ", ".join(map(str, found.blocked_beams[name])):
            lines.append(f"  Beams are partly blocked at {beams} degrees, and stay visible.")
    lines += [*found.notes, f"Page: {found.page}"]
    if found.suspect:
        lines.append("To confirm or clear the suspects, run `curate serve` and open Quality.")
    return "\n".join(lines)


commands = [quality]
