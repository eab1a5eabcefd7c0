"""The exceptions that the command line turns into plain messages."""

import importlib
from types import ModuleType

from db.support.errors import UserError

RaincheckError = UserError


class DamagedFile(UserError):
    """A file that is cut short or is not what it should be."""


class Contradiction(DamagedFile):
    """Two files that give different values for one field and time."""


class FailedRun(UserError):
    """Training that gave no usable model."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a library that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the `{extra}` extra, which is not installed. "
            f"Run: pip install 'radar-curate[{extra}]'"
        ) from error


def refuse_newer(stored: object, *, known: int, what: str) -> None:
    """Stop unless a stored file's format number is one this release reads."""
    found = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(found, int):
        raise DamagedFile(f"{what} has no format number, so raincheck did not write it.")
    if found > known:
        raise UserError(
            f"{what} has format {found}, and this release reads up to {known}. "
            "Upgrade radar-curate."
        )
