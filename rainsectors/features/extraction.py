"""The features of whole windows at any places, by any recipe, a day at a time on all cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.grids import read_packed, unpack
from db.store.masks import Mask
from db.support.progress import progress
from db.support.times import DAY
from db.support.workers import parallel_map
from rainsectors.dataset.windows import SLOTS
from rainsectors.features import dartboards as boards
from rainsectors.features.cache import DayCache, digest
from rainsectors.features.recipes import find_recipe
from rainsectors.features.sectors import Dartboard
from rainsectors.features.timeline import Timeline

if TYPE_CHECKING:
    from rainsectors.features.upwind import Upwind

Features = NDArray[np.uint8]

# An issue time, the times of its six frames, and the places to look from.
Request = tuple[int, Sequence[int], Sequence[Place]]


class Viewpoints:
    """`places` of a series as a recipe sees them. Dartboards lie on the radar or on each place."""

    def __init__(
        self, series: Series, mask: Mask, places: Sequence[Place], *, recipe: str, on_radar: bool
    ) -> None:
        self.series, self.mask, self.places, self.recipe = series, mask, places, recipe
        self.by_frame = None if recipe == boards.RECIPE else find_recipe(recipe)
        self.width = self.by_frame.width if self.by_frame else boards.FEATURES
        self.centred_on = "radar" if on_radar else "target"
        radar = series.picture.centre if on_radar else None
        self.centres = [radar or place.centre for place in places]

    @cached_property
    def dartboards(self) -> dict[tuple[int, int], Dartboard]:
        """By centre. The `nowcast` recipe has none of these."""
        km, top = self.series.picture.km_per_pixel, self.series.top_level
        return {
            centre: Dartboard(self.mask.hidden, centre=centre, km_per_pixel=km, top_level=top)
            for centre in (self.centres if self.by_frame else ())
        }

    @cached_property
    def upwind(self) -> "Upwind":
        from rainsectors.features.upwind import Upwind

        series = self.series
        return Upwind(
            series.picture.shape,
            km_per_pixel=series.picture.km_per_pixel,
            top_level=series.top_level,
            heavy_level=series.heavy_level,
        )

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """The places as a manifest lists them."""
        return [
            {
                "name": name,
                **place._asdict(),
                "centre": list(centre),
                "blind_sectors": self.dartboards[centre].blind if self.by_frame else [],
            }
            for name, place, centre in zip(names, self.places, self.centres, strict=True)
        ]

    def windows(
        self, read: Callable[[int], Levels], wanted: Iterable[Request]
    ) -> Iterator[Features]:
        """(places, 6, F) for each request. `read(time)` gives a frame with the mask applied."""
        if not self.by_frame:
            yield from self.upwind.windows(read, wanted)
            return
        recipe, centre_of = self.by_frame, dict(zip(self.places, self.centres, strict=True))
        grid = lru_cache(SLOTS)(read)

        @lru_cache(2 * SLOTS * len(self.dartboards))
        def row(time: int, centre: tuple[int, int]) -> Features:
            return recipe.apply(grid(time), self.dartboards[centre])

        for _, times, places in wanted:
            yield np.array([[row(time, centre_of[place]) for time in times] for place in places])

    def by_day(
        self,
        connection: Connection,
        timeline: Timeline,
        wanted: NDArray[np.bool_],
        *,
        cache: DayCache | None = None,
    ) -> Iterator[Features]:
        """Pieces of (n, 6, F), in the order of `np.nonzero(wanted)`.

        `wanted` is (issue times, places), and true only where the six inputs are there.
        """
        frames, series, when = timeline.frames, self.series, np.flatnonzero(wanted.any(axis=1))
        starts = np.flatnonzero(np.diff(timeline.issued[when] // DAY)) + 1
        days = np.split(when, starts) if len(when) else []
        setting = self.recipe, series.kind, series.heavy_level, [*self.places], self.centres
        key = digest(str((boards.VERSION, *setting)), self.mask.hidden.tobytes())
        if not self.by_frame:
            _ = self.upwind  # Loads OpenCV once, not in every worker.

        def entry(some: NDArray[np.intp]) -> tuple[str, int, str]:
            inputs = timeline.inputs[some]
            parts = timeline.issued[some], wanted[some], frames.time[inputs], frames.sha256[inputs]
            return key, timeline.issued[some[0]] // DAY, digest(*(p.tobytes() for p in parts))

        def jobs() -> Iterator[tuple[NDArray[np.intp], dict[int, bytes]]]:
            for some in days:
                needed = frames[np.unique(timeline.inputs[some])]
                packed = read_packed(connection, needed.id)
                yield some, dict(zip(needed.time.tolist(), packed, strict=True))

        def compute(job: tuple[NDArray[np.intp], dict[int, bytes]]) -> Features:
            some, packed = job
            shape = int(wanted[some].sum()), SLOTS * self.width
            rows = cache.load(*entry(some), shape) if cache else None
            if rows is None:
                requests = (
                    (
                        int(timeline.issued[index]),
                        frames.time[timeline.inputs[index]].tolist(),
                        list(compress(self.places, wanted[index])),
                    )
                    for index in some
                )
                found = self.windows(
                    lambda time: self.mask.apply(unpack(packed[time], series.picture.shape)),
                    requests,
                )
                rows = np.concatenate([*found])
                if cache:
                    cache.save(*entry(some), rows)
            return rows.reshape(-1, SLOTS, self.width)

        if len(days) == 1:  # One forecast must not draw a progress bar on a server's terminal.
            yield from map(compute, jobs())
            return
        with progress("Working out days of windows", len(days)) as advance:
            for features in parallel_map(compute, jobs()):
                yield features
                advance(1)
