"""Writing the page's form into a profile's file, which keeps its comments and its other keys."""

import textwrap
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from curate.profiles.checks import TO_FILL, profile_from, to_fill
from curate.profiles.drafting import make_draft, profile_path
from curate.profiles.form import Form, first_of, form_of, site_of
from curate.profiles.placement import (
    Grid,
    Placement,
    fit_grid,
    projection_keys,
    read_projection_keys,
)
from curate.profiles.samples import take_sample
from curate.profiles.trial import Trial
from curate.profiles.typed_values import parse_number, parse_rates
from db.radar.profile import MM_H, Bitmap, Box, Profile
from db.support.arrays import Bools
from db.support.atomic_writes import holds_all, whole
from db.support.errors import UserError
from db.support.toml import read_table

Table = MutableMapping[str, Any]

# What a key means when it is left out.
_DEFAULTS = {"credit": "", "no_data": [], "hide": [], "unit": MM_H}
# The page's words for the keys that a draft leaves open.
_TO_FILL_WORDS = {
    "names": "the pattern of names",
    "km_per_pixel": "two places or the km a pixel",
    "rates": "the rates",
    "unit": "the unit",
    "lat": "the radar's position",
    "lon": "the radar's position",
}


class Editor:
    """The profile at `path`, or a new draft if there is none, with a sample of its pictures.

    A form is always written into the file as it was opened, and only where the two differ. So an
    untouched form changes nothing, and a saved mistake that is undone leaves no trace.
    """

    def __init__(self, folder: str | Path, path: str | Path, *, legend: str | Path | None = None):
        self.folder = str(folder)
        self.path, self.sample = profile_path(path), take_sample(folder)
        self.draft, self._text = make_draft(self.sample, self.path, legend=legend)
        if self.path.exists():
            read_table(self.path)
            self._text = _read(self.path)
        self._on_disk, self._table = self._text, tomlkit.parse(self._text).unwrap()
        self.notes = self.draft.notes if any(to_fill(self._table)) else []
        self._trials: dict[str, Trial] = {}
        try:
            self.form = self._opened = form_of(self._table, self.sample, str(self.path))
        except (KeyError, IndexError, TypeError, AttributeError, StopIteration):
            raise UserError(
                f"{self.path} is not a profile. Give another name for a new one."
            ) from None

    def trial(self, form: Form) -> Trial:
        """The sample of pictures, decoded with the form's colours and boxes."""
        if not (form.colours and form.background):
            raise UserError(f"Choose the {'background' if form.colours else 'legend'}'s colours.")
        picture = form.model_dump(include={"map", "hide", "background", "no_data"})
        key = f"{form.colours} {picture}"
        trial = self._trials.get(key) or Trial.of(self.sample, form.colours, **picture)
        self._trials = {key: trial}
        return trial

    def lettering(self, form: Form) -> Bools:
        """The pixels to hide as lettering.

        Those that the file hides already are kept, as frames outside the sample may have them.
        """
        stored = self._stored_lettering()
        if self._differs(form, "colours", "background", "no_data", "map", "hide", "hide_lettering"):
            trial = self.trial(form)
            stored = (stored & (trial.grids[0] != 0)) | trial.fixed
        elif not stored.any() and form.hide_lettering:
            stored = self.trial(form).fixed
        return stored & form.hide_lettering

    def filled_in(self, form: Form) -> tuple[Profile, str]:
        """The profile that the form makes, and its text. A UserError says what is lacking."""
        document = tomlkit.parse(self._text)
        table: Any = document
        if any(form.landmarks) and self._differs(form, "landmarks") and not table.get("sites"):
            table["sites"] = {"RADAR": {}}
        if self._differs(form, "names"):
            table["names"] = [form.names or TO_FILL, *table["names"][1:]]
        if self._differs(form, "names_timezone", "credit"):
            _put(table, names_timezone=form.names_timezone.strip() or None, credit=form.credit)
        self._write_legend(form, table["legends"][0], first_of(table["scales"]))
        self._write_hidden_parts(form, table["picture"])
        self._write_geography(form, table["picture"], site_of(table, self.sample))
        if blank := [key.rpartition(".")[2] for key in to_fill(document.unwrap())]:
            wanted = dict.fromkeys(_TO_FILL_WORDS.get(key, key) for key in blank)
            raise UserError(f"Still to fill in: {', '.join(wanted)}.")
        return profile_from(document.unwrap(), name="The profile"), tomlkit.dumps(document)

    def save(self, form: Form) -> None:
        """If the file was changed meanwhile, as in an editor, that version is kept beside it."""
        _, text = self.filled_in(form)

        def is_as_we_left_it(old: Path, new: Path) -> bool:
            return _read(old) == self._on_disk or holds_all(old, new)

        if not self.path.exists() or _read(self.path) != text:
            with whole(self.path, supersedes=is_as_we_left_it) as draft:
                draft.write_bytes(text.encode())
        self._on_disk, self.form = text, form

    def _differs(self, form: Form, *fields: str) -> bool:
        """Whether any of these fields has been changed since the file was opened."""
        return form.model_dump(include=set(fields)) != self._opened.model_dump(include=set(fields))

    def _stored_lettering(self) -> Bools:
        shape, fixed = self.sample.usual.shape, self._table["picture"].get("fixed")
        try:
            return Bitmap.model_validate(fixed).unpacked(shape)
        except ValueError:  # There is none, or it is damaged.
            return np.zeros(shape, bool)

    def _write_legend(self, form: Form, legend: Table, scale: Table) -> None:
        steps = form.steps()
        if self._differs(form, "colours", "positions") or TO_FILL in legend["colours"]:
            uneven = steps != list(range(len(steps)))
            _put(legend, colours=_listed(form.colours), levels=None)
            _put(legend, positions=_listed(steps) if uneven else None)
        if form.colours and self._differs(form, "rates", "colours", "positions"):
            if "levels" in legend:
                rates = parse_rates(form.rates, max(legend["levels"]))
            else:
                rates = parse_rates(form.rates, len(steps), steps[-1])
            _put(scale, rates=_inline(rates) if isinstance(rates, dict) else rates)
        _put(scale, unit=form.unit or TO_FILL)

    def _write_hidden_parts(self, form: Form, picture: Table) -> None:
        if self._differs(form, "background", "no_data"):
            _put(picture, background=form.background, no_data=form.no_data)
        _put(picture, map=form.map and _inline(form.map), hide=_listed(map(_inline, form.hide)))
        lettering = self.lettering(form)
        if not form.hide_lettering or (lettering != self._stored_lettering()).any():
            _put(picture, fixed=_bitmap(lettering) if lettering.any() else None)

    def _write_geography(self, form: Form, picture: Table, site: Table) -> None:
        first = form.landmarks[0]
        radar = first if form.radar_first else None
        reach = parse_number(form.range_km, "range") if form.range_km.strip() else None
        if reach is not None and not (radar and reach > 0):
            raise UserError("A range must be over 0 km, and needs the radar as the first place.")
        _put(picture, range_km=reach)
        moved = self._differs(form, "landmarks", "radar_first", "km_per_pixel", "map")
        if not (moved or picture.get("centre") == TO_FILL):
            return

        known, placement = form.known_places()[0], self._placement(form)
        if first and not (radar or known):
            raise UserError("Type the first place's latitude and longitude.")
        _put(picture, km_per_pixel=placement.km_per_pixel if placement else TO_FILL)
        _put(picture, centre=radar and [radar.row, radar.col])
        if radar or "centre" in self._table["picture"]:
            _put(site, lat=radar and known and known.lat, lon=radar and known and known.lon)
        if not placement:
            return
        if self._has_users_projection():
            self._move_within_projection(form, picture, placement)
        elif known and (placement.degrees_per_pixel or not radar):
            _put(picture, **projection_keys(known, placement, form.map))
        else:  # The radar's position and the scale place the map, or else nothing does.
            _put(picture, projection=None, corner=None, pixel_metres=None)

    def _has_users_projection(self) -> bool:
        picture = self._table["picture"]
        return "corner" in picture and not read_projection_keys(picture)

    def _placement(self, form: Form) -> Placement | None:
        """The scale by two places, else as typed. A map in degrees stays one when it is scaled."""
        if measured := form.measured():
            return measured
        km, stored = form.typed_scale(), read_projection_keys(self._table["picture"])
        if km and stored and stored[1].degrees_per_pixel:
            return Placement(km, 0, stored[1].degrees_per_pixel * km / stored[1].km_per_pixel)
        return Placement(km) if km else None

    def _move_within_projection(self, form: Form, picture: Table, placement: Placement) -> None:
        """Keep a projection that a person gave, and change only where the pixels lie in it.

        A click on the radar alone does not move the map, as it is less exact than a given corner.
        """
        opened, (first, second) = self._table["picture"], form.known_places()
        if opened["km_per_pixel"] == TO_FILL:
            opened = opened | {"km_per_pixel": placement.km_per_pixel}
        grid = Grid.of(opened)
        if landmark := form.landmarks[0]:
            grid = grid.at(landmark.row, landmark.col)
        if "pixel_metres" not in opened:
            side = 1000 * placement.km_per_pixel
            grid = grid._replace(width=side, height=side)
        if first and (second or not form.radar_first):
            grid = fit_grid(grid, opened["projection"], first, second)
        if first and second:
            _put(picture, pixel_metres=[grid.width, grid.height])
        if grid.corner(form.map) != [round(metres) for metres in opened["corner"]]:
            _put(picture, corner=grid.corner(form.map))


def _read(path: Path) -> str:
    """The file's text with its own line endings."""
    return path.read_bytes().decode("utf-8-sig", "replace")


def _put(table: Table, **values: Any) -> None:
    """Set keys, or take out those that are None. An unchanged value keeps its comments."""
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif table.get(key, _DEFAULTS.get(key)) != value:
            table[key] = value


def _inline(values: Box | dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values.model_dump(mode="json") if isinstance(values, Box) else values)
    return table


def _listed(values: Iterable[Any]) -> Any:
    array = tomlkit.array()
    array.extend(values)
    return array.multiline(True)


def _bitmap(pixels: Bools) -> dict[str, Any]:
    lines = textwrap.fill(Bitmap.of(pixels).pixels, 100)
    return {"pixels": tomlkit.string(f"\n{lines}", multiline=True)}
