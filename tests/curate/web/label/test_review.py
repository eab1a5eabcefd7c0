from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from curate.cli import main
from curate.labels.review import cohen_kappa, wilson_interval
from tests.curate.web.client import Annotator, serving
from tests.curate.web.workspaces import answer, candidates, episodes, give_model, truths
from tests.pictures import run


def listed(client, name="cy"):
    cards = Annotator(client, name, "review").visit()["cards"]
    return [(card["id"], card["reason"]) for card in cards]


def test_review_holds_disputes_unsure_and_confident_contradictions(tmp_path):
    workspace = episodes(tmp_path, 7)
    agreed, tie, unsure, outvoted, wrong, doubted, derived = candidates(workspace)
    answer(workspace, "ann", dict.fromkeys([agreed, tie, outvoted, wrong, doubted], "y"))
    answer(workspace, "bo", {agreed: "y", tie: "n", unsure: "unsure", outvoted: "y"})
    answer(workspace, "di", {outvoted: "n"})
    answer(workspace, "rule", {derived: "n"}, derived=True)
    give_model(workspace, {agreed: 0.99, wrong: 0.02, doubted: 0.3, derived: 0.999})
    with serving(workspace) as client:
        assert listed(client) == [
            (tie, "undecided"),
            (unsure, "undecided"),
            (outvoted, "disputed"),
            (wrong, "contradicted"),
            (derived, "contradicted"),
        ]
    truth = {row.id: row.truth for row in truths(workspace)}
    assert (truth[wrong], truth[derived]) == ("phantom", "rain")


def test_a_candidate_leaves_review_once_a_person_there_settles_it(tmp_path):
    workspace = episodes(tmp_path, 2)
    tie, contradicted = candidates(workspace)
    answer(workspace, "ann", {tie: "y", contradicted: "y"})
    answer(workspace, "bo", {tie: "n"})
    give_model(workspace, {contradicted: 0.01})
    with serving(workspace) as client:
        ann, cy = Annotator(client, "ann", "review"), Annotator(client, "cy", "review")
        ann.visit()
        ann.answer({tie: "y", contradicted: "y"})
        assert (listed(client, "ann"), listed(client)) == ([], [(tie, "undecided")])
        cy.visit()
        casting_vote = cy.answer({tie: "n"})
        assert listed(client, "di") == []
        assert [row.truth for row in truths(workspace)] == ["rain", "phantom"]
        cy.undo(casting_vote)
        assert listed(client) == [(tie, "undecided")]


def test_agreement_matches_scikit_learn_and_ignores_answers_given_in_review(tmp_path):
    workspace = episodes(tmp_path, 40)
    ids, rng = candidates(workspace), np.random.default_rng(1)
    first = rng.choice(["y", "n"], 40, p=[0.3, 0.7])
    second = np.where(rng.random(40) < 0.8, first, "y")
    answer(workspace, "ann", dict.fromkeys(ids, "n"))
    answer(workspace, "ann", dict(zip(ids, first.tolist(), strict=True)))
    answer(workspace, "<b>bo", dict(zip(ids, second.tolist(), strict=True)) | {ids[0]: "unsure"})
    answer(workspace, "rule", dict.fromkeys(ids, "y"), derived=True)
    with serving(workspace) as client:
        ann = Annotator(client, "ann", "review")
        ann.visit()
        ann.answer(dict.fromkeys(ann.ahead, "y"))
        listed = ann.visit()["agreements"]
    (pair,) = run(main, "labels", "report", "-w", workspace.root)["agreement"]
    assert (pair["first"], pair["second"], pair["count"]) == ("<b>bo", "ann", 39)
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(first[1:], second[1:]))
    assert listed == [pair]


def test_kappa_is_undefined_when_both_always_say_the_same():
    assert cohen_kappa(Counter(nn=9)) is None


@pytest.mark.parametrize(("right", "count"), [(0, 1), (10, 10), (47, 50)])
def test_the_interval_matches_scipy(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(right, count) == pytest.approx(tuple(expected), abs=1e-6)


def test_accuracy_counts_only_random_picks_that_the_model_never_saw(tmp_path):
    workspace = episodes(tmp_path, 7)
    right, also_right, erased, trained, chosen, unsure, unjudged = ids = candidates(workspace)
    picks = {right: "y", also_right: "n", erased: "n", trained: "y", unsure: "unsure"}
    answer(workspace, "ann", picks | {unjudged: "n"}, sampled=True)
    answer(workspace, "ann", {chosen: "n"})
    verdicts = dict.fromkeys(ids[:-1], 0.7) | {also_right: 0.6}
    give_model(workspace, verdicts, threshold=0.7, trained_on=[trained])
    with serving(workspace) as client:
        score = Annotator(client, "ann").visit()["progress"]["accuracy"]
    assert (score["count"], score["rain"], score["rain_called_phantom"]) == (3, 2, 1)
    assert score["low"] < score["accuracy"] == pytest.approx(2 / 3)
