"""`curate autolabel`."""

from datetime import datetime
from pathlib import Path

import click

from db.options import workspace_option
from db.support.cli import json_option, period_options, report


@click.command()
@click.option(
    "--series",
    "--site",
    "series",
    multiple=True,
    metavar="NAME",
    help="Only this site, product or SITE/PRODUCT. Repeatable. Default: all.",
)
@period_options
@click.option(
    "--per-day",
    default=480,
    show_default=True,
    help="Weak pixels to label for each site, day and class. 0 labels only existing candidates.",
)
@workspace_option
@json_option
def autolabel(
    series: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    per_day: int,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Label CAPPI echo from same-time DPQPE frames.

    DPQPE has had non-weather echo removed, so echo that it lacks is phantom. Doubtful places are
    left out. The labels are stored as derived, and people's answers rank above them.

    \b
    Example:
      curate autolabel && phantomnet train && phantomnet relabel
    """
    from curate.labels.derived import autolabel
    from db.workspace import Workspace

    result = autolabel(Workspace(folder), series=series, start=start, end=end, per_day=per_day)
    lines = [
        f"Compared {result.pairs:,} pairs of frames and added {result.phantom:,} phantom and "
        f"{result.rain:,} rain labels.",
        *(f"Left out {count:,} frames: {reason}." for reason, count in result.left_out.items()),
    ]
    if result.withdrawn:
        lines.append(f"Withdrew {result.withdrawn:,} earlier labels that no longer hold.")
    report(result, "\n".join([*lines, "Next: `phantomnet train`."]), as_json=as_json)


commands = [autolabel]
