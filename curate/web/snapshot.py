"""A snapshot of the queue and the review list, which the server renews without delaying pages."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curate.labels.review import (
    Accuracy,
    Agreement,
    ReviewList,
    agreements,
    model_accuracy,
    review_list,
)
from curate.queue.lanes import Isolation, Queue, Shares, build_queue, ordered
from curate.queue.pool import Pool, load_pool
from db.store.pages import ChangeWatcher
from db.store.verdicts import give_verdicts
from db.support.arrays import Ints
from db.support.errors import UserError
from db.support.progress import note
from db.workspace import Workspace

# A snapshot that takes less processor time than this is remade on the spot.
QUICK_SECONDS = 0.04
# How long a request waits for a new snapshot, and the server's start for the first verdicts.
LONGEST_WAIT_SECONDS = 0.5
LONGEST_START_SECONDS = 2
# Between two snapshots in the background, the server rests this many times as long as one takes.
REST_TO_WORK = 10
# Grids to search for isolated echo while someone waits for the snapshot, and while no one does.
FEW_GRIDS, MANY_GRIDS = 100, 2000


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything that takes a pass over all candidates, as of one moment."""

    pool: Pool
    queue: Queue
    review: ReviewList
    agreements: list[Agreement]
    accuracy: Accuracy | None

    @cached_property
    def settled(self) -> Ints:
        """What no one has answered and the queue leaves out, since a rule has settled it."""
        rest = self.pool.answers == 0
        rest[self.queue.order] = False
        return ordered(self.pool, rest).indices

    @cached_property
    def edition(self) -> str:
        """Changes when a new model, or a good many more of its verdicts, reorder the queue."""
        judged = np.count_nonzero(~np.isnan(self.pool.probability))
        return f"{self.pool.model_id}:{-(-4 * judged // max(len(self.pool), 1))}"


class Snapshots:
    """Gives the latest snapshot. A small workspace's is always current.

    A large one's is remade in the background, for about a tenth of the time, and may be some
    seconds old: callers add the labels after `pool.revision` themselves.
    """

    def __init__(self, workspace: Workspace, shares: Shares) -> None:
        self._workspace, self._shares = workspace, shares
        self._isolation = Isolation()
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)
        self._making: Future[None] | None = None
        self._watcher = ChangeWatcher(workspace)
        self._judging = self._judge()
        self._judging.join(LONGEST_START_SECONDS)
        self._unjudged: tuple[int | None, int] | None = None
        self._make(self._watcher.version(), FEW_GRIDS)

    def latest(self, *, patient: bool = False) -> Snapshot:
        """A `patient` caller, or any after a change of model, waits briefly for a new snapshot."""
        with self._lock:
            if self._making and self._making.done():
                made, self._making = self._making, None
                made.result()
            version = self._watcher.version()
            stale = version != self._version
            model_id = self._watcher.model_id()
            wanted = stale and (patient or model_id != self._snapshot.pool.model_id)
            rested = time.monotonic() - self._made_at > REST_TO_WORK * self._cost
            if self._making:
                pass
            elif stale and self._cost < QUICK_SECONDS:
                self._make(version, FEW_GRIDS)
            elif wanted or (rested and (stale or self._isolation.unfinished)):
                grids = FEW_GRIDS if wanted else MANY_GRIDS
                self._making = self._worker.submit(self._make, version, grids)
            making = self._making
        if wanted and making:
            wait([making], LONGEST_WAIT_SECONDS)
        return self._snapshot

    def close(self) -> None:
        self._worker.shutdown()
        self._watcher.close()

    def _make(self, version: int, grids: int) -> None:
        started, self._isolation.budget = time.thread_time(), grids
        with self._workspace.read() as connection:
            pool = load_pool(connection, self._workspace.settings)
            self._snapshot = Snapshot(
                pool,
                build_queue(connection, pool, self._isolation, self._shares),
                review_list(connection, pool),
                agreements(connection),
                model_accuracy(connection, pool),
            )
        self._version = version
        self._cost, self._made_at = time.thread_time() - started, time.monotonic()
        unjudged = pool.model_id, int(np.count_nonzero(np.isnan(pool.probability)))
        if unjudged != self._unjudged and not self._judging.is_alive():
            self._unjudged, self._judging = unjudged, self._judge()

    def _judge(self) -> threading.Thread:
        """Have the model judge new candidates. A whole archive takes minutes, so no one waits."""

        def judge() -> None:
            try:
                give_verdicts(self._workspace)
            except UserError as error:
                note(str(error))

        thread = threading.Thread(target=judge, daemon=True)
        thread.start()
        return thread
