import numpy as np
import pytest
from sqlalchemy import delete, update
from sqlalchemy.exc import IntegrityError

from db import schema
from db.radar.places import Place
from db.store import labels as store
from db.store.candidate_view import load_candidates
from db.store.candidates import ensure_candidates
from db.store.labels import Label, add_labels
from db.store.labels.history import latest_batch, new_batch
from db.store.series import find_series
from tests.curate.web.workspaces import label_candidates
from tests.pictures import grid, workspace_with

SHAPE = 480, 580
# Candidate 1 is the built-in target, at rows 204-205 and columns 264-265.
ECHO = grid((200, 260, 10, 1))
AREAS = {"all": np.s_[:, :], "top": np.s_[:205], "low": np.s_[205:], "far": np.s_[208:]}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return workspace_with(tmp_path_factory.mktemp("w"), {0: ECHO})


@pytest.fixture
def connection(workspace):
    with workspace.write() as connection:
        yield connection
        connection.rollback()


def mask(area):
    chosen = np.zeros(SHAPE, bool)
    chosen[AREAS[area]] = True
    return chosen


def say(connection, answers):
    """`answers` is like "ann:y:all bo:n:one": an area, or `one` or `run` for candidate 1."""
    for name, answer, where in (one.split(":") for one in answers.split()):
        derived = name == "rule"
        if where in AREAS:
            add_labels(connection, [Label(1, mask(where), answer, name, "clean", derived)])
        else:
            label_candidates(
                connection, name, {1: answer}, "page", derived=derived, in_run=where == "run"
            )
    return store.revision(connection)


def answers_of(connection):
    return store.frame_answers(connection, find_series(connection)).get(1)


@pytest.mark.parametrize(
    ("answers", "candidate", "top", "low", "disputed"),
    [
        ("ann:y:all", 1, 1, 1, False),
        ("ann:y:far", 0, 0, 0, False),
        ("ann:y:top", 0, 1, 0, False),
        ("ann:y:top ann:y:low", 1, 1, 1, False),
        ("ann:y:all ann:n:low", -1, 1, -1, False),
        ("ann:n:low ann:y:all", 1, 1, 1, False),
        ("ann:y:all ann:unsure:top", 0, 0, 1, True),
        ("ann:n:one ANN:y:all", -1, -1, -1, False),
        ("ann:n:one ann:withdrawn:one ann:y:all", 1, 1, 1, False),
        ("ann:n:run ann:y:all", 1, 1, 1, False),
        ("ann:y:all ann:n:run", -1, -1, -1, False),
        ("ann:y:all bo:n:one", 0, 0, 0, True),
        ("ann:y:all bo:n:all cy:y:one", 1, 1, 1, True),
        ("ann:y:all bo:n:all rule:n:one", -1, -1, -1, True),
        ("rule:y:all ann:n:top", -1, -1, 1, False),
    ],
)
def test_points_and_regions_give_a_candidate_and_its_pixels_one_truth(
    workspace, connection, answers, candidate, top, low, disputed
):
    say(connection, answers)
    found = load_candidates(connection, workspace.settings)
    assert (found.phantom.item() - found.rain.item(), found.disputed.item()) == (
        candidate,
        disputed,
    )
    painted = answers_of(connection).paint(SHAPE)
    assert (painted[204:206, 264].tolist(), painted.dtype) == ([top, low], np.int8)


def test_a_region_holds_only_visible_echo(connection):
    dry = Label(1, ~mask("all"), "y", "ann", "clean")
    assert add_labels(connection, [dry]) == store.revision(connection) == 0
    say(connection, "ann:y:all")
    [region] = store.standing_regions(connection, [1])
    assert (region.mask[:, :480] == ECHO).all() and region.mask.sum() == 100


def test_an_undo_brings_back_what_was_covered_and_can_be_redone(connection):
    before = say(connection, "ann:y:all bo:n:run")
    key = answers_of(connection).key
    batch = new_batch(connection, "clean", {}, key="press", annotator="Bo")
    add_labels(connection, [Label(1, mask("all"), "y", "Bo", "clean")], batch)
    assert store.answered_since(connection, before).tolist() == [1]
    assert latest_batch(connection, "clean", "bo").id == batch

    for undone, answer in ((True, "n"), (True, "n"), (False, "y")):
        store.set_undone(connection, batch, undone)
        assert [vote.answer for vote in store.candidate_answers(connection, [1])[1]] == [
            "y",
            answer,
        ]
        assert (answers_of(connection).key == key) == undone
        assert len(store.answered_since(connection, before)) == (not undone)
        assert store.count_labels(connection) == 3 - undone
    assert store.revision(connection) == batch + 2


def test_a_candidate_made_for_a_label_goes_with_it_unless_it_is_wanted(workspace, connection):
    series, wanted = find_series(connection), [(1, Place(200, 260))]
    add_labels(connection, [Label(*wanted[0], "y", "ann", "file")])
    assert len(load_candidates(connection, workspace.settings)) == 2
    store.set_undone(connection, store.revision(connection), True)
    assert len(load_candidates(connection, workspace.settings)) == 1
    ensure_candidates(connection, series, wanted)
    assert len(load_candidates(connection, workspace.settings)) == 2


def test_a_new_answer_supersedes_one_that_is_dated_in_the_future(connection):
    label_candidates(connection, "ann", {1: "y"}, "file", given_at=4e9)
    say(connection, "ann:n:one")
    assert [vote.answer for vote in store.candidate_answers(connection, [1])[1]] == ["n"]


def test_regions_cannot_be_changed_or_deleted(connection):
    say(connection, "ann:y:all")
    for change in (delete(schema.labels), update(schema.labels).values(answer="n")):
        with pytest.raises(IntegrityError, match="append-only"):
            connection.execute(change)
