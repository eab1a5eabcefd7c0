"""Dealing out the queue, so that annotators at work together get different candidates.

A lease is the list of candidates that are kept for one open page, until it stops asking for more.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curate.queue.lanes import Queue, Reason
from db.support.arrays import Ints

LEASE_SECONDS = 90
FEWEST_HELD, MOST_HELD = 6, 80
# How far down the queue to look for episodes that no other page holds.
LOOK_AHEAD = 2000


@dataclass(frozen=True)
class Holding:
    """The ids of the candidates that a page has been given.

    It has yet to show those `ahead`, has answers for the `unsaved`, and has skipped the `passed`.
    """

    ahead: Sequence[int] = ()
    unsaved: Sequence[int] = ()
    passed: Sequence[int] = ()


@dataclass(frozen=True)
class Lease:
    """A page is to hold the candidate ids in `order`, first to last.

    Those at the pool's indices `new` are new to it. It will be given `more` if it asks again.
    Other pages hold `held` candidates that it could answer.
    """

    order: list[int]
    new: Ints
    more: bool
    held: int


class Leases:
    """Which page holds which candidates. Pages say so with every request, so none is stored.

    Hold `lock` from reading the newest labels to the end of `renew`. Otherwise a candidate could be
    answered and let go in between, and be dealt again.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._leases: dict[str, tuple[float, list[int]]] = {}

    def renew(self, page: str, holding: Holding, queue: Queue, offer: Ints, *, most: int) -> Lease:
        """Give `page` up to `most` more candidates from `offer`, which holds indices in order.

        A lease is large enough to work on through a server restart, but never more than a fair
        share of a short queue. Episodes of which other pages hold a part come last, since a run
        there may answer the whole episode.
        """
        pool, now = queue.pool, time.monotonic()
        offer = offer[~pool.among([*holding.unsaved, *holding.passed])[offer]]
        self._leases = {
            other: lease
            for other, lease in self._leases.items()
            if other != page and lease[0] > now
        }
        theirs = pool.among([one for _, ids in self._leases.values() for one in ids])
        room = np.clip(len(offer) // (len(self._leases) + 2), FEWEST_HELD, MOST_HELD)
        free = offer[~theirs[offer]]
        ahead = pool.index_of(holding.ahead)
        keep = ahead[np.isin(ahead, free)][:room]

        fresh = free[~np.isin(free, keep)][:LOOK_AHEAD]
        crowded = np.isin(pool.episode[fresh], pool.episode[theirs])
        crowded &= ~np.isin(queue.reason[fresh], [Reason.RANDOM, Reason.SECOND_OPINION])
        # A second opinion falls due while a page already holds its cards. It goes in among them,
        # at its place in the queue, or it would wait behind them all.
        front = free[: len(keep)]
        is_due = (queue.reason[front] == Reason.SECOND_OPINION) & ~np.isin(front, keep)
        places = np.flatnonzero(is_due)[:most]
        wanted = fresh[np.argsort(crowded, kind="stable")]
        wanted = wanted[~np.isin(wanted, front[places])][: room - len(keep)]
        order = np.insert(keep, places - np.arange(len(places)), front[places])
        order = np.append(order, wanted[: most - len(places)])[:room]

        ids = pool.id[order].tolist()
        self._leases[page] = now + LEASE_SECONDS, [*ids, *holding.unsaved]
        more = len(order) < min(int(room), len(free))
        return Lease(ids, order[~np.isin(order, keep)], more, len(offer) - len(free))

    def leave(self, page: str) -> None:
        with self.lock:
            self._leases.pop(page, None)
