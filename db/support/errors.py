"""The exceptions that commands turn into one plain message."""

from collections.abc import Iterable


class UserError(Exception):
    """Something the user can put right. The text names the thing, the cause and the next step."""


def unknown_choice(what: str, given: str, valid: Iterable[str]) -> UserError:
    """The error for a name that is not among `valid`, which it lists."""
    choices = ", ".join(sorted(valid))
    advice = f"Choose from: {choices}." if choices else "There is none yet."
    return UserError(f"There is no {what} '{given}'. {advice}")
