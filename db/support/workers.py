"""An ordered map over all cores that holds only a few jobs in memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

from db.support.process import keep_freed_memory

Job = TypeVar("Job")
Result = TypeVar("Result")

_THREADED_LIBRARIES = ("tensorflow", "torch", "jax")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_work: Callable[[Any], Any]


def chunks(items: Sequence[Job], size: int) -> Iterator[Sequence[Job]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@contextmanager
def limit_jobs(jobs: int | None) -> Iterator[None]:
    """Within this block, work is shared among at most `jobs` workers, as with `--jobs`."""
    token = _jobs.set(jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return _jobs.get() or cores or 1


def parallel_map(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`work(job)` for each job, in order.

    `work` may be a closure. It must be safe in threads, and must not use the database.
    """
    jobs, cores = iter(jobs), worker_count()
    head = list(islice(jobs, 2))
    if len(head) < 2 or cores == 1:
        yield from map(work, chain(head, jobs))
        return

    pool: ProcessPoolExecutor | ThreadPoolExecutor
    if _may_fork():
        pool = ProcessPoolExecutor(
            cores, multiprocessing.get_context("fork"), _start_worker, (work,)
        )
        work = _do_job
    else:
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


def _may_fork() -> bool:
    """Forking costs no start-up and needs no `__main__` guard in the caller's script.

    It is safe only on Linux, and only while no other thread may be holding a lock.
    """
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and not multiprocessing.current_process().daemon
        and sys.modules.keys().isdisjoint(_THREADED_LIBRARIES)
    )


def _start_worker(work: Callable[[Any], Any]) -> None:
    """Set up a forked worker. It leaves Ctrl-C to its parent, and ends when the parent does."""
    global _work
    _work = work
    gc.freeze()  # An inherited database connection must never be finalised here.
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do_job(job: Any) -> Any:
    return _work(job)
