"""The rule that says whether a candidate is rain or phantom.

A pixel goes by the same one, in `db.store.cleaning`: both take people's and derived answers from
`db.store.labels.votes`, and the model's part from `db.radar.cleaner.called_phantom`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np
from sqlalchemy import Connection, select

from db import schema
from db.radar.cleaner import called_phantom, strongest_phantom
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.settings import Settings
from db.store.candidates import IN_SIGHT, Places, Scope
from db.store.columns import Columns, Ids, positions
from db.store.labels import tally
from db.store.models import current_model
from db.store.series import all_series
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import listed


class Basis(IntEnum):
    """What settles a candidate: the first of these after UNRESOLVED that applies."""

    UNRESOLVED = 0
    PEOPLE = 1
    DERIVED = 2
    FILTERED = 3
    STRONG = 4
    MODEL = 5


@dataclass(frozen=True, eq=False, repr=False)
class Candidates(Columns):
    """Candidates with echo and their truth, as parallel arrays sorted by series, place and time.

    - `basis` is a `Basis`. What is neither `phantom` nor `rain` is unresolved.
    - `answers` counts the people who have a standing answer, `unsure` included.
    - `disputed`: they disagree, one is unsure, or a label was given for an echo since changed.
    - `probability` is the current model's verdict, or NaN.
    """

    id: Ints
    frame_id: Ints
    series_id: Ints
    time: Ints
    row: Ints
    col: Ints
    size: Ints
    level: Ints
    composite: Bools
    probability: Floats
    basis: Ints
    phantom: Bools
    answers: Ints
    disputed: Bools

    @property
    def rain(self) -> Bools:
        return ~self.phantom & (self.basis != Basis.UNRESOLVED)

    @property
    def labelled(self) -> Bools:
        return (self.basis == Basis.PEOPLE) | (self.basis == Basis.DERIVED)

    def place_of(self, index: int) -> Place:
        return Place(int(self.row[index]), int(self.col[index]), int(self.size[index]))


def load_candidates(
    connection: Connection,
    settings: Settings,
    *,
    series: Series | Sequence[Series] | None = None,
    place: Place | None = None,
    start: int | None = None,
    end: int | None = None,
    ids: Ids | None = None,
    frame_ids: Ids | None = None,
    labelled: bool = False,
) -> Candidates:
    """All candidates, or those that fit the options. `start` and `end` are seconds, included.

    `labelled` keeps those whose truth comes from a label.
    """
    scope = Scope(None if series is None else listed(series), place, start, end, ids, frame_ids)
    model = current_model(connection)
    found = _read_candidates(connection, scope, model.id if model else None)
    said = tally(connection, Places(*(found[field.name] for field in fields(Places))))
    del found["pixels"]
    known = all_series(connection)
    of_series = positions(np.array([one.id for one in known]), found["series_id"])
    filtered = np.array([one.filtered for one in known], bool)[of_series]
    level, probability = found["level"], found["probability"]
    judged, arch = ~np.isnan(probability), model.arch if model else None
    weak = np.array([one.max_phantom_level(settings) for one in known])[of_series]
    trusted = np.array([strongest_phantom(one, settings, arch) for one in known])[of_series]
    called = called_phantom(probability, level, model.threshold if model else 1, trusted)
    rules = {
        Basis.PEOPLE: (said.people != 0, said.answer > 0),
        Basis.DERIVED: (said.answer != 0, said.answer > 0),
        Basis.FILTERED: (filtered, False),
        Basis.STRONG: (level > np.where(judged, trusted, weak), False),
        Basis.MODEL: (judged, called),
    }
    applies, says_phantom = zip(*rules.values(), strict=True)
    candidates = Candidates(
        **found,
        basis=np.select(applies, list(map(int, rules)), Basis.UNRESOLVED.value),
        phantom=np.select(applies, says_phantom, False),
        answers=said.answers,
        disputed=said.disputed,
    )
    return candidates[candidates.labelled] if labelled else candidates


def _read_candidates(
    connection: Connection, scope: Scope, model_id: int | None
) -> dict[str, Array]:
    table, frames, verdicts = schema.candidates, schema.frames, schema.verdicts
    query = (
        select(*table.c["id", "frame_id", "row", "col", "size", "level"], verdicts.c.probability)
        .add_columns(*frames.c["series_id", "time", "composite"], table.c.pixels)
        .join_from(table, frames)
        .outerjoin(
            verdicts, (verdicts.c.candidate_id == table.c.id) & (verdicts.c.model_id == model_id)
        )
        .where(IN_SIGHT)
    )
    found = scope.read(connection, query)
    order = np.lexsort([found[name] for name in ("time", "size", "col", "row", "series_id")])
    return {name: column[order] for name, column in found.items()}


def may_be_phantom(levels: Levels, series: Series, settings: Settings) -> Bools:
    """The echo that is unresolved while it has no label or verdict."""
    return (levels > 0) & (levels <= series.max_phantom_level(settings)) & (not series.filtered)
