import pytest

from db.support.spreadsheets import as_text, from_text, time_spans
from db.support.times import iso


@pytest.mark.parametrize("cell", ["=1+1", " =1+1", "+1", "-1", "@x", "\tx", "'quoted"])
def test_a_formula_is_guarded_and_read_back(cell):
    assert as_text(cell) == f"'{cell}"
    assert from_text(as_text(cell)) == cell


@pytest.mark.parametrize("cell", ["", "ottawa", "a=b", "St. John's"])
def test_plain_text_is_left_alone(cell):
    assert as_text(cell) == from_text(cell) == cell


@pytest.mark.parametrize(
    ("cell", "starts", "seconds"),
    [
        ("2027-01-02T05:43:21Z", ["01-02T05:43:21"], 1),
        ("2027-01-02 07:43:21+02:00", ["01-02T05:43:21"], 1),
        ("2027/1/2 5:43:00", ["01-02T05:43:00"], 60),
        ("1/2/2027 5:43", ["01-02T05:43:00", "02-01T05:43:00"], 60),
        ("13.01.27 5:43 PM", ["01-13T17:43:00"], 60),
        ("2 Jan 2027", ["01-02T00:00:00"], 86400),
        ("46389,25000000", ["01-02T05:59:59"], 3),
        ("43:21.0", [], 0),
        ("####", [], 0),
        ("", [], 0),
    ],
)
def test_a_time_is_every_period_that_its_spelling_may_mean(cell, starts, seconds):
    found = [(iso(start), end - start) for start, end in time_spans(cell)]
    assert found == [(f"2027-{start}Z", seconds) for start in starts]
