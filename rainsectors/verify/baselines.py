"""Forecasts that need no network, each calibrated on windows that it may learn from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from db.radar.places import Place
from db.store.masks import Mask
from db.store.series import all_series
from db.support.arrays import Array
from db.workspace import Workspace
from rainsectors.dataset.files import Split, load_mask
from rainsectors.features import boards
from rainsectors.features.cache import FrameReader
from rainsectors.features.recipes import BEST_RECIPE, RECIPES, UpwindRecipe
from rainsectors.features.views import make_view
from rainsectors.features.windows import Timeline

# Steps at which the extrapolated amount, from 0 to 1, is given its own probability.
KNOTS = 20


def climatology(y: Array, weight: Array, count: int) -> Array:
    """(count, 10): how often each output happened."""
    return np.tile(np.average(y, axis=0, weights=weight), (count, 1))


def calibrated(known: Array, y: Array, weight: Array, wanted: Array) -> Array:
    """Probabilities for the signals `wanted` (n, 10), from signals `known` (m, 10) and their `y`.

    Signals lie in 0 to 1: whether it rains now (persistence), or how much rain is on its way
    (extrapolation). The fit is isotonic, so more signal never means less rain.
    """
    from scipy.optimize import isotonic_regression

    columns = []
    for signal, truth, asked in zip(known.T, y.T, wanted.T, strict=True):
        knots, index = np.unique(np.rint(signal * KNOTS) / KNOTS, return_inverse=True)
        totals = np.bincount(index, weight)
        rates = isotonic_regression(np.bincount(index, weight * truth) / totals, weights=totals).x
        columns.append(np.interp(asked, knots, rates))
    return np.stack(columns, axis=1)


def extrapolated(
    splits: Sequence[Split], *, dataset: str | Path, workspace: Workspace | None
) -> list[Array] | None:
    """For each split, (N, 10): the rain that the wind brings, in a neighbourhood that grows.

    The `nowcast` recipe holds this. For another it is worked out from the workspace's frames,
    and is None if they are not there.
    """
    manifest = splits[0].manifest
    if isinstance(RECIPES[manifest["settings"]["recipe"]], UpwindRecipe):
        return [one.features[one.rows[:, -1:], boards.EXTRAPOLATED] / 255 for one in splits]
    if workspace is None:
        return None
    mask = Mask(manifest["mask"], load_mask(dataset))
    places = [Place(one["row"], one["col"], one["size"]) for one in splits[0].places]
    times = np.concatenate([one.time.astype(np.int64) for one in splits])
    issued, when = np.unique(times, return_inverse=True)
    cells = when, np.concatenate([one.target for one in splits])
    wanted = np.zeros((len(issued), len(places)), bool)
    wanted[cells] = True
    with workspace.read() as connection:
        series = {one.name: one for one in all_series(connection)}.get(manifest["series"])
        if series is None or series.kind != manifest["kind"]:
            return None
        timeline = Timeline.read(connection, series, issued=issued)
        if not timeline.usable.all():
            return None
        reader = FrameReader(workspace, connection, series, timeline.frames)
        view = make_view(BEST_RECIPE, series, mask, places)
        days = view.by_day(reader, timeline, wanted, cached=True)
        found = np.concatenate([day[:, -1, boards.EXTRAPOLATED] for day in days])
    order = np.searchsorted(np.flatnonzero(wanted), np.ravel_multi_index(cells, wanted.shape))
    return np.split(found[order] / 255, np.cumsum([len(one) for one in splits[:-1]]))
