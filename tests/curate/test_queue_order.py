import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from curate.queue.episodes import episode_numbers, part_around
from curate.queue_order import interleave, queue_order, rank_within
from db.support.times import DAY


def order_of(time, *, probability=None, episode=None, labelled=None, **options):
    time = np.asarray(time, np.int64)
    return queue_order(
        None if probability is None else np.asarray(probability, float),
        np.arange(len(time)) if episode is None else np.asarray(episode),
        time // DAY,
        time,
        np.zeros(len(time), bool) if labelled is None else np.asarray(labelled, bool),
        **{"random_share": 0, **options},
    )


def test_the_most_doubtful_come_first_and_no_verdict_counts_as_doubt():
    months = 31 * DAY * np.arange(5)
    order = order_of(months, probability=[0.99, 0.45, 0.2, np.nan, 0.0])
    assert order.indices.tolist() == [3, 1, 2, 0, 4]


def test_doubt_is_measured_from_the_models_threshold():
    order = order_of([0, 40 * DAY], probability=[0.5, 0.8], threshold=0.8)
    assert order.indices.tolist() == [1, 0]


def test_one_doubtful_episode_does_not_crowd_out_the_others():
    time = np.concatenate([600 * np.arange(50), 40 * DAY * np.arange(1, 4)])
    order = order_of(time, probability=[0.5] * 50 + [0.8] * 3, episode=[0] * 50 + [1, 2, 3])
    assert set(order.indices[1:4]) == {50, 51, 52}


def test_with_no_model_every_day_comes_before_any_returns():
    day = np.repeat(np.arange(6), [40, 1, 5, 20, 2, 9])
    order = order_of(31 * DAY * day + np.arange(len(day)))
    assert sorted(day[order.indices[:6]]) == list(range(6))


def test_a_rare_season_is_not_left_to_the_end():
    july, january = 181 + np.arange(30), [5]
    order = order_of(DAY * np.concatenate([july, january]))
    assert 30 in order.indices[:2]


def test_labelled_episodes_give_way():
    order = order_of([0, 1, 2, 3], episode=[0, 0, 0, 1], labelled=[True, False, False, False])
    assert order.indices[0] == 3


def test_random_picks_are_a_fair_sample_that_a_new_model_does_not_change():
    rng = np.random.default_rng(0)
    time, probability = rng.integers(0, 900 * DAY, 20_000), rng.beta(0.2, 0.2, 20_000)
    order = order_of(time, probability=probability, random_share=0.1)
    picks = order.indices[order.sampled]
    assert order.sampled[:1000].sum() == 100
    assert 1850 < len(picks) < 2150

    def doubtful(indices):
        return np.mean(np.abs(probability[indices] - 0.5) < 0.3)

    assert abs(doubtful(picks[:500]) - doubtful(order.indices)) < 0.05
    assert doubtful(order.indices[~order.sampled][:500]) > 0.9
    other = order_of(time, probability=rng.random(20_000), random_share=0.1)
    assert other.indices[other.sampled].tolist() == picks.tolist()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 400 * DAY), st.floats(0, 1), st.booleans()), max_size=30),
    st.sampled_from([0, 0.1, 1]),
)
def test_every_unlabelled_candidate_is_offered_once(rows, share):
    time, probability, labelled = np.array(rows).reshape(-1, 3).T
    order = order_of(time, probability=probability, labelled=labelled, random_share=share)
    assert sorted(order.indices) == np.flatnonzero(labelled == 0).tolist()


def test_ranks_and_lanes_by_hand():
    assert rank_within(np.array([7, 3, 7, 7]), np.array([0.1, 0.5, 0.9, 0.4])).tolist() == [
        2,
        0,
        0,
        1,
    ]
    merged = interleave([(np.arange(6), 0.75), (np.array([10, 11, 12]), 0.25)])
    assert merged.tolist() == [0, 1, 10, 2, 3, 4, 11, 5, 12]


def test_an_episode_ends_at_a_dry_frame_a_long_gap_or_another_place():
    place = np.array([0, 0, 0, 0, 0, 0, 1])
    position = np.array([0, 1, 3, 4, 5, 6, 7])
    minutes = np.array([0, 10, 30, 50, 80, 90, 100])
    numbers = episode_numbers(place, position, 60 * minutes, np.full(7, 600))
    assert numbers.tolist() == [0, 0, 1, 1, 2, 2, 3]


def test_a_long_episode_is_cut_into_even_parts():
    episode = np.repeat([0, 1, 2], [2, 10, 1])
    parts = [part_around(episode, index, most=4) for index in (0, 2, 5, 6, 11, 12)]
    expected = [(0, 2), (2, 6), (2, 6), (6, 10), (10, 12), (12, 13)]
    assert [(part.start, part.stop) for part in parts] == expected


def test_with_no_model_the_day_that_gave_the_scarcer_answer_comes_first():
    time = np.repeat(DAY * np.arange(4), 3)
    answer = np.array([1, 0, 0, 1, 0, 0, -1, 0, 0, 0, 0, 0])
    options = {"labelled": answer != 0, "answer": answer}
    assert set(order_of(time, **options).indices[:2]) == {7, 8}
    assert order_of(time, probability=np.full(12, 0.5), **options).indices[0] in (9, 10, 11)
