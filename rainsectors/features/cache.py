"""Measuring many stored grids, with a cache by day and content."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.frames import Frames
from db.store.grids import pack, read_packed, unpack
from db.store.masks import Mask
from db.support.errors import UserError
from db.support.progress import progress
from db.support.times import DAY
from db.support.workers import parallel_map
from db.workspace import Workspace
from rainsectors.features.recipes import Tally, find_recipe
from rainsectors.features.sectors import SECTORS, Dartboard

# Raise this when a measure's result changes, so that no older cache is served.
CACHE_FORMAT = 1

Rows = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Measure:
    """`width` bytes from each `wanted` frame. `key` names all that they depend on but the frame.

    `compute` takes one grid. With `sources`, it takes a day of their rows instead.
    """

    key: str
    width: int
    wanted: NDArray[np.bool_]
    compute: Callable[..., Rows]
    sources: tuple["Measure", ...] = ()


def digest(*parts: bytes | str) -> str:
    pieces = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()


def sector_measure(recipe_name: str, board: Dartboard, wanted: NDArray[np.bool_]) -> Measure:
    """A recipe's features on one dartboard."""
    recipe = find_recipe(recipe_name)
    key = digest(str((board.centre, board.km_per_pixel, board.top_level)), board.hidden.tobytes())
    dry = np.zeros(board.hidden.shape, np.uint8)
    count_type = np.min_scalar_type(int(board.counts(dry).max()))

    def tallied(tally: Tally) -> Measure:
        def compute(levels: Levels) -> Rows:
            return tally(board, levels).astype(count_type).ravel().view(np.uint8)

        return Measure(digest(tally.__name__, key), len(compute(dry)), wanted, compute)

    def features(*days: Rows) -> Rows:
        counts = (rows.view(count_type).reshape(len(rows), SECTORS, -1) for rows in days)
        return recipe.from_counts(*counts)

    sources = tuple(map(tallied, recipe.tallies))
    return Measure(digest(recipe_name, key), recipe.width, wanted, features, sources)


def place_measure(places: Sequence[Place], mask: Mask, wanted: NDArray[np.bool_]) -> Measure:
    """The pixels of `places` that the mask leaves; `place_levels` reads the result."""
    pixels = np.concatenate([_visible_pixels(place, mask) for place in places])
    return Measure(
        digest(pixels.tobytes()), len(pixels), wanted, lambda levels: levels.take(pixels)
    )


def place_levels(rows: Rows, places: Sequence[Place], mask: Mask) -> Levels:
    """(frames, places): the highest visible level, or HIDDEN where none of the place shows."""
    starts = np.cumsum([0, *(len(_visible_pixels(place, mask)) for place in places[:-1])])
    # As a signed byte HIDDEN is -1, below every level.
    assert np.uint8(HIDDEN).view(np.int8) == -1
    return np.maximum.reduceat(rows.view(np.int8), starts, axis=1).view(np.uint8)


def _visible_pixels(place: Place, mask: Mask) -> NDArray[np.intp]:
    rows, cols = np.nonzero(~mask.hidden[place.slices])
    return (rows + place.row) * mask.hidden.shape[1] + cols + place.col


class DayCache:
    """Rows kept in the workspace's cache folder, one file for each `key` and day.

    A file is named by `content`, a hash of its frames, so new or repaired ones redo only their day.
    """

    def __init__(self, workspace: Workspace, series: Series) -> None:
        self._folder = workspace.root / "cache" / f"features-{CACHE_FORMAT}" / str(series.id)

    def _path(self, key: str, day: int, content: str) -> Path:
        return self._folder / key[:24] / str(day) / content[:24]

    def load(self, key: str, day: int, content: str, shape: tuple[int, int]) -> Rows | None:
        try:
            return unpack(self._path(key, day, content).read_bytes(), shape)
        except (FileNotFoundError, UserError):  # The checksum exposes a half-written file.
            return None

    def save(self, key: str, day: int, content: str, rows: Rows) -> None:
        path = self._path(key, day, content)
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in path.parent.iterdir():
            stale.unlink(missing_ok=True)
        path.write_bytes(pack(rows))


class Measurements:
    """Measures of a series' `frames`, each worked out once and then cached."""

    def __init__(
        self, workspace: Workspace, connection: Connection, series: Series, frames: Frames
    ) -> None:
        self.cache = DayCache(workspace, series)
        self._connection, self._shape, self._frames = connection, series.picture.shape, frames
        days, starts = np.unique(frames.time // DAY, return_index=True)
        ends = [*starts[1:], len(frames)]
        self._days = {int(day): slice(a, b) for day, a, b in zip(days, starts, ends, strict=False)}

    def fill(self, measures: Sequence[Measure]) -> None:
        """Compute what the cache lacks, on all cores, unpacking each grid once."""
        lacking = {day: todo for day in self._days if (todo := self._lacking(measures, day))}

        def jobs() -> Iterator[tuple[int, NDArray[np.intp], list[bytes]]]:
            for day, todo in lacking.items():
                span = self._days[day]
                wanted = [one.wanted[span] for one in todo if not one.sources]
                needed = span.start + np.flatnonzero(np.any(wanted, axis=0))
                yield day, needed, read_packed(self._connection, self._frames.id[needed])

        def measure_day(job: tuple[int, NDArray[np.intp], list[bytes]]) -> None:
            day, needed, grids = job
            found: dict[Measure, list[Rows]] = {one: [] for one in lacking[day] if not one.sources}
            for index, packed in zip(needed, grids, strict=True):
                levels = unpack(packed, self._shape)
                for measure, rows in found.items():
                    if measure.wanted[index]:
                        rows.append(measure.compute(levels))
            done = {measure: np.array(rows, np.uint8) for measure, rows in found.items()}
            for measure in lacking[day]:
                if measure.sources:
                    days = (
                        done[one] if one in done else self._load(one, day)
                        for one in measure.sources
                    )
                    done[measure] = measure.compute(*days)
                self.cache.save(*self._entry(measure, day), done[measure])

        with progress("Reading days of frames", len(lacking)) as advance:
            for _ in parallel_map(measure_day, jobs()):
                advance(1)

    def by_day(self, measure: Measure) -> Iterator[Rows]:
        """After `fill`: the rows of the wanted frames in time order, a day at a time."""
        for day in self._days:
            rows = self._load(measure, day)
            if rows is None:
                raise UserError("The cache changed while it was being read. Run this again.")
            yield rows

    def _lacking(self, measures: Sequence[Measure], day: int) -> list[Measure]:
        """Those not cached, each after those of its sources that are not."""
        absent = (one for one in measures if self._load(one, day) is None)
        return [step for one in absent for step in (*self._lacking(one.sources, day), one)]

    def _entry(self, measure: Measure, day: int) -> tuple[str, int, str]:
        span = self._days[day]
        return measure.key, day, digest(self._frames.sha256[span][measure.wanted[span]].tobytes())

    def _load(self, measure: Measure, day: int) -> Rows | None:
        shape = int(measure.wanted[self._days[day]].sum()), measure.width
        if not shape[0]:
            return np.empty(shape, np.uint8)
        return self.cache.load(*self._entry(measure, day), shape)
