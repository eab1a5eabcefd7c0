"""Cutting candidates' crops from a workspace's stored grids, under the right masks."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from db.radar.levels import Levels, highest_level
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidate_view import Candidates, map_places
from db.store.masks import Mask, current_mask
from db.store.series import all_series
from db.support.arrays import Bools
from db.workspace import Workspace
from phantomnet.data.crops import Crops, cut, most_rain_like
from phantomnet.model.design import Design

BATCH = 64
# The version of a mask that came with the model, and not from the workspace.
MODELS_OWN = -1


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
        if series_id not in self._masks:
            series = self.series[series_id]
            own = self._own_masks.get(series.name)
            fits = own is not None and own.shape == series.picture.shape
            self._masks[series_id] = (
                Mask(MODELS_OWN, np.array(own)) if fits else current_mask(self.workspace, series)
            )
        return self._masks[series_id]

    def visible(self, points: Candidates) -> Bools:
        """Which points still show echo under the mask."""
        visible = []
        for series_id, pixels, *place in points.rows("series_id", "pixels", *Place._fields):
            hidden = self.mask(series_id).hidden[Place(*place).slices].ravel()
            visible.append(highest_level(np.frombuffer(pixels, np.uint8)[~hidden].tobytes()))
        return np.array(visible, bool)

    def in_box(self, points: Candidates) -> Bools:
        box, half = self.design.box, (points.size - 1) // 2
        return (
            box.holds(points.row + half, points.col + half) if box else np.ones(len(points), bool)
        )

    def batches(self, points: Candidates) -> Iterator[Crops]:
        """The crops of these points in order, a few at a time. They are cut on all cores."""
        masks = {one: self.mask(one) for one in np.unique(points.series_id).tolist()}

        def cut_all(series: Series, levels: Levels, places: list[Place]) -> list[Levels]:
            masked, shape = masks[series.id].apply(levels), self.design.crop_shape
            return [cut(masked, self._corner(masked, place), shape) for place in places]

        bearings = np.zeros((len(points), 2), np.float32)
        middles = np.stack([points.row, points.col], 1) + (points.size[:, None] - 1) // 2
        for series_id in masks:
            if radar := self.series[series_id].picture.centre:
                chosen = (points.series_id == series_id) & ~points.composite
                bearings[chosen] = middles[chosen] - radar
        with self.workspace.read() as connection:
            crops = map_places(connection, points, cut_all)
            for start in range(0, len(points), BATCH):
                yield Crops(np.stack([*islice(crops, BATCH)]), bearings[start : start + BATCH])

    def _corner(self, levels: Levels, place: Place) -> tuple[int, int]:
        """The top-left pixel of a place's crop."""
        if box := self.design.box:
            return box.top, box.left
        network = self.design.network
        row, col = place.centre if network.on_middle else most_rain_like(levels, place)
        return row - network.crop_side // 2, col - network.crop_side // 2
