"""A few of a dataset's frames, as one picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.radar.series import Series
from db.store.cleaning import Cleaning
from db.store.frames import Frames
from db.store.grids import read_grids
from db.support.splits import SPLITS
from db.support.times import iso
from db.workspace import Workspace
from rainsectors.cards.provenance import SourceFacts

SAMPLE = 16
SIDE_PIXELS, GAP_PIXELS = 320, 8
DRY, SHADE = "#f3f1ea", "#b8b8b8"


def draw_examples(
    workspace: Workspace, connection: Connection, sources: Sequence[SourceFacts]
) -> tuple[Image.Image, list[str]]:
    """A picture with a wet frame of each split, and the captions. The series take turns."""
    panels, captions = [], []
    for number, split in enumerate(SPLITS):
        offered = [
            (source, frames)
            for source in sources
            if len(frames := source.frames[source.splits == number])
        ]
        if offered:
            source, frames = offered[number % len(offered)]
            levels, time = _wettest(workspace, connection, source, frames)
            panels.append(_draw(source.series, levels))
            captions.append(f"{split}, {source.series.name} at {iso(time)}")
    step = SIDE_PIXELS + GAP_PIXELS
    size = step * len(panels) - GAP_PIXELS, max(panel.height for panel in panels)
    picture = Image.new("RGB", size, "white")
    for number, panel in enumerate(panels):
        picture.paste(panel, (number * step, 0))
    return picture, captions


def _wettest(
    workspace: Workspace, connection: Connection, source: SourceFacts, frames: Frames
) -> tuple[Levels, int]:
    """Of an even sample, the frame with most echo above the weakest level, which may be phantom."""
    sample = frames[np.unique(np.linspace(0, len(frames) - 1, SAMPLE).astype(int))]
    grids = list(read_grids(connection, sample.id, source.series.picture.shape))
    best = int(np.argmax([np.count_nonzero((grid > 1) & (grid != HIDDEN)) for grid in grids]))
    levels = grids[best]
    if source.cleaned:
        levels = Cleaning(workspace, connection, source.series, sample).frame(best).levels
    return source.mask.apply(levels), int(sample.time[best])


def _draw(series: Series, levels: Levels) -> Image.Image:
    palette = np.zeros((256, 3), np.uint8)
    colours = [DRY, *(f"#{colour}" for colour in series.colours)]
    palette[: len(colours)] = [ImageColor.getrgb(colour) for colour in colours]
    palette[HIDDEN] = ImageColor.getrgb(SHADE)
    panel = Image.fromarray(palette[levels[series.picture.area.slices]])
    panel.thumbnail((SIDE_PIXELS, SIDE_PIXELS), Image.Resampling.NEAREST, reducing_gap=None)
    return panel
