"""Every candidate of a workspace as arrays, with its episode and what is known of its truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from curate.queue.episodes import episode_numbers
from db.radar.series import Series
from db.settings import Settings
from db.store.candidate_view import Candidates, load_candidates
from db.store.columns import Ids
from db.store.frames import Coverage, coverage
from db.store.labels import revision
from db.store.models import current_model
from db.store.series import all_series
from db.store.targets import site_targets
from db.support.arrays import Bools, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Candidates):
    """All `Candidates`. They are sorted so that those of one episode follow each other.

    `place` numbers each place of each series. `weak_level` is each series' highest level of
    weak echo, and `revision` is the newest batch of labels that is counted here.
    """

    place: Ints
    episode: Ints
    on_target: Bools
    series: dict[int, Series]
    coverage: dict[int, Coverage]
    weak_level: dict[int, int]
    model_id: int | None
    threshold: float
    revision: int

    def index_of(self, candidate_ids: Ids) -> Ints:
        """Where these candidates are, in the order given, without those that the pool lacks."""
        ids = np.asarray(candidate_ids, np.int64)
        found = self._index_by_id[ids[(ids >= 0) & (ids < len(self._index_by_id))]]
        return found[found >= 0]

    def among(self, candidate_ids: Ids) -> Bools:
        chosen = np.zeros(len(self), bool)
        chosen[self.index_of(candidate_ids)] = True
        return chosen

    @cached_property
    def strong(self) -> Bools:
        weak_level = np.zeros(max(self.series, default=0) + 1, np.int64)
        weak_level[list(self.weak_level)] = list(self.weak_level.values())
        return self.level > weak_level[self.series_id]

    @cached_property
    def _index_by_id(self) -> Ints:
        index = np.full(self.id.max(initial=0) + 1, -1)
        index[self.id] = np.arange(len(self))
        return index


def load_pool(connection: Connection, settings: Settings) -> Pool:
    """The candidates as `connection` sees them."""
    found = load_candidates(connection, settings)
    series = {one.id: one for one in all_series(connection)}
    covered = {one.id: coverage(connection, one) for one in series.values()}

    where = np.stack([found.series_id, found.row, found.col, found.size])
    place = np.diff(where, prepend=where[:, :1]).any(axis=0).astype(np.int64).cumsum()
    position, cadence = np.zeros((2, len(found)), np.int64)
    on_target = np.zeros(len(found), bool)
    for series_id, times in covered.items():
        its = slice(*np.searchsorted(found.series_id, [series_id, series_id + 1]))
        position[its] = np.searchsorted(times.good, found.time[its])
        cadence[its] = times.cadence[np.searchsorted(times.known, found.time[its])]
        for target in site_targets(connection, series[series_id].site):
            on_target[its] |= np.equal(where[1:, its].T, target.place).all(axis=1)

    model = current_model(connection)
    return Pool(
        **vars(found),
        place=place,
        episode=episode_numbers(place, position, found.time, cadence),
        on_target=on_target,
        series=series,
        coverage=covered,
        weak_level={one.id: one.max_phantom_level(settings) for one in series.values()},
        model_id=model.id if model else None,
        threshold=model.threshold if model else 0.5,
        revision=revision(connection),
    )
