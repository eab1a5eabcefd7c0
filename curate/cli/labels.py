"""`curate labels`."""

from pathlib import Path

import click

from db.options import product_option, profile_option, site_option, workspace_option
from db.support.cli import json_option, report, some_lines, table


@click.group()
def labels() -> None:
    """Bring labels in from files, write them out, or see how well they agree.

    \b
    Example:
      curate labels export labels.csv
    """


@labels.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", metavar="NAME", help="The place of rows that give none.")
@click.option("--annotator", metavar="NAME", help="Who gave the answers of rows that name no one.")
@click.option("--derived", is_flag=True, help="The labels come from a rule, not from people.")
@site_option
@product_option
@profile_option
@workspace_option
@json_option
def import_(
    file: Path,
    target: str | None,
    annotator: str | None,
    derived: bool,
    site: str | None,
    product: str | None,
    profile: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Import a CSV of file,row,col,label, lines of `PATH y`, or a Label Studio export.

    y is phantom and n is real rain. Pictures that the file names are imported too if they are
    new. Bad rows are listed and the rest go in; the command fails only if every row is bad.

    \b
    Example:
      curate labels import phantoms.txt --site XFT --product PRECIPET_RAIN
    """
    from curate.labels.importing import import_labels
    from db.workspace import Workspace

    done = import_labels(
        Workspace(folder, create=True),
        file,
        target=target,
        annotator=annotator,
        derived=derived,
        site=site,
        product=product,
        profile=profile,
    )
    problems = [f"line {problem.line}: {problem.cause}" for problem in done.problems]
    text = f"{done.imported:,} imported, {done.known:,} known already, {done.rejected:,} rejected."
    listing = some_lines(f"Rejected in {file} (--json lists all):", problems, most=30)
    report(done, f"{text}\n{listing}".strip(), as_json=as_json)
    if not (done.imported or done.known):
        raise click.ClickException(f"No row of {file} could be used; see {problems[0]}")


@labels.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@workspace_option
@json_option
def export(file: Path, folder: Path | None, as_json: bool) -> None:
    """Write each annotator's standing answers, and the derived ones, as CSV.

    \b
    Example:
      curate labels export labels.csv
    """
    from curate.labels.exporting import export_labels
    from db.workspace import Workspace

    count = export_labels(Workspace(folder), file)
    report({"exported": count, "file": file}, f"{count:,} labels are in {file}.", as_json=as_json)


@labels.command("report")
@workspace_option
@json_option
def report_(folder: Path | None, as_json: bool) -> None:
    """Agreement between annotators, and the model's accuracy on the queue's random picks.

    \b
    Example:
      curate labels report
    """
    from curate.labels.review import label_report
    from db.workspace import Workspace

    found = label_report(Workspace(folder))
    lines = [f"{found.answered:,} candidates answered by people, {found.review:,} to review."]
    if score := found.accuracy:
        lines.append(
            f"Model {found.model}: {score.accuracy:.1%} right on the random picks "
            f"({score.count:,} answered; 95% interval {score.low:.1%} to {score.high:.1%})."
        )
    rows = [
        (
            one.first,
            one.second,
            one.count,
            one.agreed,
            "-" if one.kappa is None else f"{one.kappa:.2f}",
        )
        for one in found.agreement
    ]
    if rows:
        lines += ["", table(["Annotator", "and", "Both answered", "Agreed", "Kappa"], rows)]
    report(found, "\n".join(lines), as_json=as_json)


commands = [labels]
