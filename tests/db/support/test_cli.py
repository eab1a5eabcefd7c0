import click
import pytest
from click.testing import CliRunner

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
