import numpy as np

from db.radar.levels import HIDDEN, lit
from phantomnet.data.augmentation import PHANTOM, RAIN, Scene, augment
from phantomnet.data.frames import twin_training_labels
from tests.phantomnet.scenes import shower, speckle


def answered(levels, answer):
    return Scene(levels, (levels > 0) * np.int8(answer))


def test_copies_differ_answer_only_for_echo_and_leave_the_originals_alone():
    rain, birds = answered(3 * shower(30), RAIN), answered(speckle(0.1), PHANTOM)
    rain.levels[:5] = HIDDEN
    rng = np.random.default_rng(0)
    copies = [augment(rain, birds, (80, 80), rng=rng) for _ in range(40)]
    assert len({copy.levels.tobytes() for copy in copies}) == 40
    for levels, answers in copies:
        assert (levels[:5] == HIDDEN).all() and not answers[~lit(levels)].any()
        assert (answers[lit(levels) & (levels > 2)] == RAIN).all()
    assert (birds.levels == speckle(0.1)).all() and (rain.levels[5:] == 3 * shower(30)[5:]).all()


def test_a_twin_teaches_a_showers_fringe_but_neither_smoke_nor_the_core_of_a_flock():
    lessons = twin_training_labels(shower(), shower(), km_per_pixel=1)
    assert (lessons[shower() > 0] == RAIN).all()
    assert not twin_training_labels(shower(), 0 * shower(), km_per_pixel=1).any()

    flock, kept = speckle(0.6), np.zeros((161, 161), np.uint8)
    flock[75:85, 75:85] = kept[75:85, 75:85] = 1
    lessons = twin_training_labels(flock, kept, km_per_pixel=1)
    assert not lessons[70:90, 70:90].any() and (lessons == flock * PHANTOM)[9:60, 9:-9].all()
