"""The table of networks, and the choices that fix one's shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from db.radar.cleaner import ARCH
from db.support.arrays import Floats
from db.support.errors import UserError, argument
from phantomnet.data.crops import BOX_SIDES, SIDE, Crops, ExaminationBox
from phantomnet.data.folds import FOLDS
from phantomnet.model import classic, pixel, texture
from phantomnet.model.calibration import Calibration

if TYPE_CHECKING:
    from phantomnet.model.classifier import Model

DEFAULT_NODES = 20
MAX_NODES = 256


@dataclass(frozen=True)
class Network:
    """One kind of network: an ensemble whose member m never trains on the days of fold m % `folds`.

    `score` gives the members' raw scores for crops, and `build` the Keras network. A crop is
    centred on its place's most rain-like pixel, or else `on_middle` of the place.
    """

    loss: str
    weight_shapes: Callable[["Design"], list[tuple[int, ...]]]
    score: Callable[["Model", Crops], Floats]
    build: Callable[["Design", Calibration], Any]
    members: int = FOLDS
    folds: int = FOLDS
    crop_side: int = SIDE
    on_middle: bool = False
    takes_box: bool = False


NETWORKS = {
    ARCH: Network("Bounded loss", pixel.weight_shapes, pixel.score, pixel.build),
    "classic": Network(
        "Cross-entropy",
        classic.weight_shapes,
        classic.score,
        classic.build,
        members=1,
        folds=1,
        crop_side=classic.SIDE,
        on_middle=True,
        takes_box=True,
    ),
    "texture": Network(
        "Expected error", texture.weight_shapes, texture.score, texture.build, texture.MEMBERS
    ),
}


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    arch: str = ARCH
    nodes: int = Field(default=DEFAULT_NODES, ge=1, le=MAX_NODES)
    box: ExaminationBox | None = None

    @field_validator("arch")
    @classmethod
    def _is_known(cls, arch: str) -> str:
        if arch not in NETWORKS:
            raise ValueError(arch)
        return arch

    @model_validator(mode="after")
    def _box_is_usable(self) -> Self:
        if self.box and not self.network.takes_box:
            raise UserError(
                "Only the classic network takes an examination box. "
                f"Use {argument('arch', 'classic')}."
            )
        if not all(side in BOX_SIDES for side in self.crop_shape):
            raise UserError(
                f"The examination box ({self.box}) must be {BOX_SIDES[0]} to {BOX_SIDES[-1]} "
                "pixels each way. Give the columns, then the rows, as in 240-320,160-240."
            )
        return self

    @property
    def network(self) -> Network:
        return NETWORKS[self.arch]

    @property
    def crop_shape(self) -> tuple[int, int]:
        return self.box.shape if self.box else (self.network.crop_side,) * 2
