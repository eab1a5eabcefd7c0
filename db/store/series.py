"""Finding and recording series."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Connection, exists, select, update
from sqlalchemy.dialects.sqlite import insert

from db import schema
from db.radar.places import Place, Target
from db.radar.profile import Profile
from db.radar.series import Series
from db.settings import Settings
from db.store.targets import save_target
from db.support.errors import UserError, argument, unknown_choice


@lru_cache(256)
def _profile(text: str) -> Profile:
    return Profile.model_validate_json(text)


def series_by_id(connection: Connection) -> dict[int, Series]:
    """Every series, including those that are retired because they have no files left."""
    return {series.id: series for series in all_series(connection, retired=True)}


def all_series(connection: Connection, *, retired: bool = False) -> list[Series]:
    """In order of name. `retired` adds those whose files are all forgotten or have moved."""
    table = schema.series
    rows = connection.execute(select(table).order_by(table.c.site, table.c.product))
    return [
        Series(row.id, row.site, row.product, _profile(row.profile))
        for row in rows
        if retired or not row.retired
    ]


def matching_series(
    connection: Connection,
    name: str | None = None,
    *,
    site: str | None = None,
    product: str | None = None,
    retired: bool = False,
) -> list[Series]:
    """The series that fit `name` (SITE/PRODUCT, or one of the two), `site` and `product`.

    It is an error if there is none.
    """
    known = all_series(connection, retired=retired)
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
    found = [series for series in found if has_frames(connection, series)] or found
    if settings:
        found = [series for series in found if series.matches(settings.site, None)] or found
        found = [series for series in found if series.matches(None, settings.product)] or found
    return only_series(found)


def only_series(found: Sequence[Series]) -> Series:
    """The one series in `found`. If there are several, the error asks the user to choose."""
    if len(found) > 1:
        names = ", ".join(series.name for series in found)
        raise UserError(f"Several series fit. Choose one with {argument('series')}: {names}.")
    return found[0]


def ensure_series(
    connection: Connection, profile: Profile, site: str, product: str, *, any_scale: bool = False
) -> Series:
    """The series of these codes, created if new, with the targets that the profile builds in.

    A changed profile replaces the stored one. If it decodes differently, the files are marked to be
    decoded again. Another picture size is refused, and so is another scale unless `any_scale`,
    which is for a caller that decodes the files at once.
    """
    table, text = schema.series, profile.model_dump_json()
    rows = connection.execute(select(table).where(table.c.site == site)).all()
    for row in rows:
        if row.product == product and row.profile == text and not row.retired:
            return Series(row.id, site, product, profile)
    offered = Series(0, site, product, profile)
    for row in rows:
        stored = Series(row.id, site, row.product, _profile(row.profile))
        same_size = stored.picture.shape == offered.picture.shape
        fits = same_size and (row.product != product or any_scale or stored.kind == offered.kind)
        if not fits and has_frames(connection, stored):
            raise UserError(
                f"{stored.name} was imported with another {'scale' if same_size else 'size'} than "
                f"the profile '{profile.name}' has. Give another {argument('site')}, or first "
                f"take its frames out with `curate forget --series {stored.name}`."
            )
        if row.product == product and stored.profile.decoding != profile.decoding:
            unusable = {} if fits else {"grid_sha256": None}
            change = update(schema.files).values(stale=True, **unusable)
            connection.execute(change.where(schema.files.c.series_id == row.id))
    if not rows:
        for name, pixel in offered.site_facts.targets.items():
            save_target(connection, Target(site, name, Place(*pixel, 2)))
    values = {"filtered": offered.filtered, "profile": text, "retired": False}
    statement = insert(table).values(site=site, product=product, **values)
    statement = statement.on_conflict_do_update(["site", "product"], set_=values)
    return replace(offered, id=connection.execute(statement.returning(table.c.id)).scalar_one())


def retire_if_empty(connection: Connection, series_id: int) -> None:
    """Leave a series out of all lists while it has no file on record, and list it when it has."""
    frames, files = schema.frames.c, schema.files.c
    in_use = connection.scalar(select(exists().where(frames.series_id == series_id)))
    in_use = in_use or connection.scalar(
        select(exists().where(files.series_id == series_id, files.forgotten.is_(None)))
    )
    change = update(schema.series).where(schema.series.c.id == series_id)
    connection.execute(change.values(retired=not in_use))


def note_archive_change(connection: Connection, series: Series) -> None:
    table = schema.series
    change = update(table).values(archive_changes=table.c.archive_changes + 1)
    connection.execute(change.where(table.c.id == series.id))


def has_frames(connection: Connection, series: Series) -> bool:
    return bool(connection.scalar(select(exists().where(schema.frames.c.series_id == series.id))))
