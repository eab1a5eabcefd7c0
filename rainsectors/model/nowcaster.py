"""A trained nowcaster: its network, and all that is needed to feed it as in training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from db.radar.places import Place
from db.radar.series import Series
from db.support.arrays import Array, Bools, Floats
from db.support.errors import UserError
from db.support.models.graphs import Graph
from rainsectors.dataset.arrays import Split, place_of
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.recipes import RECIPES, SectorRecipe, differences
from rainsectors.features.windows import HORIZON, SLOTS, STEP
from rainsectors.model import pooling
from rainsectors.model.architectures import ARCHITECTURES, EpochRecord, NetworkDesign

FORMAT = 2
BATCH = 1024
MAP_KEYS = ("width", "height", "km_per_pixel", "map", "centre")


class TrainingSeries(BaseModel, frozen=True):
    """One of the series that a model was trained on."""

    series: str
    kind: dict[str, Any]
    heavy_level: int
    credit: str = ""
    targets: dict[str, Place]

    @property
    def site(self) -> str:
        return self.series.partition("/")[0]


class NowcasterCard(BaseModel, frozen=True):
    """What a model was trained on, and how that went.

    `learnt_from` has the first and last second of each period of its training. `keeps_masks` is
    false for the built-in model, which reads every site under the workspace's own mask.
    """

    format: int = FORMAT
    design: NetworkDesign
    recipe: str
    cleaned: bool
    centred_on: Literal["radar", "target"]
    sources: list[TrainingSeries] = Field(min_length=1)
    keeps_masks: bool = True
    any_target: bool
    dataset: str
    windows: int
    learnt_from: list[tuple[int, int]]
    months: list[Annotated[int, Field(ge=1, le=12)]] = Field(min_length=1)
    history: list[EpochRecord]
    best_epoch: int
    trained: AwareDatetime

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.design.shape != input_shape(self.design.arch, self.recipe):
            raise ValueError("the network does not fit the recipe")
        if not 1 <= self.best_epoch <= len(self.history):
            raise ValueError("there is no such epoch")
        return self

    @property
    def series(self) -> str:
        """The names of its series, with commas between."""
        return ", ".join(source.series for source in self.sources)

    @property
    def sites(self) -> set[str]:
        return {source.site for source in self.sources}

    @property
    def targets(self) -> dict[str, Place]:
        return {name: place for source in self.sources for name, place in source.targets.items()}

    def summary(self) -> dict[str, Any]:
        """What a list of models shows."""
        best = self.history[self.best_epoch - 1].validation
        shown = self.model_dump(include={"recipe", "cleaned", "windows", "months", "any_target"})
        return {"series": self.series, **shown, "validation_brier": best and best.brier}

    def sources_at(self, series: Series) -> list[TrainingSeries]:
        """Those on the same map as `series`, where a pixel is the same place."""
        kind = series.kind
        return [
            one
            for one in self.sources
            if one.site == series.site and all(one.kind[key] == kind[key] for key in MAP_KEYS)
        ]

    def misfit(self, name: str, kind: dict[str, Any], heavy_level: int) -> str | None:
        """Why the model cannot read the series of this name and kind; None if it can."""
        found = []
        for source in self.sources:
            ours = source.kind | {"heavy_level": source.heavy_level}
            other = differences(self.recipe, kind | {"heavy_level": heavy_level}, ours)
            found.append(
                ["product"] * (not self.cleaned and kind["product"] != ours["product"]) + other
            )
        if not all(found):
            return None
        fewest: list[str] = min(found, key=len)
        return (
            f"The model was trained on {self.series}, and {name} is another kind of series: "
            f"they differ in {', '.join(fewest)}. "
            f"`rainsectors train --series {name}` makes one that fits."
        )

    def misfit_of(self, series: Series) -> str | None:
        return self.misfit(series.name, series.kind, series.heavy_level)

    def serves(self, place: Place) -> bool:
        return self.any_target or any(place in one.targets.values() for one in self.sources)

    def has_seen(self, windows: Split) -> Bools:
        """Which windows overlap the model's training periods, at one of the sites it learnt at."""
        sites = [place["series"].partition("/")[0] for place in windows.places]
        time, seen = windows.time.astype(np.int64), np.zeros(len(windows), bool)
        for start, end in self.learnt_from:
            seen |= (time + HORIZON >= start) & (time - (SLOTS - 1) * STEP <= end)
        return seen & np.isin(sites, [*self.sites])[windows.target]

    def require_serves(self, name: str, place: Place) -> None:
        if not self.serves(place):
            own = ", ".join(f"{one} (pixel {p.row},{p.col})" for one, p in self.targets.items())
            raise UserError(
                f"The model has learnt only {own}, not '{name}'. "
                "`rainsectors train` with no dataset makes one that serves any target."
            )

    def require_fits(self, windows: Split) -> None:
        manifest = windows.manifest
        for source in manifest["sources"]:
            if misfit := self.misfit(source["series"], source["kind"], source["heavy_level"]):
                raise UserError(misfit)
        ours = _inputs(self.recipe, self.cleaned, self.centred_on)
        theirs = _inputs(manifest["recipe"], manifest["cleaned"], manifest["centred_on"])
        if ours != theirs:
            raise UserError(
                f"The model takes the recipe {ours}, and the dataset has {theirs}. Build it in the "
                "same way, or choose another model."
            )
        for index in np.unique(windows.target):
            place = windows.places[index]
            self.require_serves(place["name"], place_of(place))


def _inputs(recipe: str, cleaned: bool, centred_on: str) -> str:
    return f"{recipe} of {'cleaned' if cleaned else 'raw'} frames, centred on the {centred_on}"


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
        middle = place_of(place).centre
        south, east = np.subtract(middle, place["centre"]) * km_per_pixel
        return pooling.pool_weights(complex(east, south), place["blind_sectors"])

    by_place = np.array([weights(place) for place in places])
    return lambda x, index: pooling.pool(x, by_place[index])


@dataclass(frozen=True, eq=False)
class Model:
    """`masks` are those of the series it was trained on, by name.

    `graph` runs it without TensorFlow. A model that has none, as from release 0.1, runs in Keras.
    """

    card: NowcasterCard
    weights: list[Floats]
    masks: dict[str, Bools]
    path: str | None = None
    graph: Graph | None = None

    def __repr__(self) -> str:
        return f"<Model {self.path}: the {self.card.design.arch} network of {self.card.series}>"

    @property
    def hidden(self) -> Bools | None:
        """The mask of the first series."""
        return next(iter(self.masks.values()), None)

    @cached_property
    def network(self) -> Any:
        """The Keras model, from `[x, season]` to ten probabilities."""
        network = self._untrained_network()
        try:
            network.set_weights(self.weights)
        except ValueError:
            raise UserError(
                f"{self.path} is damaged: its weights do not fit its network. Train it again."
            ) from None
        return network

    def feeder(self, places: Sequence[dict[str, Any]]) -> Callable[[Floats, Array], Floats]:
        km = self.card.sources[0].kind["km_per_pixel"]
        return feeder(self.card.design, self.card.recipe, places, km_per_pixel=km)

    def run(self, inputs: Floats, season: Floats) -> Floats:
        """(N, 10) from one batch that has been through `feeder`. Heavy rain never exceeds rain."""
        if self.graph is None:
            found = np.asarray(self.network([inputs, season], training=False))
        else:
            try:
                (found,) = self.graph(inputs, season)
            except ValueError:
                raise UserError(f"{self.path} is damaged: it does not run. Train again.") from None
        found = found.reshape(len(inputs), -1, 2)
        if not np.isfinite(found).all():
            raise UserError("The model's output is not a number. Train it again.")
        return np.minimum(found, found[..., :1]).reshape(len(inputs), -1)

    def predict(self, windows: Split) -> Floats:
        """(N, 10): the probabilities for a dataset's windows, in the order of their `y`."""
        self.card.require_fits(windows)
        feed = self.feeder(windows.places)
        found = np.empty((len(windows), len(OUTPUTS)), np.float32)
        for start in range(0, len(windows), BATCH):
            some = slice(start, start + BATCH)
            inputs = feed(windows.inputs(some), windows.target[some])
            found[some] = self.run(inputs, windows.season[some])
        return found

    def _untrained_network(self) -> Any:
        from rainsectors.model import networks

        return networks.build(self.card.design)[0]
