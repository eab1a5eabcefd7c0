"""The choices that fix a network's shape and what it is shown."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from db.support.errors import UserError, unknown_choice
from phantomnet.data.crops import (
    BOX_SIDES,
    CLASSIC_SIDE,
    SIDE,
    Crops,
    ExaminationBox,
    Floats,
    echo_of,
)
from phantomnet.data.folds import FOLDS
from phantomnet.model.texture import FIGURES, texture

Arch = Literal["texture", "classic"]

DEFAULT_NODES = 20
MAX_NODES = 256
MEMBERS_PER_FOLD = 2
CLASSIC_FILTERS = (64, 32)


class Design(BaseModel):
    """`texture` is an ensemble of small dense networks on texture figures; `classic` is one CNN."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    arch: Arch = "texture"
    nodes: int = Field(default=DEFAULT_NODES, ge=1, le=MAX_NODES)
    box: ExaminationBox | None = None

    @model_validator(mode="after")
    def _box_is_usable(self) -> Self:
        if self.box and self.arch != "classic":
            raise UserError(
                "Only the classic network takes an examination box. Use --arch classic."
            )
        if not all(side in BOX_SIDES for side in self.crop_shape):
            raise UserError(
                f"The examination box ({self.box}) must be {BOX_SIDES[0]} to {BOX_SIDES[-1]} "
                "pixels each way. Give the columns, then the rows, as in 240-320,160-240."
            )
        return self

    @classmethod
    def choose(cls, arch: str | None, nodes: int, box: ExaminationBox | str | None) -> Self:
        """From what a user typed. A box with no `arch` means the classic network."""
        name = (arch or ("classic" if box else "texture")).lower().replace("default", "texture")
        if name not in get_args(Arch):
            raise unknown_choice("network", str(arch), get_args(Arch))
        if not 1 <= nodes <= MAX_NODES:
            raise UserError(f"--dense-layer-nodes must be 1 to {MAX_NODES}, not {nodes}.")
        box = ExaminationBox.parse(box) if isinstance(box, str) else box
        return cls.model_validate({"arch": name, "nodes": nodes, "box": box})

    @property
    def crop_shape(self) -> tuple[int, int]:
        side = SIDE if self.arch == "texture" else CLASSIC_SIDE
        return self.box.shape if self.box else (side, side)

    @property
    def folds(self) -> int:
        """How many folds are held out. Member m never learns from fold m % folds."""
        return FOLDS if self.arch == "texture" else 1

    @property
    def members(self) -> int:
        return FOLDS * MEMBERS_PER_FOLD if self.arch == "texture" else 1

    @property
    def weight_shapes(self) -> list[tuple[int, ...]]:
        members, nodes = self.members, self.nodes
        if self.arch == "texture":
            return [(FIGURES, members, nodes), (members, nodes), (members, nodes), (members,)]
        first, second = CLASSIC_FILTERS
        rows, cols = ((side - 2) // 2 - 2 for side in self.crop_shape)
        kernels = [
            (3, 3, 1, first),
            (3, 3, first, second),
            (rows * cols * second, nodes),
            (nodes, 1),
        ]
        return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]

    def inputs(self, crops: Crops, top_level: int) -> Floats:
        """Texture figures, or for the classic network the crop from -1 (dry or hidden) to 1."""
        if self.arch == "texture":
            return texture(crops)
        return (echo_of(crops.levels).astype("float32") * (2 / top_level) - 1)[..., None]


@dataclass(frozen=True)
class Fitting:
    """How to train a design. `epochs` is an upper limit; `quiet` prints no line for each."""

    design: Design
    seed: int
    epochs: int | None = None
    quiet: bool = False
