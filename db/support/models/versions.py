"""Versions of a model: each is kept under a number, and one is current.

These rules hold for phantom models and nowcasters alike. The built-in model has the number 0.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from db.support.atomic_writes import sha256_of
from db.support.errors import UserError

BUILT_IN, BUILT_IN_ID = "built-in", 0
CURRENT, PREVIOUS = "current", "previous"

ModelChoice = int | str | Path | None
"""A model's number in the workspace, `previous`, `built-in` or a file. None is the current one."""


@dataclass(frozen=True)
class Version:
    """One kept model. `details` are whatever its package records, such as held-out scores."""

    id: int
    arch: str
    path: Path
    sha256: str
    created_at: datetime
    current: bool
    details: dict[str, Any]

    def intact_path(self, package: str) -> Path:
        """The file, which must be as it was when it was kept."""
        if not self.path.is_file() or sha256_of(self.path).hex() != self.sha256:
            raise UserError(
                f"The file of model {self.id}, {self.path}, is missing or has changed. Put it "
                f"back, choose another with `{package} use`, or run `{package} train`."
            )
        return self.path


@dataclass(frozen=True)
class Errors:
    """The error of a `new` model and that of its `rival`, on cases that neither learnt from.

    `rival`, `cases` and `measure` are phrases, like `model 2`, `1,200 windows`, `Brier score`.
    """

    rival: str
    cases: str
    measure: str
    new: float
    old: float

    @property
    def worse(self) -> bool:
        return self.new > self.old

    def sentence(self, model_id: int) -> str:
        new, old = (f"{e:,}" if isinstance(e, int) else f"{e:.4f}" for e in (self.new, self.old))
        how = "worse than" if self.worse else "better than" if self.new < self.old else "as good as"
        return (
            f"On {self.cases} that neither learnt from, model {model_id} is {how} {self.rival}: "
            f"its {self.measure} is {new} against {old}."
        )


def word_for(choice: ModelChoice) -> str:
    """The choice as it would be typed, in lower case."""
    return CURRENT if choice is None else str(choice).lower()


def file_named(choice: ModelChoice) -> Path | None:
    """The file that `choice` names; None if it stands for a number."""
    word = word_for(choice)
    if isinstance(choice, Path) or not (word.isdecimal() or word in (CURRENT, PREVIOUS, BUILT_IN)):
        return Path(str(choice)).expanduser()
    return None


def model_name(model_id: int | None) -> str:
    """How a message names a model. None, for no current model, means the built-in one."""
    return f"model {model_id}" if model_id else "the built-in model"
