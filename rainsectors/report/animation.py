"""What the network sees, as an animated GIF beside the radar."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image
from sqlalchemy import Connection

from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.radar.series import Series
from db.store.grids import read_grids
from db.store.masks import Mask, require_visible
from db.store.targets import find_targets
from db.support.arrays import Ints
from db.support.atomic_writes import whole
from db.support.errors import UserError
from db.support.times import HOUR, When, iso, period_seconds
from db.workspace import Workspace
from rainsectors.features.cache import FrameReader
from rainsectors.features.recipes import DEFAULT_RECIPE, SectorRecipe, find_recipe
from rainsectors.features.source import find_sources
from rainsectors.features.views import SectorView, UpwindView, View, make_view
from rainsectors.features.windows import SLOTS, Timeline
from rainsectors.report import panels

MOST_PICTURES = 150
DEFAULT_SECONDS = 3 * HOUR
SEARCHED_FRAMES = 200
MILLISECONDS = 300


@dataclass(frozen=True)
class Rendering:
    file: Path
    series: str
    recipe: str
    pictures: int
    start: str
    end: str


def render(
    workspace: Workspace,
    out: str | Path = "sectors.gif",
    *,
    series: str | None = None,
    target: str | None = None,
    recipe: str = DEFAULT_RECIPE,
    start: When | None = None,
    end: When | None = None,
) -> Rendering:
    """One picture for each window's latest frame, by default of three wet hours.

    The dartboard lies on the `target`; with none, on the radar if the series has one.
    A long period is thinned evenly to 150 pictures.
    """
    how = find_recipe(recipe)
    (source,) = find_sources(workspace, series, clean=how.cleaned)
    chosen, mask, radar = source.series, source.mask, source.series.picture.centre
    with workspace.read() as connection:
        if radar and not target and isinstance(how, SectorRecipe):
            name, place = "the radar", Place(*radar)
        else:
            (found,) = find_targets(connection, chosen.site, [target] if target else [])
            require_visible(found, mask.hidden, mask)
            name, place = found.name, found.place
        timeline = _period(workspace, connection, chosen, mask, *period_seconds(start, end))
        reader = FrameReader(workspace, connection, source, timeline.frames)
        first, *rest = _pictures(reader, make_view(recipe, source, [place]), timeline, name)
    with whole(Path(out)) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=MILLISECONDS, loop=0)
    ends = map(iso, timeline.issued[[0, -1]])
    return Rendering(Path(out), chosen.name, recipe, len(timeline.issued), *ends)


def _period(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    mask: Mask,
    start: int | None,
    end: int | None,
) -> Timeline:
    """The windows to draw, all with their inputs."""
    every = Timeline.read(workspace, connection, series)
    every = every[every.usable]
    frames, issued, inputs = every.frames, every.issued, every.inputs
    if start and end:
        first, last = start, end
    elif edge := start or end:
        first = edge - (0 if start else DEFAULT_SECONDS)
        last = first + DEFAULT_SECONDS
    elif len(issued):
        tried = _evenly(len(issued), SEARCHED_FRAMES)
        grids = read_grids(connection, frames.id[inputs[tried, -1]], series.picture.shape)
        masked = map(mask.apply, grids)
        wettest = np.argmax([levels[levels != HIDDEN].sum() for levels in masked])
        first = int(issued[tried[wettest]]) - DEFAULT_SECONDS // 2
        last = first + DEFAULT_SECONDS
    else:
        first = last = 0
    inside = np.flatnonzero((issued >= first) & (issued <= last))
    if not len(inside):
        raise UserError(
            f"{series.name} has no hour of unbroken frames{' then' * bool(start or end)}. "
            "`curate status` shows its dates and gaps."
        )
    return every[inside[_evenly(len(inside), MOST_PICTURES)]]


def _evenly(count: int, most: int) -> Ints:
    return np.arange(0, count, max(-(-count // most), 1))


def _pictures(
    reader: FrameReader, view: View, timeline: Timeline, name: str
) -> Iterator[Image.Image]:
    read = lru_cache(SLOTS + 1)(view.reading(reader, reader.fetch(np.unique(timeline.inputs))))
    requests = [
        (int(issued), timeline.frames.time[inputs].tolist(), view.places)
        for issued, inputs in zip(timeline.issued, timeline.inputs, strict=True)
    ]
    sheet = panels.Sheet(view.series, view.places[0])
    if isinstance(view, SectorView):
        (board,) = view.dartboards.values()
        for (issued, times, _), x in zip(requests, view.windows(read, requests), strict=True):
            shown = sheet.dartboard(read(times[-1]), board, x[0, -1], view.recipe.features)
            yield sheet.captioned(shown, f"{iso(issued)}   {view.name}, centred on {name}")
    elif isinstance(view, UpwindView):
        upwind = view.upwind
        followed = upwind.follow(read, requests)
        for (issued, times, _), window in zip(requests, followed, strict=True):
            pixels = (window.tracks[0, -1] + 0.5 + 0.5j) * upwind.pixels
            (x,) = upwind.features([window])
            shown = sheet.upwind(read(times[-1]), pixels, x[0, -1])
            yield sheet.captioned(shown, f"{iso(issued)}   {view.name}, upwind of {name}")
