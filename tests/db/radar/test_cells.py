import numpy as np
import pytest
from scipy import ndimage

from db.radar.cells import REACHES, SHARES, SOLIDITIES, describe
from db.radar.levels import HIDDEN, lit
from db.radar.textures import TEXTURES, count_textures


def mixed(shape=(401, 363)):
    levels = np.array([0, 0, 1, 1, 2, 3, 6, HIDDEN], np.uint8)
    return np.random.default_rng(0).choice(levels, shape)


def features_at(levels, row, col, centre=None):
    """The shares around one pixel's cell by name, each over REACHES, and those along the beam."""
    wanted = np.zeros(levels.shape, bool)
    wanted[row, col] = True
    [features] = describe(levels, centre, wanted).features.astype(float) ** 2
    squares, beam = np.split(features, [len(SHARES) * len(REACHES)])
    names = (part for part, _ in SHARES)
    return dict(zip(names, squares.reshape(len(SHARES), -1), strict=True)) | {"beam": beam}


def test_a_lone_pixel_worked_by_hand():
    levels = np.zeros((100, 100), np.uint8)
    levels[49, 49] = 2
    found = features_at(levels, 49, 49)
    assert found["wet"][:2] == pytest.approx([1 / 17, 1 / 145])
    for name in ("level 2", "edge", "speck", "strong speck", "strong rim"):
        assert found[name] == pytest.approx(1 / 2)
    assert found["lone"] == pytest.approx(1 / 10)
    assert not any(found[name].any() for name in ("level 3", "hole", "solid", "beam"))
    assert describe(levels, None).kind.tolist() == [SOLIDITIES]


def test_shares_agree_with_scipy():
    levels = mixed()
    levels[150, 21] = 1
    wet, dry = lit(levels), levels == 0
    wet_near, dry_near = (
        ndimage.correlate(1 * p, np.ones((3, 3)), mode="constant") for p in (wet, dry)
    )
    found = features_at(levels, 150, 21)
    for index, reach in enumerate(REACHES):
        square = np.s_[148 - 4 * reach : 152 + 4 * reach, max(20 - 4 * reach, 0) : 24 + 4 * reach]
        total = wet[square].sum()
        assert found["wet"][index] == pytest.approx(total / ((wet | dry)[square].sum() + 1))
        holes = (dry & (wet_near > dry_near))[square].sum()
        assert found["hole"][index] == pytest.approx(holes / (total + 1), rel=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (4, 8), (37, 50)])
def test_textures_by_cell_agree_with_scipy_up_to_the_edges(shape):
    levels = np.maximum(mixed(shape), np.tri(*shape, dtype=np.uint8))
    wet, dry = lit(levels), levels == 0
    wet_near, dry_near, dry_5x5 = (
        ndimage.correlate(1 * plane, np.ones((side, side)), mode="constant")
        for plane, side in ((wet, 3), (dry, 3), (dry, 5))
    )
    planes = {
        "visible": wet | dry,
        "solid": wet & (dry_5x5 == 0),
        "speck": wet & (2 * wet_near <= dry_near),
        "outline": (wet | dry) & (dry_near > 0) & (wet_near > 0),
    }
    counts = count_textures(levels)
    for name, plane in planes.items():
        by_rows = np.add.reduceat(1 * plane, range(0, shape[0], 4))
        expected = np.add.reduceat(by_rows, range(0, shape[1], 4), axis=1)
        assert np.array_equal(counts[..., TEXTURES.index(name)], expected), name


def test_asking_about_one_pixel_gives_what_the_whole_frame_does():
    levels = mixed()
    whole = describe(levels, (150, 130))
    for index in np.random.default_rng(0).choice(len(whole.pixel), 30):
        wanted = np.arange(levels.size).reshape(levels.shape) == whole.pixel[index]
        one = describe(levels, (150, 130), wanted)
        assert one.kind[0] == whole.kind[index]
        assert one.features[0] == pytest.approx(whole.features[whole.cell[index]], abs=1e-6)


def test_hidden_pixels_are_neither_dry_nor_an_edge():
    levels = np.ones((100, 100), np.uint8)
    levels[1::5] = levels[:, 3::7] = HIDDEN
    found = features_at(levels, 50, 50)
    assert found["wet"][2:] == pytest.approx(1, abs=0.01)
    assert not any(found[name].any() for name in ("edge", "hole", "speck", "ragged"))


def test_a_line_counts_only_along_the_beam():
    levels = np.zeros((300, 300), np.uint8)
    levels[200:204, 100:] = 1
    along, across = (features_at(levels, 201, 201, at)["beam"] for at in ((201, 41), (41, 201)))
    assert along[0] > 0.8 and along[2] == 0 and across[0] < 0.2
