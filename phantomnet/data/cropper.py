"""Cutting candidates' crops from a workspace's stored grids, under the right masks."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TypeVar

import numpy as np

from db.radar.levels import HIDDEN, Levels
from db.store.grids import read_packed, unpack
from db.store.masks import Mask, current_mask
from db.store.series import all_series
from db.support.arrays import Bools, Floats, Ints
from db.support.workers import parallel_map
from db.workspace import Workspace
from phantomnet.data.crops import Crops, cut, heart_of
from phantomnet.data.points import Points
from phantomnet.model.design import Design

BATCH = 256
MODELS_OWN = -1

Result = TypeVar("Result")


class Cropper:
    """Crops as `design` wants them. A series not in `masks` takes its latest mask."""

    def __init__(
        self, workspace: Workspace, design: Design, masks: Mapping[str, Bools] | None = None
    ) -> None:
        self.workspace, self.design, self._own_masks = workspace, design, masks or {}
        with workspace.read() as connection:
            self.series = {series.id: series for series in all_series(connection)}
        self._masks: dict[int, Mask] = {}

    def mask(self, series_id: int) -> Mask:
        """Its version is MODELS_OWN if it came with the model."""
        if series_id not in self._masks:
            series = self.series[series_id]
            own = self._own_masks.get(series.name)
            fits = own is not None and own.shape == series.picture.shape
            self._masks[series_id] = (
                Mask(MODELS_OWN, np.array(own)) if fits else current_mask(self.workspace, series)
            )
        return self._masks[series_id]

    def visible(self, points: Points) -> Bools:
        """Which points still show echo under the mask."""
        return self._hearts(points)[1]

    def in_box(self, points: Points) -> Bools:
        box = self.design.box
        return box.holds(*_middles(points).T) if box else np.ones(len(points), bool)

    def centres(self, points: Points) -> Ints:
        """(n, 2): the pixel that each point is judged at."""
        return self._hearts(points)[0] if self.design.network.at_heart else _middles(points)

    def corners(self, points: Points) -> Ints:
        """(n, 2): the top-left pixel of each crop."""
        if box := self.design.box:
            return np.tile((box.top, box.left), (len(points), 1))
        return self.centres(points) - self.design.crop_shape[0] // 2

    def map(self, points: Points, work: Callable[[slice, Crops], Result]) -> Iterator[Result]:
        """`work(which, crops)` for each batch of points, in order, on all cores."""
        corners, bearings = self.corners(points), self._bearings(points)
        veils = {
            series_id: self.mask(series_id).hidden * np.uint8(HIDDEN)
            for series_id in np.unique(points.series_id).tolist()
        }

        def jobs() -> Iterator[tuple[slice, dict[int, bytes]]]:
            with self.workspace.read() as connection:
                for start in range(0, len(points), BATCH):
                    which = slice(start, start + BATCH)
                    frames = np.unique(points.frame_id[which]).tolist()
                    yield which, dict(zip(frames, read_packed(connection, frames), strict=True))

        def run(job: tuple[slice, dict[int, bytes]]) -> Result:
            which, packed = job
            levels = self._cut(points[which], corners[which], packed, veils)
            return work(which, Crops(levels, bearings[which]))

        return parallel_map(run, jobs())

    def crops(self, points: Points) -> Crops:
        """All of them at once, so for few points only."""
        return Crops.join(list(self.map(points, lambda _, crops: crops)))

    def _cut(
        self, points: Points, corners: Ints, packed: dict[int, bytes], veils: dict[int, Levels]
    ) -> Levels:
        crops, last_frame = np.empty((len(points), *self.design.crop_shape), np.uint8), None
        columns = (points.frame_id.tolist(), points.series_id.tolist(), corners.tolist(), crops)
        for frame_id, series_id, corner, crop in zip(*columns, strict=True):
            veil = veils[series_id]
            if frame_id != last_frame:
                levels, last_frame = unpack(packed[frame_id], veil.shape), frame_id
            cut(levels, veil, corner, crop)
        return crops

    def _bearings(self, points: Points) -> Floats:
        bearings = np.zeros((len(points), 2), np.float32)
        for series_id in np.unique(points.series_id).tolist():
            if radar := self.series[series_id].picture.centre:
                chosen = (points.series_id == series_id) & ~points.composite
                bearings[chosen] = _middles(points)[chosen] - radar
        return bearings

    def _hearts(self, points: Points) -> tuple[Ints, Bools]:
        hearts, visible = _middles(points), np.zeros(len(points), bool)
        columns = (points.series_id, points.row, points.col, points.size, points.pixels)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for index, (series_id, row, col, size, pixels) in enumerate(rows):
            hidden = self.mask(series_id).hidden[row : row + size, col : col + size]
            if heart := _masked_heart(pixels, hidden.tobytes(), size):
                hearts[index], visible[index] = (row + heart[0], col + heart[1]), True
        return hearts, visible


@lru_cache(4096)
def _masked_heart(pixels: bytes, hidden: bytes, size: int) -> tuple[int, int] | None:
    place = np.frombuffer(pixels, np.uint8) * ~np.frombuffer(hidden, bool)
    return heart_of(place.reshape(size, size))


def _middles(points: Points) -> Ints:
    return np.stack([points.row, points.col], 1) + (points.size[:, None] - 1) // 2
