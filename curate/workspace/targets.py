"""Adding, moving and removing targets, with the candidates of their places."""

import re
import unicodedata
from dataclasses import dataclass

from sqlalchemy import Connection

from db.radar.places import Place, Target
from db.radar.series import Series
from db.store.candidates import Echo, add_candidates, pixels_at
from db.store.frames import good_frames
from db.store.grids import map_grids
from db.store.masks import present_mask, require_visible, usually_hidden
from db.store.series import all_series, matching_series
from db.store.targets import count_candidates, delete_target, save_target, site_targets
from db.support.errors import UserError, argument, unknown_choice
from db.support.progress import note
from db.workspace import Workspace

MAX_SIZE = 64


@dataclass(frozen=True)
class TargetReport:
    """`row` and `col` are its top-left pixel. One that was moved says where it `was`."""

    name: str
    site: str
    row: int
    col: int
    size: int
    candidates: int
    was: Place | None = None


def list_targets(workspace: Workspace, *, site: str | None = None) -> list[TargetReport]:
    """The targets of every site, or of one."""
    with workspace.read() as connection:
        return [_report(connection, target) for target in _targets(connection, site)]


def add_target(
    workspace: Workspace,
    name: str,
    *,
    site: str | None = None,
    pixel: tuple[int, int] | None = None,
    position: tuple[float, float] | None = None,
    size: int = 2,
) -> TargetReport:
    """Name a place and queue its candidates in every series of the site.

    Give its top-left `pixel` (row, column), or its `position` (latitude, longitude).
    Adding the same target again changes nothing.
    """
    if not re.fullmatch(r"'?\w[\w .'()&-]{0,59}", _without_marks(name)):
        raise UserError(
            f"'{name}' cannot name a target. Use up to 60 letters, digits, spaces, hyphens and "
            "apostrophes, and begin with a letter or digit."
        )
    with workspace.read() as connection:
        first = _site_series(workspace, connection, site)[0]
        target = Target(first.site, name, _place(first, pixel, position, size))
        _is_new(connection, target)
    return _put(workspace, target)


def move_target(
    workspace: Workspace,
    name: str,
    *,
    site: str | None = None,
    pixel: tuple[int, int] | None = None,
    position: tuple[float, float] | None = None,
    size: int | None = None,
) -> TargetReport:
    """Give a target another place, another size, or both. Labels stay where they were given."""
    with workspace.read() as connection:
        old = _named(workspace, connection, name, site)
        first = matching_series(connection, site=old.site)[0]
    if size is not None and not (pixel or position):
        pixel = old.place[:2]
    place = _place(first, pixel, position, old.place.size if size is None else size)
    return _put(workspace, old._replace(place=place), instead_of=old)


def remove_target(workspace: Workspace, name: str, *, site: str | None = None) -> TargetReport:
    """Take a target away, and return it as it was. Labels stay, so adding it again loses none."""
    with workspace.write() as connection:
        target = _named(workspace, connection, name, site)
        removed = _report(connection, target)
        delete_target(connection, target)
    return removed


def place_at(series: Series, lat: float, lon: float, size: int = 2) -> Place:
    """The place whose middle is at a position."""
    from db.radar.geography import pixel_of

    row, col = pixel_of(series, lat, lon)
    return Place(round(row - (size - 1) / 2), round(col - (size - 1) / 2), size)


def spelling(name: str) -> str:
    """The same for names that differ only in letter case, or in how a keyboard writes them."""
    name = re.sub(r"[\u2018\u2019\u02bc]", "'", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\u2010-\u2015]", "-", name).casefold()


def _without_marks(name: str) -> str:
    """Many scripts write vowels as combining marks, which Python does not count as letters."""
    return "".join(one for one in spelling(name) if unicodedata.category(one)[0] != "M")


def _place(
    series: Series, pixel: tuple[int, int] | None, position: tuple[float, float] | None, size: int
) -> Place:
    if not 1 <= size <= MAX_SIZE:
        raise UserError(f"A target's size is 1 to {MAX_SIZE} pixels, not {size}.")
    if pixel and not position:
        place = Place(*pixel, size)
    elif position and not pixel:
        place = place_at(series, *position, size)
    else:
        ways = argument("pixel"), argument("position", flag="--lat and --lon")
        raise UserError(f"Say where the target is, either with {ways[0]} or with {ways[1]}.")
    if not place.fits(series.picture.shape):
        area = series.picture.area
        raise UserError(
            f"Pixel {place.row},{place.col} is outside the map of {series.site}, which has rows "
            f"{area.rows[0]} to {area.rows[1]} and columns {area.cols[0]} to {area.cols[1]}."
        )
    return place


def _put(workspace: Workspace, target: Target, instead_of: Target | None = None) -> TargetReport:
    """Save the target, and make the candidates of its place in every series of its site."""
    workspace.require_writable()
    seen: dict[tuple[int, bytes], Echo] = {}
    with workspace.read() as connection:
        of_site = matching_series(connection, site=target.site)
        masks = {series: present_mask(workspace, series) for series in of_site}
        hidden = [usually_hidden(connection, series, mask) for series, mask in masks.items()]
        if all(one[target.place.slices].all() for one in hidden):
            require_visible(target, hidden[0], masks[of_site[0]])
        for series, mask in masks.items():
            if bad := mask.bad_ground(target.place.slices):
                note(f"In {series.name}, '{target.name}' is on bad ground, with {bad}, all hidden.")
            _echoes(connection, series, target.place, seen)

    # Frames imported since the scan above are read now, while no more can arrive.
    with workspace.write() as connection:
        if instead_of and instead_of != target:
            delete_target(connection, instead_of)
        if _is_new(connection, target):
            save_target(connection, target)
        for series in matching_series(connection, site=target.site):
            add_candidates(connection, _echoes(connection, series, target.place, seen))
        return _report(connection, target, instead_of.place if instead_of else None)


def _report(connection: Connection, target: Target, was: Place | None = None) -> TargetReport:
    count = count_candidates(connection, target)
    return TargetReport(target.name, target.site, *target.place, count, was)


def _targets(connection: Connection, site: str | None) -> list[Target]:
    found = matching_series(connection, site=site) if site else all_series(connection)
    sites = sorted({series.site for series in found})
    return [target for one in sites for target in site_targets(connection, one)]


def _named(workspace: Workspace, connection: Connection, name: str, site: str | None) -> Target:
    known = _targets(connection, site)
    found = [target for target in known if spelling(target.name) == spelling(name)]
    if not found:
        raise unknown_choice("target", name, {target.name for target in known})
    found = [target for target in found if target.site == workspace.settings.site] or found
    if len(found) > 1:
        sites = ", ".join(target.site for target in found)
        raise UserError(f"Several sites have a '{name}'. Choose with {argument('site')}: {sites}.")
    return found[0]


def _site_series(workspace: Workspace, connection: Connection, site: str | None) -> list[Series]:
    found = matching_series(connection, site=site)
    found = [series for series in found if series.matches(workspace.settings.site, None)] or found
    sites = sorted({series.site for series in found})
    if len(sites) > 1:
        raise UserError(
            f"Several sites fit. Choose one with {argument('site')}: {', '.join(sites)}."
        )
    return found


def _is_new(connection: Connection, target: Target) -> bool:
    """Whether the site lacks the target. It is an error if its name is taken by another place."""
    for other in site_targets(connection, target.site):
        if spelling(other.name) == spelling(target.name):
            if other.place != target.place:
                raise UserError(
                    f"{target.site} already has a target '{other.name}', at pixel "
                    f"{other.place.row},{other.place.col}. Choose another name, or move that one "
                    "with `curate target move`."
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
