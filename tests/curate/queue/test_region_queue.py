import shutil

import numpy as np
import pytest

from curate.queue import region_queue
from curate.queue.estimates import cleaning_estimates, pick_counts
from curate.queue.region_queue import RegionQueue
from curate.queue.survey import Survey, asking_order, survey_echoes
from curate.workspace.forgetting import forget_pictures
from db.radar.echoes import echoes
from db.store.labels import Label, add_labels, revision, set_undone
from db.support.times import DAY
from db.workspace import Workspace
from tests.pictures import grid, workspace_with

SHOWER = (300, 260, 40, 1), (310, 270, 20, 4)


def night(seed):
    levels = grid(*SHOWER)
    levels[150:250, 150:250] = np.random.default_rng(seed).random((100, 100)) < 0.1
    return levels


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    workspace_with(folder, {0: night(0)}, product="DPQPE_RAIN")
    return workspace_with(folder, {1440 * day: night(day) for day in range(5)}).root


@pytest.fixture
def workspace(nights, tmp_path):
    return Workspace(shutil.copytree(nights, tmp_path / "w"))


def answer(workspace, offer, said=None, name="ann"):
    said = said or ("n" if offer.mask[320, 280] else "y")
    with workspace.write() as connection:
        region = Label(offer.frame_id, offer.mask, said, name, "clean", sampled=offer.sampled)
        add_labels(connection, [region])


def test_each_echo_is_offered_once_with_a_fifth_at_random_and_returns_after_an_undo(workspace):
    queue, asked = RegionQueue(workspace), []
    while offers := queue.offers():
        asked += offers
        answer(workspace, offers[0], "unsure" if len(asked) == 1 else None)
    assert len({(one.frame_id, one.mask[320, 280]) for one in asked}) == len(asked) == 10
    assert [one.sampled for one in asked] == ([False] * 4 + [True]) * 2
    assert [one.frame_id for one in queue.to_review()] == [asked[0].frame_id]

    with workspace.write() as connection:
        set_undone(connection, revision(connection), True)
    assert [one.key for one in queue.offers(5)] == [asked[-1].key]
    assert queue.offers(skip=[asked[-1].key]) == []


def test_with_no_model_the_first_offers_are_of_other_days_and_kinds(workspace):
    first, second = RegionQueue(workspace, model=None).offers(2)
    assert first.time != second.time and first.mask[320, 280] != second.mask[320, 280]


def test_a_large_archive_is_surveyed_bit_by_bit_and_forgotten_frames_leave(workspace, monkeypatch):
    monkeypatch.setattr(region_queue, "FIRST_FRAMES", 2)
    queue = RegionQueue(workspace)
    assert len(queue.offers(99)) == 4
    assert [queue.refresh(2), queue.refresh(2)] == [True, False]
    assert len(queue.offers(99)) == 10
    forget_pictures(workspace, series="CAPPI_RAIN")
    assert queue.offers() == []


def test_random_picks_alone_give_the_estimates(workspace):
    queue = RegionQueue(workspace, random_share=0.5)
    assert queue.estimates() == cleaning_estimates(np.zeros((0, 2, 2)))
    for offer in queue.offers(10):
        answer(workspace, offer, "n")
    found = queue.estimates()
    assert (found.answers, found.removed) == (5, None)
    assert 0 <= found.erased.low < found.erased.value < found.erased.high


def test_the_worth_counts_doubtful_pixels_and_those_that_the_model_splits_off():
    levels = grid((100, 100, 10, 1), (200, 200, 20, 1), (300, 300, 99, 1))
    probability = np.full(levels.shape, 0.05)
    probability[:150], probability[200:202] = 0.7, 0.99
    answered = np.zeros(levels.shape, bool)
    answered[100:102] = True
    judgement = probability, probability > 0.5
    found = survey_echoes(levels, echoes(levels), answered, judgement, weak_level=1, seed=0)
    assert found["worth"] == pytest.approx([80 * (0.3 - 0.1) / 2, 40, 0])


def test_a_second_echo_of_a_day_waits_for_a_lesser_one_of_another():
    same, ids = np.zeros(3, int), np.arange(3)
    worth, unanswered = np.array([100.0, 90, 60]), np.zeros(3, bool)
    survey = Survey(ids, same, np.array([0, 600, DAY]), same, ids, worth, worth, unanswered)
    order = asking_order(survey, unanswered, random_share=0, turn=0, most=3)
    assert [index for index, _ in order] == [0, 2, 1]


def test_estimates_undo_the_favour_that_picks_show_to_small_echoes():
    def pick(pixels, removed):
        return pick_counts(np.ones(pixels, bool), np.ones(pixels), np.arange(pixels) < removed)

    # An echo of 900 pixels is picked three times as often as one of 100.
    found = cleaning_estimates(np.array([pick(900, 900)] * 3 + [pick(100, 0)]))
    assert found.removed.value == pytest.approx(0.9) and found.erased is None
    assert found.removed.low < 0.5
