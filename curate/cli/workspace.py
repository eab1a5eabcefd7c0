"""`curate init`, `curate status` and `curate target`."""

from pathlib import Path

import click

from db.options import product_option, profile_option, series_option, site_option, workspace_option
from db.support.cli import json_option, report, some_lines, table
from db.support.errors import UserError


@click.command()
@site_option
@product_option
@profile_option
@workspace_option
@json_option
def init(
    site: str | None, product: str | None, profile: str | None, folder: Path | None, as_json: bool
) -> None:
    """Start a workspace, with a commented curate.toml.

    \b
    Example:
      curate init --site Franktown --product CAPPI_RAIN -w ottawa
    """
    from curate.workspace.creation import init_workspace

    workspace = init_workspace(folder, site=site, product=product, profile=profile)
    text = (
        f"The workspace is {workspace.root}, and its settings are in curate.toml.\n"
        "Next: `curate import FOLDER` or `curate download --from DATE --to DATE`."
    )
    report({"workspace": workspace.root, **workspace.settings.model_dump()}, text, as_json=as_json)


@click.command()
@series_option
@site_option
@workspace_option
@json_option
def status(series: str | None, site: str | None, folder: Path | None, as_json: bool) -> None:
    """Show coverage, health, the queue and the next step.

    \b
    Example:
      curate status --json
    """
    from curate.workspace.status import workspace_status
    from db.workspace import Workspace

    found = workspace_status(Workspace(folder), series=series, site=site)
    counts = ["frames", "damaged", "missing", "candidates", "labelled", "unresolved"]
    rows = [
        [one.name, (one.first or "")[:10], (one.last or "")[:10]]
        + ["/".join(map(str, one.cadence_minutes))]
        + [getattr(one, name) for name in counts]
        + [", ".join(one.targets)]
        for one in found.series
    ]
    if len(rows) != 1 or found.damaged != found.series[0].damaged:
        rows.append(["all", "", "", "", *(getattr(found, name) for name in counts), ""])
    gaps = [(gap, one.name) for one in found.series for gap in one.gaps]
    gaps.sort(key=lambda pair: -int(pair[0]["frames"]))
    parts = [
        table(["series", "first", "last", "minutes", *counts, "targets"], rows),
        some_lines(
            "Longest gaps:",
            [
                f"{name}: {gap['from']} to {gap['to']}, {gap['frames']} missing"
                for gap, name in gaps[:5]
            ],
        ),
        some_lines(
            "Gaps over seven days, not counted as missing:",
            [
                f"{one.name}: {gap['after']} to {gap['before']}"
                for one in found.series
                for gap in one.long_gaps
            ],
        ),
        some_lines("Next:", found.next_steps),
    ]
    report(found, "\n\n".join(filter(None, parts)), as_json=as_json)


@click.group()
def target() -> None:
    """Places whose rain is to be predicted.

    \b
    Example:
      curate target add valley --site CASGO --pixel 204,200
    """


def _pixel(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        row, col = map(int, text.replace(",", " ").split())
    except ValueError:
        raise UserError(
            f"--pixel takes a row and a column, such as 204,264, not '{text}'."
        ) from None
    return row, col


@target.command()
@click.argument("name")
@site_option
@click.option("--pixel", metavar="ROW,COL", callback=_pixel, help="The place's top-left pixel.")
@click.option("--lat", type=float, help="Latitude in degrees.")
@click.option("--lon", type=float, help="Longitude in degrees, west negative.")
@click.option("--size", default=2, show_default=True, help="The side of the place, in pixels.")
@workspace_option
@json_option
def add(
    name: str,
    site: str | None,
    pixel: tuple[int, int] | None,
    lat: float | None,
    lon: float | None,
    size: int,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Add a place and queue its candidates.

    \b
    Example:
      curate target add kingston --site CASFT --lat 44.23 --lon -76.48
    """
    from curate.workspace.targets import add_target
    from db.workspace import Workspace

    position = None if lat is None or lon is None else (lat, lon)
    added = add_target(
        Workspace(folder), name, site=site, pixel=pixel, position=position, size=size
    )
    text = (
        f"Target '{added.name}' of {added.site} is at pixel {added.row},{added.col}, "
        f"with {added.candidates:,} candidates."
    )
    report(added, text, as_json=as_json)


commands = [init, status, target]
