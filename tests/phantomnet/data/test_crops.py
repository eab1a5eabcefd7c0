import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.support.errors import UserError
from phantomnet.data.crops import ExaminationBox, cut, most_rain_like
from phantomnet.model import classic
from phantomnet.training.run import choose_design
from tests.phantomnet.scenes import crops_of


@given(st.integers(-12, 12), st.integers(-12, 12))
@settings(derandomize=True, deadline=None)
def test_a_crop_is_hidden_beyond_the_picture(top, left):
    levels = np.arange(56, dtype=np.uint8).reshape(7, 8)
    padded = np.pad(levels, 30, constant_values=HIDDEN)
    assert (cut(levels, (top, left), (5, 9)) == padded[30 + top :, 30 + left :][:5, :9]).all()


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        ([[1, HIDDEN], [0, 2]], (2, 2)),
        ([[1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1], [0] * 4], (2, 3)),
        ([[0, 0, HIDDEN], [0] * 3, [0] * 3], (2, 2)),
    ],
)
def test_a_place_is_judged_at_its_most_rain_like_pixel(pixels, expected):
    levels = np.pad(np.array(pixels, np.uint8), 1)
    assert most_rain_like(levels, Place(1, 1, len(pixels))) == expected


@pytest.mark.parametrize("text", ["240-320,160-240", "240,320,160,240", " [240, 320, 160, 240] "])
def test_a_box_reads_as_people_type_it(text):
    assert ExaminationBox.parse(text) == (240, 320, 160, 240)
    assert choose_design(None, 20, text).arch == "classic"


@pytest.mark.parametrize(
    ("arch", "nodes", "box", "message"),
    [
        ("resnet", 20, None, "classic, pixel"),
        ("pixel", 20, "240-320,160-240", "arch='classic'"),
        ("classic", 20, "320-240,160-240", "9 to 201 pixels"),
        ("classic", 20, "240,320", "not an examination box"),
        ("classic", 0, None, "1 to 256"),
    ],
)
def test_a_design_that_cannot_work_is_explained(arch, nodes, box, message):
    with pytest.raises(UserError, match=message):
        choose_design(arch, nodes, box)


def test_the_classic_crop_runs_from_minus_one_to_one():
    crops = crops_of(np.array([[0, 7], [14, HIDDEN]]))
    assert classic.inputs(crops.levels, 14).ravel().tolist() == [-1, 0, 1, -1]
