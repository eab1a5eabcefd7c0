"""`curate verify`."""

from pathlib import Path

import click

from db.support.cli import json_option, report, some_lines


@click.command()
@click.argument("dataset", type=click.Path(path_type=Path))
@json_option
def verify(dataset: Path, as_json: bool) -> None:
    """Check a dataset's files against its hashes. The exit status is 1 if any is damaged.

    \b
    Example:
      curate verify rain-set
    """
    from rainsectors.dataset.manifest import verify_dataset

    found = verify_dataset(dataset)
    parts = [
        f"{dataset} is whole: its {found.files} files match their hashes."
        if found.intact
        else f"{dataset} is damaged. Copy it again, or build it again.",
        some_lines("Changed:", found.changed),
        some_lines("Missing:", found.missing),
        some_lines("Not part of it, and not checked:", found.extra),
    ]
    report(found, "\n".join(filter(None, parts)), as_json=as_json)
    if not found.intact:
        raise SystemExit(1)


commands = [verify]
