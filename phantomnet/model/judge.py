"""A model at work on a workspace's candidates."""

from collections.abc import Callable
from functools import partial

import numpy as np

from db.radar.cells import describe
from db.radar.cleaner import graded
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.columns import positions
from db.store.series import all_series
from db.store.verdicts import covered, map_places
from db.support.arrays import Array, Bools, Floats, Ints
from db.workspace import Workspace
from phantomnet.data.cropper import Cropper
from phantomnet.data.crops import heart_of
from phantomnet.data.folds import folds_of
from phantomnet.data.points import Points
from phantomnet.model.baselines import RULES, rule_features
from phantomnet.model.classifier import Model


class Judge:
    """The pixel network is shown whole frames as stored; the others, crops under a mask."""

    def __init__(self, workspace: Workspace, model: Model) -> None:
        self.workspace, self.model = workspace, model
        self.cropper = Cropper(workspace, model.design, model.masks)

    def fits(self, points: Points) -> Bools:
        """Which points are of a scale, and in a box, that the model can be given."""
        fitting = [key for key, one in self.cropper.series.items() if not self.model.misfit(one)]
        return np.isin(points.series_id, fitting) & self.cropper.in_box(points)

    def visible(self, points: Points) -> Bools:
        return np.ones(len(points), bool) if self.model.cleaner else self.cropper.visible(points)

    def judgeable(self, points: Points) -> Points:
        points = points[self.fits(points)]
        return points[self.visible(points)]

    def objections(self, points: Points) -> Array:
        """For each point, why the model is not used on such echo unasked, or None."""
        found = np.full(len(points), None)
        for series in self.cropper.series.values():
            if self.model.cleaner and (own := points.series_id == series.id).any():
                found[own] = self.model.cleaner.objections(series, points.time[own])
        return found

    def member_scores(self, points: Points) -> Floats:
        """(n, members): the raw scores. The pixel network's are of the most rain-like pixel."""
        model, members = self.model, self.model.design.network.members
        if model.cleaner:
            return _by_frame(self.workspace, points, self._place_scores, members)
        # The scoring stays in this process, as TensorFlow cannot run in a forked one.
        batches = map(model.member_scores, self.cropper.map(points, lambda _, crops: crops))
        return np.concatenate([np.empty((0, members), np.float32), *batches])

    def _place_scores(self, series: Series, levels: Levels, places: list[Place]) -> list[Floats]:
        wanted = covered(levels.shape, places)
        cells = describe(graded(levels, series), series.picture.centre, wanted)
        scores, (row, col) = self.model.pixel_scores(cells), np.divmod(cells.pixel, levels.shape[1])
        found = []
        for top, left, size in places:
            own = scores[(row >= top) & (row < top + size) & (col >= left) & (col < left + size)]
            found.append(own[own.mean(1).argmin()])
        return found

    def probability(self, points: Points) -> Floats:
        return self.model.card.calibration.probability(self.member_scores(points).mean(1))

    def folds(self, points: Points) -> Ints:
        """The model's fold of each point's day; UNSEEN if it learnt nothing from that day."""
        return folds_of(self.model.card.days, points.site, points.time)

    def blind_probability(self, points: Points) -> Floats:
        """The probability by members that did not learn from the point's day; else NaN."""
        return self.model.blind_probability(self.member_scores(points), self.folds(points))


def rule_features_at(workspace: Workspace, points: Points) -> Floats:
    """(n, 2): what the simple rules go by, at each point's most rain-like pixel."""

    def at_hearts(_: Series, levels: Levels, places: list[Place]) -> list[Floats]:
        hearts = [np.add(place[:2], heart_of(levels[place.slices]) or 0) for place in places]
        return list(rule_features(levels, np.array(hearts) @ (levels.shape[1], 1)))

    return _by_frame(workspace, points, at_hearts, len(RULES))


def _by_frame(
    workspace: Workspace,
    points: Points,
    work: Callable[[Series, Levels, list[Place]], list[Floats]],
    columns: int,
) -> Floats:
    found = np.full((len(points), columns), np.nan)
    with workspace.read() as connection:
        for series in all_series(connection):
            if len(own := points.id[points.series_id == series.id]):
                ids, _, rows = map_places(connection, series, own, partial(work, series))
                found[positions(points.id, ids)] = np.reshape(rows, (-1, columns))
    return found
