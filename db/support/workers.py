"""An ordered map over all cores that holds only a few jobs in memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[[Any], Any]


def chunks(items: Sequence[Job], size: int) -> Iterator[Sequence[Job]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def parallel_map(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`work(job)` for each job, in order. `work` may be a closure; it must not use the database.

    Linux forks, which costs no start-up and needs no `__main__` guard in the caller's script.
    Forking is unsafe elsewhere, so threads do the work there.
    """
    # Once it has freed one large block, glibc keeps picture-sized ones instead of handing each
    # back to the kernel. That halves the time to decode a WebP.
    bytes(30 << 20)
    jobs = iter(jobs)
    head = list(islice(jobs, 2))
    if len(head) < 2:
        yield from map(work, head)
        return

    pool: ProcessPoolExecutor | ThreadPoolExecutor
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
        pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _adopt, (work,))
        work = _call
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pool.submit(int)  # Forks now. The workers touch no lock of this process's threads.
    else:
        cores = os.cpu_count() or 1
        pool = ThreadPoolExecutor(cores)
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(head, jobs):
            pending.append(pool.submit(work, job))
            if len(pending) > 3 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    gc.freeze()  # An inherited database connection must never be finalised here.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(job: Any) -> Any:
    return _work(job)
