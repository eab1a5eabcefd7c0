"""What the network sees, as an animated GIF beside the radar."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.frames import coverage, good_frames
from db.store.grids import read_grids
from db.store.masks import Mask, current_mask, require_visible
from db.store.series import find_series
from db.store.targets import find_targets
from db.support.errors import UserError, unknown_choice
from db.support.files import whole
from db.support.times import HOUR, iso, to_seconds
from db.workspace import Workspace
from rainsectors.dataset.windows import SLOTS, issue_times
from rainsectors.features import dartboards as boards
from rainsectors.features.extraction import Viewpoints
from rainsectors.features.recipes import DEFAULT_RECIPE, RECIPES
from rainsectors.features.timeline import Timeline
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
    start: datetime | None = None,
    end: datetime | None = None,
) -> Rendering:
    """One picture for each window's latest frame, by default of three wet hours.

    The dartboard lies on the `target`; with none, on the radar if the series has one.
    A long period is thinned evenly to 150 pictures.
    """
    if recipe not in (recipes := [*RECIPES, boards.RECIPE]):
        raise unknown_choice("recipe", recipe, recipes)
    with workspace.read() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
    mask, radar = current_mask(workspace, chosen), chosen.picture.centre
    with workspace.read() as connection:
        if radar and not target and recipe != boards.RECIPE:
            name, place = "the radar", Place(*radar)
        else:
            (found,) = find_targets(connection, chosen.site, [target] if target else [])
            require_visible(found, mask.hidden)
            name, place = found.name, found.place
        timeline = _period(connection, chosen, mask, start, end)
        views = Viewpoints(chosen, mask, [place], recipe=recipe, on_radar=False)
        first, *rest = _pictures(connection, views, timeline, name)
    with whole(Path(out)) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=MILLISECONDS, loop=0)
    ends = map(iso, timeline.issued[[0, -1]])
    return Rendering(Path(out), chosen.name, recipe, len(timeline.issued), *ends)


def _period(
    connection: Connection, series: Series, mask: Mask, start: datetime | None, end: datetime | None
) -> Timeline:
    """The windows to draw, all with their six inputs."""
    times, frames = coverage(connection, series), good_frames(connection, series)
    every = Timeline.of(frames, issue_times(frames.time), times)
    issued, inputs = every.issued[every.whole], every.inputs[every.whole]
    if start and end:
        first, last = to_seconds(start), to_seconds(end)
    elif edge := start or end:
        first = to_seconds(edge) - (0 if start else DEFAULT_SECONDS)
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
    shown = inside[_evenly(len(inside), MOST_PICTURES)]
    return Timeline(frames, issued[shown], inputs[shown])


def _evenly(count: int, most: int) -> NDArray[np.intp]:
    return np.arange(0, count, max(-(-count // most), 1))


def _pictures(
    connection: Connection, views: Viewpoints, timeline: Timeline, name: str
) -> Iterator[Image.Image]:
    series, frames = views.series, timeline.frames

    @lru_cache(SLOTS + 1)
    def read(time: int) -> Levels:
        frame_id = frames.id[[np.searchsorted(frames.time, time)]]
        return views.mask.apply(next(read_grids(connection, frame_id, series.picture.shape)))

    requests = [
        (int(issued), frames.time[inputs].tolist(), views.places)
        for issued, inputs in zip(timeline.issued, timeline.inputs, strict=True)
    ]
    sheet = panels.Sheet(series, views.places[0])
    if views.by_frame:
        (board,) = views.dartboards.values()
        for (issued, times, _), x in zip(requests, views.windows(read, requests), strict=True):
            shown = sheet.dartboard(read(times[-1]), board, x[0, -1], views.by_frame.features)
            yield sheet.captioned(shown, f"{iso(issued)}   {views.recipe}, centred on {name}")
        return
    upwind = views.upwind
    for (issued, times, _), (scenes, tracks) in zip(
        requests, upwind.follow(read, requests), strict=True
    ):
        x, pixels = upwind.features(scenes, tracks), (tracks[-1, 0] + 0.5 + 0.5j) * upwind.pixels
        shown = sheet.upwind(read(times[-1]), pixels, x[0, -1])
        yield sheet.captioned(shown, f"{iso(issued)}   {views.recipe}, upwind of {name}")
