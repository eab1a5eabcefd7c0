"""Dealing out the queue, so that annotators at work together get different candidates."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curate.queue.lanes import Queue, Reason
from curate.queue_order import Ints

LEASE_SECONDS = 90
FEWEST_IN_HAND, MOST_IN_HAND = 6, 80
LOOK_AHEAD = 2000


@dataclass(frozen=True)
class Hand:
    """Candidate ids that a page has: `ahead` to come, `unsaved` answered, `passed` skipped."""

    ahead: Sequence[int] = ()
    unsaved: Sequence[int] = ()
    passed: Sequence[int] = ()


@dataclass(frozen=True)
class Deal:
    """Of its hand a page may `keep` these ids, and adds the candidates at the indices `new`.

    It will be given `more` if it asks again; others hold `held` candidates that it could do.
    """

    keep: list[int]
    new: Ints
    more: bool
    held: int


class Desk:
    """Who holds what. Each page says so with every request, so a restart forgets nothing.

    Hold `turn` from reading the newest labels to the end of `deal`. Otherwise a candidate could be
    answered and let go in between, and be dealt again.
    """

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self._leases: dict[str, tuple[float, list[int]]] = {}

    def deal(self, page: str, hand: Hand, queue: Queue, offer: Ints, *, most: int) -> Deal:
        """Give `page` up to `most` more of `offer`: the indices open to it, first to last.

        A hand is large enough to work on through a server restart, but never more than a fair
        share of a short queue. Episodes that others hold come last: one key labels them whole.
        """
        pool, now = queue.pool, time.monotonic()
        offer = offer[~pool.among([*hand.unsaved, *hand.passed])[offer]]
        self._leases = {
            other: lease
            for other, lease in self._leases.items()
            if other != page and lease[0] > now
        }
        theirs = pool.among([one for _, ids in self._leases.values() for one in ids])
        room = np.clip(len(offer) // (len(self._leases) + 2), FEWEST_IN_HAND, MOST_IN_HAND)
        free = offer[~theirs[offer]]
        ahead = pool.index_of(hand.ahead)
        keep = ahead[np.isin(ahead, free)][:room]

        fresh = free[~np.isin(free, keep)][:LOOK_AHEAD]
        crowded = np.isin(pool.episode[fresh], pool.episode[theirs])
        crowded &= queue.reason[fresh] != Reason.RANDOM
        wanted = fresh[np.argsort(crowded, kind="stable")][: room - len(keep)]
        new = wanted[:most]
        holds = [*pool.id[keep].tolist(), *pool.id[new].tolist(), *hand.unsaved]
        self._leases[page] = now + LEASE_SECONDS, holds
        return Deal(pool.id[keep].tolist(), new, len(wanted) > most, len(offer) - len(free))

    def leave(self, page: str) -> None:
        with self.turn:
            self._leases.pop(page, None)
