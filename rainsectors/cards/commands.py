"""The commands that make a dataset again in a new workspace."""

import shlex
from dataclasses import dataclass, field
from typing import Any

from db.radar.profile import BUILT_IN_PROFILES
from db.store.masks import ALWAYS_LIT, AUTOMATIC, LEARNT
from rainsectors.cards.provenance import Provenance, SourceFacts
from rainsectors.dataset.manifest import Manifest, layout_of

# The settings that bear on what is phantom.
RULE_SETTINGS = ("max_phantom_level", "max_phantom_rate")
OPPOSITES = {"--clean": "--raw"}


@dataclass
class RebuildCommands:
    """Shell `lines`, and the meaning of the `variables` that stand for the reader's own paths."""

    lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def variable(self, name: str, meaning: str) -> str:
        """Declare a shell variable with a name that is still free, and return it in quotes."""
        taken = sum(known.startswith(name) for known in self.variables)
        name = f"{name}_{taken + 1}" if taken else name
        self.variables[name] = meaning
        return f'"${name}"'


def rebuild_commands(
    manifest: Manifest, provenance: Provenance, *, name_annotators: bool
) -> RebuildCommands:
    commands = RebuildCommands()
    _import(commands, provenance.sources)
    for name in RULE_SETTINGS:
        if (value := getattr(provenance.settings, name)) is not None:
            commands.lines.append(f"echo '{name} = {value}' >> curate.toml")
    for source in provenance.sources:
        _mask(commands, source)
    for target in manifest.get("targets", ()):
        _target(commands, target, provenance.sources)
    if provenance.labels:
        labels = commands.variable("LABELS", "the publisher's file from `curate labels export`")
        commands.lines.append(f"curate labels import {labels}")
    for model in provenance.models:
        if model.own:
            file = commands.variable("MODEL", "the publisher's model file, with the hash above")
            commands.lines.append(f"phantomnet use {file}")
    commands.lines.append(_build(manifest, name_annotators))
    return commands


def _import(commands: RebuildCommands, sources: list[SourceFacts]) -> None:
    for source in sources:
        for options in source.import_options:
            files = commands.variable("FILES", f"a folder with the files of `{source.series.name}`")
            if "bbox" in options:
                options = options | {"bbox": ",".join(map(str, options["bbox"]))}
            flags = [_option(name, value) for name, value in options.items() if value is not False]
            commands.lines.append(" ".join(["curate import", files, *flags]))
    sources = [source for source in sources if not source.import_options]
    for profile in dict.fromkeys(source.series.profile.name for source in sources):
        own = [source.series for source in sources if source.series.profile.name == profile]
        names = " and ".join(f"`{series.name}`" for series in own)
        pictures = commands.variable("PICTURES", f"a folder with the agency's pictures of {names}")
        if profile not in BUILT_IN_PROFILES:
            profile = commands.variable("PROFILE", f"the publisher's profile of {names}")
        commands.lines.append(f"curate import {pictures} --profile {profile}")


def _mask(commands: RebuildCommands, source: SourceFacts) -> None:
    """Add the command that makes the mask from the layers in its `origin`, unless automatic."""
    if source.mask.origin == AUTOMATIC:
        return
    name, layers = source.series.name, set(source.mask.origin.split(", "))
    words = ["curate mask", _option("series", name)]
    if layers - {LEARNT, ALWAYS_LIT}:
        words.append(commands.variable("OVERLAYS", f"a folder with the overlay files of `{name}`"))
        words += ["--learn"] if LEARNT in layers else []
    commands.lines.append(" ".join(words if ALWAYS_LIT in layers else [*words, "--keep-lit"]))


def _target(commands: RebuildCommands, target: dict[str, Any], sources: list[SourceFacts]) -> None:
    series = next(one.series for one in sources if one.series.name == target["series"])
    name, pixel = target["name"], (target["row"], target["col"])
    built_in = series.site_facts.targets.get(name)
    line = (
        f"curate target {'move' if built_in else 'add'} {shlex.quote(name)} --site {series.site} "
        f"--pixel {pixel[0]},{pixel[1]} --size {target['size']}"
    )
    if (built_in, 2) != (pixel, target["size"]) and line not in commands.lines:
        commands.lines.append(line)


def _build(manifest: Manifest, name_annotators: bool) -> str:
    """The command that builds the dataset. Each setting in the manifest is one of its options."""
    options: list[tuple[str, Any]] = [("series", one["series"]) for one in manifest["sources"]]
    options += dict.fromkeys(("target", one["name"]) for one in manifest.get("targets", ()))
    options += [*manifest["settings"].items(), ("name_annotators", name_annotators or None)]
    parts = [f"curate {layout_of(manifest).command} dataset"]
    parts.append(" ".join(_option(name, value) for name, value in options if value is not None))
    for split, spans in manifest["ranges"].items():
        parts.append(_option(split, ",".join(f"{first}..{last}" for first, last in spans)))
    return " \\\n  ".join(parts)


def _option(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return flag if value else OPPOSITES[flag]
    return f"{flag} {shlex.quote(str(value))}"
