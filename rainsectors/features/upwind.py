"""The `nowcast` recipe: the features of `boards` for any places, from a window's six frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import starmap

import cv2
import numpy as np
from numpy.typing import NDArray

from db.radar.levels import Levels
from db.radar.places import Place
from db.support.arrays import Floats
from rainsectors.features import boards, motion
from rainsectors.features.windows import STEP, WindowRequest

STEPS_AN_HOUR = 6
LEADS = np.arange(1, 31, dtype=np.float32)
MARGIN = 8

# The input slots that are tracked against each other, and their say in the wind. Over twenty
# minutes echo moves far enough to measure well, and the latest motion foretells most.
PAIRS = {(0, 2): 0.3, (1, 3): 0.5, (2, 4): 1.0, (3, 5): 2.0, (4, 5): 1.0}

_SCALES = np.array([sector.scale for sector in boards.SECTORS])
_OFFSETS_KM = np.array([s.upwind_km + 1j * s.right_km for s in boards.SECTORS], np.complex64)
_TAKEN = {
    "mean": np.full(6, 1 / 6),
    "peak": np.zeros(6),
    "first": np.eye(6)[0],
    "last": np.eye(6)[5],
}
_STEP_WEIGHTS = np.array([_TAKEN[sector.take] for sector in boards.SECTORS], np.float32).T
_PEAK = [sector.take for sector in boards.SECTORS].index("peak")


@dataclass(frozen=True)
class PreparedFrame:
    """One frame, made ready: the image to track, its corners, and a sheet of its blurred cells."""

    image: NDArray[np.uint8]
    corners: Floats | None
    sheet: Floats
    overall: Floats


class Upwind:
    """Works out features for one kind of series. Grids must come with their mask applied.

    With the `rates` of its levels, the `level` channel follows the rate and not the level's number.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        *,
        km_per_pixel: float,
        top_level: int,
        heavy_level: int,
        rates: Sequence[float] = (),
    ) -> None:
        self.pixels = motion.cell_pixels(km_per_pixel)
        self.cell_km = self.pixels * km_per_pixel
        shades = np.zeros(256, np.uint8)
        if rates:
            shades[1 : len(rates) + 1] = np.ceil(255 * boards.rate_intensities(rates))
        self._to_cells = partial(
            motion.to_cells,
            pixels=self.pixels,
            top_level=top_level,
            heavy_level=heavy_level,
            shades=shades if rates else None,
        )
        self._sigmas = np.array(boards.RADII_KM) / self.cell_km
        # A wide blur is done on a smaller copy, which each radius has as a tile of the sheet.
        self._shrink = 2 ** np.maximum(np.rint(np.log2(self._sigmas / 2)), 0).astype(int)
        cells = -(-np.array(shape) // self.pixels)
        self._sizes = -(-cells // self._shrink[:, None]) + 2 * MARGIN
        self._tops = np.cumsum(self._sizes[:, 0]) - self._sizes[:, 0]

    def scene(self, levels: Levels) -> PreparedFrame:
        cells = self._to_cells(levels)
        overall = np.array(cv2.mean(cells), np.float32)
        sheet = np.zeros((self._sizes[:, 0].sum(), self._sizes[0, 1], 4), np.float32)
        shrunk = 1
        for sigma, shrink, top in zip(self._sigmas, self._shrink, self._tops, strict=True):
            while shrunk < shrink:
                cells, shrunk = _halve(cells), 2 * shrunk
            padded = _pad(cells, MARGIN, MARGIN, MARGIN, MARGIN)
            motion.blur(
                padded, sigma / shrink, out=sheet[top : top + len(padded), : padded.shape[1]]
            )
        sharpest = sheet[MARGIN : self._tops[1] - MARGIN, MARGIN:-MARGIN]
        image = motion.echo_image(sharpest)
        return PreparedFrame(image, motion.find_corners(image), sheet, overall)

    def windows(
        self, read: Callable[[int], Levels], wanted: Iterable[WindowRequest]
    ) -> Iterator[NDArray[np.uint8]]:
        """(places, 6, FEATURES) for each issue time, the times of its six frames and its places.

        `read(time)` gives a frame. Windows in time order share the work on their frames, but a
        result depends on nothing except its own six.
        """
        return starmap(self.features, self.follow(read, wanted))

    def follow(
        self, read: Callable[[int], Levels], wanted: Iterable[WindowRequest]
    ) -> Iterator[tuple[list[PreparedFrame], NDArray[np.complex64]]]:
        """For each of `windows`' requests, its six scenes and the `tracks` of its boards."""
        scene = lru_cache(8)(lambda time: self.scene(read(time)))

        @lru_cache(16)
        def track(earlier: int, later: int) -> Floats:
            images = scene(earlier).image, scene(later).image, scene(later).corners
            return motion.track(*images, steps=(later - earlier) / STEP, cell_km=self.cell_km)

        for issued, times, places in wanted:
            scenes = [scene(time) for time in times]
            wind = motion.upwind_field(
                [w * track(times[a], times[b]) for (a, b), w in PAIRS.items()]
            )
            ages = (issued - np.array(times)) / STEP
            yield scenes, self.tracks(wind, places, ages=ages)

    def tracks(
        self, wind: Floats, places: Sequence[Place], *, ages: NDArray[np.float64]
    ) -> NDArray[np.complex64]:
        """(frames, places, boards, steps): where the boards lie, as x + iy in cells."""
        middles = np.array([(col + size / 2, row + size / 2) for row, col, size in places])
        starts = (middles / self.pixels - 0.5).astype(np.float32)
        paths = motion.upwind_paths(wind, starts, steps=len(LEADS) + int(ages.max()) + 1)
        path = paths.view(np.complex64)[..., 0]
        part, whole = np.modf(ages.astype(np.float32)[:, None] + LEADS)
        index = whole.astype(int)
        riding = path[:, index] * (1 - part) + path[:, index + 1] * part
        staying = np.broadcast_to(path[:, :1, None], (len(places), len(ages), STEPS_AN_HOUR))
        points = np.concatenate([staying, riding], axis=2).swapaxes(0, 1)
        return points.reshape(len(ages), len(places), boards.BOARDS, STEPS_AN_HOUR)

    def centres(self, tracks: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """(frames, places, boards, steps, sectors): the middle of each sector, in cells."""
        facing = tracks[..., -1] - tracks[..., 0]
        facing[..., 0] = facing[..., 1]
        facing /= np.abs(facing) + np.float32(1e-3)
        return tracks[..., None] + facing[..., None, None] * (_OFFSETS_KM / self.cell_km)

    def features(
        self, scenes: list[PreparedFrame], tracks: NDArray[np.complex64]
    ) -> NDArray[np.uint8]:
        centres = self.centres(tracks)
        shrink = self._shrink[_SCALES].astype(np.float32)
        last_row, last_col = (self._sizes[_SCALES].T - 1).astype(np.float32)
        points = np.empty((*centres.shape, 2), np.float32)
        points[..., 0] = ((centres.real + 0.5) / shrink + (MARGIN - 0.5)).clip(0, last_col)
        points[..., 1] = ((centres.imag + 0.5) / shrink + (MARGIN - 0.5)).clip(0, last_row)
        points[..., 1] += self._tops[_SCALES].astype(np.float32)

        frames, places = centres.shape[:2]
        sums = np.empty((places, frames, *boards.SHAPE), np.float32)
        weights = np.repeat(_STEP_WEIGHTS[..., None], 4, axis=-1)
        for frame, (scene, where) in enumerate(zip(scenes, points, strict=True)):
            found = motion.sample(scene.sheet, where.reshape(places, -1, 2))
            found = found.reshape(*where.shape[:-1], 4)
            sums[:, frame, :, :-1] = np.einsum("pbtsc,tsc->pbsc", found, weights)
            sums[:, frame, :, _PEAK] = found[..., _PEAK, :].max(axis=2)
            sums[:, frame, :, -1] = scene.overall
        sums[..., :3] = boards.compress(sums[..., :3], sums[..., 3:])
        return np.rint(255 * sums.clip(0, 1)).astype(np.uint8).reshape(places, frames, -1)


def _pad(cells: Floats, top: int, bottom: int, left: int, right: int) -> Floats:
    padded = cv2.copyMakeBorder(cells, top, bottom, left, right, cv2.BORDER_CONSTANT)
    return np.asarray(padded, np.float32)


def _halve(cells: Floats) -> Floats:
    even = _pad(cells, 0, cells.shape[0] % 2, 0, cells.shape[1] % 2)
    return np.asarray(cv2.resize(even, None, None, 0.5, 0.5, cv2.INTER_AREA), np.float32)
