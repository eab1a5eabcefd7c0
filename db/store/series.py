"""Finding and recording series."""

from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Connection, exists, select
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.places import Place, Target
from db.radar.profile import Profile
from db.radar.series import Series
from db.settings import Settings
from db.store.targets import save_target
from db.support.errors import UserError, unknown_choice


@lru_cache(256)
def _profile(text: str) -> Profile:
    return Profile.model_validate_json(text)


def all_series(connection: Connection) -> list[Series]:
    table = schema.series
    rows = connection.execute(select(table).order_by(table.c.site, table.c.product))
    return [Series(row.id, row.site, row.product, _profile(row.profile)) for row in rows]


def matching_series(
    connection: Connection,
    name: str | None = None,
    *,
    site: str | None = None,
    product: str | None = None,
) -> list[Series]:
    """The series that fit `name` (SITE/PRODUCT, or one of the two), `site` and `product`.

    It is an error if there is none.
    """
    known = all_series(connection)
    if not known:
        raise UserError("This workspace has no frames. Run `curate import` or `curate download`.")
    found = [series for series in known if series.matches(site, product)]
    if name:
        left, slash, right = name.partition("/")
        readings = [(left, right)] if slash else [(name, None), (None, name)]
        found = [series for series in found if any(series.matches(*pair) for pair in readings)]
    if not found:
        asked = "/".join(filter(None, (name, site, product)))
        raise unknown_choice("series", asked, (series.name for series in known))
    return found


def find_series(
    connection: Connection,
    name: str | None = None,
    *,
    site: str | None = None,
    product: str | None = None,
    settings: Settings | None = None,
) -> Series:
    """The one series meant. Among several that fit, the site and product of `settings` decide."""
    found = matching_series(connection, name, site=site, product=product)
    found = [series for series in found if _has_frames(connection, series)] or found
    if settings:
        found = [series for series in found if series.matches(settings.site, None)] or found
        found = [series for series in found if series.matches(None, settings.product)] or found
    if len(found) > 1:
        names = ", ".join(series.name for series in found)
        raise UserError(f"Several series fit. Choose one with --series: {names}.")
    return found[0]


def ensure_series(connection: Connection, profile: Profile, site: str, product: str) -> Series:
    """The series of these codes, created if new, with the targets that the profile builds in.

    A changed profile replaces the stored one, unless stored grids would then be misread.
    """
    table, text = schema.series, profile.model_dump_json()
    rows = connection.execute(select(table).where(table.c.site == site)).all()
    for row in rows:
        if row.product == product and row.profile == text:
            return Series(row.id, site, product, profile)
    offered = Series(0, site, product, profile)
    for row in rows:
        stored = Series(row.id, site, row.product, _profile(row.profile))
        fits = stored.picture.shape == offered.picture.shape and (
            row.product != product or stored.kind == offered.kind
        )
        if not fits and _has_frames(connection, stored):
            raise UserError(
                f"{stored.name} was imported with another scale or geometry than the profile "
                f"'{profile.name}' has. Use another --site or a new workspace."
            )
    if not rows:
        for name, pixel in offered.site_facts.targets.items():
            save_target(connection, Target(site, name, Place(*pixel, 2)))
    values = {"filtered": offered.filtered, "profile": text}
    statement = insert(table).values(site=site, product=product, **values)
    statement = statement.on_conflict_do_update(["site", "product"], set_=values)
    return replace(offered, id=connection.execute(statement.returning(table.c.id)).scalar_one())


def _has_frames(connection: Connection, series: Series) -> bool:
    return bool(connection.scalar(select(exists().where(schema.frames.c.series_id == series.id))))
