import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from curate.web import snapshot
from curate.web.label import leases
from curate.workspace.importing import import_pictures
from tests.curate.web.browser import Server
from tests.curate.web.client import Annotator, serving
from tests.curate.web.workspaces import (
    WEAK,
    answer,
    candidates,
    episodes,
    give_model,
    people_say,
    stored_labels,
    truths,
)
from tests.pictures import grid, workspace_with, write_frames


def test_a_retried_gesture_is_stored_once(tmp_path):
    workspace = episodes(tmp_path, 3)
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        ann.visit()
        run = ann.gesture(dict(zip(candidates(workspace), "yny", strict=True)))
        undo = {"id": run["id"], "annotator": "ann", "undo": True}
        ann.deliver(run)
        ann.deliver(run)
        assert [(row.answer, row.in_run) for row in stored_labels(workspace)] == [
            ("y", True),
            ("n", True),
            ("y", True),
        ]
        ann.deliver(run, undo)
        ann.deliver(run, undo)
    assert len(stored_labels(workspace)) == 3
    assert people_say(workspace) == "---"


def test_undo_goes_back_through_every_answer_even_after_a_restart(tmp_path):
    workspace = episodes(tmp_path, 2)
    first, second = candidates(workspace)
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        ann.visit()
        answer(workspace, "ann", {first: "n"})
        for answers in ({first: "y"}, {first: "n", second: "n"}, {second: "y"}):
            ann.answer(answers)
    states = []
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        Annotator(client, "bo").undo(ann.last()["id"])
        assert people_say(workspace) == "ny"
        while last := ann.last():
            ann.undo(last["id"])
            states.append(people_say(workspace))
        assert [card["id"] for card in ann.visit()["cards"]] == [second]
    assert states == ["nn", "y-", "n-"]


def test_an_answer_for_an_echo_that_has_since_changed_is_refused(tmp_path):
    workspace = workspace_with(tmp_path / "w", {0: WEAK}, archive=True)
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        before = ann.visit()["strips"].popitem()[1]
        import_pictures(workspace, write_frames(tmp_path / "live", {0: grid((204, 264, 1, 1))}))
        assert ann.deliver(ann.gesture({ann.ahead[0]: "y"})) == ann.ahead
        ann.ahead = []
        after = ann.visit()["strips"].popitem()[1]
    assert stored_labels(workspace) == []
    assert after["frames"][0]["url"] != before["frames"][0]["url"]
    assert after["tiles"] != before["tiles"]


def test_pending_labels_do_not_land_in_another_workspace(tmp_path):
    one, other = episodes(tmp_path / "one", 1), episodes(tmp_path / "other", 1)
    with serving(one) as client:
        ann = Annotator(client, "ann")
        ann.visit()
    with serving(other) as client:
        body = {"workspace": ann.workspace, "gestures": [ann.gesture({ann.ahead[0]: "y"})]}
        assert client.post("/api/gestures", json=body).status_code == 409
    assert stored_labels(other) == []


def test_a_card_has_the_half_hour_around_and_the_twin_but_no_opinion(tmp_path):
    frames = {minute: WEAK if minute == 40 else grid() for minute in range(0, 90, 10)}
    workspace = workspace_with(tmp_path, frames)
    (candidate,) = candidates(workspace)
    workspace_with(tmp_path, {40: grid()}, product="DPQPE_RAIN")
    give_model(workspace, {candidate: 0.8765})
    with serving(workspace) as client:
        reply = Annotator(client, "ann").visit()
        (strip,) = reply["strips"].values()
        assert [frame["time"] % 86400 // 60 for frame in strip["frames"]] == list(range(10, 80, 10))
        assert client.get(strip["members"][0]["twin"]).headers["content-type"] == "image/png"
        assert "876" not in str(reply["cards"]) and "probability" not in str(reply)
        opinion = client.get(f"/api/candidates/{candidate}/opinions").json()
    assert (opinion["probability"], opinion["threshold"]) == (pytest.approx(0.8765), 0.5)


@pytest.mark.parametrize(("overlap", "least", "most"), [(0, 0, 0), (0.25, 15, 35)])
def test_annotators_share_only_the_set_overlap(tmp_path, overlap, least, most):
    workspace = episodes(tmp_path, *[2] * 50)
    with serving(workspace, overlap=overlap) as client:
        people = [Annotator(client, name) for name in ("ann", "bo", "cy")]
        for _ in range(12):
            for person in people:
                person.visit()
            for person in people:
                if person.ahead:
                    person.answer(dict.fromkeys(person.ahead[:8], "y"))
    answers = [row.answers for row in truths(workspace)]
    assert set(answers) <= {1, 2}
    assert least <= answers.count(2) <= most
    assert len(stored_labels(workspace)) == sum(answers)


def test_annotators_get_different_episodes_while_there_are_enough(tmp_path):
    workspace = episodes(tmp_path, *[4] * 6)
    episode = {one: number // 4 for number, one in enumerate(candidates(workspace))}
    with serving(workspace, random=0) as client:
        ann, bo = Annotator(client, "ann"), Annotator(client, "bo")
        ann.visit(most=3)
        bo.visit(most=6)
    assert {episode[one] for one in ann.ahead}.isdisjoint(episode[one] for one in bo.ahead)


def test_work_returns_when_its_page_leaves_or_falls_silent(tmp_path, monkeypatch):
    with serving(episodes(tmp_path, 3)) as client:
        ann, bo, cy = (Annotator(client, name) for name in ("ann", "bo", "cy"))
        ann.visit()
        assert (bo.visit()["held"], bo.ahead) == (3, [])
        client.post("/api/leave", json={"tab": ann.tab})
        monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
        assert len(bo.visit()["cards"]) == 3
        assert len(cy.visit()["cards"]) == 3


def test_skipped_and_unsaved_candidates_are_not_dealt_again(tmp_path):
    workspace = episodes(tmp_path, 3)
    first, second, third = candidates(workspace)
    with serving(workspace) as client:
        ann, bo = Annotator(client, "ann"), Annotator(client, "bo")
        ann.visit(passed=[first], unsaved=[second])
        bo.visit()
    assert (ann.ahead, bo.ahead) == ([third], [first])


@pytest.mark.parametrize("quick_seconds", [60, 0])
def test_a_new_model_reorders_a_hand_already_dealt(tmp_path, monkeypatch, quick_seconds):
    monkeypatch.setattr(snapshot, "QUICK_SECONDS", quick_seconds)
    monkeypatch.setattr(snapshot, "LONGEST_WAIT_SECONDS", 60)
    workspace = episodes(tmp_path, *[1] * 20)
    with serving(workspace, random=0) as client:
        ann = Annotator(client, "ann")
        ann.visit()
        in_hand = ann.ahead[:2]
        doubtful = next(one for one in candidates(workspace) if one not in ann.ahead)
        give_model(workspace, dict.fromkeys(candidates(workspace), 0.01) | {doubtful: 0.5})
        ann.visit()
    assert ann.ahead[:3] == [*in_hand, doubtful]


def test_an_old_snapshot_still_knows_the_newest_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "QUICK_SECONDS", 0)
    monkeypatch.setattr(snapshot, "REST_TO_WORK", 1e9)
    workspace = episodes(tmp_path, 4)
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        ann.visit()
        taken = ann.ahead[1]
        answer(workspace, "bo", {taken: "n"})
        progress = ann.visit()["progress"]
    assert taken not in ann.ahead
    assert (progress["labelled"], progress["waiting"]) == (1, 3)


def test_what_rules_have_settled_can_be_checked_on_request(tmp_path):
    workspace = episodes(tmp_path, 2)
    derived, _ = candidates(workspace)
    answer(workspace, "rule", {derived: "y"}, derived=True)
    with serving(workspace) as client:
        cards = Annotator(client, "ann", "settled").visit()["cards"]
    assert [card["id"] for card in cards] == [derived]


def test_eight_annotators_during_an_import_meet_no_locked_database(tmp_path):
    workspace = episodes(tmp_path / "w", *[4] * 40)
    later = write_frames(tmp_path / "later", {10_000 + 10 * n: WEAK for n in range(200)})

    def label(name):
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
            person = Annotator(client, name)
            for _ in range(3):
                person.visit(most=4)
                for one in list(person.ahead):
                    person.answer({one: "n"})

    def import_():
        for start in range(0, 200, 40):
            import_pictures(workspace, later[start : start + 40])
            with workspace.write():
                time.sleep(0.1)

    with Server(workspace.root, "--overlap", "0") as server, ThreadPoolExecutor(8) as threads:
        jobs = [threads.submit(label, f"person {number}") for number in range(8)]
        import_()
        for job in jobs:
            job.result()
    labelled = [row.candidate_id for row in stored_labels(workspace)]
    assert len(labelled) == len(set(labelled)) == 8 * 12
    assert len(truths(workspace)) == 360
