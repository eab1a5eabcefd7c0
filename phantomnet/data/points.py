"""Labelled candidates, as a model is trained and scored on them, and the choice of which."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.series import Series
from db.settings import Settings
from db.store.candidate_view import Basis, Candidates, load_candidates
from db.store.series import all_series, matching_series
from db.support.arrays import Array, Bools, Ints
from db.support.errors import listed
from db.support.times import DAY, When, period_seconds

Names = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Points(Candidates):
    """Candidates with their `site`, sorted so that those of one frame are together."""

    site: Array

    @classmethod
    def of(cls, connection: Connection, found: Candidates) -> Self:
        sites = {series.id: series.site for series in all_series(connection)}
        site = np.array([sites[one] for one in found.series_id.tolist()], object)
        return cls(**vars(found), site=site).by_frame()

    def keep(self, wanted: Bools, reason: str, left_out: dict[str, int]) -> Self:
        """The wanted points. The others are counted in `left_out`, under `reason`."""
        if dropped := int((~wanted).sum()):
            left_out[reason] = left_out.get(reason, 0) + dropped
        return self[wanted]

    @property
    def by_people(self) -> Bools:
        return self.basis == Basis.PEOPLE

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

    series: Names = ()
    exclude: Names = ()
    start: When | None = None
    end: When | None = None

    @property
    def period(self) -> tuple[int | None, int | None]:
        return period_seconds(self.start, self.end)

    def resolve(self, connection: Connection) -> list[Series]:
        """The series meant. Filtered ones are left out, since no model judges their echo."""

        def named(names: Names) -> set[int]:
            given: list[str] = listed(names)
            return {one.id for name in given for one in matching_series(connection, name)}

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
    (start, end), series = selection.period, selection.resolve(connection)
    found = load_candidates(
        connection, settings, series=series, start=start, end=end, labelled=True
    )
    # A derived label does not hold for an echo that has changed or that people doubt.
    return Points.of(connection, found[(found.basis == Basis.PEOPLE) | ~found.disputed])


def site_numbers(sites: Array) -> Ints:
    return np.unique(sites.astype(str), return_inverse=True)[1]


def site_days(sites: Array, times: Ints) -> Ints:
    """A number for each UTC day at each site."""
    return site_numbers(sites) * 1_000_000 + times // DAY


def dates(times: Ints) -> list[str]:
    return (times // DAY).astype("datetime64[D]").astype("U10").tolist()
