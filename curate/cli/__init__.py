"""The `curate` command. Each module here lists its `commands`, which import what they run."""

from importlib import import_module
from pkgutil import iter_modules

import click

from db.options import WorkspaceCommands


@click.group(cls=WorkspaceCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="radar-curate")
def main() -> None:
    """Turn weather-radar pictures into training data that can be trusted.

    \b
    Example:
      curate demo
    """


for module in iter_modules(__path__):
    for command in import_module(f"{__name__}.{module.name}").commands:
        main.add_command(command)
