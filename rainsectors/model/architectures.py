"""The networks that can be trained, and their settings.

TensorFlow is not loaded here: the layers are in `networks.LAYERS`, under the same names.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from db.support.errors import unknown_choice

DEFAULT_ARCH = "nowcast"

# In the order of the outputs: later hours count less, and heavy rain half.
OUTPUT_WEIGHTS = tuple(hour * kind for hour in (1.0, 0.9, 0.8, 0.7, 0.6) for kind in (1.0, 0.5))

MOST_NODES = 2048


@dataclass(frozen=True)
class Architecture:
    """How a network is trained. `sizes` are the defaults of its `NetworkDesign`.

    An epoch draws at most `epoch_windows`, so even five years train in minutes. `monitor` is the
    validation score that picks the epoch. With `pools`, a classic dartboard is gathered around the
    target first. The season is an input only if training has `seasons` of its seven values: with
    fewer, the network would use it to memorise the weather of each month.
    """

    sizes: dict[str, float]
    epochs: int
    epoch_windows: int
    batch: int
    learning_rate: float
    decays: bool
    monitor: Literal["brier", "accuracy"]
    pools: bool
    seasons: int


ARCHITECTURES = {
    DEFAULT_ARCH: Architecture(
        {"dense": 16, "recurrent": 16, "joined": 24, "dropout": 0.1, "members": 4},
        epochs=10, epoch_windows=50_000, batch=256, learning_rate=6e-3, decays=True,
        monitor="brier", pools=True, seasons=6,
    ),
    "classic": Architecture(
        {"dense": 80, "recurrent": 45, "joined": 10, "dropout": 0.25},
        epochs=15, epoch_windows=100_000, batch=128, learning_rate=1e-3, decays=False,
        monitor="accuracy", pools=False, seasons=1,
    ),
}  # fmt: skip


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise unknown_choice("architecture", name, ARCHITECTURES)
    return ARCHITECTURES[name]


class NetworkDesign(BaseModel, frozen=True):
    """`shape` is one input frame as the network sees it: boards, sectors and channels.

    `dense`, `recurrent` and `joined` are the widths of the layers in that order.
    """

    arch: str
    shape: tuple[int, int, int]
    dense: int = Field(ge=1, le=MOST_NODES)
    recurrent: int = Field(ge=1, le=MOST_NODES)
    joined: int = Field(ge=1, le=MOST_NODES)
    dropout: float = Field(ge=0, lt=1)
    batch_norm: bool = False
    members: int = Field(default=1, ge=1, le=32)
    season: bool = True

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.arch]


class EpochScores(BaseModel, frozen=True):
    loss: float
    brier: float
    accuracy: float


class EpochRecord(BaseModel, frozen=True):
    """Scores after an epoch, without dropout. There may have been no validation windows."""

    train: EpochScores
    validation: EpochScores | None
