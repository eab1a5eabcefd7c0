"""A profile worked out from a folder of pictures, for a person to finish."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from curate.pictures.colours import colour_name, list_colours
from curate.profiles.checks import to_fill
from curate.profiles.layout import PictureLayout, find_layout
from curate.profiles.legends import FoundLegend, find_legend
from curate.profiles.samples import PictureSample, take_sample
from curate.profiles.trial import Trial
from db.radar.profile import Bitmap
from db.support.atomic_writes import whole
from db.support.errors import UserError, argument

_TEMPLATE = Path(__file__).with_name("draft.toml.jinja")


@dataclass
class Draft:
    """What a draft found in the pictures. `to_fill` has the keys that are left to a person.

    `legend` is from weak to strong, and was read in `legend_file`. With no bar to read, `colours`
    has the pictures' colours with their pixels instead. `fixed_pixels` are lettering, now hidden.
    """

    file: str
    pictures: int
    names: str | None
    cadence_minutes: int | None
    size: tuple[int, int]
    map: dict[str, Any]
    background: list[str]
    no_data: list[str]
    hide: list[dict[str, Any]]
    legend: list[str]
    legend_file: str | None
    fixed_pixels: int = 0
    colours: dict[str, int] = field(default_factory=dict, repr=False)
    to_fill: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def draft_profile(
    folder: str | Path, out: str | Path, *, legend: str | Path | None = None
) -> Draft:
    """Write a commented profile for the pictures in `folder`, from a sample of them.

    It finds the pattern of names, the cadence, the map area, the legend's colours, the background
    and what never changes. It guesses no rate, scale or position: until those are filled in, the
    profile is refused. `legend` is a picture of the legend, if that lies elsewhere.
    """
    out = profile_path(out)
    draft, text = make_draft(take_sample(folder), out, legend=legend)
    with whole(out) as path:
        path.write_text(text, "utf-8")
    return draft


def profile_path(path: str | Path) -> Path:
    if Path(path).suffix.lower() != ".toml":
        raise UserError(f"{path} cannot be the profile. Give a file name that ends in .toml.")
    if Path(path).name.lower() == "curate.toml":
        raise UserError(f"{path} is the name of a workspace's settings. Choose another.")
    return Path(path).expanduser()


def make_draft(
    sample: PictureSample, out: Path, *, legend: str | Path | None = None
) -> tuple[Draft, str]:
    """What `sample` shows, and the text of a profile to be saved as `out`."""
    found = find_legend(sample, legend)
    sure_echo = found.codes if found.file or len(sample.paths) > 1 else []
    layout = find_layout(sample, sure_echo, found.box)
    not_echo = *layout.background, *layout.no_data
    names = [name for name in map(colour_name, found.codes) if name not in not_echo]
    draft = Draft(
        str(out),
        sample.count,
        sample.patterns[0] if len(sample.patterns) == 1 else None,
        sample.cadence_minutes,
        (sample.usual.shape[1], sample.usual.shape[0]),
        layout.map.model_dump(),
        layout.background,
        layout.no_data,
        [box.model_dump() for box in layout.hide],
        names if found.file else [],
        found.file,
        notes=list(_notes(sample, found, layout)),
    )
    fixed = ""
    if found.file:
        trial = Trial.of(sample, names, **layout._asdict() | {"legend_shown": False})
        draft.fixed_pixels = 0 if sample.site else int(trial.fixed.sum())
        fixed = Bitmap.of(trial.fixed).pixels if draft.fixed_pixels else ""
        if unknown := [one.colour for one in trial.unknown_colours]:
            some = f"{len(unknown)}, such as {' '.join(unknown[:5])}"
            draft.notes.append(f"Colours that move like echo but are not in the legend: {some}.")
    else:
        draft.colours = list_colours(sample.codes)
    positions = [found.positions[name] for name in draft.legend]
    environment = Environment(trim_blocks=True, undefined=StrictUndefined)
    environment.filters["toml"] = _toml
    text = environment.from_string(_TEMPLATE.read_text("utf-8")).render(
        draft=draft,
        name=out.stem,
        site=sample.site or re.sub("[^A-Z0-9]", "", out.stem.upper())[:40] or "RADAR",
        candidates=names,
        name_choices=sample.name_choices,
        positions=positions if positions != list(range(len(names))) else [],
        legend_shown=layout.legend_shown,
        fixed=fixed,
    )
    draft.to_fill = list(to_fill(tomllib.loads(text)))
    return draft, text


def _notes(sample: PictureSample, found: FoundLegend, layout: PictureLayout) -> Iterator[str]:
    """What the user should check."""
    if not sample.patterns:
        yield "No time was found in the names. Rename the files, or write `names` by hand."
    elif sample.unmatched:
        yield f"Pictures with other names, which the profile will not read: {sample.unmatched:,}."
    if ways := " or ".join(f"{date} ({one})" for one, date in sample.name_choices.items()):
        yield f"The names can be read in several ways, and the pictures do not show which: {ways}."
    if sample.site:
        yield f"The names' {{site}} is taken for a radar's code. The sample is of {sample.site}."
    if not found.file:
        yield (
            "No bar of colours was found, so the colours' order is a guess for you to check. "
            f"If there is a picture of the legend, give {argument('legend')}."
        )
    elif not found.ordered:
        yield "The pictures show too little echo to tell the legend's weak end. Check its order."
    if found.other_bars:
        yield "There are other bars of colours. The one that the echo uses most was taken."
    for colour in layout.no_data:
        yield f"{colour} seems to lie beyond the radars' cover, so it is hidden."


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
