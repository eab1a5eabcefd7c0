"""The values of a profile that its page shows and changes."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from curate.profiles.checks import TO_FILL
from curate.profiles.placement import Known, Placement, measure, read_projection_keys
from curate.profiles.samples import PictureSample
from curate.profiles.typed_values import parse_number, parse_position
from db.radar.profile import MM_H, Background, Box, Colour, Index
from db.support.errors import UserError
from db.support.toml import Section, checked


class Landmark(Section):
    """A pixel, and its latitude and longitude as they were typed."""

    row: Index
    col: Index
    position: str = ""

    def known(self) -> Known | None:
        typed = self.position.strip()
        return Known(self.row, self.col, *parse_position(typed)) if typed else None


class Form(Section):
    """What the page changes. Numbers are text as typed; empty is not filled in yet.

    `positions` says where colours lie on the legend's bar, and keeps those that were taken out.
    With `radar_first`, the first of the `landmarks` is the radar.
    """

    names: str
    names_timezone: str
    credit: str
    colours: list[Colour]
    positions: dict[Colour, float]
    background: list[Background]
    no_data: list[Colour]
    map: Box | None
    hide: list[Box]
    hide_lettering: bool
    rates: str
    unit: str
    km_per_pixel: str
    range_km: str
    landmarks: list[Landmark | None] = Field(min_length=2, max_length=2)
    radar_first: bool

    def steps(self) -> list[float]:
        """How many steps of a rule for the rates each colour lies after the first.

        A colour that is taken out leaves a gap, and one that is put in lies between its neighbours,
        so neither changes the rates of the others.
        """
        on_bar = [index for index, colour in enumerate(self.colours) if colour in self.positions]
        starts = [self.positions[self.colours[index]] for index in on_bar]
        if len(on_bar) < 2:
            return list(range(len(self.colours)))
        if starts[0] > starts[-1]:  # The legend was reversed, so each colour begins where it ended.
            edges = sorted(self.positions.values())
            end_of = dict(zip(edges, [*edges[1:], edges[-1] + 1], strict=True))
            starts = [-end_of[start] for start in starts]
        index = np.arange(len(self.colours))
        past_the_ends = index - index.clip(on_bar[0], on_bar[-1])
        steps = np.interp(index, on_bar, sorted(starts)) + past_the_ends
        return (steps - steps[0]).round(4).tolist()

    def known_places(self) -> list[Known | None]:
        return [landmark.known() if landmark else None for landmark in self.landmarks]

    def measured(self) -> Placement | None:
        """What two landmarks give, once both have their positions."""
        first, second = self.known_places()
        return measure(first, second) if first and second else None

    def typed_scale(self) -> float | None:
        if not self.km_per_pixel.strip():
            return None
        km = parse_number(self.km_per_pixel, "scale")
        if not 0.001 < km < 1000:
            raise UserError("A pixel must be between 0.001 and 1,000 km wide.")
        return km


def form_of(table: dict[str, Any], sample: PictureSample, name: str) -> Form:
    """The form that shows a profile's `table`. `name` is its file's, for an error."""
    picture, legend, scale = table["picture"], table["legends"][0], first_of(table["scales"])
    if (picture["height"], picture["width"]) != sample.usual.shape:
        size = "{1}x{0}".format(*sample.usual.shape)
        raise UserError(f"{name} is for pictures of another size than these, which are {size}.")
    colours, rates = [one for one in legend["colours"] if one != TO_FILL], scale["rates"]
    positions = legend.get("positions", range(len(colours)))
    if isinstance(rates, dict):
        by = f"times {rates['factor']}" if "factor" in rates else f"by {rates['step']}"
        rates = [rates["first"], by]
    is_draft = not _given(picture, "km_per_pixel")
    values = {
        "names": table["names"][0].replace(TO_FILL, ""),
        **{key: _given(table, key) for key in ("names_timezone", "credit")},
        "colours": colours,
        # A draft's guess at the colours comes from no bar.
        "positions": {}
        if TO_FILL in legend["colours"]
        else dict(zip(colours, positions, strict=False)),
        **{key: picture.get(key, []) for key in ("background", "no_data", "hide")},
        "map": picture.get("map"),
        "hide_lettering": "fixed" in picture or (is_draft and not sample.site),
        "rates": "" if rates == TO_FILL else " ".join(map(str, rates)),
        "unit": _given({"unit": MM_H} | scale, "unit"),
        **{key: _given(picture, key) for key in ("km_per_pixel", "range_km")},
        "landmarks": [_first_place(picture, site_of(table, sample)), None],
        "radar_first": bool(_given(picture, "centre")) or "projection" not in picture,
    }
    return checked(values, Form, name=name)


def site_of(table: Any, sample: PictureSample) -> Any:
    """The table of the site whose code is in the pictures' names, else of the first site."""
    words = set(re.split("[^A-Z0-9]", Path(sample.paths[0]).name.upper()))
    sites = table.get("sites") or {"": {}}
    for code, site in sites.items():
        if words.intersection(map(str.upper, [code, *site.get("aliases", [])])):
            return site
    return first_of(sites)


def first_of(tables: Any) -> Any:
    return next(iter(tables.values()))


def _first_place(picture: dict[str, Any], site: dict[str, Any]) -> dict[str, Any] | None:
    """The radar, or else the place by which the page put a composite on the Earth."""
    if _given(picture, "centre"):
        position = ", ".join(filter(None, (_given(site, "lat"), _given(site, "lon"))))
        return {"row": picture["centre"][0], "col": picture["centre"][1], "position": position}
    if placed := read_projection_keys(picture):
        row, col, lat, lon = placed[0]
        return {"row": row, "col": col, "position": f"{lat}, {lon}"}
    return None


def _given(table: dict[str, Any], key: str) -> str:
    return "" if table.get(key, TO_FILL) == TO_FILL else str(table[key])
