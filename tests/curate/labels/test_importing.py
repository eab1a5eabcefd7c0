import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.labels.importing import import_labels
from curate.labels.parsing import LabelRow, parse_labels
from curate.workspace.status import workspace_status
from db.store.candidate_view import load_candidates
from db.support.errors import UserError
from db.workspace import Workspace
from tests.curate.labels.conftest import DRIZZLE
from tests.curate.labels.kit import press
from tests.pictures import frame_name, run
from tests.shared import RADAR, needs_data

FIRST, SECOND = frame_name(0), frame_name(10)


def load(workspace, text, **options):
    path = workspace.root / "labels.csv"
    path.write_bytes(text.encode())
    return import_labels(workspace, path, **options)


def labelled(workspace):
    with workspace.read() as connection:
        found = load_candidates(connection, workspace.settings, labelled=True)
    truth = np.where(found.phantom, "phantom", "rain")
    return sorted(
        zip(found.time % 3600 // 60, found.row, found.col, found.size, truth, strict=True)
    )


def test_an_old_list_brings_its_pictures_in(tmp_path):
    (tmp_path / "my gifs").mkdir()
    for minute in ("00", "10"):
        (tmp_path / f"my gifs/radar_2015_06_01_03_{minute}.gif").write_bytes(draw_frame(DRIZZLE))
    (tmp_path / "list.txt").write_text(
        "my gifs/radar_2015_06_01_03_00.gif  y\n"
        "my gifs/radar_2015_06_01_03_10.gif\ty\n"
        "/old/disk/radar_2015_06_01_03_10.gif  n\n"
    )
    command = ("labels", "import", tmp_path / "list.txt", "-w", tmp_path / "w")
    assert "--site and --product" in run(main, *command, fails=True)
    options = ("--site", "XFT", "--product", "PRECIPET_RAIN")
    assert [run(main, *command, *options)["imported"] for _ in range(2)] == [2, 0]
    assert run(main, *command)["rejected"] == 0
    assert labelled(Workspace(tmp_path / "w")) == [
        (0, 204, 264, 2, "phantom"),
        (10, 204, 264, 2, "rain"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"file,row,col,label\n{FIRST},201,262,y\n{SECOND},203,260,n\n",
        f"\ufeffFile;Row;Col;Label\r\n{FIRST};201;262;Y\r\n;;;\r\n{SECOND};203,0;260;No\r\n",
        f"July\n\nlabel\tcol\trow\tfile\tby\ny\t262\t201\t{FIRST}\tx\nn\t260\t203\t{SECOND}",
        f'"file", "row", "col", "label"\n"pictures\\{FIRST}", 201, 262, y\n'
        f"{SECOND.lower()},203,260,n",
        f"{FIRST},201,262,phantom\n\n{SECOND},203,260,rain\n",
        f"file,x,y,label\n{FIRST},262,201,y\n{SECOND},260,203,n\n",
        f"File,Y (px),X (px),Label\n{FIRST},201,262,y\n{SECOND},203,260,n\n",
        f'file,row,col,label,note\n{FIRST},201,262,y,"birds,\r\n\r\n""lots"""\n{SECOND},203,260,n,',
        f'note,file,row,col,label\n"two\nlines",{FIRST},201,262,y\n,{SECOND},203,260,n',
        f'file,row,col,label,note\n{FIRST},201,262,y,"stray\n{SECOND},203,260,n,12"\n',
        f"file,row,col,label\n{FIRST},201,262,y\nfile,row,col,label\n{SECOND},203,260,n\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(workspace, text):
    assert load(workspace, text).rejected == 0
    assert labelled(workspace) == [(0, 201, 262, 1, "phantom"), (10, 203, 260, 1, "rain")]


def test_each_bad_row_is_reported_with_its_line_and_the_rest_go_in(workspace):
    (workspace.root / frame_name(30)).write_bytes(b"GIF89a")
    bad = {
        f"{FIRST},201,262,maybe": "maybe",
        f"{FIRST},20x,262,y": "whole number",
        f"{FIRST},201,,y": "whole number",
        f"{FIRST},900,262,y": "off the picture",
        f"{FIRST},100,100,y": "no visible echo",
        f"{frame_name(40)},201,262,y": "nor among the imported",
        f"{frame_name(30)},201,262,y": "truncated",
        f'"{FIRST},201,262,y': "label",
        f"{FIRST},201,262,y,n": "5 cells",
    }
    done = load(workspace, "\n".join(["file,row,col,label", *bad, f"{SECOND},201,262,y"]))
    assert done.imported == 1
    assert [problem.line for problem in done.problems] == list(range(2, 2 + len(bad)))
    for problem, cause in zip(done.problems, bad.values(), strict=True):
        assert cause in problem.cause


@pytest.mark.parametrize("columns", ["lat,lon", "i,j", "x", "pixel", "x_km,y_km", "Left,Top"])
def test_columns_that_may_be_a_place_are_never_taken_for_the_target(workspace, columns):
    with pytest.raises(UserError, match=r"row.* and .*col"):
        load(workspace, f"file,label,{columns}\n{FIRST},y,45,75")
    assert load(workspace, f"file,label,id,note\n{FIRST},y,45,75").imported == 1


def test_numbers_under_an_unknown_header_are_taken_only_if_it_puts_the_row_first(workspace):
    with pytest.raises(UserError, match="not understood"):
        load(workspace, f"image,x,y,class\n{FIRST},262,201,y")
    assert load(workspace, f"image,y,x,class\n{FIRST},201,262,y").imported == 1


def test_a_failed_import_leaves_no_workspace(tmp_path):
    for text in ("", "file,lat,lon,label\n", f"{FIRST} y"):
        (tmp_path / "l.csv").write_text(text)
        run(main, "labels", "import", tmp_path / "l.csv", "-w", tmp_path / "w", fails=True)
        assert not (tmp_path / "w").exists()


def test_importing_again_does_not_undo_a_later_answer(workspace):
    load(workspace, f"{FIRST} y", annotator="ann")
    press(workspace, 1, "n", "ann")
    assert load(workspace, f"{FIRST} y\n{SECOND} y", annotator="ann").imported == 1
    assert [row[-1] for row in labelled(workspace)] == ["rain", "phantom"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*',;\t "\n\0#-', "file", "label", "row", "col", "a.gif", "y", "12"]))
)
def test_mangled_text_gives_rows_on_real_lines_or_a_plain_error(pieces):
    for text in ("".join(pieces), "file,row,col,label\n" + "".join(pieces)):
        try:
            rows = list(parse_labels(io.StringIO(text)))
        except UserError:
            continue
        for row in rows:
            line = text.split("\n")[row.line - 1]
            assert "y" in line if isinstance(row, LabelRow) else row.cause


@needs_data
def test_the_real_derived_labels_all_go_in_once(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    runs = [import_labels(workspace, RADAR / "phantom-train.csv", derived=True) for _ in range(2)]
    assert [(done.imported, done.rejected) for done in runs] == [(1263, 0), (0, 0)]
    assert workspace_status(workspace).labelled == 1263
