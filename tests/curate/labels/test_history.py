import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import insert

from curate.cli import main
from curate.labels.derived import autolabel
from curate.labels.history import label_history, rename_annotator, undo_labels
from curate.labels.review import label_report
from curate.workspace.importing import import_pictures
from db import schema
from db.support.errors import UserError
from db.workspace import Workspace
from tests.curate.labels.kit import exported, give, load_rows, press, truths
from tests.curate.web.workspaces import stored_labels
from tests.pictures import grid, run, write_frames


def voters(workspace):
    return sorted({row["annotator"] for row in exported(workspace)})


def test_undo_walks_back_and_can_itself_be_taken_back(workspace):
    def labels(*arguments, **how):
        return run(main, "labels", *arguments, "-w", workspace.root, **how)

    assert "nothing to undo" in labels("undo", fails=True)
    give(workspace, "yy", annotator="ann")
    give(workspace, "-nn", annotator="ann")
    press(workspace, 1, "n", "ann")
    record = stored_labels(workspace)
    for number, after in (((), "ny-"), ((), "n--"), ((3,), "nnn"), ((5,), "n--")):
        labels("undo", *number)
        assert truths(workspace) == after
    assert "undone already" in (advice := labels("undo", 2, fails=True))
    assert "undo 6" in advice and "no change 7" in labels("undo", 7, fails=True)
    history = labels("history")["history"]
    assert [one["kind"] for one in history] == ["import"] * 2 + ["undo"] * 4
    assert [one["undone"] for one in history] == [True, True, False, False, True, False]
    assert stored_labels(workspace) == record


def test_the_places_of_an_undone_import_leave_the_queue_and_it_can_be_made_again(workspace):
    give(workspace, "yy", place="200 260")
    undo_labels(workspace)
    assert truths(workspace) == "---"
    assert give(workspace, "yy", place="200 260").imported == 2


def test_whoever_takes_a_name_after_a_rename_is_compared_with_its_first_owner(workspace):
    give(workspace, "yy", name="first.csv", annotator="ann")
    rename_annotator(workspace, "ann", "bo")
    give(workspace, "yn", name="second.csv", annotator="ann")
    [pair] = label_report(workspace).agreement
    assert (pair.first, pair.second, pair.count, pair.agreed) == ("ann", "bo", 2, 1)


def test_files_that_name_no_one_are_a_voter_each_however_they_are_edited_or_moved(workspace):
    assert give(workspace, "yy", name="a/labels.csv").annotator == "labels.csv"
    assert give(workspace, "yn", name="b/labels.csv").annotator == "b/labels.csv"
    assert label_report(workspace).review == 1
    rename_annotator(workspace, "labels.csv", "Ann")
    assert give(workspace, "yy", name="moved.csv").imported == 0
    assert give(workspace, "yn", name="a/labels.csv").imported == 1
    assert (voters(workspace), truths(workspace)) == (["Ann", "b/labels.csv"], "yn-")


def test_a_file_that_the_first_release_imported_is_not_a_second_vote(workspace):
    facts = {
        "derived": False,
        "in_run": False,
        "sampled": False,
        "given_at": 1,
        "echo": b"\1" * 4,
        "changed": False,
    }
    old = insert(schema.labels).values(answer="y", annotator="imported", source="file", **facts)
    with workspace.write() as connection:
        connection.execute(old.values(frame_id=1, row=204, col=264, size=2))
    assert (give(workspace, "y").imported, voters(workspace)) == (0, ["imported"])


def test_letter_case_makes_no_second_voter(workspace):
    give(workspace, "y", annotator="Zoé")
    give(workspace, "n", annotator=" ZOE\u0301")
    assert (len(voters(workspace)), truths(workspace)) == (1, "n--")


def test_a_rename_merges_earlier_answers_and_frees_the_old_name(workspace):
    give(workspace, "yy", annotator="ann")
    give(workspace, "n", annotator="bo")
    old_export = exported(workspace)
    with pytest.raises(UserError, match="Choose from: ann, bo"):
        rename_annotator(workspace, "bob", "ann")
    assert rename_annotator(workspace, "BO", "Ann").what == "bo merged into Ann"
    assert give(workspace, "n", annotator="bo").imported == 0
    assert load_rows(workspace, old_export).imported == 0
    assert (voters(workspace), truths(workspace)) == (["ann"], "ny-")
    give(workspace, "--n", annotator="bo")
    assert voters(workspace) == ["ann", "bo"]
    undo_labels(workspace, 3)
    assert truths(workspace) == "-yn"


def test_a_label_studio_users_new_name_holds_for_later_answers(workspace):
    press(workspace, 1, "y", "studio-2", "studio")
    rename_annotator(workspace, "studio-2", "Ann")
    press(workspace, 2, "y", "studio-2", "studio")
    assert voters(workspace) == ["Ann"]


def test_what_two_exports_share_stands_when_the_first_is_undone(workspace, other):
    for answers in ("y", "yn"):
        give(other, answers, annotator="ann")
        load_rows(workspace, exported(other))
    undo_labels(workspace, 1)
    assert truths(workspace) == "yn-"


def test_undoing_an_autolabel_run_leaves_what_the_right_run_alone_gives(workspace, other, tmp_path):
    twins = write_frames(tmp_path / "twins", {0: grid(), 10: grid()}, product="DPQPE_RAIN")
    for one in (workspace, other):
        import_pictures(one, twins)
    autolabel(workspace, per_day=0)
    assert autolabel(workspace, series="CASFT", start="2024-07-01T00:10").pairs == 1
    assert undo_labels(workspace, 1).what == "took back 1 (autolabel of CASFT/CAPPI_RAIN)"
    autolabel(other, start="2024-07-01T00:10")
    assert (
        exported(workspace, without=("given_at", "id"))
        == exported(other, without=("given_at", "id"))
        != []
    )


FILES = st.tuples(
    st.text("yn-", min_size=3, max_size=3).filter(lambda answers: answers != "---"),
    st.sampled_from(["ann", "bo"]),
    st.sampled_from(["", "200 260"]),
    st.sampled_from(["right", "right", "undone", "misnamed"]),
)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(files=st.lists(FILES, min_size=2, max_size=6, unique_by=lambda file: file[:3]))
def test_corrected_mistakes_leave_no_trace_in_an_export(drizzle, tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("mistakes")
    mistaken, clean = (Workspace(shutil.copytree(drizzle, folder / name)) for name in "ab")
    for at, (answers, name, place, fate) in enumerate(files):
        give(mistaken, answers, annotator=f"typo{at}" if fate == "misnamed" else name, place=place)
        if fate != "undone":
            give(clean, answers, annotator=name, place=place)
    assert len(label_history(mistaken)) == len(files)
    for at, (_, name, _, fate) in enumerate(files):
        if fate == "undone":
            undo_labels(mistaken, at + 1)
        elif fate == "misnamed":
            rename_annotator(mistaken, f"typo{at}", name)
    assert exported(mistaken, without=("given_at", "id")) == exported(
        clean, without=("given_at", "id")
    )
    assert truths(mistaken) == truths(clean)
