"""The queue of candidates. It merges several ordered lists, called lanes, in fixed shares."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from sqlalchemy import Connection

from curate.queue.clutter import is_isolated, keeps_returning
from curate.queue.pool import Pool, load_pool
from curate.queue_order import (
    RANDOM_SHARE,
    Order,
    fixed_random,
    interleave,
    queue_order,
    rank_within,
)
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidate_view import Basis, map_places
from db.store.labels import candidate_answers
from db.store.labels.history import name_key
from db.store.verdicts import give_verdicts
from db.support.arrays import Bools, Ints
from db.support.times import DAY
from db.workspace import Workspace

OVERLAP_SHARE = 0.05

# How many candidates each of the other lanes gives for every one of the main lane.
CLUTTER_LANE, ELSEWHERE_LANE, SECOND_OPINION_LANE = 0.125, 0.125, 0.25
_OVERLAP_SEED = 1


class Reason(IntEnum):
    """Why a candidate is offered."""

    USEFUL = 0
    RANDOM = 1
    ISOLATED = 2
    RETURNING = 3
    SECOND_OPINION = 4


@dataclass(frozen=True)
class Shares:
    """`random` of the candidates are random picks; `overlap` of them go to a second person."""

    random: float = RANDOM_SHARE
    overlap: float = OVERLAP_SHARE


@dataclass(frozen=True, eq=False, repr=False)
class Queue:
    """`order` holds indices into `pool`, first to last; `reason` has an entry for all of `pool`.

    `answered` holds, by annotator, the candidates that wait for a second opinion on their answer.
    """

    pool: Pool
    order: Ints
    reason: Ints
    answered: dict[str, list[int]]

    def __repr__(self) -> str:
        counts = Counter(Reason(one).name.lower() for one in self.reason[self.order].tolist())
        lanes = "".join(f", {count:,} {name}" for name, count in counts.most_common())
        return f"<Queue: {len(self.order):,} of {len(self.pool):,} candidates{lanes}>"

    def answered_by(self, annotator: str) -> list[int]:
        """The ids of the second opinions that this person cannot give."""
        return self.answered.get(name_key(annotator), [])

    @property
    def waiting(self) -> Ints:
        """`order` without second opinions: the candidates that no one has answered."""
        return self.order[self.reason[self.order] != Reason.SECOND_OPINION]


@dataclass
class Isolation:
    """Remembers which strong candidates stand alone, since finding out means reading their frames.

    Each call looks at up to `budget` more, spread over episodes; None is no limit. If some are
    left, it is `unfinished`.
    """

    budget: int | None = None
    unfinished: bool = False
    _seen: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    _alone: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def of(self, connection: Connection, pool: Pool, strong: Bools) -> Bools:
        keys = pool.id << 8 | pool.level
        new = np.flatnonzero(strong & ~np.isin(keys, self._seen))
        draw = fixed_random(pool.id[new], 0)
        turn = rank_within(pool.episode[new], draw)
        chosen = new[np.lexsort((draw, turn, ~pool.on_target[new]))][: self.budget]
        chosen = chosen[np.argsort(pool.frame_id[chosen])]

        def isolated(series: Series, levels: Levels, places: list[Place]) -> list[bool]:
            return [
                is_isolated(levels, one, weak_level=pool.weak_level[series.id]) for one in places
            ]

        alone = chosen[np.array([*map_places(connection, pool, isolated, chosen)], bool)]
        self._seen = np.concatenate([self._seen, keys[chosen]])
        self._alone = np.concatenate([self._alone, keys[alone]])
        self.unfinished = len(chosen) < len(new)
        return strong & np.isin(keys, self._alone)


def labelling_queue(workspace: Workspace, *, shares: Shares | None = None) -> Queue:
    """The workspace's queue as it stands."""
    give_verdicts(workspace)
    with workspace.read() as connection:
        pool = load_pool(connection, workspace.settings)
        return build_queue(connection, pool, Isolation(), shares or Shares())


def build_queue(connection: Connection, pool: Pool, isolation: Isolation, shares: Shares) -> Queue:
    """Merge four lanes. The main one has the targets' weak echo, and any that the model erases.

    Beside it run strong echo that may be clutter, places that are no target's, and second
    opinions. Random picks come from the main lane, so they measure the model where it is used.
    """
    unanswered = (pool.answers == 0) & ~pool.composite
    by_model = unanswered & np.isin(pool.basis, [Basis.UNRESOLVED, Basis.STRONG, Basis.MODEL])
    strong = by_model & pool.strong & ~pool.phantom
    open_ = by_model & ~strong
    main = open_ & pool.on_target if (open_ & pool.on_target).any() else open_
    first = ordered(pool, main, random_share=shares.random)

    reason = np.full(len(pool), Reason.USEFUL.value)
    reason[strong & _returning(pool)] = Reason.RETURNING
    reason[isolation.of(connection, pool, strong)] = Reason.ISOLATED
    clutter = reason != Reason.USEFUL
    reason[first.indices[first.sampled]] = Reason.RANDOM

    draw = fixed_random(pool.id, _OVERLAP_SEED)
    again = np.flatnonzero((pool.answers == 1) & ~pool.disputed & (draw < shares.overlap))
    reason[again] = Reason.SECOND_OPINION
    lanes = [
        (first.indices, 1.0),
        (ordered(pool, clutter, use_model=False).indices, CLUTTER_LANE),
        (ordered(pool, open_ & ~main).indices, ELSEWHERE_LANE),
        (again[np.argsort(draw[again])], max(SECOND_OPINION_LANE, 2 * shares.overlap)),
    ]
    return Queue(pool, interleave(lanes), reason, _answered_by(connection, pool.id[again]))


def ordered(pool: Pool, chosen: Bools, *, random_share: float = 0, use_model: bool = True) -> Order:
    """`queue_order` of the `chosen` candidates. Those near what people have answered come later."""
    some = np.flatnonzero(chosen | (chosen.any() & (pool.answers > 0)))
    answer = np.where(pool.phantom[some], 1, -1) * (pool.basis[some] == Basis.PEOPLE)
    order = queue_order(
        pool.probability[some] if use_model and pool.model_id is not None else None,
        pool.episode[some],
        pool.series_id[some] << 32 | pool.time[some] // DAY,
        pool.time[some],
        ~chosen[some],
        answer=answer if pool.model_id is None else None,
        ids=pool.id[some],
        threshold=pool.threshold,
        random_share=random_share,
    )
    return Order(some[order.indices], order.sampled)


def _returning(pool: Pool) -> Bools:
    returning = np.zeros(len(pool), bool)
    for series_id in pool.series:
        its = (pool.series_id == series_id) & pool.strong
        returning[its] = keeps_returning(
            pool.place[its], pool.episode[its], pool.time[its], pool.coverage[series_id].good
        )
    return returning


def _answered_by(connection: Connection, candidate_ids: Ints) -> dict[str, list[int]]:
    answered = defaultdict(list)
    for candidate_id, votes in candidate_answers(connection, candidate_ids).items():
        for vote in votes:
            if not vote.derived:
                answered[name_key(vote.annotator)].append(candidate_id)
    return dict(answered)
