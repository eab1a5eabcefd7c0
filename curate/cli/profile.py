"""`curate inspect` and `curate profile`."""

from collections.abc import Mapping
from pathlib import Path

import click

from db.options import profile_option
from db.support.cli import json_option, report, some_lines


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@profile_option
@click.option(
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Draw the file beside what it decodes to; if no profile fits, draw its colours.",
)
@json_option
def inspect(file: Path, profile: str | None, picture: Path | None, as_json: bool) -> None:
    """Say what one picture file is. Needs no workspace.

    Where no profile fits, it lists the picture's colours.

    \b
    Example:
      curate inspect 202509020148_CASFT_CAPPI_1.5_RAIN.gif --picture decoded.png
    """
    from curate.pictures.inspection import inspect_picture

    found = inspect_picture(file, profile=profile, picture=picture)
    rates = [rate for rate, count in zip(found.rates, found.level_counts, strict=False) if count]
    facts = {
        "health": found.health + (f": {found.detail}" if found.detail else ""),
        "site": found.site or "not in the name",
        "product": found.product or "not in the name",
        "time": found.time or "not in the name",
        "size": found.size and f"{found.size[0]}x{found.size[1]}",
        "profile": found.profile
        and f"{found.profile}, {found.legend_colours} colours, {found.style}",
        "composite": found.composite and "made from neighbouring radars; gives no y-values",
        "levels": ", ".join(map(str, found.level_counts)),
        "rates": rates and f"{rates[0]:g} to {rates[-1]:g} {found.unit}",
        "drawn": (found.profile or found.colours) and picture,
    }
    lines = [f"{name:<10}{value}" for name, value in facts.items() if value]
    lines.append(some_lines("Unknown colours, now hidden:", list(map(str, found.unknown_colours))))
    if found.colours:
        some = len(found.colours) != found.colour_count
        lines += [
            f"\nIt has {found.colour_count:,} colours" + "; these are the commonest" * some + ":",
            _swatches(found.colours),
            "\nNo profile fits. `curate profile draft FOLDER --out FILE.toml` works one out.",
        ]
    report(found, "\n".join(filter(None, lines)), as_json=as_json)


def _swatches(colours: Mapping[str, int]) -> str:
    """Four to a line, each with a patch of the colour, in a terminal, and its pixels."""

    def entry(colour: str, pixels: int) -> str:
        rgb = None if colour == "transparent" else int(colour, 16)
        patch = click.style("  ", bg=rgb if rgb is None else (rgb >> 16, rgb >> 8 & 255, rgb & 255))
        return f"{patch} {colour}{pixels:>9,}"

    entries = [entry(*item) for item in colours.items()]
    return "\n".join("  ".join(entries[at : at + 4]) for at in range(0, len(entries), 4))


commands = [inspect]
