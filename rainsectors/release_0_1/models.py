"""The nowcasters of release 0.1: their card, and the default network of that release."""

from typing import Any

import numpy as np

from db.support.times import DAY
from rainsectors.features import boards
from rainsectors.features.windows import HOURS, months_of
from rainsectors.model.architectures import DEFAULT_ARCH, NetworkDesign
from rainsectors.model.nowcaster import Model
from rainsectors.release_0_1.datasets import recipe_today


def upgrade_card(card: dict[str, Any]) -> dict[str, Any]:
    """With the keys that format 2 added. There was always one series, of raw frames."""
    days = [np.r_[a : min(b, a + 366 * DAY) : DAY, b] for a, b in card["learnt_from"]]
    return card | {
        "recipe": recipe_today(card["recipe"]),
        "cleaned": False,
        "sources": [card],
        "months": np.unique(months_of(np.concatenate(days))).tolist(),
    }


class OldModel(Model):
    def _untrained_network(self) -> Any:
        from rainsectors.model import networks

        changed = {DEFAULT_ARCH: _corrected_extrapolation}
        return networks.build(self.card.design, table=networks.LAYERS | changed)[0]


def _corrected_extrapolation(design: NetworkDesign, x: Any, season: Any) -> tuple[Any, Any]:
    """Extrapolation read one sector for each hour, and the correction always counted in full."""
    from rainsectors.model.networks import chances, correction_layers, layers, ops

    _, latest, _, correction = correction_layers(design, x, season)
    by_sector = ops.reshape(latest, (-1, HOURS, *design.shape[1:]))
    coming = ops.stack([by_sector[:, hour, s, :2] for hour, s in enumerate(boards.GROWING)], axis=1)
    log_odds = layers.EinsumDense("nhk,hk->nhk", (HOURS, 2), bias_axes="hk")(coming)
    output = chances(correction + ops.expand_dims(log_odds, 1))
    return output, output
