"""Changing a profile's file by a form, which keeps its comments and its other keys."""

import textwrap
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import Field

from curate.profiles.checks import TO_FILL, profile_from, to_fill
from curate.profiles.drafting import profile_path, work_out
from curate.profiles.entries import parse_number, parse_position, parse_rates
from curate.profiles.placement import Known, Placement, measure, projection_keys
from curate.profiles.samples import PictureSample, take_sample
from curate.profiles.trial import Trial
from db.radar.profile import MM_H, Background, Bitmap, Box, Colour, Index, Profile
from db.support.errors import UserError
from db.support.files import holds_all, whole
from db.support.toml import Section, checked, read_table

Table = MutableMapping[str, Any]

# What a key means when it is left out.
_UNSAID = {"credit": "", "no_data": [], "hide": [], "unit": MM_H}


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

    With `radar_first`, the first of the `landmarks` is the radar.
    """

    names: str
    names_timezone: str
    credit: str
    colours: list[Colour]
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

    def measured(self) -> Placement | None:
        """What two landmarks give, once both have their positions."""
        first, second = (one and one.known() for one in self.landmarks)
        return measure(first, second) if first and second else None

    def placement(self) -> Placement | None:
        typed = self.km_per_pixel.strip()
        return self.measured() or (Placement(parse_number(typed, "scale")) if typed else None)


class Editor:
    """The profile at `path`, or a new draft if there is none, with a sample of its pictures."""

    def __init__(self, folder: str | Path, path: str | Path, *, legend: str | Path | None = None):
        self.folder = str(folder)
        self.path, self.sample = profile_path(path), take_sample(folder)
        self.draft, self._text = work_out(self.sample, self.path, legend=legend)
        if self.path.exists():
            read_table(self.path)
            self._text = self.path.read_text("utf-8-sig")
        self._on_disk = self._text
        self.notes = self.draft.notes if f'= "{TO_FILL}"' in self._text else []
        self._trials: dict[str, Trial] = {}
        try:
            self.form = _form_of(tomlkit.parse(self._text).unwrap(), self.sample, str(self.path))
        except (KeyError, IndexError, TypeError, AttributeError, StopIteration):
            raise UserError(
                f"{self.path} is not a profile. Give another name for a new one."
            ) from None

    def trial(self, form: Form) -> Trial:
        """The sample under the form's colours and boxes."""
        if not (form.colours and form.background):
            raise UserError(f"Choose the {'background' if form.colours else 'legend'}'s colours.")
        picture = form.model_dump(include={"map", "hide", "background", "no_data"})
        key = f"{form.colours} {picture}"
        trial = self._trials.get(key) or Trial.of(self.sample, form.colours, **picture)
        self._trials = {key: trial}
        return trial

    def filled_in(self, form: Form) -> tuple[Profile, str]:
        """The profile that the form makes, and its text. A UserError says what is lacking."""
        document = tomlkit.parse(self._text)
        table: Any = document
        if any(form.landmarks) and not table.get("sites"):
            table["sites"] = {"RADAR": {}}
        if form.names != self.form.names:
            table["names"] = [form.names or TO_FILL, *table["names"][1:]]
        _put(table, names_timezone=form.names_timezone.strip() or None, credit=form.credit)
        self._write_colours(form, table["legends"][0], table["picture"])
        rates = parse_rates(form.rates, max(table["legends"][0].get("levels", [len(form.colours)])))
        rates = _inline(rates) if isinstance(rates, dict) else rates
        _put(_first(table["scales"]), rates=rates, unit=form.unit or TO_FILL)
        self._write_geography(form, table["picture"], _first(table.get("sites") or {"": {}}))
        if blank := list(to_fill(document.unwrap())):
            wanted = ", ".join(key.rpartition(".")[2].replace("_", " ") for key in blank)
            raise UserError(f"Still to fill in: {wanted}.")
        return profile_from(document.unwrap(), name="The profile"), tomlkit.dumps(document)

    def _write_colours(self, form: Form, legend: Table, picture: Table) -> None:
        if form.colours != self.form.colours or TO_FILL in legend["colours"]:
            _put(legend, colours=_listed(form.colours), levels=None)
        trial = self.trial(form)
        _put(picture, background=form.background, no_data=form.no_data)
        _put(picture, map=form.map and _inline(form.map), hide=_listed(map(_inline, form.hide)))
        _put(picture, fixed=_bitmap(trial) if form.hide_lettering and trial.fixed.any() else None)

    def _write_geography(self, form: Form, picture: Table, site: Table) -> None:
        placement, reach = form.placement(), form.range_km.strip()
        _put(picture, km_per_pixel=placement.km_per_pixel if placement else TO_FILL)
        _put(picture, range_km=parse_number(reach, "range") if reach else None)
        # A position that the file gives by other means stays until a landmark is changed.
        if picture.get("centre") == TO_FILL or _positioned(form) != _positioned(self.form):
            _place(form, picture, site)
        elif "corner" in picture:
            _move_corner(picture, self.form.map, form.map)

    def save(self, form: Form) -> None:
        """If the file was changed meanwhile, as in an editor, that version is kept beside it."""
        _, text = self.filled_in(form)

        def unchanged(old: Path, new: Path) -> bool:
            return old.read_text("utf-8-sig", "replace") == self._on_disk or holds_all(old, new)

        with whole(self.path, supersedes=unchanged) as draft:
            draft.write_text(text, "utf-8")
        self._text, self._on_disk, self.form = text, text, form


def _positioned(form: Form) -> tuple[object, ...]:
    by_scale = form.landmarks[0] and not form.radar_first
    return form.landmarks, form.radar_first, by_scale and form.km_per_pixel


def _move_corner(picture: Table, old: Box | None, new: Box | None) -> None:
    """The corner is the map's, so it follows the map's box."""
    (top, left), (new_top, new_left) = (
        (box.rows[0], box.cols[0]) if box else (0, 0) for box in (old, new)
    )
    if picture["km_per_pixel"] != TO_FILL:
        width, height = picture.get("pixel_metres") or [1000 * picture["km_per_pixel"]] * 2
        x, y = picture["corner"]
        _put(picture, corner=[x + (new_left - left) * width, y - (new_top - top) * height])


def _place(form: Form, picture: Table, site: Table) -> None:
    """Write the position that the form's landmarks give, in place of any other."""
    first, placement = form.landmarks[0], form.placement()
    radar = first if form.radar_first else None
    known = first and first.known()
    if first and not (radar or known):
        raise UserError("Type the first place's latitude and longitude.")
    _put(picture, centre=radar and [radar.row, radar.col])
    _put(site, lat=radar and known and known.lat, lon=radar and known and known.lon)
    if known and placement and (placement.degrees_per_pixel or not radar):
        _put(picture, **projection_keys(known, placement, form.map))
    elif first:
        _put(picture, projection=None, corner=None, pixel_metres=None)


def _form_of(table: dict[str, Any], sample: PictureSample, name: str) -> Form:
    def given(part: dict[str, Any], key: str) -> str:
        return "" if part.get(key, TO_FILL) == TO_FILL else str(part[key])

    picture, scale, colours = (
        table["picture"],
        _first(table["scales"]),
        table["legends"][0]["colours"],
    )
    if (picture["height"], picture["width"]) != sample.usual.shape:
        size = "{1}x{0}".format(*sample.usual.shape)
        raise UserError(f"{name} is for pictures of another size than these, which are {size}.")
    site, rates, radar = _first(table.get("sites") or {"": {}}), scale["rates"], None
    if given(picture, "centre"):
        position = ", ".join(filter(None, (given(site, "lat"), given(site, "lon"))))
        radar = {"row": picture["centre"][0], "col": picture["centre"][1], "position": position}
    if isinstance(rates, dict):
        by = f"times {rates['factor']}" if "factor" in rates else f"by {rates['step']}"
        rates = [rates["first"], by]
    values = {
        "names": table["names"][0].replace(TO_FILL, ""),
        **{key: given(table, key) for key in ("names_timezone", "credit")},
        "colours": [colour for colour in colours if colour != TO_FILL],
        **{key: picture.get(key, []) for key in ("background", "no_data", "hide")},
        "map": picture.get("map"),
        "hide_lettering": "fixed" in picture or not (given(picture, "km_per_pixel") or sample.site),
        "rates": "" if rates == TO_FILL else " ".join(map(str, rates)),
        "unit": given({"unit": MM_H} | scale, "unit"),
        **{key: given(picture, key) for key in ("km_per_pixel", "range_km")},
        "landmarks": [radar, None],
        "radar_first": bool(radar) or "projection" not in picture,
    }
    return checked(values, Form, name=name)


def _first(tables: Any) -> Any:
    return next(iter(tables.values()))


def _put(table: Table, **values: Any) -> None:
    """None takes a key out. A value that is as it was keeps its layout and comments."""
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif table.get(key, _UNSAID.get(key)) != value:
            table[key] = value


def _inline(values: Box | dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values.model_dump(mode="json") if isinstance(values, Box) else values)
    return table


def _listed(values: Any) -> Any:
    array = tomlkit.array()
    array.extend(values)
    return array.multiline(True)


def _bitmap(trial: Trial) -> dict[str, Any]:
    lines = textwrap.fill(Bitmap.of(trial.fixed).pixels, 100)
    return {"pixels": tomlkit.string(f"\n{lines}", multiline=True)}
