from datetime import UTC, date, datetime

import numpy as np
import pytest

from db.support.errors import UserError
from db.support.times import iso, parse_time, period_seconds


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2024", "2024-01-01T00:00:00Z", "2024-12-31T23:59:59Z"),
        ("2024-02", "2024-02-01T00:00:00Z", "2024-02-29T23:59:59Z"),
        (" 2024/3/10", "2024-03-10T00:00:00Z", "2024-03-10T23:59:59Z"),
        ("20241103", "2024-11-03T00:00:00Z", "2024-11-03T23:59:59Z"),
        ("2024-11-03 1:30 UTC", "2024-11-03T01:30:00Z", "2024-11-03T01:30:00Z"),
        ("2024-11-03T01:30:00-05:00", "2024-11-03T06:30:00Z", "2024-11-03T06:30:00Z"),
    ],
)
def test_a_typed_period_includes_both_ends(toronto, text, first, last):
    assert [iso(parse_time(text, end=end).timestamp()) for end in (False, True)] == [first, last]


@pytest.mark.parametrize("text", ["01/02/2024", "2024-02-30", "2024-00", "yesterday", "", "0000"])
def test_an_ambiguous_or_impossible_date_is_refused(text):
    with pytest.raises(UserError, match="year first"):
        parse_time(text)


@pytest.mark.parametrize("day", ["2024-07-10", date(2024, 7, 10), np.datetime64("2024-07-10")])
def test_a_day_of_any_type_is_a_whole_period(toronto, day):
    assert period_seconds(day, day) == (1720569600, 1720569600 + 86399)


def test_a_datetime_is_one_moment_and_a_backward_period_is_refused(toronto):
    midnight = datetime(2024, 7, 10, tzinfo=UTC)
    assert period_seconds(None, midnight.replace(tzinfo=None)) == (None, 1720569600)
    with pytest.raises(UserError, match="earlier time first"):
        period_seconds("2024-07-11", midnight)
