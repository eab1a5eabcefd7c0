import numpy as np
import pytest
from scipy import ndimage

from db.radar.levels import HIDDEN
from phantomnet.data.crops import REACH, SIDE
from phantomnet.model.texture import DISC_FEATURES, RADII, texture
from tests.phantomnet.scenes import crops_of, shower, speckle


def features(levels, **options):
    """The shares by name, each over RADII, those along the beam and the wide ones."""
    shares = texture(crops_of(levels, **options))[0].astype(float) ** 2
    discs = shares[: len(DISC_FEATURES) * len(RADII)].reshape(len(DISC_FEATURES), -1)
    beam, wide = shares[discs.size :].reshape(2, 6)
    return dict(zip(DISC_FEATURES, discs, strict=True)) | {"beam": beam, "wide": wide}


def test_texture_of_a_lone_pixel_worked_by_hand():
    found = features(2 * speckle(0))
    assert found["wet"][:2] == pytest.approx([1 / 9, 1 / 29])
    assert found["level 2"] == pytest.approx(1 / 2)
    assert found["edge"] == pytest.approx(4 / 5)
    assert found["jump"] == pytest.approx(4 / 5)
    assert found["speck"] == pytest.approx(1 / 2)
    assert found["lone"] == pytest.approx(1 / 2)
    assert found["ragged"] == pytest.approx(1 / 10)
    assert not found["level 3"].any() and not found["hole"].any()


def test_texture_agrees_with_scipy():
    levels = np.maximum(shower(25), speckle(0.4))
    wet, distance = levels > 0, np.hypot(*np.ogrid[-80:81, -80:81])
    near = ndimage.correlate(wet.astype(int), np.ones((3, 3)))
    found = features(levels)
    for index, radius in enumerate(RADII):
        disc = (distance <= radius) & (distance < 40)
        total = wet[disc].sum() + 1
        assert found["wet"][index] == pytest.approx(wet[disc].mean())
        assert found["speck"][index] == pytest.approx((wet & (near <= 3))[disc].sum() / total)
        assert found["hole"][index] == pytest.approx((~wet & (near >= 5))[disc].sum() / total)


def test_hidden_pixels_are_neither_dry_nor_an_edge():
    levels = np.ones((SIDE, SIDE), np.uint8)
    levels[1::5] = levels[:, 3::7] = HIDDEN
    found = features(levels)
    assert found["wet"] == pytest.approx(1)
    assert not any(found[name].any() for name in ("edge", "hole", "speck", "ragged", "wide"))


def test_a_solid_flock_is_known_by_the_holes_at_its_far_rim():
    levels = np.ones((SIDE, SIDE), np.uint8)
    levels[8, 10:20:2] = 0
    found = features(levels)
    assert not found["hole"].any()
    # Edges, specks and holes within 60 and 80 pixels, where 39 rows of 159 are read.
    assert found["wide"] == pytest.approx([0, 10 / (39 * 159 + 6), 0, 4 / 11, 0, 5 / 11])


def test_turning_the_picture_with_its_radar_changes_next_to_nothing():
    levels = np.maximum(shower(), speckle())
    turned = crops_of(np.rot90(levels), bearing=(0.0, 60.0))
    gap = np.abs(texture(crops_of(levels)) - texture(turned))
    assert gap.max() < 0.15 and np.median(gap) < 0.01


def test_a_line_counts_only_along_the_beam():
    levels = np.zeros((SIDE, SIDE), np.uint8)
    levels[:, REACH] = 1
    assert features(levels)["beam"] == pytest.approx([21 / 21.5, 61 / 61.5, 0, 0, 0, 0])
    assert features(levels, bearing=(0.0, 60.0))["beam"].max() < 0.05
