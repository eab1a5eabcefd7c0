"""Adding a target, with the candidates of its place."""

import re
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from db import schema
from db.radar.places import Place, Target
from db.radar.series import Series
from db.store.candidates import Echo, add_candidates, pixels_at
from db.store.frames import good_frames
from db.store.grids import map_grids
from db.store.masks import require_visible, usually_hidden
from db.store.series import matching_series
from db.store.targets import save_target, site_targets
from db.support.errors import UserError
from db.workspace import Workspace

MAX_SIZE = 64


@dataclass(frozen=True)
class AddedTarget:
    name: str
    site: str
    row: int
    col: int
    size: int
    candidates: int


def add_target(
    workspace: Workspace,
    name: str,
    *,
    site: str | None = None,
    pixel: tuple[int, int] | None = None,
    position: tuple[float, float] | None = None,
    size: int = 2,
) -> AddedTarget:
    """Name a place and queue its candidates in every series of the site.

    Give its top-left `pixel` (row, column), or its `position` (latitude, longitude).
    Adding the same target again changes nothing.
    """
    if not re.fullmatch(r"\w[\w .'-]{0,59}", name):
        raise UserError(
            f"'{name}' cannot name a target. Use up to 60 letters, digits, '-' and ' '."
        )
    if (pixel is None) == (position is None):
        raise UserError("Say where the target is, with --pixel ROW,COL or with --lat and --lon.")
    if not 1 <= size <= MAX_SIZE:
        raise UserError(f"A target's size is 1 to {MAX_SIZE} pixels, not {size}.")

    with workspace.read() as connection:
        of_site = _site_series(workspace, connection, site)
        first = of_site[0]
        place = Place(*(pixel or _pixel_of(first, position, size)), size)
        if not place.fits(first.picture.shape):
            area = first.picture.area
            raise UserError(
                f"Pixel {place.row},{place.col} is outside the map of {first.site}, which has rows "
                f"{area.rows[0]} to {area.rows[1]} and columns {area.cols[0]} to {area.cols[1]}."
            )
        target = Target(first.site, name, place)
        _is_new(connection, target)
        hidden = [usually_hidden(connection, series) for series in of_site]
        if all(one[place.slices].all() for one in hidden):
            require_visible(target, hidden[0])
        seen: dict[tuple[int, bytes], Echo] = {}
        for series in of_site:
            _echoes(connection, series, place, seen)

    # Frames imported since the scan above are read now, while no more can arrive.
    with workspace.write() as connection:
        if _is_new(connection, target):
            save_target(connection, target)
        for series in matching_series(connection, site=first.site):
            add_candidates(connection, _echoes(connection, series, place, seen))
        return AddedTarget(name, first.site, *place, _count(connection, target))


def _site_series(workspace: Workspace, connection: Connection, site: str | None) -> list[Series]:
    found = matching_series(connection, site=site)
    found = [series for series in found if series.matches(workspace.settings.site, None)] or found
    sites = sorted({series.site for series in found})
    if len(sites) > 1:
        raise UserError(f"Several sites fit. Choose one with --site: {', '.join(sites)}.")
    return found


def _pixel_of(series: Series, position: tuple[float, float] | None, size: int) -> tuple[int, int]:
    from db.radar.geography import pixel_of

    assert position
    row, col = pixel_of(series, *position)
    return round(row - (size - 1) / 2), round(col - (size - 1) / 2)


def _is_new(connection: Connection, target: Target) -> bool:
    for other in site_targets(connection, target.site):
        if other.name.casefold() == target.name.casefold():
            if other.place != target.place:
                raise UserError(
                    f"{target.site} already has a target '{other.name}', at pixel "
                    f"{other.place.row},{other.place.col}. Choose another name."
                )
            return False
    return True


def _echoes(
    connection: Connection, series: Series, place: Place, seen: dict[tuple[int, bytes], Echo]
) -> list[Echo]:
    """What each frame shows at the place. `seen` keeps the readings by frame and content."""
    frames = good_frames(connection, series)
    frames = frames[~frames.composite]
    keys = list(zip(frames.id.tolist(), map(bytes, frames.sha256), strict=True))
    unread = [key for key in keys if key not in seen]
    ids, shape = [frame_id for frame_id, _ in unread], series.picture.shape
    readings = map_grids(connection, ids, shape, lambda levels: pixels_at(levels, place))
    for key, pixels in zip(unread, readings, strict=True):
        seen[key] = Echo(key[0], place, pixels)
    return [seen[key] for key in keys]


def _count(connection: Connection, target: Target) -> int:
    table = schema.candidates
    query = select(func.count()).select_from(table.join(schema.frames).join(schema.series))
    here = (table.c[name] == value for name, value in target.place._asdict().items())
    return (
        connection.scalar(
            query.where(schema.series.c.site == target.site, table.c.level > 0, *here)
        )
        or 0
    )
