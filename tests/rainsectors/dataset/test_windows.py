import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db.radar.cadence import cadences
from db.support.errors import UserError
from db.support.splits import assign, default_ranges, parse_ranges
from db.support.times import DAY, iso
from rainsectors.dataset.outcomes import Readings, expected_times, outcomes
from rainsectors.features.windows import HORIZON, bridged, input_frames, issue_times, season
from tests.pictures import START


def minutes(*values):
    return START + 60 * np.array(values, np.int64).ravel()


def test_a_slot_takes_the_latest_frame_under_ten_minutes_old():
    times = minutes([0, 6, 12, 18, 24, 36, 42, 48, 54])
    slots = input_frames(minutes(50, 70), times, np.full(len(times), 360))
    assert slots.tolist() == [[0, 1, 3, 4, 5, 7], [3, 4, 5, 7, 8, -1]]


def test_a_frame_exactly_ten_minutes_old_fills_no_slot_unless_the_cadence_is_longer():
    times = minutes([0, 20, 40])
    assert input_frames(minutes(50), times, np.full(3, 600)).tolist() == [[0, -1, 1, -1, 2, -1]]
    assert input_frames(minutes(50), times, np.full(3, 1200)).tolist() == [[0, 0, 1, 1, 2, 2]]


@pytest.mark.parametrize(
    ("frames", "slots"),
    [
        ([0, 50], [0, 0, 0, 0, 0, 1]),
        ([44, 50], [0, 0, 0, 0, 0, 1]),
        ([-10, 20, 40], [1, 1, 1, 1, 2, 2]),
        ([-10, 50, 60], None),
        ([0, 10, 20, 30], None),
    ],
)
def test_two_frames_of_the_last_hour_fill_all_slots_if_one_is_recent(frames, slots):
    times, issued = minutes(frames), minutes(50)
    (found,) = bridged(input_frames(issued, times, np.full(len(times), 600)), issued, times)
    assert found.tolist() == slots if slots else found.min() == -1


def test_season_peaks_in_august():
    months = np.arange("2023-01", "2024-01", dtype="datetime64[M]").astype("datetime64[s]")
    assert np.rint(6 * season(months.astype(np.int64))).tolist() == [
        1,
        0,
        1,
        2,
        3,
        4,
        5,
        6,
        5,
        4,
        3,
        2,
    ]


def outcome(step, echo=None, lost=(), phantom=(), unresolved=()):
    due = np.arange(0, 301, step)
    seen = np.setdiff1d(due, lost)
    level = np.array([(echo or {}).get(minute, 0) for minute in seen], np.uint8)
    cleaned = level * ~np.isin(seen, phantom)
    readings = Readings(minutes(seen), level, cleaned, cleaned * ~np.isin(seen, unresolved))
    return outcomes(minutes(0), readings, expected=minutes(due), heavy_level=3)


def test_an_hour_excludes_its_start_and_includes_its_end():
    found = outcome(10, {0: 9, 60: 2, 130: 3, 200: 1, 300: 1}, phantom=[200], unresolved=[300])
    assert found.y.astype(int).tolist() == [[1, 0, 0, 0, 1, 1, 0, 0, 0, 0]]
    assert found.y_at_most.astype(int).tolist() == [[1, 0, 0, 0, 1, 1, 0, 0, 1, 0]]
    assert found.y_uncorrected.astype(int).tolist() == [[1, 0, 0, 0, 1, 1, 1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("step", "lost", "known"),
    [
        (10, [70], True),
        (10, [70, 120], False),
        (10, [60, 70], True),
        (6, [66], True),
        (6, [66, 72], False),
    ],
)
def test_an_hour_needs_five_sixths_of_its_frames(step, lost, known):
    assert outcome(step, lost=lost).known.tolist() == [[True] * 2 + [known] * 2 + [True] * 6]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    step=st.sampled_from([5, 6, 10]),
    days=st.integers(2, 12),
    offset=st.integers(0, 1439),
    loss=st.floats(0, 0.03),
    seed=st.integers(0, 2**32),
)
def test_no_input_is_from_the_future_and_no_frame_serves_two_splits(step, days, offset, loss, seed):
    random = np.random.default_rng(seed)
    times = minutes(np.arange(offset, offset + days * 1440, step))
    outage = random.choice(times)
    times = times[(random.random(len(times)) > loss) & (np.abs(times - outage) > 3600)]
    cadence, issued = cadences(times), issue_times(times)
    inputs = input_frames(issued, times, cadence)
    nothing = np.zeros(len(times), bool)
    dry = Readings(times, nothing.astype(np.uint8), nothing, nothing)
    known = outcomes(issued, dry, expected=expected_times(times, cadence), heavy_level=3).known
    usable = known.all(axis=1) & (inputs >= 0).all(axis=1)
    issued, inputs = issued[usable], times[inputs[usable]]

    ages = issued[:, None] + 600 * np.arange(-5, 1) - inputs
    assert (issued % 600 == 0).all()
    assert ((ages >= 0) & (ages < 600)).all()
    span = inputs[:, 0], issued + HORIZON
    split = assign(*span, default_ranges(*span))
    served = [
        {*inputs[split == index].ravel()}.union(
            *(times[(times > t) & (times <= t + 5 * 3600)] for t in issued[split == index])
        )
        for index in range(3)
    ]
    assert max(served[0]) < min(served[1]) <= max(served[1]) < min(served[2])


def spans(days):
    issued = minutes(np.arange(50, days * 1440 - 300, 10))
    return issued - 3000, issued + HORIZON


def test_default_cuts_fall_on_midnights():
    ranges = default_ranges(*spans(30))
    assert [(ranges[name][0][0] - START) / DAY for name in ranges] == [0, 18, 24]


def test_cuts_leave_midnight_rather_than_a_split_empty():
    counts = np.bincount(assign(*spans(2), default_ranges(*spans(2))) + 1)[1:]
    assert counts / counts.sum() == pytest.approx([0.6, 0.2, 0.2], abs=0.01)


def test_too_few_windows_for_three_splits_are_refused():
    with pytest.raises(UserError, match="too few"):
        default_ranges(*spans(0.6))


def test_ranges_include_both_ends_and_may_not_overlap():
    ranges = parse_ranges({"train": "2015..2017", "holdout": "2026-07-16..2026-08-07"})
    assert [iso(edge) for (span,) in ranges.values() for edge in span] == [
        "2015-01-01T00:00:00Z",
        "2017-12-31T23:59:59Z",
        "2026-07-16T00:00:00Z",
        "2026-08-07T23:59:59Z",
    ]
    with pytest.raises(UserError, match="overlap"):
        parse_ranges({"train": "2015..2017", "validation": "2017"})
