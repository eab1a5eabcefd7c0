"""The table of networks, and the choices that fix one's shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from db.radar import cells
from db.radar.cleaner import ARCH
from db.support.errors import UserError, argument, unknown_choice
from phantomnet.data.crops import BOX_SIDES, CLASSIC_SIDE, SIDE, ExaminationBox
from phantomnet.data.folds import FOLDS
from phantomnet.model import texture

DEFAULT_NODES = 20
MAX_NODES = 256
INNER_NODES = 12
CLASSIC_FILTERS = (64, 32)

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Network:
    """One kind of network. Member m never learns from the days of fold m % `folds`.

    Its code is named, not imported, as some of it loads TensorFlow: `score` gives the members' raw
    scores for crops, `build` the Keras network, and `learn` a trained model. `at_heart` centres a
    crop on the place's most rain-like pixel.
    """

    members: int
    folds: int
    crop_side: int
    at_heart: bool
    takes_box: bool
    loss: str
    weight_shapes: Callable[["Design"], Shapes]
    score: str
    build: str | None = None
    learn: str | None = None


def _pixel_shapes(design: "Design") -> Shapes:
    nodes, outputs = design.nodes, cells.STRENGTHS + cells.SOLIDITIES
    return [
        *((cells.FEATURES, FOLDS, nodes), (FOLDS, nodes)),
        *((FOLDS, nodes, INNER_NODES), (FOLDS, INNER_NODES)),
        *((FOLDS, INNER_NODES, outputs), (FOLDS, outputs)),
    ]


def _texture_shapes(design: "Design") -> Shapes:
    members, nodes = design.network.members, design.nodes
    return [(texture.FEATURES, members, nodes), (members, nodes), (members, nodes), (members,)]


def _classic_shapes(design: "Design") -> Shapes:
    (first, second), nodes = CLASSIC_FILTERS, design.nodes
    rows, cols = ((side - 2) // 2 - 2 for side in design.crop_shape)
    kernels = [(3, 3, 1, first), (3, 3, first, second), (rows * cols * second, nodes), (nodes, 1)]
    return [shape for kernel in kernels for shape in (kernel, kernel[-1:])]


NETWORKS = {
    ARCH: Network(
        members=FOLDS,
        folds=FOLDS,
        crop_side=SIDE,
        at_heart=True,
        takes_box=False,
        loss="Bounded loss",
        weight_shapes=_pixel_shapes,
        score="phantomnet.model.classifier:pixel_scores",
        build="phantomnet.model.networks:pixel",
        learn="phantomnet.learning.pixel:learn",
    ),
    "classic": Network(
        members=1,
        folds=1,
        crop_side=CLASSIC_SIDE,
        at_heart=False,
        takes_box=True,
        loss="Cross-entropy",
        weight_shapes=_classic_shapes,
        score="phantomnet.model.classifier:classic_scores",
        build="phantomnet.model.networks:classic",
        learn="phantomnet.learning.classic:learn",
    ),
    # Stored models of this network still judge candidates. The pixel network is trained instead.
    "texture": Network(
        members=2 * FOLDS,
        folds=FOLDS,
        crop_side=SIDE,
        at_heart=True,
        takes_box=False,
        loss="Expected error",
        weight_shapes=_texture_shapes,
        score="phantomnet.model.classifier:texture_scores",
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

    @classmethod
    def choose(cls, arch: str | None, nodes: int, box: ExaminationBox | str | None) -> Self:
        """The design to train, from what a user typed. A box with no `arch` means the classic."""
        name = (arch or ("classic" if box else ARCH)).lower()
        if name not in (*NETWORKS, "default"):
            trained = [name for name, network in NETWORKS.items() if network.learn]
            raise unknown_choice("network", str(arch), trained)
        if not 1 <= nodes <= MAX_NODES:
            raise UserError(f"{argument('dense_layer_nodes', nodes)} is not 1 to {MAX_NODES}.")
        name = name if name in NETWORKS and NETWORKS[name].learn else ARCH
        box = ExaminationBox.parse(box) if isinstance(box, str) else box
        return cls(arch=name, nodes=nodes, box=box)

    @property
    def network(self) -> Network:
        return NETWORKS[self.arch]

    @property
    def crop_shape(self) -> tuple[int, int]:
        return self.box.shape if self.box else (self.network.crop_side,) * 2
