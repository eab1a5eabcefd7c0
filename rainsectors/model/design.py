"""What is needed to build a network, and how it is trained. No TensorFlow here."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

Arch = Literal["nowcast", "classic"]

# In the order of the outputs: later hours count less, and heavy rain half.
OUTPUT_WEIGHTS = tuple(hour * kind for hour in (1.0, 0.9, 0.8, 0.7, 0.6) for kind in (1.0, 0.5))

MOST_NODES = 2048


class Design(BaseModel, frozen=True):
    """`shape` is one input frame as the network sees it: boards, sectors and channels.

    `dense`, `recurrent` and `joined` are the widths of the layers in that order.
    """

    arch: Arch
    shape: tuple[int, int, int]
    dense: int = Field(ge=1, le=MOST_NODES)
    recurrent: int = Field(ge=1, le=MOST_NODES)
    joined: int = Field(ge=1, le=MOST_NODES)
    dropout: float = Field(ge=0, lt=1)
    batch_norm: bool = False
    members: int = Field(default=1, ge=1, le=32)
    season: bool = True


@dataclass(frozen=True)
class Habits:
    """An architecture's defaults, and the validation score that picks its checkpoint."""

    dense: int
    recurrent: int
    joined: int
    dropout: float
    members: int
    epochs: int
    batch: int
    monitor: Literal["brier", "accuracy"]


HABITS: dict[str, Habits] = {
    "nowcast": Habits(16, 16, 24, 0.1, members=4, epochs=10, batch=256, monitor="brier"),
    "classic": Habits(80, 45, 10, 0.25, members=1, epochs=15, batch=128, monitor="accuracy"),
}


class Scores(BaseModel, frozen=True):
    loss: float
    brier: float
    accuracy: float


class Epoch(BaseModel, frozen=True):
    """Scores after an epoch, without dropout. There may have been no validation windows."""

    train: Scores
    validation: Scores | None
