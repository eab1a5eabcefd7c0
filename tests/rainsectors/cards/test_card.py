import json
import re
import shlex
import shutil

import pytest
from click.testing import CliRunner
from PIL import Image

from curate.cli import main
from curate.labels.exporting import export_labels
from curate.workspace.importing import import_pictures
from curate.workspace.targets import add_target
from db.radar.cleaner import load_cleaner
from db.settings import Settings
from db.workspace import Workspace
from rainsectors import build_dataset, build_sequences
from tests.curate.exports.kit import JANUARY, SPECKLE, STORM, answer, contents, night
from tests.curate.workspace.sites import COLOURS, bring_in, showers, write_pictures, write_profile
from tests.pictures import grid, run, workspace_with, write_frames

BUILDS = {
    "sequences": lambda *given, **more: build_sequences(
        *given, inputs=2, outputs=1, crop=120, seed=3, **more
    ),
    "sectors": lambda *given, **more: build_dataset(
        *given, targets="it's _here_", train="2024", **more
    ),
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Seven hours of speckle with a gap, labels, a target and a setting of the user's own."""
    frames = dict.fromkeys({*range(0, 420, 10)} - {390, 400}, night())
    workspace = workspace_with(tmp_path_factory.mktemp("labelled"), frames)
    workspace.save_settings(Settings(max_phantom_level=2))
    add_target(workspace, "it's _here_", pixel=(100, 220), size=3)
    answer(workspace, STORM, "y", frame=8, annotator="Alex Sample")
    answer(workspace, SPECKLE, "n", frame=9, annotator="twin", derived=True)
    return workspace


@pytest.fixture(scope="module", params=BUILDS)
def dataset(request, labelled):
    BUILDS[request.param](labelled, labelled.root / request.param)
    return labelled.root / request.param


def test_the_card_says_where_the_data_came_from_and_names_no_path_or_person(labelled, dataset):
    card = (dataset / "README.md").read_text("utf-8")
    for fact in (
        "Data Source: Environment and Climate Change Canada",
        "End-use Licence",
        "| Period | 2024-07-01 00:00 to 2024-07-01 06:",
        load_cleaner().sha256,
        "| Regions | People | 1 | 0 | 0 |",
        "| Regions | Derived by rule | 0 | 1 | 0 |",
    ):
        assert fact in card
    assert " _here" not in card.split("```sh")[0]
    assert Image.open(dataset / "examples.png").height == 320
    for private in (b"Alex", labelled.root.name.encode()):
        assert not any(private in data for data in contents(dataset).values())


def test_coverage_counts_the_gaps_and_annotators_are_named_when_asked(labelled, tmp_path):
    BUILDS["sequences"](labelled, tmp_path / "set", train="2024", name_annotators=True)
    card = (tmp_path / "set" / "README.md").read_text("utf-8")
    assert "40 frames, 95.2% of those expected" in card
    assert "| Longest gaps | 2024-07-01 06:20 to 2024-07-01 06:50 |" in card
    assert "given by Alex Sample." in card


def test_a_pooled_series_with_no_frame_in_any_split_is_said_to_have_none(tmp_path):
    workspace = workspace_with(tmp_path, dict.fromkeys(range(0, 1200, 10), grid()))
    import_pictures(workspace, write_frames(tmp_path, {JANUARY: grid()}, product="DPQPE_RAIN"))
    build_dataset(workspace, tmp_path / "set", series=["CAPPI", "DPQPE"], recipe="nowcast")
    assert "None of its frames lies in a split" in (tmp_path / "set" / "README.md").read_text()


def test_the_cards_commands_make_the_same_files_again(labelled, dataset, tmp_path, monkeypatch):
    export_labels(labelled, tmp_path / "labels.csv")
    variables = {"$PICTURES": labelled.root / "pictures", "$LABELS": tmp_path / "labels.csv"}
    (script,) = re.findall(r"```sh\n(.*?)```", (dataset / "README.md").read_text("utf-8"), re.S)
    (tmp_path / "new").mkdir()
    monkeypatch.chdir(tmp_path / "new")
    for line in script.replace("\\\n", "").splitlines():
        program, *words = (variables.get(word, word) for word in shlex.split(line))
        if program == "echo":
            with (tmp_path / "new" / words[2]).open("a") as settings:
                print(words[0], file=settings)
        else:
            run(main, *words)
    assert contents(tmp_path / "new" / "dataset") == contents(dataset)


def test_verify_finds_a_change_to_any_file_and_any_that_is_missing(dataset, tmp_path):
    def verify():
        return CliRunner().invoke(main, ["verify", str(copy), "--json"], catch_exceptions=False)

    copy = shutil.copytree(dataset, tmp_path / "copy")
    for name, data in contents(copy).items():
        for place in (len(data) // 3, len(data) - 2):
            (copy / name).write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
            assert verify().exit_code == 1, name
        (copy / name).unlink()
        result = verify()
        assert result.exit_code == 1
        assert name == "manifest.json" or json.loads(result.stdout)["missing"] == [name]
        (copy / name).write_bytes(data)
    (copy / "notes.txt").write_text("mine")
    assert run(main, "verify", copy)["extra"] == ["notes.txt"]


def test_the_hidden_share_counts_what_the_pictures_hide_themselves(tmp_path):
    frames = {minute: showers(minute) for minute in range(0, 400, 10)}
    for levels in frames.values():
        levels[:12] = 4  # A quarter of the map, in a colour that the legend below lacks.
    profile = write_profile(tmp_path / "small.toml", colours=COLOURS[1:4])
    profile.write_text(profile.read_text().replace("hide = []", f'no_data = ["{COLOURS[4]}"]'))
    workspace = Workspace(tmp_path, create=True)
    bring_in(workspace, write_pictures(tmp_path / "pictures", frames), "EAST/CLEAN", profile)
    build_sequences(workspace, tmp_path / "set", inputs=2, outputs=1, crop=16)
    assert "25.0% of the map is always hidden" in (tmp_path / "set/README.md").read_text("utf-8")
