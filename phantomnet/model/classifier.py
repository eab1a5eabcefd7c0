"""A trained model: crops in, probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from db.radar.series import Series
from phantomnet.data.crops import Bools, Crops, Floats, Ints
from phantomnet.data.folds import FOLDS, NEVER_HELD_OUT
from phantomnet.model.calibration import Calibration
from phantomnet.model.design import Design

FORMAT = 1
UNSEEN = -2

_BATCH = {"texture": 1024, "classic": 32}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Epoch(_Record):
    """`seconds` is the time from the start of the first epoch to the end of this one."""

    loss: float
    held_out_loss: float | None
    seconds: float


class Card(_Record):
    """All there is to know about a model, apart from its arrays.

    `days` gives, by site and then date, the fold of each day it learnt from. `cutoffs` are those
    of the simple rules, fitted to the same labels.
    """

    format: int = FORMAT
    design: Design
    km_per_pixel: float = Field(gt=0)
    top_level: int = Field(ge=1)
    calibration: Calibration = Calibration()
    calibrated: bool = False
    seed: int
    phantom_labels: int
    rain_labels: int
    days: dict[str, dict[str, Annotated[int, Field(ge=NEVER_HELD_OUT, lt=FOLDS)]]]
    cutoffs: tuple[float, float]
    history: list[Epoch] = Field(min_length=1)
    best_epoch: int
    credit: str = ""


@dataclass(frozen=True, eq=False)
class Model:
    """`trained_on` holds the `Points.keys` of its labels; `masks` is by series name."""

    card: Card
    weights: list[Floats]
    trained_on: NDArray[np.uint64]
    masks: Mapping[str, Bools] = field(default_factory=dict)

    @property
    def design(self) -> Design:
        return self.card.design

    @property
    def threshold(self) -> float:
        """The probability from which a candidate is called phantom."""
        return self.card.calibration.threshold

    def misfit(self, series: Series) -> str | None:
        """Why the model cannot judge this series; None if it can."""
        card, km = self.card, series.picture.km_per_pixel
        if not np.isclose(km, card.km_per_pixel, rtol=0.05) or series.top_level != card.top_level:
            return (
                f"{series.name} has {km:g} km pixels and {series.top_level} levels, and the model "
                f"is for {card.km_per_pixel:g} km and {card.top_level}"
            )
        if self.design.box and series.site not in card.days:
            return f"{series.name} is not at the site of the model's examination box"
        return None

    def inputs(self, crops: Crops) -> Floats:
        return self.design.inputs(crops, self.card.top_level)

    def member_scores(self, inputs: Floats) -> Floats:
        """(n, members): raw scores, positive for phantom. Only the classic needs TensorFlow."""
        classic = self.design.arch == "classic"
        score = self.network.predict_on_batch if classic else self._dense_scores
        size = _BATCH[self.design.arch]
        return np.concatenate(
            [score(some) for some in np.split(inputs, range(size, len(inputs), size))]
        )

    def _dense_scores(self, figures: Floats) -> Floats:
        kernel, bias, out_kernel, out_bias = self.weights
        hidden = np.maximum(np.einsum("nf,fmh->nmh", figures, kernel) + bias, 0)
        return np.einsum("nmh,mh->nm", hidden, out_kernel) + out_bias

    def probability(self, crops: Crops) -> Floats:
        """(n,): the calibrated probability that the echo in the middle of each crop is phantom."""
        return self.card.calibration.probability(self.member_scores(self.inputs(crops)).mean(1))

    def blind_scores(self, member_scores: Floats, folds: Ints) -> Floats:
        """(n,): the mean score of the members that did not learn from each point's day.

        That is all of them for an UNSEEN day, and none, giving NaN, for one never held out.
        """
        blind = folds[:, None] == np.arange(self.design.members) % self.design.folds
        blind[folds == UNSEEN] = True
        with np.errstate(invalid="ignore"):
            return (member_scores * blind).sum(1) / blind.sum(1)

    @cached_property
    def network(self) -> Any:
        """The Keras network, built by this package's code and given the stored weights."""
        from phantomnet.model.networks import build

        network = build(self.design)
        network.set_weights(self.weights)
        return network
