"""What a label file changes when it is imported again, edited, or exported from here."""

import base64
import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from curate.labels import importing
from curate.labels.cells import region_cell, region_mask
from curate.labels.derived import autolabel
from curate.labels.exporting import export_labels
from curate.labels.history import label_history, rename_annotator, undo_labels
from curate.labels.importing import import_labels
from curate.workspace.forgetting import forget_pictures
from curate.workspace.importing import import_pictures
from db.radar.places import Place
from db.store.labels import Label, add_labels, frame_answers
from db.store.series import find_series
from db.support.errors import UserError
from db.workspace import Workspace
from tests.curate.labels.kit import exported, give, load_rows, press, truths
from tests.pictures import frame_name, grid, write_frames

SHAPE = 480, 580
# The drizzle of each frame fills rows 200 to 209 and columns 260 to 269.
ECHO = np.s_[200:210, 260:270]


def rows_from(first, stop):
    mask = np.zeros(SHAPE, bool)
    mask[first:stop, 255:275] = True
    return mask


def draw(workspace, *regions, name="drawn.csv"):
    """Import Ann's regions of the first frame, each as an answer and a mask."""
    rows = (f"{frame_name(0)},{answer},{region_cell(mask)}" for answer, mask in regions)
    (workspace.root / name).write_text("\n".join(["file,label,region", *rows]))
    return import_labels(workspace, workspace.root / name, annotator="ann")


def painted(workspace):
    """The answer for each pixel of the drizzle, in each frame."""
    with workspace.read() as connection:
        found = frame_answers(connection, find_series(connection))
    blank = np.zeros(SHAPE, np.int8)
    return np.stack([(found[n].paint(SHAPE) if n in found else blank)[ECHO] for n in (1, 2, 3)])


def by_row(workspace):
    return "".join("-yn"[answer] for answer in painted(workspace)[0, :, 0])


def as_released(rows):
    """The rows of an export as release 0.2 wrote them."""
    return [{name: cell for name, cell in row.items() if name != "id"} for row in rows]


def test_a_patch_under_a_later_row_stays_overruled_when_the_file_comes_again(workspace):
    for imported in (1, 0):
        done = draw(workspace, ("y", rows_from(200, 203)), ("n", np.ones(SHAPE, bool)))
        assert (done.imported, by_row(workspace)) == (imported, "nnnnnnnnnn")


def test_an_older_file_does_not_come_back_over_a_newer_one(workspace):
    for name, answer in (("a.csv", "y"), ("b.csv", "n"), ("a.csv", "y")):
        done = give(workspace, answer, name=name, annotator="ann")
    assert (done.outdated, truths(workspace), len(label_history(workspace))) == (1, "n--", 2)


def test_a_row_that_an_import_of_release_0_2_left_unstored_does_not_come_back(workspace):
    with pytest.MonkeyPatch.context() as release:
        release.setattr(importing, "add_labels", lambda *_: None)
        give(workspace, "y", annotator="ann")
    press(workspace, 1, "n", "ann")
    assert (give(workspace, "y", annotator="ann").outdated, truths(workspace)) == (1, "n--")


def test_of_a_persons_overlapping_points_the_latest_counts(workspace):
    def say(name, answer, size):
        path = workspace.root / name
        path.write_text(f"file,row,col,size,label\n{frame_name(0)},200,260,{size},{answer}\n")
        return import_labels(workspace, path, annotator="ann").imported, by_row(workspace)[:3]

    assert say("pixel.csv", "n", 1) == (1, "n--")
    assert say("square.csv", "y", 2) == (1, "yy-")
    assert say("pixel.csv", "n", 1) == (0, "yy-")
    assert say("second look.csv", "no", 1) == (1, "ny-")
    undo_labels(workspace)
    assert by_row(workspace)[:3] == "yy-"


def test_a_file_that_is_edited_back_says_so(workspace):
    for answer in "yny":
        assert give(workspace, answer, annotator="ann").imported == 1
    assert truths(workspace) == "y--"


@pytest.mark.parametrize("form", [list, as_released])
def test_an_untouched_export_leaves_an_undone_import_undone(workspace, form):
    draw(workspace, ("y", rows_from(200, 202)), name="good.csv")
    draw(workspace, ("y", np.ones(SHAPE, bool)), name="bad.csv")
    give(workspace, "-yy")
    rows = form(exported(workspace))
    undo_labels(workspace), undo_labels(workspace)
    done = load_rows(workspace, rows)
    assert (done.imported, done.outdated) == (0, 3)
    assert (by_row(workspace), truths(workspace)) == ("yy--------", "---")


def test_an_untouched_export_leaves_the_labels_of_a_forgotten_twin_set_aside(workspace, tmp_path):
    twins = write_frames(tmp_path / "twins", {0: grid()}, product="DPQPE_RAIN")
    import_pictures(workspace, twins)
    autolabel(workspace, per_day=0)
    rows = exported(workspace)
    forget_pictures(workspace, twins)
    assert (load_rows(workspace, rows).outdated, truths(workspace)) == (1, "---")


@pytest.mark.parametrize("form", [list, as_released])
def test_an_export_from_elsewhere_goes_in_again_after_an_undo(workspace, other, form):
    give(other, "yn", annotator="ann")
    for _ in range(2):
        assert load_rows(workspace, form(exported(other))).imported == 2
        assert truths(workspace) == "yn-"
        undo_labels(workspace)


def test_a_region_that_is_shrunk_in_its_file_leaves_what_the_small_one_alone_would(workspace):
    draw(workspace, ("n", rows_from(204, 207)), name="older.csv")
    for stop, imported, after in (
        (206, 2, "yyyyyyn-nn"),
        (202, 1, "yy--nnn-nn"),
        (202, 0, "yy--nnn-nn"),
        (206, 1, "yyyyyyn-nn"),
        (202, 1, "yy--nnn-nn"),
    ):
        done = draw(workspace, ("y", rows_from(200, stop)), ("n", rows_from(208, 210)))
        assert (done.imported, by_row(workspace)) == (imported, after)
    undo_labels(workspace)
    assert by_row(workspace) == "yyyyyyn-nn"


def test_a_region_that_is_shrunk_in_an_export_loses_the_rest(workspace, other):
    draw(workspace, ("y", rows_from(200, 210)), name="first.csv")
    draw(workspace, ("n", rows_from(204, 210)), name="second.csv")
    rows = exported(workspace)
    rows[1]["region"] = region_cell(rows_from(208, 210))
    assert [load_rows(one, rows).imported for one in (workspace, workspace, other)] == [1, 0, 2]
    assert by_row(workspace) == by_row(other) == "yyyy----nn"
    assert [row["label"] for row in exported(workspace)] == ["y", "n"]
    assert import_labels(workspace, workspace.root / "second.csv", annotator="ann").imported == 0


@pytest.mark.parametrize("without", [("region",), ("region", "id")])
def test_a_region_does_not_become_a_pixel_when_its_column_is_deleted(workspace, other, without):
    draw(workspace, ("y", rows_from(200, 203)))
    give(workspace, "-n")
    done = load_rows(other, exported(workspace, without=without))
    assert (done.imported, by_row(other)) == (1, "----------")
    assert ["`region`" in problem.cause for problem in done.problems] == [True]


def test_a_copied_row_is_a_new_label_and_a_foreign_id_column_is_ignored(workspace):
    give(workspace, "y", annotator="ann")
    [row] = exported(workspace)
    copies = [row, row | {"annotator": "bo"}, row | {"row": "200"}, row | {"id": "7", "row": "207"}]
    assert load_rows(workspace, copies).imported == 3


def picture(mode, background, square):
    image = Image.new(mode, SHAPE[::-1], background)
    image.paste(square, (250, 190, 290, 230))
    image.save(stream := io.BytesIO(), "PNG")
    return base64.b64encode(stream.getvalue()).decode()


@pytest.mark.parametrize(
    "colours",
    [
        ("L", 0, 255),
        ("L", 0, 1),
        ("RGB", (9, 9, 9), (255, 0, 0)),
        ("RGBA", (255, 255, 255, 0), (255, 255, 255, 255)),
        ("RGBA", (0, 0, 0, 0), (0, 0, 0, 255)),
    ],
)
def test_a_region_is_what_was_drawn(colours):
    mask = region_mask(picture(*colours), np.zeros(SHAPE, bool))
    assert mask[190:230, 250:290].all() and mask.sum() == 1600


def test_black_on_white_is_refused_with_the_colour_that_marks_a_region():
    with pytest.raises(UserError, match="white marks a region"):
        region_mask(picture("L", 255, 0), np.zeros(SHAPE, bool))


def random_pixels(rng):
    if rng.random() < 0.5:
        return Place(*rng.integers((200, 260, 1), (203, 262, 3)).tolist())
    return rows_from(*np.sort(rng.choice(np.arange(200, 211), 2, replace=False)))


def write_random_file(path, rng):
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["file", "label", "annotator", "derived", "row", "col", "size", "region"])
        for _ in range(5):
            pixels = random_pixels(rng)
            where = (
                [*pixels, ""] if isinstance(pixels, Place) else ["", "", "", region_cell(pixels)]
            )
            who = rng.choice(["ann", "bo", ""]), rng.random() < 0.2
            writer.writerow([frame_name(10 * rng.integers(2)), rng.choice([*"ynu"]), *who, *where])


@pytest.mark.parametrize("seed", range(3))
def test_no_earlier_file_or_untouched_export_changes_anything(drizzle, tmp_path, seed):
    """Files, edited exports, answers on the pages, renames and undos follow one another."""
    workspace = Workspace(shutil.copytree(drizzle, tmp_path / "w"))
    rng, files, exports = np.random.default_rng(seed), {}, []
    press(workspace, 1, "y", "ann")
    for step in range(14):
        path, action = tmp_path / f"{step}.csv", rng.integers(6)
        changes = label_history(workspace)
        standing = [one.number for one in changes if one.kind != "undo" and not one.undone]
        rows = exported(workspace)
        if action == 0:
            how = {"source": rng.choice(["page", "review"]), "in_run": bool(rng.integers(2))}
            label = Label(1, random_pixels(rng), str(rng.choice([*"yn"])), "ann", **how)
            with workspace.write() as connection:
                add_labels(connection, [label])
        elif action == 1 and standing:
            undo_labels(workspace, number := int(rng.choice(standing)))
            # A file that was undone can go in again, and so can one whose name is free again.
            files = {} if changes[number - 1].kind == "rename" else files
            files.pop(number, None)
        elif action == 2:
            rename_annotator(workspace, rng.choice(rows)["annotator"], f"person {step}")
        else:
            if action == 3:
                edited = rng.choice(rows)
                edited["label"] = "n" if edited["label"] == "y" else "y"
                if edited["region"] and rng.random() < 0.7:
                    edited["region"] = region_cell(rows_from(int(edited["row"]), 204 + step // 2))
                load_rows(workspace, rows, path)
            else:
                write_random_file(path, rng)
                import_labels(workspace, path)
            if len(label_history(workspace)) > len(changes):
                files[len(changes) + 1] = path
        exports.append(tmp_path / f"export-{step}.csv")
        export_labels(workspace, exports[-1])
        if step % 7 == 6:
            before = exported(workspace), label_history(workspace)
            for again in rng.permutation([*files.values(), *exports]):
                assert import_labels(workspace, again).imported == 0, again
            assert (exported(workspace), label_history(workspace)) == before

    elsewhere = Workspace(shutil.copytree(drizzle, tmp_path / "elsewhere"))
    import_labels(elsewhere, exports[-1])
    assert (painted(elsewhere) == painted(workspace)).all()
