import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from raincheck.cli import main
from raincheck.reports import terminal

DOCS = Path(__file__).parents[2] / "docs"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example_and_is_in_the_manual(name):
    assert f"raincheck {name}" in run(name, "--help").stdout.partition("Example")[2]
    assert f"raincheck {name}" in "".join(map(Path.read_text, DOCS.glob("guides/raincheck*")))


def test_help_loads_no_heavy_library():
    code = "import sys, raincheck.cli; print({'numpy', 'keras', 'eccodes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_demo_finds_every_planted_fact_with_a_model_that_has_skill(demo):
    assert [fact for fact, found in demo["planted"].items() if not found] == []
    assert demo["evaluation"]["scores"]["rival: forecast"]["model_skill"] > 0.3
    assert demo["attribution"]["largest_gap"] < 0.01
    assert demo["attribution"]["baseline_is_dry"]
    printed = "\n".join(terminal.demonstrated(demo))
    assert "negative error attribution means that the feature reduced the error" in printed
    assert "The data are simulated" in printed


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [("eccodes", [], "numeric"), ("distributed", ["--scheduler", "tcp://127.0.0.1:1"], "cluster")],
)
def test_a_lacking_extra_is_named(module, options, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "one.grib2").touch()
    result = run("build", tmp_path, tmp_path / "set", *options)
    assert result.exit_code == 1
    assert f"pip install 'radar-curate[{extra}]'" in result.stderr


def test_mistakes_get_one_plain_message(tmp_path):
    (tmp_path / "page.nc").write_text("<html>Not found</html>")
    for arguments, message in [
        (["evaluate", tmp_path], "not a dataset"),
        (["build", tmp_path / "page.nc", tmp_path / "set"], "page.nc cannot be read"),
        (
            [
                "fetch",
                tmp_path,
                "--from",
                "2021",
                "--to",
                "2021",
                "--dry-run",
                "--fields",
                "no.toml",
            ],
            "no.toml",
        ),
        (["fetch", tmp_path, "--from", "2021", "--to", "2020", "--dry-run"], "earlier time first"),
    ]:
        result = run(*arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        assert message in result.stderr


def test_a_dry_run_sizes_a_year(tmp_path):
    result = run("fetch", tmp_path / "raw", "--from", "2021", "--to", "2021", "--dry-run")
    assert result.stdout.startswith("8,760 times: about 55")
    assert not (tmp_path / "raw").exists()


def test_tensorflow_stays_off_the_terminal(wide):
    command = [sys.executable, "-c", "from raincheck.cli import main; main()", "evaluate", wide[0]]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    assert [line for line in done.stderr.splitlines() if not line.startswith("Scoring")] == []
    assert "Source: <A> & B" in done.stdout
