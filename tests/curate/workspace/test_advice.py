import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import rainsectors.cli
from curate.cli import main
from curate.profiles import load_profile
from curate.workspace.advice import next_step
from curate.workspace.status import workspace_status
from db.store.outages import add_outages
from db.store.series import find_series
from db.support.times import to_datetime
from tests.pictures import START, grid, run, workspace_with, write_frames

PROGRAMS = {"curate": main, "rainsectors": rainsectors.cli.main}
DAY_AND_A_BIT = range(0, 26 * 60, 20)


def shower(minute):
    """It crosses the map every eight hours."""
    return grid((130, 20 + minute % 480 * 2 // 3, 140, 1), (160, 50 + minute % 480 * 2 // 3, 80, 4))


def canadian(folder, minutes=DAY_AND_A_BIT, **options):
    write_frames(folder, {minute: shower(minute) for minute in minutes}, site="CASGO", **options)


def slovenian(folder):
    colours = bytes.fromhex("ffffff" + "".join(load_profile("arso").legends[0].colours))
    for minute in DAY_AND_A_BIT:
        image = Image.fromarray(np.pad(shower(minute), ((100, 80), (170, 171))))
        image.putpalette(colours)
        path = folder / f"{to_datetime(START + 60 * minute):%Y/%m/%d/%Hh%Mm}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, compress_level=1)


def follow(command, **filled_in):
    program, *words = (filled_in.get(word, word) for word in shlex.split(command))
    brief = {"train": {"epochs": 1, "members": 1}}
    result = CliRunner().invoke(PROGRAMS[program], words, default_map=brief, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}: {result.output}"
    return result.stdout


@pytest.mark.parametrize("several", [False, True], ids=["one series", "several"])
@pytest.mark.parametrize("draw", [canadian, slovenian])
def test_the_advice_alone_leads_from_an_empty_folder_to_a_forecast(
    tmp_path, monkeypatch, draw, several
):
    draw(tmp_path / "pictures")
    if several:
        canadian(tmp_path / "pictures", range(0, 60, 10), product="DPQPE_RAIN")
        write_frames(tmp_path / "pictures", {0: grid()})
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    follow(re.search("`(.*?)`", run(main, "status", fails=True))[1])

    followed = []
    while "predict" not in followed and len(followed) < 5:
        command = run(main, "status")["next_step"]["command"]
        output = follow(command, FOLDER=str(tmp_path / "pictures"))
        followed.append(command.split()[1])

    assert followed == ["import", "target", "train", "predict"]
    assert "home" in output
    assert run(rainsectors.cli.main, "models")["versions"]


def test_too_few_or_only_dry_frames_lead_to_more_and_not_to_training(tmp_path):
    workspace = workspace_with(tmp_path, {0: shower(0), 10: shower(10)})
    download, meanwhile = (
        re.search("`(.*)`", step)[1] for step in workspace_status(workspace).next_steps[:2]
    )
    assert download.startswith(
        "curate download --site CASFT --product CAPPI_RAIN --from 2024-06-17"
    )
    assert "ottawa" in follow(meanwhile)
    workspace_with(tmp_path, dict.fromkeys(DAY_AND_A_BIT, grid()))
    workspace_with(tmp_path, {10: grid()})
    assert "wet days" in next_step(workspace).text


def test_repair_is_advised_only_for_a_gap_that_a_server_may_fill(tmp_path):
    def advises_repair(workspace):
        return any("curate repair" in step for step in workspace_status(workspace).next_steps)

    workspace = workspace_with(tmp_path / "canada", dict.fromkeys((0, 10, 20, 40), grid()))
    assert advises_repair(workspace)
    with workspace.write() as connection:
        add_outages(connection, find_series(connection), [(START + 30 * 60, "archive")])
    assert not advises_repair(workspace)
