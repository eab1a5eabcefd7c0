"""How a dataset's features are stored: once a frame and dartboard, or once a window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from rainsectors.dataset.windows import SLOTS
from rainsectors.features import dartboards as boards
from rainsectors.features.cache import Measure, Measurements, Rows, sector_measure
from rainsectors.features.extraction import Viewpoints
from rainsectors.features.sectors import INTERIOR_KM, RADIUS_KM, RINGS, SECTORS, WEDGES
from rainsectors.features.timeline import Timeline

Bools = NDArray[np.bool_]
Centre = tuple[int, int]


class Watch:
    """Finds the features that never change, while their rows stream past."""

    def __init__(self, width: int) -> None:
        self._low, self._high = np.full(width, 255, np.uint8), np.zeros(width, np.uint8)

    def over(self, pieces: Iterable[Rows]) -> Iterator[Rows]:
        for rows in pieces:
            np.minimum(self._low, rows.min(axis=0, initial=255), out=self._low)
            np.maximum(self._high, rows.max(axis=0, initial=0), out=self._high)
            yield rows

    def dead(self, names: Iterable[str], expected: Bools) -> dict[str, list[int]]:
        """By feature, the constant sectors among those `expected` (sectors, features) to vary."""
        constant = (self._low == self._high).reshape(expected.shape) & expected
        found = zip(names, constant.T, strict=False)
        return {name: np.flatnonzero(column).tolist() for name, column in found if column.any()}


@dataclass(frozen=True)
class Layout:
    """`pieces` add up to `shape`, and `rows` (windows, 6) point into it.

    Once the pieces have been read, `watches` know the dead features of each place.
    """

    rows: NDArray[np.int64]
    pieces: Iterator[Rows]
    shape: tuple[int, int]
    watches: list[Watch]


def frame_measures(views: Viewpoints, timeline: Timeline, lent: Bools) -> dict[Centre, Measure]:
    """One for each dartboard. The last places are borrowed, when `lent` (times, borrowed)."""
    targets, in_slot = len(views.places) - lent.shape[1], timeline.frames_in(slice(None))
    wanted = dict.fromkeys(views.centres[:targets], in_slot)
    wanted |= zip(views.centres[targets:], map(timeline.frames_in, lent.T), strict=True)
    return {
        centre: sector_measure(views.recipe, board, wanted[centre])
        for centre, board in views.dartboards.items()
    }


def by_frame(
    views: Viewpoints,
    timeline: Timeline,
    kept: Bools,
    *,
    store: Measurements,
    measures: dict[Centre, Measure],
) -> Layout:
    """For the windows `kept` (times, places). Each frame is stored once for each dartboard."""
    when, place = np.nonzero(kept)
    rows, total, streams = np.empty((len(when), SLOTS), np.int64), 0, []
    watches = {centre: Watch(views.width) for centre in measures}
    for centre, measure in measures.items():
        here = np.array([one == centre for one in views.centres])[place]
        used = timeline.frames_in(when[here])
        rows[here] = total + (np.cumsum(used) - 1)[timeline.inputs[when[here]]]
        total += int(used.sum())
        streams.append(watches[centre].over(_used_rows(store, measure, used)))
    pieces = (piece for stream in streams for piece in stream)
    return Layout(rows, pieces, (total, views.width), [watches[one] for one in views.centres])


def by_window(
    views: Viewpoints, timeline: Timeline, kept: Bools, *, store: Measurements, source: Connection
) -> Layout:
    """Boards that ride the wind lie elsewhere in each window, so windows share no rows."""
    total, watch = SLOTS * int(kept.sum()), Watch(views.width)
    days = views.by_day(source, timeline, kept, cache=store.cache)
    pieces = watch.over(day.reshape(-1, views.width) for day in days)
    rows = np.arange(total).reshape(-1, SLOTS)
    return Layout(rows, pieces, (total, views.width), [watch] * len(views.places))


def dead_features(views: Viewpoints, watch: Watch, place: dict[str, Any]) -> dict[str, list[int]]:
    """Leaves out what is constant by design: blind sectors, `visible`, and `interior` far out."""
    if not views.by_frame:
        expected = np.ones((boards.FEATURES // len(boards.CHANNELS), len(boards.CHANNELS)), bool)
        expected[:, boards.CHANNELS.index("visible")] = False
        return watch.dead(boards.CHANNELS, expected)
    names = views.by_frame.features
    expected = np.ones((SECTORS, len(names)), bool)
    expected[place["blind_sectors"]] = False
    if "interior" in names:
        expected[-(-INTERIOR_KM * RINGS // RADIUS_KM) * WEDGES :, names.index("interior")] = False
    return watch.dead(names, expected)


def _used_rows(store: Measurements, measure: Measure, used: Bools) -> Iterator[Rows]:
    keep, start = used[measure.wanted], 0
    for rows in store.by_day(measure):
        yield rows[keep[start : start + len(rows)]]
        start += len(rows)
