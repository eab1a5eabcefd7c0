"""Forecasts that need no network, each calibrated on training windows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from db.radar.series import Series
from db.store.masks import Mask
from db.store.series import all_series
from db.support.arrays import Array, Ints
from db.workspace import Workspace
from rainsectors.dataset.arrays import Split, load_masks, place_of
from rainsectors.features import boards
from rainsectors.features.cache import FrameReader
from rainsectors.features.recipes import BEST_RECIPE, RECIPES, UpwindRecipe
from rainsectors.features.source import FrameSource
from rainsectors.features.views import View, make_view
from rainsectors.features.windows import Timeline

# A signal from 0 to 1 is rounded to this many steps, and each step gets its own probability.
KNOTS = 20


def climatology(y: Array, weight: Array, count: int) -> Array:
    """(count, 10): how often each output happened, where it is known."""
    known = weight @ ~np.isnan(y)
    return np.tile(weight @ np.nan_to_num(y) / np.maximum(known, 1e-9), (count, 1))


def calibrated(known: Array, y: Array, weight: Array, wanted: Array) -> Array:
    """Probabilities for the signals `wanted` (n, 10), from signals `known` (m, 10) and their `y`.

    Signals lie in 0 to 1: whether it rains now (persistence), or how much rain is on its way
    (extrapolation). The fit is isotonic, so more signal never means less rain.
    """
    from scipy.optimize import isotonic_regression

    columns = []
    for signal, truth, asked in zip(known.T, y.T, wanted.T, strict=True):
        seen = ~np.isnan(truth)
        if not seen.any():
            columns.append(asked)
            continue
        knots, index = np.unique(np.rint(signal[seen] * KNOTS) / KNOTS, return_inverse=True)
        totals, wet = (np.bincount(index, one[seen]) for one in (weight, weight * truth))
        columns.append(np.interp(asked, knots, isotonic_regression(wet / totals, weights=totals).x))
    return np.stack(columns, axis=1)


def extrapolated(
    windows: Split, *, dataset: str | Path, workspace: Workspace | None
) -> Array | None:
    """(N, 10): the rain that the wind brings, in a neighbourhood that grows with the lead.

    The `nowcast` recipe holds this. For another it is worked out from the workspace's frames, as
    raw or cleaned as the dataset's, and is None if they are not there.
    """
    if isinstance(RECIPES[windows.manifest["recipe"]], UpwindRecipe):
        return np.asarray(windows.features[windows.rows[:, -1:], boards.EXTRAPOLATED] / 255)
    if workspace is None:
        return None
    masks = load_masks(dataset)

    def source(series: Series) -> FrameSource:
        return FrameSource(series, Mask(0, masks[series.name]), windows.manifest["cleaned"])

    def signal(_view: View, x: Array, *_: Array) -> Array:
        return np.asarray(x[:, -1, boards.EXTRAPOLATED] / 255)

    return from_frames(
        workspace, windows, signal, recipe=BEST_RECIPE, source_of=source, cached=True
    )


def from_frames(
    workspace: Workspace,
    windows: Split,
    work: Callable[[View, Array, Ints, Array], Array],
    *,
    recipe: str,
    source_of: Callable[[Series], FrameSource],
    on_radar: bool = False,
    cached: bool = False,
) -> Array | None:
    """(N, 10) for a dataset's windows as another `recipe` sees them in the workspace's frames.

    `work(view, x, places, times)` gives the rows for some windows. A window that lacks its inputs
    gets NaN, and if all do the result is None.
    """
    found = np.full(windows.y.shape, np.nan)
    with workspace.read() as connection:
        known = {one.name: one for one in all_series(connection)}
    for described in windows.manifest["sources"]:
        series = known.get(described["series"])
        own = [n for n, one in enumerate(windows.places) if one["series"] == described["series"]]
        here = np.flatnonzero(np.isin(windows.target, own))
        if series is None or series.kind != described["kind"] or not len(here):
            continue
        numbers, place = np.unique(windows.target[here], return_inverse=True)
        issued, when = np.unique(windows.time[here].astype(np.int64), return_inverse=True)
        places = [place_of(windows.places[n]) for n in numbers]
        view = make_view(recipe, source_of(series), places, on_radar=on_radar)
        with workspace.read() as connection:
            timeline = Timeline.around(
                workspace, connection, series, issued, RECIPES[recipe].takes_gaps
            )
            usable = timeline.usable[when]
            here, place = here[usable], place[usable]
            wanted = np.zeros((len(issued), len(places)), bool)
            wanted[when[usable], place] = True
            reader, done = FrameReader(workspace, connection, view.source, timeline.frames), 0
            for x in view.by_day(reader, timeline, wanted, cached=cached):
                some = slice(done, done := done + len(x))
                found[here[some]] = work(view, x, place[some], windows.time[here[some]])
    return None if np.isnan(found).all() else found
