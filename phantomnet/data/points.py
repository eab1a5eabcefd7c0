"""Candidates as arrays, and the queries that fetch them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, exists, false, select

from db import schema
from db.radar.series import Series
from db.settings import Settings
from db.store.series import all_series, matching_series
from db.store.truth import PHANTOM, truth_query
from db.support.times import DAY, to_seconds
from phantomnet.data.crops import Bools, Ints


@dataclass(frozen=True)
class Points:
    """Candidates as parallel arrays, those of a frame together.

    `pixels` and the frame's `sha256` are arrays of bytes. `phantom` is the label, if there is one,
    and `by_people` is false for a derived one.
    """

    id: Ints
    frame_id: Ints
    series_id: Ints
    time: Ints
    row: Ints
    col: Ints
    size: Ints
    composite: Bools
    phantom: Bools
    by_people: Bools
    pixels: NDArray[Any]
    sha256: NDArray[Any]
    site: NDArray[Any]

    @classmethod
    def fetch(cls, connection: Connection, query: Select[Any]) -> Self:
        """Rows become arrays a few thousand at a time, which are far smaller."""
        kinds = [np.int64] * 7 + [bool] * 3 + [object] * 3
        parts = [[np.empty(0, kind)] for kind in kinds]
        for rows in connection.execute(query).partitions(10_000):
            for part, column, kind in zip(parts, zip(*rows, strict=True), kinds, strict=True):
                part.append(np.array(column, kind))
        found = cls(*map(np.concatenate, parts))
        return found[np.lexsort((found.size, found.col, found.row, found.time, found.series_id))]

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def keep(self, wanted: Bools, reason: str, left_out: dict[str, int]) -> Self:
        """The wanted points. The others are counted in `left_out`, under `reason`."""
        if dropped := int((~wanted).sum()):
            left_out[reason] = left_out.get(reason, 0) + dropped
        return self[wanted]

    @property
    def date(self) -> NDArray[np.str_]:
        return (self.time // DAY).astype("datetime64[D]").astype("U10")

    @property
    def site_number(self) -> Ints:
        return np.unique(self.site.astype(str), return_inverse=True)[1]

    @property
    def site_day(self) -> Ints:
        """A number for each UTC day at each site."""
        return self.site_number * 1_000_000 + self.time // DAY

    @property
    def keys(self) -> NDArray[np.uint64]:
        """A number for each site, time and place, the same in any workspace."""
        columns = (self.site, self.time, self.row, self.col, self.size)
        texts = map(repr, zip(*(column.tolist() for column in columns), strict=True))
        digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
        return np.frombuffer(digests, "<u8")


@dataclass(frozen=True)
class Selection:
    """Which labels to use. `series` and `exclude` hold sites, products or SITE/PRODUCT."""

    series: Sequence[str] = ()
    exclude: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None

    def resolve(self, connection: Connection) -> list[Series]:
        """The series meant. Filtered ones never are: a network has no say there."""

        def named(names: Sequence[str]) -> set[int]:
            names = [names] if isinstance(names, str) else names
            return {found.id for name in names for found in matching_series(connection, name)}

        wanted, unwanted = named(self.series), named(self.exclude)
        return [
            series
            for series in all_series(connection)
            if not series.filtered and series.id not in unwanted
            if series.id in wanted or not self.series
        ]


EVERYTHING = Selection()


def labelled_points(
    connection: Connection, settings: Settings, selection: Selection = EVERYTHING
) -> Points:
    """The candidates whose truth comes from a label, never from a model or a level."""
    query = truth_query(settings)
    found, frames = query.selected_columns, schema.frames
    query = query.where(
        found.basis.in_(["people", "derived"]),
        # A derived label does not hold for an echo that has changed or that people doubt.
        (found.basis == "people") | ~found.disputed,
        frames.c.series_id.in_([series.id for series in selection.resolve(connection)]),
    )
    if selection.start:
        query = query.where(frames.c.time >= to_seconds(selection.start))
    if selection.end:
        query = query.where(frames.c.time <= to_seconds(selection.end))
    columns = _columns(found.truth == PHANTOM, found.basis == "people")
    return Points.fetch(connection, query.with_only_columns(*columns))


def unjudged_ids(connection: Connection, model_id: int, series: Series) -> list[int]:
    """The series' candidates that have no verdict from this model, in time order."""
    candidates, frames, verdicts = schema.candidates, schema.frames, schema.verdicts
    judged = exists().where(
        verdicts.c.candidate_id == candidates.c.id, verdicts.c.model_id == model_id
    )
    query = select(candidates.c.id).join(frames).order_by(frames.c.time)
    query = query.where(frames.c.series_id == series.id, candidates.c.level > 0, ~judged)
    return list(connection.scalars(query))


def points_by_id(connection: Connection, ids: Sequence[int]) -> Points:
    """These candidates, at most 30,000, without their labels."""
    query = select(*_columns(false().label("phantom"), false().label("by_people")))
    query = query.select_from(schema.candidates.join(schema.frames).join(schema.series))
    return Points.fetch(connection, query.where(schema.candidates.c.id.in_(ids)))


def _columns(phantom: Any, by_people: Any) -> list[Any]:
    candidates, frames = schema.candidates.c, schema.frames.c
    return [
        *(candidates.id, candidates.frame_id, frames.series_id, frames.time),
        *(candidates.row, candidates.col, candidates.size, frames.composite, phantom, by_people),
        *(candidates.pixels, frames.sha256, schema.series.c.site),
    ]
