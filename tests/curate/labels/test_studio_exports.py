import json
import re

import pytest

from curate.cli import main
from curate.labels.importing import import_labels
from curate.labels.studio_exports import is_export, parse_export
from db.support.errors import UserError
from db.workspace import Workspace
from tests.curate.web.workspaces import WEAK, episodes, stored_labels, truths
from tests.pictures import frame_name, run, write_frames
from tests.shared import DATA, needs_data


@needs_data
@pytest.mark.parametrize("name", ["export.json", "export-min.json", "export.csv"])
def test_the_three_forms_of_one_project_give_the_same_labels(tmp_path, name):
    write_frames(tmp_path / "img", {10 * number: WEAK for number in range(20)})
    text = (DATA / "label-studio" / name).read_text()
    text = re.sub(r"r(\d{4})\.gif", lambda found: frame_name(10 * int(found[1])), text)
    (tmp_path / name).write_text(text)
    command = "labels", "import", tmp_path / name, "-w", tmp_path / "w"
    first, second = run(main, *command), run(main, *command)
    assert (first["imported"], first["rejected"], second["imported"]) == (16, 0, 0)
    workspace = Workspace(tmp_path / "w")
    calls = {"phantom": "y", "rain": "n", None: "?"}
    assert "".join(calls[row.truth] for row in truths(workspace)) == "?yyynynynynyn?"
    assert {row.annotator for row in stored_labels(workspace)} == {"studio-1", "studio-2"}


def annotation(number, answer, minute, **more):
    result = [{"type": "choices", "value": {"choices": [answer]}}]
    when = f"2025-01-01T00:{minute:02}:00.5Z"
    return {"id": number, "completed_by": 3, "result": result, "updated_at": when, **more}


def test_a_users_newest_annotation_wins_and_skips_and_odd_choices_give_nothing(tmp_path):
    workspace = episodes(tmp_path, 3)
    annotations = [
        [annotation(1, "y", 9), annotation(2, "n", 5)],
        [annotation(3, "y", 1, was_cancelled=True)],
        [annotation(4, "hail", 1)],
    ]
    tasks = [
        {"data": {"image": f"/data/upload/2/0a1b2c3d-{frame_name(10 * n)}"}, "annotations": some}
        for n, some in enumerate(annotations)
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    done = import_labels(workspace, tmp_path / "export.json")
    assert [row.truth for row in truths(workspace)] == ["phantom", None, None]
    assert [(problem.line, "'hail'" in problem.cause) for problem in done.problems] == [(3, True)]


def test_a_csv_export_saved_again_by_a_spreadsheet():
    text = (
        "Phantom labels\r\n\r\nAnnotation ID;Annotator;Image;Label;Updated_At\r\n"
        "10;2;https://host.example/radar/a%20b.gif?x=1;Rain;01.02.2025 10:00\r\n;;;;\r\n"
        "9;2;https://host.example/radar/a%20b.gif?x=1;Y;01.02.2025 09:00\r\n"
    )
    rows = [
        (row.line, row.file, row.answer, row.annotator) for row in parse_export(text.splitlines())
    ]
    assert rows == [(6, "/radar/a b.gif", "y", "studio-2"), (4, "/radar/a b.gif", "n", "studio-2")]


@pytest.mark.parametrize(
    "text", ['[{"data": {}', '[{"data": {}, "annotations": [1]}]', "[{}, 4]", '{"a":' * 100_000]
)
def test_broken_json_gets_a_plain_message(text):
    with pytest.raises(UserError, match="Export from Label Studio"):
        parse_export([text])


def test_a_tasks_place_is_understood_or_refused():
    task = {"image": "a.gif", "label": "y", "annotator": 1}
    assert parse_export([json.dumps([task | {"X": 5, "Y": 7}])])[0].pixel == (7, 5)
    with pytest.raises(UserError, match="lat, lon"):
        parse_export([json.dumps([task | {"lat": 45, "lon": -75}])])


def test_other_label_files_are_left_to_their_own_reader():
    assert not is_export(["file,row,col,label,annotator\n"])
    assert not is_export(["[old]/radar_2015_01_01_00_00.gif y\n"])
