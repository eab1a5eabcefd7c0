from itertools import pairwise

import numpy as np
import pytest

from db.radar.places import Place
from db.store.candidate_view import load_candidates
from db.store.labels import Label, add_labels, frame_answers, read_labels
from db.store.series import find_series
from tests.pictures import grid, workspace_with

SHAPE = 480, 580
ECHO = grid((200, 260, 10, 1))
ECHO[200:210:2, 260:270:3] = 0


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return workspace_with(tmp_path_factory.mktemp("w"), {0: ECHO, 10: ECHO})


def random_label(rng):
    pixels = Place(*rng.integers((200, 260, 1), (208, 268, 5)).tolist())
    if rng.random() < 0.3:
        pixels = rng.random(SHAPE) < rng.random()
    answer = str(rng.choice(["y", "y", "y", "n", "unsure", "withdrawn"]))
    how = {"derived": rng.random() < 0.2, "in_run": rng.random() < 0.3}
    return Label(int(rng.integers(1, 3)), pixels, answer, f"p{rng.integers(3)}", "page", **how)


@pytest.mark.parametrize("seed", range(5))
def test_a_candidates_answer_is_that_of_its_painted_pixels(workspace, seed):
    rng = np.random.default_rng(seed)
    with workspace.write() as connection:
        for _ in range(40):
            add_labels(connection, [random_label(rng)])
        found = load_candidates(connection, workspace.settings)
        answers = frame_answers(connection, find_series(connection))
        labels = list(read_labels(connection))
        connection.rollback()
    expected = []
    for index, frame_id in enumerate(found.frame_id.tolist()):
        square = found.place_of(index).slices
        lit = answers[frame_id].paint(SHAPE)[square][ECHO[square] > 0]
        expected.append(int(lit.min()))
    assert (found.labelled * np.where(found.phantom, 1, -1)).tolist() == expected
    assert set(expected) >= {-1, 1}

    def covered(label):
        pixels = np.zeros(SHAPE, bool) if label.size else label.mask
        pixels[label.place.slices] = True
        return pixels

    for one, other in pairwise(labels):
        shared = one.frame_id == other.frame_id and (covered(one) & covered(other)).any()
        assert one.overlaps(other) == shared
