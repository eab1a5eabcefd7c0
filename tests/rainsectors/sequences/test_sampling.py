import numpy as np
import pytest

from rainsectors.sequences.sampling import CropTiling, RainSampler, sequence_starts


def starts(minutes, cadence, composite=()):
    times = 60 * np.array(minutes)
    cadence = 60 * np.broadcast_to(cadence, len(times))
    stand_in = np.isin(minutes, composite)
    return sequence_starts(times, cadence, stand_in, inputs=2, outputs=1).tolist()


def test_a_sequence_spans_no_gap_and_no_change_of_cadence():
    assert starts([0, 10, 21, 30, 50, 60, 70], 10) == [0, 1, 4]
    assert starts([0, 10, 20, 26, 32, 38], [10, 10, 6, 6, 6, 6]) == [0, 2, 3]
    assert starts([0, 10], 10) == starts([], 10) == []


def test_a_stand_in_picture_may_be_an_input_but_never_the_truth():
    assert starts([0, 10, 20, 30, 40], 10, composite=[20]) == [1, 2]


def test_the_fewest_tiles_cover_the_map_and_wholly_hidden_ones_are_left_out():
    hidden = np.zeros((8, 10), bool)
    hidden[:4, :4] = True
    tiling = CropTiling.of(hidden, (4, 4))
    assert tiling.corners.tolist() == [[0, 3], [0, 6], [4, 0], [4, 3], [4, 6]]
    levels = np.zeros((8, 10), np.uint8)
    levels[0, 9], levels[7, 3], levels[5, 5] = 2, 7, 255
    assert tiling.sums(levels).tolist() == [0, 2, 7, 7, 0]


@pytest.mark.parametrize("seed", range(5))
def test_wet_crops_are_favoured_and_the_weights_undo_it(seed):
    random = np.random.default_rng(seed)
    rain = np.maximum(random.normal(size=(3000, 6)).cumsum(axis=0) % 40 - 30, 0) ** 2
    sampler = RainSampler(6, average=rain.mean(), keep_dry=0.1, random=random)
    weights = np.concatenate([sampler.weights(part) for part in np.array_split(rain, 7)])
    assert (weights[rain >= rain.mean()] == 1).all()
    assert (weights[rain == 0] > 0).mean() == pytest.approx(0.1, rel=0.1)
    assert weights.sum() == pytest.approx(rain.size, rel=0.04)
    assert np.average(rain, weights=weights) == pytest.approx(rain.mean(), rel=0.04)
