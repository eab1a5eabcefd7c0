"""Where people's regions agree, and where they need a second look."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from db.radar.levels import HIDDEN
from db.store.candidates import Scope
from db.store.grids import read_grids
from db.store.labels import REVIEW, StoredRegion
from db.store.labels.answers import VOTES
from db.store.labels.history import name_key
from db.store.labels.regions import read_regions
from db.support.arrays import Array, Bools


class Dispute(NamedTuple):
    frame_id: int
    mask: Bools


def region_disputes(connection: Connection, annotator: str = "") -> Iterator[Dispute]:
    """By frame, the pixels where regions disagree, are unsure, or were drawn on another picture.

    As with a candidate, a pixel leaves once its newest answer was given in review and people's
    answers settle it. Those that `annotator` has reviewed are left out.
    """
    for frame_id, people in _by_frame(connection).items():
        regions = sorted(chain(*people.values()), key=lambda one: (one.given_at, one.id))
        if len(people) == 1 and not any(one.changed or one.answer == "unsure" for one in regions):
            continue
        votes = np.stack(
            [_painted(own, [VOTES[one.answer] for one in own]) for own in people.values()]
        )
        doubted = votes.max(axis=0) * votes.min(axis=0).clip(max=0) < 0
        for own in people.values():
            doubted |= _painted(own, [one.changed or one.answer == "unsure" for one in own]) > 0
        closing = [
            one.source == REVIEW and one.answer != "unsure" and not one.changed for one in regions
        ]
        doubted &= (_painted(regions, closing) == 0) | (votes.sum(axis=0) == 0)
        if own := people.get(name_key(annotator), []):
            doubted &= _painted(own, [one.source == REVIEW and not one.changed for one in own]) == 0
        (levels,) = read_grids(connection, [frame_id], doubted.shape)
        if (mask := doubted & (levels > 0) & (levels != HIDDEN)).any():
            yield Dispute(frame_id, mask)


def pixel_agreement(connection: Connection) -> dict[tuple[str, str], Counter[str]]:
    """For each pair of annotators, the pixels that they called `yy`, `yn`, `ny` and `nn`.

    Answers given in review do not count.
    """
    tables: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for people in _by_frame(connection).values():
        blind = [[one for one in own if one.source != REVIEW] for own in people.values()]
        if sum(map(bool, blind)) < 2:
            continue
        votes = {
            own[0].annotator: _painted(own, [VOTES[one.answer] for one in own])
            for own in blind
            if own
        }
        for first, second in combinations(sorted(votes, key=name_key), 2):
            for one, other in product("yn", repeat=2):
                both = (votes[first] == VOTES[one]) & (votes[second] == VOTES[other])
                tables[first, second][one + other] += int(both.sum())
    return {pair: table for pair, table in tables.items() if table.total()}


def _by_frame(connection: Connection) -> dict[int, dict[str, list[StoredRegion]]]:
    frames: dict[int, dict[str, list[StoredRegion]]] = defaultdict(dict)
    for region in read_regions(connection, Scope()):
        if not region.derived:
            frames[region.frame_id].setdefault(name_key(region.annotator), []).append(region)
    return frames


def _painted(regions: Sequence[StoredRegion], values: Sequence[int]) -> Array:
    """At each pixel the value of the last region that covers it, else 0."""
    grid = np.zeros(regions[0].mask.shape, np.int8)
    for region, value in zip(regions, values, strict=True):
        grid[region.mask] = value
    return grid
