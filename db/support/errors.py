"""The errors that commands turn into one plain message, and the wording that they share."""

import importlib
import shlex
from collections.abc import Iterable
from os import PathLike
from types import ModuleType
from typing import TypeVar, cast

import click

from db.support.process import is_a_command

Item = TypeVar("Item")


class UserError(Exception):
    """Something the user can put right. The text names the thing, the cause and the next step."""


class DamagedFile(UserError):
    """A file that is cut short or is not what it should be."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import a library that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the `{extra}` extra, which is not installed. "
            f"Run: pip install 'radar-curate[{extra}]'"
        ) from error


def unknown_choice(what: str, given: str, valid: Iterable[str]) -> UserError:
    """The error for a name that is not among `valid`, which it lists."""
    choices = ", ".join(sorted(valid))
    advice = f"Choose from: {choices}." if choices else "There is none yet."
    return UserError(f"There is no {what} '{given}'. {advice}")


def argument(name: str, value: object = None, *, flag: str | None = None) -> str:
    """An option as the user gives it: `--site CASFT` under a command, else `site='CASFT'`.

    `flag` is needed only where the running command has no option that is passed on as `name`, and
    the flag is not the name with dashes.
    """
    context = click.get_current_context(silent=True)
    # A command's other threads, such as those that serve its pages, have no click context.
    if context is None and not is_a_command():
        return f"{name}=" if value is None else f"{name}={value!r}"
    options = context.command.params if context else []
    flags = (max(one.opts, key=len) for one in options if one.name == name)
    flag = flag or next(flags, f"--{name.replace('_', '-')}")
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def listed(given: Item | Iterable[Item] | None) -> list[Item]:
    """One name or path, or several, as a list. A string counts as one item."""
    if given is None:
        return []
    if isinstance(given, str | PathLike) or not isinstance(given, Iterable):
        return [cast(Item, given)]
    return list(given)
