"""The targets of each site."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from db import schema
from db.radar.places import Place, Target
from db.store.candidates import AT_CANDIDATE
from db.support.errors import UserError, argument, unknown_choice


def site_targets(connection: Connection, site: str) -> list[Target]:
    table = schema.targets
    rows = connection.execute(select(table).where(table.c.site == site).order_by(table.c.name))
    return [Target(site, row.name, Place(row.row, row.col, row.size)) for row in rows]


def find_targets(connection: Connection, site: str, names: Sequence[str] = ()) -> list[Target]:
    """The site's targets of these names, in any letter case; with no name, its only one."""
    known = {target.name.casefold(): target for target in site_targets(connection, site)}
    if not known:
        raise UserError(
            f"{site} has no target. Add one with `curate target add NAME --site {site} "
            "--pixel ROW,COL`."
        )
    valid = [target.name for target in known.values()]
    if not names and len(known) > 1:
        raise UserError(
            f"{site} has several targets. Choose with {argument('target')}: {', '.join(valid)}."
        )
    for name in names:
        if name.casefold() not in known:
            raise unknown_choice(f"{site} target", name, valid)
    return [known[name] for name in dict.fromkeys(map(str.casefold, names or valid))]


def save_target(connection: Connection, target: Target) -> None:
    """Record a target. Its candidates must be added in the same transaction."""
    values = {"site": target.site, "name": target.name, **target.place._asdict()}
    connection.execute(insert(schema.targets).values(values))


def delete_target(connection: Connection, target: Target) -> None:
    """Its candidates go too, unless they have labels or another target has the same place."""
    connection.execute(delete(schema.targets).filter_by(site=target.site, name=target.name))
    if all(other.place != target.place for other in site_targets(connection, target.site)):
        table = schema.candidates
        labelled = exists().where(AT_CANDIDATE)
        connection.execute(delete(table).where(*_candidates_of(target), ~labelled))
        connection.execute(update(table).where(*_candidates_of(target)).values(for_label=True))


def count_candidates(connection: Connection, target: Target) -> int:
    query = select(func.count()).where(*_candidates_of(target))
    return connection.execute(query).scalar_one()


def _candidates_of(target: Target) -> list[ColumnElement[bool]]:
    candidates, frames, series = schema.candidates.c, schema.frames.c, schema.series.c
    of_site = exists().where(
        frames.id == candidates.frame_id, series.id == frames.series_id, series.site == target.site
    )
    return [*(candidates[name] == at for name, at in target.place._asdict().items()), of_site]
