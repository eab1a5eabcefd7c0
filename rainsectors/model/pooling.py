"""The 400 sectors of a classic recipe, gathered into a few around the target.

That gives the `nowcast` network one board like those of the `nowcast` recipe, but facing east and
standing still, wherever on the dartboard the target lies.
"""

from collections.abc import Sequence

import numpy as np

from db.support.arrays import Floats
from rainsectors.features import boards
from rainsectors.features.sectors import RADIUS_KM, RINGS, SECTORS, WEDGES

RING_KM = RADIUS_KM / RINGS

# Each is (km east + i km south, radius in km). The first ones match the sectors of `boards`.
PATCHES = (
    *((0j, km) for km in (*boards.RADII_KM, RADIUS_KM)),
    *((away * 1j**quarter, away / 2) for away in (25, 70) for quarter in range(4)),
)
WHOLE_DARTBOARD = len(boards.RADII_KM)


def pooled_shape(features: int) -> tuple[int, int, int]:
    """Boards, sectors and channels for a recipe with this number of features in a sector."""
    return 1, len(PATCHES), features + 1


def pool_weights(offset_km: complex, blind: Sequence[int]) -> Floats:
    """(patches, 400) for a target `offset_km` east and south of the dartboard's centre.

    A patch's weights add up to the share of it that can be seen.
    """
    ring, wedge = np.divmod(np.arange(SECTORS), WEDGES)
    middles = (ring + 0.5) * RING_KM * np.exp(2j * np.pi * (wedge + 0.5) / WEDGES)
    shifts, radii = np.array(PATCHES).T
    away = np.abs(middles - offset_km - shifts[:, None]) ** 2
    closeness = (away.min(axis=1, keepdims=True) - away) / (2 * radii.real[:, None] ** 2)
    weights = (ring + 0.5) * np.exp(closeness)
    weights /= weights.sum(axis=1, keepdims=True)
    weights[:, list(blind)] = 0
    return weights.astype(np.float32)


def pool(x: Floats, weights: Floats) -> Floats:
    """(N, 6, F) features and (N, patches, 400) weights give (N, 6, patches x channels).

    Every recipe's first feature is an amount of rain. The others describe that rain, so they
    count in proportion to it.
    """
    sectors = x.reshape(*x.shape[:2], SECTORS, -1)
    amounts = np.ascontiguousarray(sectors.swapaxes(2, 3))
    amounts[:, :, 1:] *= amounts[:, :, :1]
    sums = amounts.reshape(len(x), -1, SECTORS) @ weights.swapaxes(1, 2)
    sums = sums.reshape(*amounts.shape[:3], -1).swapaxes(2, 3)
    visible = np.broadcast_to(weights.sum(axis=2)[:, None, :, None], (*sums.shape[:3], 1))
    pooled = np.concatenate([boards.compress(sums, visible), visible], axis=3)
    return pooled.reshape(*x.shape[:2], -1)
