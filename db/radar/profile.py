"""A profile: what one agency's pictures look like, and what their names say."""

import re
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from db.support.errors import UserError, unknown_choice
from db.support.toml import Section

MAX_SIDE_PIXELS = 8192
MAX_LEVELS = 127
HEAVY_RATE_MM_H = 2.0
TRANSPARENT = "transparent"

_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")


def _colour(text: str) -> str:
    colour = text.strip().lower().removeprefix("#")
    if colour != TRANSPARENT and not re.fullmatch("[0-9a-f]{6}", colour):
        raise ValueError(f"'{text}' is not a colour such as 99ccff")
    return colour


def _code(text: str) -> str:
    if not _CODE.fullmatch(text):
        raise ValueError(f"'{text}' is not a code of letters, digits, '_', '.' and '-'")
    return text.upper()


Colour = Annotated[str, AfterValidator(_colour)]
Code = Annotated[str, AfterValidator(_code)]
Index = Annotated[int, Field(ge=0, lt=MAX_SIDE_PIXELS)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PIXELS)]


class Box(Section):
    """First and last row and column, counted from the whole picture's top-left corner."""

    rows: tuple[Index, Index]
    cols: tuple[Index, Index]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.rows[0], self.rows[1] + 1), slice(self.cols[0], self.cols[1] + 1)


class Ring(Section):
    """A circle around the radar that archive pictures draw in a legend colour."""

    colour: Colour
    km: tuple[float, float]


class Picture(Section):
    """The geometry. `centre` is the radar's row and column; a composite of radars has none."""

    width: Side
    height: Side
    km_per_pixel: float = Field(gt=0.001, lt=1000)
    map: Box | None = None
    centre: tuple[Index, Index] | None = None
    range_km: float | None = Field(default=None, gt=0)
    hide: tuple[Box, ...] = ()
    ring: Ring | None = None
    background: tuple[Colour, ...] = Field(min_length=1)
    archive_hidden_share: float | None = Field(default=None, gt=0, lt=1)
    legend_shown: bool = False

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for box in (self.area, *self.hide):
            (top, bottom), (left, right) = box.rows, box.cols
            if not (top <= bottom < self.height and left <= right < self.width):
                raise ValueError(f"rows {box.rows}, cols {box.cols} do not lie in the picture")
        if (self.ring or self.range_km) and not self.centre:
            raise ValueError("`ring` and `range_km` need `centre`")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> Box:
        return self.map or Box(rows=(0, self.height - 1), cols=(0, self.width - 1))

    def distance_km(self, centre: tuple[int, int] | None = None) -> NDArray[np.float64]:
        """(rows, cols): how far each pixel is from `centre`, by default the radar."""
        origin = centre or self.centre
        assert origin is not None
        rows, cols = np.ogrid[: self.height, : self.width]
        return np.hypot(rows - origin[0], cols - origin[1]) * self.km_per_pixel

    def off_map(self) -> NDArray[np.bool_]:
        """(rows, cols): the pixels that never show weather, such as the legend and the border."""
        off = np.ones(self.shape, bool)
        off[self.area.slices] = False
        for box in self.hide:
            off[box.slices] = True
        return off

    def unobserved(self) -> NDArray[np.bool_]:
        """(rows, cols): off the map or out of range, where background does not mean dry."""
        off = self.off_map()
        return off | (self.distance_km() > self.range_km) if self.range_km else off


class Legend(Section):
    """Colours from weak to strong. They stand for levels 1, 2, ... unless `levels` says which."""

    colours: tuple[Colour, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    levels: tuple[Annotated[int, Field(ge=1, le=MAX_LEVELS)], ...] | None = None

    @model_validator(mode="after")
    def _one_level_a_colour(self) -> Self:
        if len(set(self.colours)) != len(self.levels or self.colours):
            raise ValueError("each colour must stand once, with one level")
        return self

    @property
    def level_of(self) -> dict[str, int]:
        levels = self.levels or range(1, len(self.colours) + 1)
        return dict(zip(self.colours, levels, strict=True))


class Scale(Section):
    """The lowest rate of each level, from level 1 up."""

    rates: tuple[float, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    unit: str = "mm/h"
    heavy_level: int | None = Field(default=None, ge=1)
    note: str = ""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if any(low >= high for low, high in pairwise(self.rates)):
            raise ValueError("`rates` must rise")
        if not self.heavy_level and (self.unit != "mm/h" or self.rates[-1] < HEAVY_RATE_MM_H):
            raise ValueError("give `heavy_level`, as no level reaches 2 mm/h")
        return self


class Product(Section):
    scale: str
    filtered: bool = False
    aliases: tuple[Code, ...] = ()


class Site(Section):
    name: str | None = None
    aliases: tuple[Code, ...] = ()
    lat: float | None = Field(default=None, ge=-90, le=90)
    lon: float | None = Field(default=None, ge=-180, le=180)
    timezone: str | None = None
    targets: dict[str, tuple[Index, Index]] = Field(default_factory=dict)


class Profile(Section):
    """The whole of a profile's TOML file. `sources` is read by the downloader."""

    name: str
    credit: str = ""
    names: tuple[str, ...] = Field(min_length=1)
    composite_marks: tuple[str, ...] = ()
    cadence_minutes: tuple[Annotated[int, Field(ge=1, le=1440)], ...] = Field(
        default=(10,), min_length=1
    )
    picture: Picture
    legends: tuple[Legend, ...] = Field(min_length=1)
    scales: dict[str, Scale] = Field(min_length=1)
    products: dict[Code, Product] = Field(min_length=1)
    sites: dict[Code, Site] = Field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        top = max(max(legend.level_of.values()) for legend in self.legends)
        for name, product in self.products.items():
            if product.scale not in self.scales:
                raise ValueError(f"product {name} has the unknown scale '{product.scale}'")
        for name, scale in self.scales.items():
            if len(scale.rates) != top or (scale.heavy_level or 1) > top:
                raise ValueError(f"scale {name} needs one rate for each of the {top} levels")
        colours = {colour for legend in self.legends for colour in legend.colours}
        if both := colours & set(self.picture.background):
            raise ValueError(f"{min(both)} is both a background and a legend colour")
        if len(colours) + len(self.picture.background) > 250:
            raise ValueError("a profile may name at most 250 colours")
        for site in self.sites.values():
            for name, (row, col) in site.targets.items():
                if row + 2 > self.picture.height or col + 2 > self.picture.width:
                    raise ValueError(f"target {name} does not lie in the picture")
        return self

    def site_code(self, given: str) -> str:
        """The one code of a site, given any of its codes or its name. New codes pass unchanged."""
        wanted = given.strip().upper()
        for code, site in self.sites.items():
            if wanted in (code, *site.aliases, (site.name or code).upper()):
                return code
        if not _CODE.fullmatch(wanted):
            raise UserError(f"'{given}' is not a site's code or name. A code looks like CASFT.")
        return wanted

    def product_code(self, given: str) -> str:
        wanted = given.strip().upper()
        for code, product in self.products.items():
            if wanted in (code, *product.aliases):
                return code
        raise unknown_choice("product", given, self.products)
