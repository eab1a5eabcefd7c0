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
import curate, rainsectors

workspace = curate.Workspace("ottawa", create=True)
curate.import_pictures(workspace, "gifs")
curate.export_netcdf(workspace, "rain.nc", start="2024-07-10", end="2024-07-11")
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


def _plain(text):
    """Types without their modules, and defaults without addresses."""
    text = re.sub(r"<class '([\w.]+)'>", r"\1", text)
    text = re.sub(r"(?<=[=]) <[^>]*>", " ...", text)
    text = re.sub(
        r"numpy\.ndarray\[tuple\[[^]]*\], numpy\.dtype\[([\w.]+)(\[[\w.]+\])?\]\]",
        r"NDArray[\1]",
        text,
    )
    return re.sub(r"(?<![\w'./])(?:[a-z_]\w*\.)+(?=[A-Za-z])", "", text)


def _type(annotation):
    return _plain(
        annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    )


def _call(name, member):
    """Each parameter with its type and default, and what comes back."""
    signature, lines = inspect.signature(member), []
    for one in signature.parameters.values():
        if one.name == "self":
            continue
        if one.kind == one.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        kind = "" if one.annotation is one.empty else f": {_type(one.annotation)}"
        default = "" if one.default is one.empty else _plain(f" = {one.default!r}")
        lines.append(f"{one.name}{kind}{default}")
    returns = signature.return_annotation
    tail = "" if isinstance(member, type) or returns is signature.empty else f" -> {_type(returns)}"
    short = f"{name}({', '.join(lines)}){tail}"
    return (
        short
        if len(short) <= 96
        else "\n".join([f"{name}(", *(f"    {one}," for one in lines), f"){tail}"])
    )


def _members(kind):
    """A class's public methods and properties, with the first line of each docstring."""
    for name, member in vars(kind).items():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if not name.startswith("_") and inspect.isfunction(function):
            call = " ".join(_call(name, function).split()).replace("( ", "(").replace(", )", ")")
            shown = call if function is member else call.replace("() ->", ":")
            summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
            yield f"- `{shown}` {summary}".rstrip()


def _entry(package, name, member):
    parts = [f"### {name}"]
    if not (isinstance(member, type) and issubclass(member, Exception | dict)):
        parts.append(f"```python\n{_call(f'{package}.{name}', member)}\n```")
    if not (text := inspect.getdoc(member) or "").startswith(f"{name}("):  # A dataclass's default.
        parts.append(text)
    if isinstance(member, type):
        parts.append("\n".join(_members(member)))
    return "\n\n".join(filter(None, parts)) + "\n"


def python_page():
    parts = [PYTHON_INTRO]
    for package in PACKAGES:
        module = import_module(package)
        parts.append(f"## {package}\n")
        names = sorted(module.__all__, key=str.lower)
        parts += [_entry(package, name, getattr(module, name)) for name in names]
    return "\n".join(parts)


PAGES = {"reference/commands.md": command_page, "reference/python.md": python_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write(), "utf-8")
