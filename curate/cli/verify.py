"""`curate verify`."""

from pathlib import Path

import click

from db.support.cli import json_option, report, some_lines


@click.command()
@click.argument("dataset", metavar="DATASET|STORE.zarr", type=click.Path(path_type=Path))
@json_option
def verify(dataset: Path, as_json: bool) -> None:
    """Check the files of a dataset or an exported Zarr store against their checksums.

    The exit status is 1 if any is damaged.

    \b
    Example:
      curate verify rain-set
      curate verify gore.zarr
    """
    from rainsectors.dataset.manifest import MANIFEST, verify_dataset

    named_zarr = dataset.suffix.lower() == ".zarr" and not (dataset / MANIFEST).exists()
    if named_zarr or (dataset / ".zgroup").exists():
        from curate.exports.zarr_store import verify_zarr

        found, remedy = verify_zarr(dataset), "export to it again"
    else:
        found, remedy = verify_dataset(dataset), "build it again"
    parts = [
        f"{dataset} is whole: none of its {found.files:,} files is lost or damaged."
        if found.intact
        else f"{dataset} is damaged. Copy it again, or {remedy}.",
        some_lines("Changed:", found.changed),
        some_lines("Missing:", found.missing),
        some_lines("Not part of it, and not checked:", found.extra),
    ]
    report(found, "\n".join(filter(None, parts)), as_json=as_json)
    if not found.intact:
        raise SystemExit(1)


commands = [verify]
