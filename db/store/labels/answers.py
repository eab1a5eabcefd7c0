"""What points and regions say together, of a candidate and of each pixel.

A person has one vote for either. It is their answer for that place, given singly; else the latest
of their runs and regions that covers it.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, exists, select

from db import schema
from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import Scope
from db.store.columns import Ids, positions, read_columns
from db.store.labels.history import is_live, same_name
from db.store.labels.points import (
    REVIEW,
    RULE,
    Answer,
    Labels,
    read_labels,
    read_places,
    voter_numbers,
)
from db.store.labels.regions import StoredRegion, read_regions, unpack_mask
from db.support.arrays import Array, Ints

VOTES = {"y": 1, "n": -1, "unsure": 0}

# Which of its pixels' answers a candidate takes. Any rain makes it rain, as it does for a model.
_PRECEDENCE = {"n": 0, "unsure": 1, None: 2, "y": 3}


class Vote(NamedTuple):
    """One standing answer for a candidate. The fields are those of `Labels`."""

    annotator: str
    answer: Answer
    derived: bool
    source: str
    in_run: bool
    sampled: bool
    changed: bool
    by_region: bool
    batch_id: int


@dataclass(frozen=True)
class LabelCount:
    """`kind` is `point` or `region`."""

    kind: str
    derived: bool
    source: str
    answer: Answer
    annotator: str
    count: int


@dataclass(frozen=True, eq=False)
class FrameAnswers:
    """One frame's standing labels, small enough to hold for a whole archive.

    `marks` has a row of voter, vote, row, col and size for each, those that prevail last. A size of
    0 stands for the next of `masks`.
    """

    marks: NDArray[np.int32]
    masks: tuple[bytes, ...]

    @property
    def key(self) -> bytes:
        """The same for the same answers, whenever and in whichever workspace they were given."""
        voter = np.unique(np.append(self.marks[:, 0], RULE), return_inverse=True)[1]
        parts = (voter.tobytes(), self.marks[:, 1:].tobytes(), *self.masks)
        return hashlib.sha256(b"".join(parts)).digest()

    def paint(self, shape: tuple[int, int], *, derived: bool = True) -> NDArray[np.int8]:
        """1 for phantom and -1 for rain by people's majority, else by a derived label; else 0.

        A point's answer fills its whole place, dry pixels included.
        """
        votes: dict[int, NDArray[np.int8]] = defaultdict(lambda: np.zeros(shape, np.int8))
        masks = map(unpack_mask, self.masks)
        for voter, vote, row, col, size in self.marks.tolist():
            votes[voter][Place(row, col, size).slices if size else next(masks)] = vote
        by_rule = votes.pop(RULE, np.int8(0))
        people = np.sign(sum(votes.values(), np.zeros(shape, np.int16))).astype(np.int8)
        return people + by_rule * (people == 0) if derived else people


def standing_votes(
    connection: Connection, scope: Scope, *, derived: bool | None = None, blind: bool = False
) -> Labels:
    """Each voter's answer for these candidates. `blind` leaves out what was said in review."""
    labels = read_labels(connection, scope, derived=derived)
    labels = (labels[labels.source != REVIEW] if blind else labels).standing()
    covered = _candidates_under_regions(connection, scope)
    regions = [
        region
        for region in read_regions(connection, Scope(frame_ids=covered["frame_id"]))
        if derived in (None, region.derived) and not (blind and region.source == REVIEW)
    ]
    if not (votes := list(_region_votes(covered, regions))):
        return labels
    rows = [region._asdict() | {"candidate_id": one, "by_region": True} for one, region in votes]
    columns = (
        np.array([row[field.name] for row in rows], getattr(labels, field.name).dtype)
        for field in fields(labels)
    )
    return labels.joined(Labels(*columns)).latest()


def candidate_answers(connection: Connection, ids: Ids) -> dict[int, list[Vote]]:
    """Everyone's standing answers, oldest first, for those of these candidates that have any."""
    labels = standing_votes(connection, Scope(ids=ids))
    labels = labels[np.lexsort((labels.id, labels.given_at))]
    answers = defaultdict(list)
    for candidate_id, *vote in labels.rows("candidate_id", *Vote._fields):
        answers[candidate_id].append(Vote(*vote))
    return dict(answers)


def answered_since(connection: Connection, revision: int) -> Ints:
    """The candidates with a person's standing answer from a batch after `revision`."""
    table, regions = schema.candidates, schema.regions
    recent = select(regions.c.frame_id).where(regions.c.batch_id > revision)
    covered = read_columns(connection, select(table.c.id).where(table.c.frame_id.in_(recent)))
    ids = np.append(covered["id"], read_labels(connection, Scope(), after=revision).candidate_id)
    if not len(ids):
        return ids
    votes = standing_votes(connection, Scope(ids=ids), derived=False)
    return np.unique(votes.candidate_id[votes.batch_id > revision])


def reviewed_by(connection: Connection, annotator: str) -> Ints:
    """The candidates whose standing answer by this person was given in review."""
    table = schema.labels
    reviewed = read_columns(
        connection, select(table.c.candidate_id).where(table.c.source == REVIEW)
    )
    votes = standing_votes(connection, Scope(ids=reviewed["candidate_id"]), derived=False)
    own = np.array([same_name(name, annotator) for name in votes.annotator], bool)
    return votes.candidate_id[own & (votes.source == REVIEW)]


def unseen_random_picks(connection: Connection, model_id: int | None) -> Ints:
    """The candidates that people answered as random picks and that did not shape this model."""
    table, shaped = schema.labels, schema.model_candidates.c
    seen = exists().where(shaped.model_id == model_id, shaped.candidate_id == table.c.candidate_id)
    query = select(table.c.candidate_id).where(table.c.sampled, ~table.c.derived, is_live(table))
    return read_columns(connection, query.where(~seen))["candidate_id"]


def batch_candidates(connection: Connection, batch_id: int) -> list[int]:
    """The candidates that a batch has points for, in order, with any random pick first."""
    table = schema.labels
    query = select(table.c.candidate_id).where(table.c.batch_id == batch_id)
    return list(connection.scalars(query.order_by(table.c.sampled.desc(), table.c.id)))


def frame_answers(
    connection: Connection,
    series: Series,
    start: int | None = None,
    end: int | None = None,
    *,
    frame_ids: Ids | None = None,
    sampled: bool = True,
) -> dict[int, FrameAnswers]:
    """The answers of each labelled frame. Without `sampled`, regions picked at random stay out."""
    scope = Scope([series], start=start, end=end, frame_ids=frame_ids)
    points, regions = read_labels(connection, scope).standing(), read_regions(connection, scope)
    regions = [one for one in regions if sampled or not one.sampled]
    places = read_places(connection, scope)
    at = positions(places["id"], points.candidate_id)

    def both(name: str, of_points: Array) -> Array:
        of_regions = [getattr(region, name, 0) for region in regions]
        return np.concatenate([np.array(of_regions, of_points.dtype), of_points])

    frame, row, col, size = (both(n, places[n][at]) for n in ("frame_id", "row", "col", "size"))
    voter = voter_numbers(both("annotator", points.annotator), both("derived", points.derived))
    vote = np.fromiter(map(VOTES.get, both("answer", points.answer)), np.int64)
    singly = (size > 0) & ~both("in_run", points.in_run)
    when = np.where(singly, 0, both("given_at", points.given_at))
    # Where a person's single answers overlap, rain prevails.
    order = np.lexsort((size, col, row, -vote * (size > 0), when, singly, voter, frame))
    marks = np.stack([voter, vote, row, col, size], axis=1).astype(np.int32)[order]
    ids, starts = np.unique(frame[order], return_index=True)
    masks = defaultdict(list)
    for index in order[order < len(regions)].tolist():
        masks[regions[index].frame_id].append(regions[index].packed)
    return {
        frame_id: FrameAnswers(its, tuple(masks.get(frame_id, ())))
        for frame_id, its in zip(ids.tolist(), np.split(marks, starts[1:]), strict=False)
    }


def label_counts(
    connection: Connection,
    series: Series | None = None,
    start: int | None = None,
    end: int | None = None,
) -> list[LabelCount]:
    """How many labels of each kind stand, by default in the whole workspace."""
    scope = Scope([series] if series else None, start=start, end=end)
    points = read_labels(connection, scope).standing()
    kinds = points.rows("derived", "source", "answer", "annotator")
    counts: Counter[tuple[Any, ...]] = Counter(("point", *kind) for kind in kinds)
    for one in read_regions(connection, scope):
        counts["region", one.derived, one.source, one.answer, one.annotator] += 1
    return list(starmap(LabelCount, ((*kind, count) for kind, count in sorted(counts.items()))))


def count_labels(connection: Connection) -> int:
    """How many labels stand, points and regions together."""
    return sum(one.count for one in label_counts(connection))


def _candidates_under_regions(connection: Connection, scope: Scope) -> dict[str, Array]:
    table, regions = schema.candidates, schema.regions
    query = select(*table.c["id", "frame_id", "row", "col", "size", "pixels"])
    query = query.join_from(table, schema.frames).where(
        table.c.level > 0, table.c.frame_id.in_(select(regions.c.frame_id))
    )
    return scope.read(connection, query)


def _region_votes(
    candidates: dict[str, Array], regions: Sequence[StoredRegion]
) -> Iterator[tuple[int, StoredRegion]]:
    """For each candidate and voter, the region that gives their answer, if one does."""
    pixels: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for one, frame_id, row, col, size, levels in zip(
        *(column.tolist() for column in candidates.values()), strict=True
    ):
        lit = (index for index, level in enumerate(levels) if 0 < level < HIDDEN)
        pixels[frame_id] += [(one, row + index // size, col + index % size) for index in lit]

    names, derived = ([getattr(one, name) for one in regions] for name in ("annotator", "derived"))
    voters = voter_numbers(np.array(names, object), np.array(derived, bool))
    by_voter = defaultdict(list)
    for region, voter in zip(regions, voters.tolist(), strict=True):
        by_voter[region.frame_id, voter].append(region)
    for (frame_id, _), own in by_voter.items():
        owner, rows, cols = np.array(pixels[frame_id]).T
        last = np.full(len(owner), -1)
        for index, region in enumerate(own):
            last[region.mask[rows, cols]] = index
        precedence = np.array([*(_PRECEDENCE[one.answer] for one in own), _PRECEDENCE[None]])
        order = np.lexsort((-last, precedence[last], owner))
        ids, first = np.unique(owner[order], return_index=True)
        for one, index in zip(ids.tolist(), last[order[first]].tolist(), strict=True):
            if index >= 0:
                yield one, own[index]
