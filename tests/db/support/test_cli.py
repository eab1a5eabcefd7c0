from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from db.support.advice import advice_for
from tests.reference import commands

LEAVES = [one for one in commands() if not isinstance(one.command, click.Group)]


def invoke(context, *words):
    line = [*context.command_path.split()[1:], *words]
    return CliRunner().invoke(context.find_root().command, line)


@pytest.mark.parametrize("context", LEAVES, ids=lambda context: context.command_path)
def test_no_option_silently_takes_the_last_of_two_values(context):
    for option in context.command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            flag = option.opts[0]
            result = invoke(context, flag, *"1" * option.nargs, flag, *"2" * option.nargs)
            assert (result.exit_code, "takes one value" in result.output) == (2, True), flag


def test_the_same_value_twice_is_no_mistake(tmp_path):
    (init,) = (one for one in LEAVES if one.command_path == "curate init")
    assert invoke(init, "-w", str(tmp_path), "--json", f"--workspace={tmp_path}").exit_code == 0


def test_an_empty_path_is_not_taken_for_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (init,) = (one for one in LEAVES if one.command_path == "curate init")
    assert "is empty" in invoke(init, "-w", "").output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("context", LEAVES, ids=lambda context: context.command_path)
def test_advice_names_the_workspace_exactly_where_the_command_takes_one(context):
    takes_one = any("-w" in option.opts for option in context.command.params)
    takes_one &= not context.command_path.startswith("raincheck")
    once = advice_for(f"Run `{context.command_path}`.", Path("/my work"))
    assert once.endswith(" -w '/my work'`.") == takes_one
    assert advice_for(once, Path("/my work")) == once


def test_errors_and_reports_advise_commands_for_the_workspace_that_was_named(tmp_path):
    leaves = {one.command_path: one for one in LEAVES}
    invoke(leaves["curate init"], "-w", str(tmp_path))
    error = invoke(leaves["curate export"], str(tmp_path / "rain.nc"), "-w", str(tmp_path))
    assert f"Run `curate import -w {tmp_path}` or" in error.output
    listing = invoke(leaves["rainsectors models"], "-w", str(tmp_path))
    assert f"`rainsectors train -w {tmp_path}` makes" in listing.output
