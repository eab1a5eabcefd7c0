"""Writes the command and Python references from the code: python -m tests.reference"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click

DOCS = Path(__file__).resolve().parents[1] / "docs"
PACKAGES = ("curate", "phantomnet", "rainsectors", "raincheck")

PYTHON_INTRO = """# Python reference

Every command is a thin call of one of these functions. Mistakes raise `curate.UserError`
(`raincheck.RaincheckError` there), whose text is what the command would print. Times are UTC.
`make docs` writes this page from the docstrings.

```python
import curate, phantomnet, rainsectors

workspace = curate.Workspace("ottawa", create=True)
curate.import_pictures(workspace, ["gifs"])
curate.import_labels(workspace, "labels.csv")
phantomnet.train(workspace)
phantomnet.relabel(workspace)
rainsectors.build_dataset(workspace, "ottawa-set")
train = rainsectors.load("ottawa-set", "train")  # train.x, train.season, train.y, train.time
```
"""


def commands():
    """Yields the context of every command, groups included."""

    def below(command, name, parent):
        settings = command.context_settings | {"terminal_width": 96, "max_content_width": 96}
        context = click.Context(command, parent, name, **settings)
        yield context
        for child, subcommand in sorted(getattr(command, "commands", {}).items()):
            yield from below(subcommand, child, context)

    for package in PACKAGES:
        yield from below(import_module(f"{package}.cli").main, package, None)


def command_page():
    parts = [
        "# Command reference\n\nWith `--json`, a command prints one object on standard output and "
        "its progress on standard error.\nA mistake gives one message and a non-zero exit. "
        "`make docs` writes this page from `--help`.\n"
    ]
    for context in commands():
        marks = "###" if context.parent else "##"
        parts.append(f"{marks} {context.command_path}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(parts)


def _signature(function):
    """Names and plain defaults; the types are in the code."""
    shown, keywords = [], False
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY and not keywords:
            shown, keywords = [*shown, "*"], True
        default = re.sub(r"^<.*>$", "...", repr(parameter.default))
        shown.append(name if parameter.default is parameter.empty else f"{name}={default}")
    return f"({', '.join(shown)})"


def python_page():
    parts = [PYTHON_INTRO]
    for package in PACKAGES:
        module = import_module(package)
        parts.append(f"## {package}\n")
        for name in sorted(module.__all__, key=str.lower):
            member = getattr(module, name)
            is_error = isinstance(member, type) and issubclass(member, Exception)
            call = f"{package}.{name}{'' if is_error else _signature(member)}"
            parts.append(f"### {name}\n\n`{call}`\n\n{inspect.getdoc(member)}\n")
    return "\n".join(parts)


PAGES = {"reference/commands.md": command_page, "reference/python.md": python_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write(), "utf-8")
