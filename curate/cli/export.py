"""`curate export`."""

from datetime import datetime
from pathlib import Path

import click

from db.options import series_option, workspace_option
from db.support.cli import json_option, period_options, report


@click.command()
@click.argument("out", metavar="OUT.nc", type=click.Path(dir_okay=False, path_type=Path))
@series_option
@period_options
@workspace_option
@json_option
def export(
    out: Path,
    series: str | None,
    start: datetime | None,
    end: datetime | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Write cleaned rain rates as CF NetCDF, for xarray and pysteps.

    The variable is rain_rate (time, y, x) in mm/h. Hidden pixels and missing frames are NaN, and
    echo at candidates known to be phantom is 0.

    \b
    Example:
      curate export july.nc --series CASGO/DPQPE_RAIN --from 2024-07-10 --to 2024-07-12
    """
    from curate.netcdf import export_netcdf
    from db.workspace import Workspace

    done = export_netcdf(Workspace(folder), out, series=series, start=start, end=end)
    text = (
        f"Wrote {done.file}: {done.series} in {done.unit}, {done.first} to {done.last}.\n"
        f"{done.frames:,} frames, {done.missing:,} missing (NaN). "
        f"Phantom rain removed at {done.cleaned:,} candidates."
    )
    if done.unresolved:
        text += (
            f"\n{done.unresolved:,} unresolved candidates keep their echo. "
            "Settle them with `curate serve` or `phantomnet relabel`."
        )
    report(done, text, as_json=as_json)


commands = [export]
