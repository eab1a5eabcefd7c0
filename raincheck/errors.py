"""The exceptions that the command line turns into plain messages."""

from db.support.errors import DamagedFile, UserError

RaincheckError = UserError


class Contradiction(DamagedFile):
    """Two files that give different values for one field and time."""


class FailedRun(UserError):
    """Training that gave no usable model."""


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
