"""The addresses of pictures. They name frames by number, never by path."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from sqlalchemy import Connection

from curate.web.drawing import png
from curate.web.pages import MAX_ID, CurrentPainters, CurrentWorkspace
from db.radar.places import Place
from db.store.grids import read_grids
from db.store.pages import series_ids

MOST_TILES = 96
TILE_REACH = 20

router = APIRouter()


def frame_url(frame_id: int, sha256: bytes) -> str:
    """The address changes with the frame's content, so a browser may keep the picture for good."""
    return f"/frames/{frame_id}.png?v={sha256[:5].hex()}"


@router.get("/frames/{frame_id}.png")
def frame(
    frame_id: Annotated[int, Path(ge=0, le=MAX_ID)],
    workspace: CurrentWorkspace,
    painters: CurrentPainters,
    v: str = "",
) -> Response:
    """The map area of a frame."""
    with workspace.read() as connection:
        painter = painters.of(connection, _series_of(connection, [frame_id]))
        (levels,) = read_grids(connection, [frame_id], painter.series.picture.shape)
    return _picture(png(painter.whole(levels)), lasting=bool(v))


@router.get("/tiles.png")
def tiles(
    frames: Annotated[
        str, Query(pattern=rf"^[0-9]{{1,15}}(-[0-9]{{1,15}}){{0,{MOST_TILES - 1}}}$")
    ],
    row: int,
    col: int,
    size: Annotated[int, Query(le=64)],
    workspace: CurrentWorkspace,
    painters: CurrentPainters,
    v: str = "",
) -> Response:
    """The surroundings of one place in several frames, side by side."""
    frame_ids, place = [int(one) for one in frames.split("-")], Place(row, col, size)
    with workspace.read() as connection:
        painter = painters.of(connection, _series_of(connection, frame_ids))
        shape = painter.series.picture.shape
        if not place.fits(shape):
            raise HTTPException(404, "That place is off the picture.")
        image = painter.crops(read_grids(connection, frame_ids, shape), place, reach=TILE_REACH)
    return _picture(png(image), lasting=bool(v))


def _series_of(connection: Connection, frame_ids: list[int]) -> int:
    found = series_ids(connection, frame_ids)
    if len(found) != len(frame_ids) or len(set(found)) != 1:
        raise HTTPException(404, "There are no such frames.")
    return found[0]


def _picture(data: bytes, *, lasting: bool) -> Response:
    keep = "private, max-age=31536000, immutable" if lasting else "no-cache"
    return Response(data, media_type="image/png", headers={"Cache-Control": keep})
