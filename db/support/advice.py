"""Adding `-w FOLDER` to the commands that a message advises, so that they run as printed."""

import re
import shlex
from pathlib import Path

import click

_NAMED_WORKSPACE = "radar-curate workspace"

# A command in backticks. Those that take no workspace are left out, and so is one that is only
# mentioned, as in "a folder that `curate backup` wrote".
_ADVISED = re.compile(
    r"(?<=`)(?:curate (?!clean|demo|inspect|profile|verify)|phantomnet |rainsectors )"
    r"[^`]+(?=`(?! wrote))"
)


def with_workspace(command: str, folder: Path) -> str:
    """The command line with `-w folder`, unless it names a workspace already."""
    return command if " -w " in command else f"{command} -w {shlex.quote(str(folder))}"


def advice_for(text: str, folder: Path) -> str:
    """`text`, in which each of our commands in backticks names the workspace in `folder`."""
    return _ADVISED.sub(lambda found: with_workspace(found[0], folder), text)


def remember_workspace(context: click.Context, _: object, folder: Path | None) -> Path | None:
    """The callback of `-w`. It keeps the folder for `completed` to use."""
    if folder:
        context.meta[_NAMED_WORKSPACE] = folder.expanduser().resolve()
    return folder


def completed(text: str) -> str:
    """`text`, with the running command's `-w`, if any, added to each command that it advises."""
    context = click.get_current_context(silent=True)
    folder = context.meta.get(_NAMED_WORKSPACE) if context else None
    return advice_for(text, folder) if folder else text
