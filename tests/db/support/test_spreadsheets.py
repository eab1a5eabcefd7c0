import pytest

from db.support.spreadsheets import as_text, from_text


@pytest.mark.parametrize("cell", ["=1+1", " =1+1", "+1", "-1", "@x", "\tx", "'quoted"])
def test_a_formula_is_guarded_and_read_back(cell):
    assert as_text(cell) == f"'{cell}"
    assert from_text(as_text(cell)) == cell


@pytest.mark.parametrize("cell", ["", "ottawa", "a=b", "St. John's"])
def test_plain_text_is_left_alone(cell):
    assert as_text(cell) == from_text(cell) == cell
