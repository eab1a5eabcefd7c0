"""Dealing out the queue, so that annotators at work together get different candidates."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curate.queue.lanes import Queue, Reason
from db.support.arrays import Ints

LEASE_SECONDS = 90
FEWEST_HELD, MOST_HELD = 6, 80
LOOK_AHEAD = 2000


@dataclass(frozen=True)
class Holding:
    """Candidate ids that a page has: `ahead` to come, `unsaved` answered, `passed` skipped."""

    ahead: Sequence[int] = ()
    unsaved: Sequence[int] = ()
    passed: Sequence[int] = ()


@dataclass(frozen=True)
class Lease:
    """Of its cards a page may `keep` these ids, and adds the candidates at the indices `new`.

    It will be given `more` if it asks again; others hold `held` candidates that it could do.
    """

    keep: list[int]
    new: Ints
    more: bool
    held: int


class Leases:
    """Who holds what. Each page says so with every request, so a restart forgets nothing.

    Hold `turn` from reading the newest labels to the end of `renew`. Otherwise a candidate could be
    answered and let go in between, and be dealt again.
    """

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._leases: dict[str, tuple[float, list[int]]] = {}

    def renew(self, page: str, holding: Holding, queue: Queue, offer: Ints, *, most: int) -> Lease:
        """Give `page` up to `most` more of `offer`: the indices open to it, first to last.

        A lease is large enough to work on through a server restart, but never more than a fair
        share of a short queue. Episodes that others hold come last: one key labels them whole.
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
        crowded &= queue.reason[fresh] != Reason.RANDOM
        wanted = fresh[np.argsort(crowded, kind="stable")][: room - len(keep)]
        new = wanted[:most]
        holds = [*pool.id[keep].tolist(), *pool.id[new].tolist(), *holding.unsaved]
        self._leases[page] = now + LEASE_SECONDS, holds
        return Lease(pool.id[keep].tolist(), new, len(wanted) > most, len(offer) - len(free))

    def leave(self, page: str) -> None:
        with self.turn:
            self._leases.pop(page, None)
