from pathlib import Path

import click
from click.testing import CliRunner

from db.support.errors import argument, listed


def advice():
    return f"{argument('start')}; {argument('site', 'St. Johns')}; {argument('dry_run', True)}"


def test_advice_names_arguments_in_python_and_flags_in_a_command():
    command = click.option("--from", "start")(
        click.Command("x", callback=lambda start: click.echo(advice()))
    )
    assert advice() == "start=; site='St. Johns'; dry_run=True"
    assert CliRunner().invoke(command).output == "--from; --site 'St. Johns'; --dry-run\n"


def test_one_name_or_path_is_a_list_of_one():
    given = ["ottawa", Path("gifs"), ("a", "b"), None]
    assert list(map(listed, given)) == [["ottawa"], [Path("gifs")], ["a", "b"], []]
