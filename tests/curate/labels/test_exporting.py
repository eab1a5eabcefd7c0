import csv
from datetime import datetime

import numpy as np
import pytest
import xarray

from curate.cli import main
from curate.labels import exporting
from curate.labels.exporting import export_labels
from curate.labels.importing import import_labels
from curate.labels.review import label_report
from curate.workspace.backup import back_up
from curate.workspace.importing import import_pictures
from db.store.labels import Label, add_labels, frame_answers
from db.store.series import find_series
from db.workspace import Workspace
from tests.curate.labels.conftest import DRIZZLE
from tests.curate.labels.kit import exported, give, load_rows, press, truths
from tests.pictures import frame_name, run, workspace_with

SPELLINGS = [
    "{0:%Y-%m-%dT%H:%M:%SZ}",
    "{0:%Y-%m-%d %H:%M}",
    "{0.month}/{0.day}/{0.year} {0.hour}:{0:%M}",
    "{0.day}/{0.month}/{0.year} {0.hour}:{0:%M}",
    "{0:%d.%m.%y}",
]
RELEASED_COLUMNS = 12
LAST_SPRING = 1_743_572_623  # 2 April 2025, 05:43:43: day and month can be confused.


def respelt(rows, spelling, columns=None):
    def spell(name, cell):
        return (
            spelling.format(datetime.fromisoformat(cell)) if name in ("given_at", "time") else cell
        )

    return [{name: spell(name, cell) for name, cell in [*row.items()][:columns]} for row in rows]


@pytest.mark.parametrize("columns", [None, RELEASED_COLUMNS])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_edited_rows_go_in_and_untouched_ones_do_not(workspace, spelling, columns):
    for candidate in (1, 2, 3):
        press(workspace, candidate, "y", "ann", given_at=LAST_SPRING)
    rows = respelt(exported(workspace), spelling, columns)
    press(workspace, 1, "n", "ann", given_at=LAST_SPRING + 5)
    rows[1]["label"] = "N"
    done = load_rows(workspace, rows)
    assert (done.imported, done.known, done.outdated, truths(workspace)) == (1, 2, 1, "nny")

    press(workspace, 2, "y", "ann")
    assert (load_rows(workspace, rows).imported, truths(workspace)) == (0, "nyy")


def test_an_edit_back_to_what_a_file_once_said_goes_in(workspace):
    give(workspace, "y", annotator="ann")
    press(workspace, 1, "n", "ann")
    [row] = respelt(exported(workspace), SPELLINGS[2])
    assert load_rows(workspace, [row | {"label": "y"}]).imported == 1


def test_importing_a_file_again_does_not_undo_an_edit_of_its_export(workspace):
    give(workspace, "y", annotator="ann")
    load_rows(workspace, [row | {"label": "n"} for row in exported(workspace)])
    assert (give(workspace, "y", annotator="ann").outdated, truths(workspace)) == (1, "n--")


def test_a_foreign_row_goes_by_its_date_and_is_refused_if_that_is_unclear(workspace):
    for candidate in (1, 2, 3):
        press(workspace, candidate, "y", "ann", given_at=LAST_SPRING)
    dates = ["13/2/2025 8:00", "13/5/2025 8:00", "1/5/2025 8:00"]
    rows = [
        {"file": frame_name(10 * at), "label": "n", "annotator": "ann", "given_at": date}
        for at, date in enumerate(dates)
    ]
    [problem] = load_rows(workspace, rows).problems
    assert (problem.line, "1/5/2025" in problem.cause, truths(workspace)) == (4, True, "yny")


def test_settled_disputes_and_kappas_travel_and_local_paths_do_not(workspace, other):
    give(workspace, "yny", annotator="ann")
    give(workspace, "nnn", annotator="bo")
    press(workspace, 1, "y", "bo", "review")
    press(workspace, 3, "y", "cy", "review")
    rows = exported(workspace)
    assert rows[0]["file"] == frame_name(0)
    assert load_rows(other, respelt(rows, SPELLINGS[1])).imported == 7
    report = label_report(other)
    assert report == label_report(workspace)
    assert (report.review, report.agreement[0].agreed) == (0, 1)
    assert exported(other, without=("given_at", "id")) == exported(
        workspace, without=("given_at", "id")
    )


@pytest.mark.parametrize("longest_cell", [32_000, 190])
def test_regions_travel_like_other_labels(workspace, other, monkeypatch, longest_cell):
    monkeypatch.setattr(exporting, "LONGEST_CELL", longest_cell)
    everything = np.ones((480, 580), bool)
    speckle = np.random.default_rng(0).random((480, 580)) < 0.5
    with workspace.write() as connection:
        for mask, answer in ((everything, "y"), (speckle, "n")):
            add_labels(connection, [Label(2, mask, answer, "ann", "clean")])

    def painted(where):
        with where.read() as connection:
            return frame_answers(connection, find_series(connection))[2].paint((480, 580))

    rows = exported(workspace)
    assert all(len(row["region"]) <= longest_cell for row in rows)
    assert [load_rows(one, rows).imported for one in (workspace, other, other)] == [0, len(rows), 0]
    assert (painted(other) == painted(workspace)).all()
    assert (painted(other)[:, :480] == DRIZZLE * (1 - 2 * speckle[:, :480])).all()

    edited = [row | {"label": row["label"].replace("y", "unsure")} for row in rows]
    assert load_rows(workspace, edited).imported
    assert (painted(workspace) == painted(other).clip(max=0)).all()
    cut = load_rows(other, [rows[0] | {"region": rows[0]["region"][:80]}])
    assert "cut short" in cut.problems[0].cause


def test_an_export_brings_the_pictures_below_it_and_holds_no_formula(tmp_path):
    workspace = workspace_with(tmp_path / "w", {0: DRIZZLE, 10: DRIZZLE})
    give(workspace, "y", annotator="=1+1")
    give(workspace, "u", annotator='\'-Zoé, "Z"')
    give(workspace, "-n", place="201 262", derived=True)
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    assert run(main, "labels", "export", first, "-w", workspace.root)["exported"] == 3
    with first.open(encoding="utf-8") as stream:
        assert not any(cell.startswith(("=", "-")) for row in csv.reader(stream) for cell in row)
    assert import_labels(workspace, first).imported == 0
    assert run(main, "labels", "import", first, "-w", tmp_path / "new")["imported"] == 3
    run(main, "labels", "export", second, "-w", tmp_path / "new")
    but_ids = (
        [line.rpartition(",")[0] for line in one.read_text().splitlines()]
        for one in (first, second)
    )
    assert next(but_ids) == next(but_ids)


def test_an_export_with_paths_brings_its_pictures_from_anywhere(workspace, tmp_path):
    give(workspace, "y")
    run(main, "labels", "export", tmp_path / "l.csv", "--paths", "-w", workspace.root)
    assert run(main, "labels", "import", tmp_path / "l.csv", "-w", tmp_path / "new")["frames"] == 1


def test_an_export_over_a_users_file_keeps_it_and_over_its_own_does_not(workspace):
    path, kept = workspace.root / "l.csv", workspace.root / "l.old-1.csv"
    path.write_text(mine := f"file,label,notes\n{frame_name(0)},y,birds\nnowhere.gif,n,\n")
    import_labels(workspace, path)
    export_labels(workspace, path)
    press(workspace, 2, "y", "ann")
    assert export_labels(workspace, path) == 2
    assert list(workspace.root.glob("l.old*")) == [kept] and kept.read_text() == mine


def test_an_export_inside_a_backup_of_labels_leaves_it_whole(workspace, tmp_path):
    give(workspace, "yn")
    labels = back_up(workspace, tmp_path / "backup", labels_only=True) / "labels.csv"
    before = labels.read_bytes()
    assert "curate" in run(main, "labels", "export", labels, "-w", labels.parent, fails=True)
    assert labels.read_bytes() == before


def test_the_frames_of_one_numeric_file_are_told_apart(tmp_path):
    times = np.array(["2024-07-01T00:00:07", "2024-07-01T00:06:07"], "datetime64[ns]")
    coordinates = {"time": times, "lat": np.linspace(46, 45, 32), "lon": np.linspace(7, 8, 32)}
    rain = ("time", "lat", "lon"), np.ones((2, 32, 32)), {"units": "mm/h"}
    xarray.Dataset({"rain": rain}, coordinates).to_netcdf(tmp_path / "radar.nc")
    workspace, other = (Workspace(tmp_path / name, create=True) for name in "ab")
    for one in (workspace, other):
        import_pictures(one, tmp_path / "radar.nc")
    row = {"file": "radar.nc", "time": "2024-07-01 00:06:07", "row": 3, "col": 4, "label": "y"}
    assert load_rows(workspace, [row]).imported == 1
    rows = exported(workspace, without=("id",))
    assert rows[0]["file"] == "radar.nc//2024-07-01T00:06:07Z"
    assert load_rows(other, respelt(rows, SPELLINGS[1])).imported == 1
    assert exported(other)[0]["time"] == rows[0]["time"]
