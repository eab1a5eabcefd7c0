"""A trained nowcaster: its network, and all that is needed to feed it as in training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from db.radar.places import Place
from db.support.arrays import Array, Bools, Floats
from db.support.errors import UserError
from rainsectors.dataset.files import Split
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.recipes import RECIPES, SectorRecipe
from rainsectors.model import pooling
from rainsectors.model.architectures import ARCHITECTURES, Epoch, NetworkDesign

FORMAT = 1
BATCH = 1024


class NowcasterCard(BaseModel, frozen=True):
    """What a model was trained on, and how that went. `learnt_from` are spans of seconds."""

    format: int = FORMAT
    design: NetworkDesign
    recipe: str
    centred_on: Literal["radar", "target"]
    series: str
    kind: dict[str, Any]
    heavy_level: int
    mask: int
    targets: dict[str, Place]
    any_target: bool
    dataset: str
    windows: int
    learnt_from: list[tuple[int, int]]
    history: list[Epoch]
    best_epoch: int
    trained: datetime

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.design.shape != input_shape(self.design.arch, self.recipe):
            raise ValueError("the network does not fit the recipe")
        if not 1 <= self.best_epoch <= len(self.history):
            raise ValueError("there is no such epoch")
        return self

    @property
    def site(self) -> str:
        return self.series.partition("/")[0]

    def misfit(self, name: str, kind: dict[str, Any], heavy_level: int) -> str | None:
        """Why the series of this name is not of the model's kind; None if it is."""
        theirs = {**kind, "heavy_level": heavy_level}
        ours = {**self.kind, "heavy_level": self.heavy_level}
        other = [key.replace("_", " ") for key in theirs if theirs[key] != ours.get(key)]
        if not other:
            return None
        return (
            f"The model was trained on {self.series}, and {name} is another kind of series: "
            f"they differ in {', '.join(other)}. Train a model on {name}."
        )

    def serves(self, place: Place) -> bool:
        return self.any_target or place in self.targets.values()

    def require_serves(self, name: str, place: Place) -> None:
        if not self.serves(place):
            own = ", ".join(f"{one} (pixel {p.row},{p.col})" for one, p in self.targets.items())
            raise UserError(
                f"The model has learnt only {own}, not '{name}'. One trained on a dataset from "
                "`curate build-dataset --recipe nowcast --borrow 40` serves any target."
            )

    def require_fits(self, windows: Split) -> None:
        manifest = windows.manifest
        if misfit := self.misfit(manifest["series"], manifest["kind"], manifest["heavy_level"]):
            raise UserError(misfit)
        ours = self.recipe, self.centred_on
        if (theirs := (manifest["settings"]["recipe"], manifest["centred_on"])) != ours:
            raise UserError(
                "The model takes the recipe {} centred on the {}, and the dataset has {} centred "
                "on the {}. Build it with the same --recipe and --borrow, or choose another "
                "--model.".format(*ours, *theirs)
            )
        for index in np.unique(windows.target):
            place = windows.places[index]
            self.require_serves(place["name"], Place(place["row"], place["col"], place["size"]))


def input_shape(arch: str, recipe: str) -> tuple[int, int, int]:
    """Boards, sectors and channels of one frame, as that network takes that recipe."""
    shape = RECIPES[recipe].shape
    return pooling.pooled_shape(shape[-1]) if _pools(arch, recipe) else shape


def _pools(arch: str, recipe: str) -> bool:
    return ARCHITECTURES[arch].pools and isinstance(RECIPES[recipe], SectorRecipe)


def feeder(
    design: NetworkDesign, recipe: str, places: Sequence[dict[str, Any]], *, km_per_pixel: float
) -> Callable[[Floats, Array], Floats]:
    """A function from windows' x and their indices into `places` to the network's input.

    `places` are described as in a dataset's manifest.
    """
    if not _pools(design.arch, recipe):
        return lambda x, _: x

    def weights(place: dict[str, Any]) -> Floats:
        middle = Place(place["row"], place["col"], place["size"]).centre
        south, east = np.subtract(middle, place["centre"]) * km_per_pixel
        return pooling.pool_weights(complex(east, south), place["blind_sectors"])

    by_place = np.array([weights(place) for place in places])
    return lambda x, index: pooling.pool(x, by_place[index])


@dataclass(frozen=True, eq=False)
class Model:
    """`hidden` is the mask of the series it was trained on. TensorFlow loads at the first use."""

    card: NowcasterCard
    weights: list[Floats]
    hidden: Bools
    path: str | None = None

    def __repr__(self) -> str:
        return f"<Model {self.path}: the {self.card.design.arch} network of {self.card.series}>"

    @cached_property
    def network(self) -> Any:
        """The Keras model, from `[x, season]` to ten probabilities."""
        from rainsectors.model import networks

        network = networks.build(self.card.design)
        try:
            network.set_weights(self.weights)
        except ValueError:
            raise UserError(
                f"{self.path} is damaged: its weights do not fit its network. Train it again."
            ) from None
        return network

    def feeder(self, places: Sequence[dict[str, Any]]) -> Callable[[Floats, Array], Floats]:
        km = self.card.kind["km_per_pixel"]
        return feeder(self.card.design, self.card.recipe, places, km_per_pixel=km)

    def run(self, inputs: Floats, season: Floats) -> Floats:
        """(N, 10) from one batch that has been through `feeder`. Heavy rain never exceeds rain."""
        from rainsectors.model import networks

        found = networks.run(self.network, inputs, season).reshape(len(inputs), -1, 2)
        if not np.isfinite(found).all():
            raise UserError("The model's output is not a number. Train it again.")
        return np.minimum(found, found[..., :1]).reshape(len(inputs), -1)

    def predict(self, windows: Split) -> Floats:
        """(N, 10): the probabilities for a dataset's windows, in the order of their `y`."""
        self.card.require_fits(windows)
        feed, found = (
            self.feeder(windows.places),
            np.empty((len(windows), len(OUTPUTS)), np.float32),
        )
        for start in range(0, len(windows), BATCH):
            some = slice(start, start + BATCH)
            inputs = feed(windows.inputs(some), windows.target[some])
            found[some] = self.run(inputs, windows.season[some])
        return found
