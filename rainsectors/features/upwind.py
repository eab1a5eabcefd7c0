"""The `nowcast` recipe: the features of `boards` for any places, from a window's six frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from db.radar.levels import Levels
from db.radar.places import Place
from db.support.arrays import Floats
from rainsectors.features import boards, motion
from rainsectors.features.patches import BlurredFrame, Patches
from rainsectors.features.windows import STEP, WindowRequest

LEADS = np.arange(1, 31, dtype=np.float32)

# Windows are measured in batches, which needs far fewer calls of NumPy. A batch is full when it has
# this many places, or when its frames have this many cells.
BATCH_PLACES, BATCH_CELLS = 16, 2_000_000

# The input slots that are tracked against each other, and their weight in the wind. Over twenty
# minutes echo moves far enough to measure well, and the latest motion matters most.
PAIRS = {(0, 2): 0.3, (1, 3): 0.5, (2, 4): 1.0, (3, 5): 2.0, (4, 5): 1.0}


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    """One frame, made ready to be tracked and measured."""

    tracked: motion.TrackedFrame
    blurred: BlurredFrame


class TrackedWindow(NamedTuple):
    """A window's six `frames`, and where its boards lie in them.

    `tracks` is (places, frames, boards, steps), as x + iy in cells.
    """

    frames: list[PreparedFrame]
    tracks: NDArray[np.complex64]


class Upwind:
    """Works out features for one kind of series. Grids must come with their mask applied.

    `map_end` is their first row and column past the map.
    With the `rates` of its levels, the `level` channel follows the rate and not the level's number.
    """

    tracker_type, patches_type = motion.Tracker, Patches

    def __init__(
        self,
        map_end: tuple[int | None, int | None],
        *,
        km_per_pixel: float,
        top_level: int,
        heavy_level: int,
        rain_level: int = 1,
        rates: Sequence[float] = (),
    ) -> None:
        self.pixels = motion.cell_pixels(km_per_pixel)
        cell_km = self.pixels * km_per_pixel
        self._tracker, self._patches = self.tracker_type(cell_km), self.patches_type(cell_km)
        self._used = tuple(map(slice, map_end))
        shades = np.zeros(256, np.uint8)
        if rates:
            shades[1 : len(rates) + 1] = np.ceil(255 * boards.rate_intensities(rates))
        self._to_cells = partial(
            motion.to_cells,
            pixels=self.pixels,
            top_level=top_level,
            heavy_level=heavy_level,
            rain_level=rain_level,
            shades=shades if rates else None,
        )

    def windows(
        self, read: Callable[[int], Levels], wanted: Iterable[WindowRequest]
    ) -> Iterator[NDArray[np.uint8]]:
        """(places, 6, FEATURES) for each issue time, the times of its six frames and its places.

        `read(time)` gives a frame. Windows in time order share the work on their frames, but a
        result depends on nothing except its own six.
        """
        batch: list[TrackedWindow] = []
        for window in self.follow(read, wanted):
            batch.append(window)
            if _is_full(batch):
                yield from self.features(batch)
                batch = []
        if batch:
            yield from self.features(batch)

    def follow(
        self, read: Callable[[int], Levels], wanted: Iterable[WindowRequest]
    ) -> Iterator[TrackedWindow]:
        """The first half of `windows`: it finds the wind, and so where each board lies."""

        @lru_cache(8)
        def prepared(time: int) -> PreparedFrame:
            blurred = self._patches.blur(self._to_cells(read(time)[self._used]))
            return PreparedFrame(self._tracker.prepare(blurred.tracked), blurred)

        @lru_cache(16)
        def track(earlier: int, later: int) -> Floats:
            steps = (later - earlier) / STEP
            return self._tracker.track(
                prepared(earlier).tracked, prepared(later).tracked, steps=steps
            )

        for issued, times, places in wanted:
            frames = [prepared(time) for time in times]
            pairs = (weight * track(times[a], times[b]) for (a, b), weight in PAIRS.items())
            wind = self._tracker.upwind_field(reduce(np.add, pairs))
            ages = (issued - np.array(times)) / STEP
            yield TrackedWindow(frames, self._tracks(wind, places, ages=ages))

    def features(self, batch: Sequence[TrackedWindow]) -> list[NDArray[np.uint8]]:
        """(places, frames, FEATURES) for each window."""
        numbers: dict[PreparedFrame, int] = {}
        frame_of: list[int] = []
        for frames, tracks in batch:
            frame_of += [numbers.setdefault(one, len(numbers)) for one in frames] * len(tracks)
        tracks = np.concatenate([window.tracks for window in batch])
        by_frame = np.argsort(frame_of, kind="stable")
        rows = np.empty((len(by_frame), *boards.SHAPE), np.uint8)
        rows[by_frame] = self._patches.features(
            [frame.blurred for frame in numbers],
            tracks.reshape(-1, boards.BOARDS, boards.STEPS)[by_frame],
            counts=np.bincount(frame_of),
        )
        ends = np.cumsum([len(window.tracks) for window in batch])
        return np.split(rows.reshape(*tracks.shape[:2], -1), ends[:-1])

    def _tracks(
        self, wind: Floats, places: Sequence[Place], *, ages: NDArray[np.float64]
    ) -> NDArray[np.complex64]:
        middles = np.array([(col + size / 2, row + size / 2) for row, col, size in places])
        starts = (middles / self.pixels - 0.5).astype(np.float32)
        paths = self._tracker.upwind_paths(wind, starts, steps=len(LEADS) + int(ages.max()) + 1)
        path = paths.view(np.complex64)[..., 0]
        part, whole = np.modf(ages.astype(np.float32)[:, None] + LEADS)
        index = whole.astype(int)
        points = np.empty((len(places), len(ages), boards.BOARDS * boards.STEPS), np.complex64)
        points[..., : boards.STEPS] = path[:, :1, None]
        points[..., boards.STEPS :] = path[:, index] * (1 - part) + path[:, index + 1] * part
        return points.reshape(len(places), len(ages), boards.BOARDS, boards.STEPS)


def _is_full(batch: Sequence[TrackedWindow]) -> bool:
    rows, cols, _ = batch[0].frames[0].blurred.scales[0].shape
    cells = rows * cols * len({frame for window in batch for frame in window.frames})
    return cells >= BATCH_CELLS or sum(len(window.tracks) for window in batch) >= BATCH_PLACES
