"""Versions of a model: each is kept under a number, and one is current."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from db.support.errors import UserError, unknown_choice
from db.support.files import sha256_of

ModelChoice = int | str | Path | None
"""A model's number in the workspace, `previous`, or a model file. None is the current model."""


@dataclass(frozen=True)
class Version:
    """One kept model. `details` is its package's own, such as held-out scores.

    `turn` counts up each time a model is made current, and is 0 for one that never was.
    """

    id: int
    arch: str
    path: Path
    sha256: str
    created_at: datetime
    current: bool
    turn: int
    details: dict[str, Any]

    def intact_path(self, package: str) -> Path:
        """The file, which must be as it was when it was kept."""
        if not self.path.is_file() or sha256_of(self.path).hex() != self.sha256:
            raise UserError(
                f"The file of model {self.id}, {self.path}, is missing or has changed. Put it "
                f"back, choose another with `{package} use`, or run `{package} train`."
            )
        return self.path


def file_named(choice: ModelChoice) -> Path | None:
    """The file that `choice` names; None if it stands for one of the workspace's models."""
    if isinstance(choice, str) and not choice.isdecimal():
        return None if choice.lower() in ("current", "previous") else Path(choice).expanduser()
    return choice if isinstance(choice, Path) else None


def in_order_of_use(versions: Sequence[Version]) -> list[Version]:
    """The current version, then the one before it, and so on. Those never used are left out."""
    used = (version for version in versions if version.turn)
    return sorted(used, key=lambda version: -version.turn)


def choose_version(versions: Sequence[Version], choice: ModelChoice) -> Version:
    """The version that a number, `previous`, `current` or None stands for."""
    word = "current" if choice is None else str(choice).lower()
    known = {str(version.id): version for version in versions}
    known |= dict(zip(("current", "previous"), in_order_of_use(versions), strict=False))
    if word not in known:
        raise unknown_choice("model", word, known)
    return known[word]


def model_name(model_id: int | None) -> str:
    """For a sentence. A workspace that has no current phantom model takes the built-in one."""
    return f"model {model_id}" if model_id else "the built-in model"
