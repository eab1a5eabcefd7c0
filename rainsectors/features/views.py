"""Working out a recipe's features for the windows of some places of one series, on all cores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from db.radar.geography import pixel_km
from db.radar.levels import Levels
from db.radar.places import Place
from db.store.cleaning import Packed
from db.support.arrays import Bools, Ints
from db.support.progress import tracked
from db.support.times import DAY
from db.support.workers import parallel_map
from rainsectors.features import boards
from rainsectors.features.cache import FrameReader, Measure, Rows, digest
from rainsectors.features.recipes import Recipe, SectorRecipe, Tally, UpwindRecipe, find_recipe
from rainsectors.features.sectors import INTERIOR_KM, RADIUS_KM, RINGS, SECTORS, WEDGES, Dartboard
from rainsectors.features.source import FrameSource
from rainsectors.features.upwind import Upwind
from rainsectors.features.windows import SLOTS, Timeline, WindowRequest

Read = Callable[[int], Levels]
OwnRecipe = TypeVar("OwnRecipe", bound=Recipe)


class StoredFeatures(NamedTuple):
    """`pieces` add up to `length` rows of features, and `rows` (windows, 6) point into them."""

    rows: Ints
    pieces: Iterator[Rows]
    length: int


class View(ABC, Generic[OwnRecipe]):
    """The features that the `recipe` of this `name` gives for some `places` of a series.

    Each place has a dartboard of its own, unless all share one around the pixel of the `radar`.
    """

    def __init__(
        self,
        name: str,
        recipe: OwnRecipe,
        source: FrameSource,
        places: Sequence[Place],
        radar: tuple[int, int] | None,
    ) -> None:
        self.name, self.recipe, self.source, self.places = name, recipe, source, places
        self.series, self.mask, self.width = source.series, source.mask, prod(recipe.shape)
        self.centred_on = "radar" if radar else "target"
        self.centres = [radar or place.centre for place in places]
        self._extremes: dict[object, tuple[Rows, Rows]] = {}

    @abstractmethod
    def windows(self, read: Read, wanted: Iterable[WindowRequest]) -> Iterator[Rows]:
        """(places, 6, F) for each request. `read(time)` gives a frame with the mask applied."""

    @abstractmethod
    def stored(
        self, reader: FrameReader, timeline: Timeline, wanted: Bools, kept: Bools
    ) -> StoredFeatures:
        """The features to store for a dataset.

        `wanted` are the windows on offer and `kept` those that the dataset has, both (times,
        places).
        """

    @abstractmethod
    def dead_features(self, place: int) -> dict[str, list[int]]:
        """Once the `stored` pieces have been read: by feature, the sectors that never changed."""

    def measures(self, timeline: Timeline, wanted: Bools) -> list[Measure]:
        """What `stored` needs the reader to have measured, frame by frame."""
        return []

    def blind_sectors(self, place: int) -> list[int]:
        return []

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """The places as a manifest lists them."""
        return [
            {
                "name": name,
                "series": self.series.name,
                **self.places[index]._asdict(),
                "centre": list(self.centres[index]),
                "blind_sectors": self.blind_sectors(index),
            }
            for index, name in enumerate(names)
        ]

    def reading(self, reader: FrameReader, packed: Packed) -> Read:
        """The `read` that `windows` takes."""
        times = reader.frames.time
        return lambda time: self.mask.apply(reader.grid(int(times.searchsorted(time)), packed))

    def by_day(
        self, reader: FrameReader, timeline: Timeline, wanted: Bools, *, cached: bool
    ) -> Iterator[Rows]:
        """Pieces of (n, 6, F), in the order of `np.nonzero(wanted)`.

        `wanted` is (issue times, places), and true only where the inputs are there.
        """
        times, series, when = timeline.frames.time, self.series, np.flatnonzero(wanted.any(axis=1))
        starts = np.flatnonzero(np.diff(timeline.issued[when] // DAY)) + 1
        days = np.split(when, starts) if len(when) else []
        setting = self.name, series.kind, series.heavy_level, [*self.places], self.centres
        key = digest(str((boards.VERSION, *setting)), self.mask.hidden.tobytes())

        def compute(job: tuple[Ints, Packed]) -> Rows:
            some, packed = job
            issued, inputs = timeline.issued[some], timeline.inputs[some]
            parts = issued, wanted[some], times[inputs], reader.keys[inputs]
            entry = key, issued[0] // DAY, digest(*(part.tobytes() for part in parts))
            shape = int(wanted[some].sum()), SLOTS * self.width
            rows = reader.load(*entry, shape) if cached else None
            if rows is None:
                places = (list(compress(self.places, row)) for row in wanted[some])
                requests = zip(issued.tolist(), times[inputs].tolist(), places, strict=True)
                rows = np.concatenate([*self.windows(self.reading(reader, packed), requests)])
                if cached:
                    reader.save(*entry, rows)
            return rows.reshape(-1, SLOTS, self.width)

        jobs = ((some, reader.fetch(np.unique(timeline.inputs[some]))) for some in days)
        if len(days) == 1:  # One forecast must not draw a progress bar on a server's terminal.
            yield from map(compute, jobs)
        else:
            yield from tracked(parallel_map(compute, jobs), "Computing days of windows", len(days))

    def _noting_extremes(self, group: object, pieces: Iterable[Rows]) -> Iterator[Rows]:
        """Yields the `pieces`, and records each feature's extremes under `group`."""
        low, high = np.full(self.width, 255, np.uint8), np.zeros(self.width, np.uint8)
        self._extremes[group] = low, high
        for rows in pieces:
            np.minimum(low, rows.min(axis=0, initial=255), out=low)
            np.maximum(high, rows.max(axis=0, initial=0), out=high)
            yield rows

    def _constant(self, group: object) -> dict[str, Bools]:
        """By feature, the sectors whose value never changed in the rows of this `group`."""
        names = self.recipe.features
        constant = np.equal(*self._extremes[group]).reshape(-1, len(names))
        return dict(zip(names, constant.T, strict=True))


class SectorView(View[SectorRecipe]):
    """The classic dartboard stands still, so a frame is stored once for all of its windows."""

    @cached_property
    def dartboards(self) -> dict[tuple[int, int], Dartboard]:
        series, hidden = self.series, self.mask.hidden
        return {
            centre: Dartboard(
                hidden,
                centre=centre,
                pixel_km=pixel_km(series, *centre),
                top_level=series.top_level,
            )
            for centre in self.centres
        }

    def windows(self, read: Read, wanted: Iterable[WindowRequest]) -> Iterator[Rows]:
        centre_of, grid = dict(zip(self.places, self.centres, strict=True)), lru_cache(SLOTS)(read)

        @lru_cache(2 * SLOTS * len(self.dartboards))
        def row(time: int, centre: tuple[int, int]) -> Rows:
            return self.recipe.apply(grid(time), self.dartboards[centre])

        for _, times, places in wanted:
            yield np.array([[row(time, centre_of[place]) for time in times] for place in places])

    def measures(self, timeline: Timeline, wanted: Bools) -> list[Measure]:
        return [
            self._measure(board, timeline.frames_in(wanted @ self._on(centre)))
            for centre, board in self.dartboards.items()
        ]

    def stored(
        self, reader: FrameReader, timeline: Timeline, wanted: Bools, kept: Bools
    ) -> StoredFeatures:
        def used_rows(measure: Measure, used: Bools) -> Iterator[Rows]:
            keep, start = used[measure.wanted], 0
            for rows in reader.measured(measure):
                yield rows[keep[start : (start := start + len(rows))]]

        when, place = np.nonzero(kept)
        rows, count, streams = np.empty((len(when), SLOTS), np.int64), 0, []
        for centre, measure in zip(self.dartboards, self.measures(timeline, wanted), strict=True):
            here = self._on(centre)[place]
            used = timeline.frames_in(when[here])
            rows[here] = count + (np.cumsum(used) - 1)[timeline.inputs[when[here]]]
            count += int(used.sum())
            streams.append(self._noting_extremes(centre, used_rows(measure, used)))
        return StoredFeatures(rows, (piece for stream in streams for piece in stream), count)

    def dead_features(self, place: int) -> dict[str, list[int]]:
        """Leaves out what is constant by design: blind sectors, and `interior` far out."""
        constant = self._constant(self.centres[place])
        for sectors in constant.values():
            sectors[self.blind_sectors(place)] = False
        if "interior" in constant:
            constant["interior"][-(-INTERIOR_KM * RINGS // RADIUS_KM) * WEDGES :] = False
        return _listed(constant)

    def blind_sectors(self, place: int) -> list[int]:
        return self.dartboards[self.centres[place]].blind

    def _on(self, centre: tuple[int, int]) -> Bools:
        """Which places have this dartboard."""
        return np.array([one == centre for one in self.centres])

    def _measure(self, board: Dartboard, wanted: Bools) -> Measure:
        geometry = board.centre, board.pixel_km, board.top_level
        key = digest(str(geometry), board.hidden.tobytes())
        dry = np.zeros(board.hidden.shape, np.uint8)
        count_type = np.min_scalar_type(int(board.counts(dry).max()))

        def tallied(tally: Tally) -> Measure:
            def compute(levels: Levels) -> Rows:
                return tally(board, levels).astype(count_type).ravel().view(np.uint8)

            return Measure(digest(tally.__name__, key), len(compute(dry)), wanted, compute)

        def features(*days: Rows) -> Rows:
            counts = (rows.view(count_type).reshape(len(rows), SECTORS, -1) for rows in days)
            return self.recipe.from_counts(*counts)

        sources = tuple(map(tallied, self.recipe.tallies))
        return Measure(digest(self.name, key), self.width, wanted, features, sources)


class UpwindView(View[UpwindRecipe]):
    """Boards that move with the wind lie elsewhere in each window, so windows share no rows."""

    @cached_property
    def upwind(self) -> Upwind:
        series, (rows, cols) = self.series, self.series.picture.area.slices
        return self.recipe.upwind(
            (rows.stop, cols.stop),
            km_per_pixel=series.picture.km_per_pixel,
            top_level=series.top_level,
            rain_level=series.rain_level,
            heavy_level=series.heavy_level,
            rates=series.scale.rates if series.scale.unit in boards.RATE_UNITS else (),
        )

    def windows(self, read: Read, wanted: Iterable[WindowRequest]) -> Iterator[Rows]:
        return self.upwind.windows(read, wanted)

    def stored(
        self, reader: FrameReader, timeline: Timeline, wanted: Bools, kept: Bools
    ) -> StoredFeatures:
        count, days = SLOTS * int(kept.sum()), self.by_day(reader, timeline, kept, cached=True)
        pieces = self._noting_extremes(None, (day.reshape(-1, self.width) for day in days))
        return StoredFeatures(np.arange(count).reshape(-1, SLOTS), pieces, count)

    def dead_features(self, place: int) -> dict[str, list[int]]:
        """Of all places together. The visible share is left out, as it may rightly be constant."""
        return _listed({name: s for name, s in self._constant(None).items() if name != "visible"})


def make_view(
    name: str, source: FrameSource, places: Sequence[Place], *, on_radar: bool = False
) -> View[Any]:
    """`on_radar` centres a classic recipe's dartboard on the radar, if the series has just one."""
    recipe, radar = find_recipe(name), source.series.picture.centre if on_radar else None
    if isinstance(recipe, SectorRecipe):
        return SectorView(name, recipe, source, places, radar)
    assert isinstance(recipe, UpwindRecipe)
    return UpwindView(name, recipe, source, places, None)


def _listed(constant: dict[str, Bools]) -> dict[str, list[int]]:
    return {name: np.flatnonzero(one).tolist() for name, one in constant.items() if one.any()}
