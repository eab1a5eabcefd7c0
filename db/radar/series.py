"""A series: one site and product, with the profile it was imported by."""

from dataclasses import dataclass
from typing import Any

from db.radar.profile import HEAVY_RATE_MM_H, Picture, Profile, Scale, Site
from db.support.errors import UserError


@dataclass(frozen=True, eq=False)
class Series:
    id: int
    site: str
    product: str
    profile: Profile

    @property
    def name(self) -> str:
        return f"{self.site}/{self.product}"

    @property
    def picture(self) -> Picture:
        return self.profile.picture

    @property
    def site_facts(self) -> Site:
        return self.profile.sites.get(self.site, Site())

    @property
    def scale(self) -> Scale:
        return self.profile.scales[self.profile.products[self.product].scale]

    @property
    def filtered(self) -> bool:
        """Whether the agency has already removed phantom rain."""
        return self.profile.products[self.product].filtered

    @property
    def top_level(self) -> int:
        return len(self.scale.rates)

    @property
    def heavy_level(self) -> int:
        """The lowest level that counts as heavy."""
        lighter = sum(rate < HEAVY_RATE_MM_H for rate in self.scale.rates)
        return self.scale.heavy_level or lighter + 1

    @property
    def kind(self) -> dict[str, Any]:
        """Product, scale and geometry as JSON values: equal for series that one model can serve."""
        geometry = {"width", "height", "km_per_pixel", "map", "centre"}
        return {
            "product": self.product,
            "rates": list(self.scale.rates),
            "unit": self.scale.unit,
            **self.picture.model_dump(mode="json", include=geometry),
        }

    def matches(self, site: str | None, product: str | None) -> bool:
        """Whether these names, by any alias and in any letter case, fit. None fits all."""
        try:
            return (site is None or self.profile.site_code(site) == self.site) and (
                product is None or self.profile.product_code(product) == self.product
            )
        except UserError:
            return False
