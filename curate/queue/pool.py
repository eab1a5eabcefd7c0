"""Every candidate of a workspace as arrays, with its episode and what is known of its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Integer, case, cast, func, select

from curate.queue.episodes import episode_numbers
from curate.queue_order import Bools, Floats, Ints
from db import schema
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.frames import Coverage, coverage
from db.store.series import all_series
from db.store.state import current_model
from db.store.truth import PHANTOM, truth_query

# A probability travels as a whole number of these, which loses nothing that matters.
_PROBABILITY_STEPS = 2**52


class Basis(IntEnum):
    """The `basis` of `truth_query`, as a number."""

    UNRESOLVED = 0
    PEOPLE = 1
    DERIVED = 2
    FILTERED = 3
    STRONG = 4
    MODEL = 5


@dataclass(frozen=True, eq=False)
class Pool:
    """Parallel arrays, sorted by series, place and time, so that each episode is one stretch.

    The columns mean what they do in `truth_query`; `probability` is NaN without a verdict.
    `place` numbers each place of each series. `last_label` is the id of the newest label counted.
    """

    id: Ints
    frame_id: Ints
    series_id: Ints
    time: Ints
    row: Ints
    col: Ints
    size: Ints
    level: Ints
    basis: Ints
    answers: Ints
    phantom: Bools
    disputed: Bools
    composite: Bools
    probability: Floats
    place: Ints
    episode: Ints
    on_target: Bools
    series: dict[int, Series]
    coverage: dict[int, Coverage]
    model_id: int | None
    threshold: float
    last_label: int

    def __len__(self) -> int:
        return len(self.id)

    def place_of(self, index: int) -> Place:
        return Place(int(self.row[index]), int(self.col[index]), int(self.size[index]))

    def index_of(self, candidate_ids: Sequence[int] | Ints) -> Ints:
        """Where these candidates are, in the order given, without those that the pool lacks."""
        ids = np.asarray(candidate_ids, np.int64)
        found = self._index_by_id[ids[(ids >= 0) & (ids < len(self._index_by_id))]]
        return found[found >= 0]

    def among(self, candidate_ids: Sequence[int] | Ints) -> Bools:
        chosen = np.zeros(len(self), bool)
        chosen[self.index_of(candidate_ids)] = True
        return chosen

    @cached_property
    def _index_by_id(self) -> Ints:
        index = np.full(self.id.max(initial=0) + 1, -1)
        index[self.id] = np.arange(len(self))
        return index


def load_pool(connection: Connection, settings: Settings) -> Pool:
    """The candidates as `connection` sees them."""
    columns = _truth_columns(connection, settings)
    series = {one.id: one for one in all_series(connection)}
    covered = {one.id: coverage(connection, one) for one in series.values()}

    where = _place_key(*(columns[name] for name in ("series_id", "row", "col", "size")))
    order = np.lexsort((columns["time"], where))
    where, columns = where[order], {name: column[order] for name, column in columns.items()}
    place, time = np.unique(where, return_inverse=True)[1], columns["time"]
    position, cadence = np.zeros((2, len(time)), np.int64)
    for series_id, times in covered.items():
        its = slice(*np.searchsorted(columns["series_id"], [series_id, series_id + 1]))
        position[its] = np.searchsorted(times.good, time[its])
        cadence[its] = times.cadence[np.searchsorted(times.known, time[its])]

    targets = schema.targets
    named = select(schema.series.c.id, targets.c.row, targets.c.col, targets.c.size)
    named = named.join_from(targets, schema.series, targets.c.site == schema.series.c.site)
    model = current_model(connection)
    return Pool(
        **columns,
        place=place,
        episode=episode_numbers(place, position, time, cadence),
        on_target=np.isin(where, [_place_key(*row) for row in connection.execute(named)]),
        series=series,
        coverage=covered,
        model_id=model.id if model else None,
        threshold=model.threshold if model else 0.5,
        last_label=connection.scalar(select(func.max(schema.labels.c.id))) or 0,
    )


def read_columns(connection: Connection, *columns: ColumnElement[Any]) -> list[Ints]:
    """Whole-number columns with no NULL, as arrays. SQLite joins each into one text, which is
    several times quicker than rows and leaves other threads free meanwhile.
    """
    texts = connection.execute(select(*map(func.group_concat, columns))).one()
    return [np.fromstring(text or "", np.int64, sep=",") for text in texts]


def _truth_columns(connection: Connection, settings: Settings) -> dict[str, Any]:
    truth = truth_query(settings).subquery().c
    plain = "id frame_id series_id time row col size level answers disputed composite"
    wanted = {
        **{name: truth[name] for name in plain.split()},
        "basis": case({one.name.lower(): one.value for one in Basis}, value=truth.basis, else_=0),
        "phantom": truth.truth.is_not_distinct_from(PHANTOM),
        "probability": func.coalesce(cast(truth.probability * _PROBABILITY_STEPS, Integer), -1),
    }
    columns: dict[str, Any] = dict(
        zip(wanted, read_columns(connection, *wanted.values()), strict=True)
    )
    steps = columns["probability"]
    columns["probability"] = np.where(steps < 0, np.nan, steps / _PROBABILITY_STEPS)
    return columns | {name: columns[name] > 0 for name in ("phantom", "disputed", "composite")}


def _place_key(series_id: Any, row: Any, col: Any, size: Any) -> Any:
    return series_id << 42 | row << 28 | col << 14 | size
