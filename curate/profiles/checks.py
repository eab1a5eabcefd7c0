"""From the tables of a profile that a person wrote to a checked Profile."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Annotated, Any

from pydantic import Field, ValidationError

from curate.pictures.names import compile_name
from curate.pictures.zones import time_zone
from db.radar.profile import MAX_LEVELS, TRANSPARENT, Legend, Profile
from db.support.errors import UserError
from db.support.toml import Section, checked

# What a draft has where a person must decide.
TO_FILL = "?"


def profile_from(table: dict[str, Any], *, name: str) -> Profile:
    """The profile that a person wrote. `name` says in an error what needs the correction.

    It is checked more strictly than a stored one, which must always open.
    """
    if blank := list(to_fill(table)):
        raise UserError(
            f'{name} is a draft. Replace each "{TO_FILL}" in it, by hand or with '
            f"`curate profile edit`. Still to fill in: {', '.join(blank)}."
        )
    try:
        profile = checked(_with_rates_listed(table), Profile, name=name)
        _check(profile)
    except ValueError as fault:
        raise UserError(f"{name} needs a correction: {fault}") from None
    return profile


def to_fill(value: Any, key: str = "") -> Iterator[str]:
    """The keys of a draft that still have a "?" as their value, or in their list."""
    if value == TO_FILL:
        yield key
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from to_fill(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        yield from dict.fromkeys(found for item in value for found in to_fill(item, key))


class _Rule(Section):
    """Rates from `first`, each `step` more than the one before or `factor` times it."""

    first: float
    step: float = Field(default=0, ge=0)
    factor: float = Field(default=1, ge=1, le=10)

    def rates(self, positions: Sequence[float]) -> list[float]:
        """The rates that lie these many steps after the first."""
        exact = (self.first * self.factor**n + self.step * n for n in positions)
        return [float(f"{rate:.7g}") for rate in exact]


class _Spacing(Section):
    """Where a legend's colours begin on their bar, counted in steps of a rule."""

    positions: list[Annotated[float, Field(ge=0, le=2 * MAX_LEVELS)]]


def _with_rates_listed(table: dict[str, Any]) -> dict[str, Any]:
    """The table with each rule for rates replaced by its rates, and without `positions`."""
    table = deepcopy(table)
    # A table that is malformed here is left for the profile's own check to explain.
    with suppress(AttributeError, IndexError, KeyError, TypeError, ValidationError):
        spacing = {"positions": table["legends"][0].pop("positions", [])}
        positions = checked(spacing, _Spacing, name="The legend").positions
        top = max(max(Legend.model_validate(one).level_of.values()) for one in table["legends"])
        for name, scale in table["scales"].items():
            if isinstance(scale["rates"], dict):
                if positions and len(positions) != top:
                    raise ValueError(f"there are {len(positions)} `positions` for {top} levels.")
                rule = checked(scale["rates"], _Rule, name=f"Scale {name}")
                scale["rates"] = rule.rates([at - positions[0] for at in positions] or range(top))
    return table


def _check(profile: Profile) -> None:
    """The extra checks for a profile that a person wrote. Raises ValueError."""
    if any(TRANSPARENT in legend.colours for legend in profile.legends):
        raise ValueError("a legend colour cannot be transparent. List that under `background`.")
    for name, scale in profile.scales.items():
        if scale.in_mm_h().rates[0] < 0:
            raise ValueError(
                f"scale {name} has rates under 0. If they are dBZ, make that the unit."
            )
    zones = {profile.names_timezone, *(site.timezone for site in profile.sites.values())}
    try:
        for zone in filter(None, zones):
            time_zone(zone)
        for template in profile.names:
            compile_name(template)
    except UserError as fault:
        raise ValueError(fault) from None
    if profile.picture.off_map().all():
        raise ValueError("`hide` covers the whole map.")
    if profile.picture.projection:
        from curate.profiles.projections import check_projection

        check_projection(profile)
