"""Run one function over many tasks, here or on a Dask cluster, with the same results.

A task may run twice, when its worker dies, so functions write whole files and nothing else.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from db.support.errors import UserError, import_extra
from db.support.progress import tracked

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 10


class Workers:
    """Runs a function over tasks and yields results in order, with only a few started ahead."""

    def __init__(self, submit: Callable[..., Any], slots: Callable[[], int]) -> None:
        self._submit, self._slots = submit, slots

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], *, doing: str
    ) -> Iterator[Result]:
        return tracked(self.results(function, tasks), doing, len(tasks))

    def results(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Result]:
        """As `map`, for a caller that shows its own progress."""
        pending: deque[Any] = deque()
        waiting = deque(tasks)
        try:
            while waiting or pending:
                while waiting and len(pending) < 4 * self._slots():
                    pending.append(self._submit(function, waiting.popleft()))
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def _later(function: Callable[[Task], Result], task: Task) -> SimpleNamespace:
    """A future that runs in the caller's own thread, where Ctrl-C stops it at once."""
    return SimpleNamespace(result=partial(function, task), cancel=lambda: None)


@contextmanager
def workers(
    scheduler: str | None, *, threads: int = 1, shared: Sequence[Path] = ()
) -> Iterator[Workers]:
    """Local threads, or the workers of the Dask `scheduler`, who must see the `shared` paths."""
    if scheduler is None:
        with ThreadPoolExecutor(threads) as pool:
            yield Workers(pool.submit if threads > 1 else _later, lambda: threads)
        return
    distributed = import_extra("distributed", extra="cluster", purpose="A Dask cluster")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler` "
            "and give the address it prints, such as tcp://10.0.0.5:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError as error:
            raise UserError(
                f"The scheduler has no workers. Start some with `dask worker {scheduler}`."
            ) from error
        _check_shared(client, shared)
        try:
            yield Workers(
                partial(client.submit, pure=False), lambda: sum(client.nthreads().values()) or 1
            )
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise UserError(
                f"The cluster gave up on a task: {error} Check the scheduler and the workers' "
                "memory, then run the same command to carry on."
            ) from error


def _check_shared(client: Any, paths: Sequence[Path]) -> None:
    for path in paths:
        blind = [worker for worker, sees in client.run(os.path.exists, path).items() if not sees]
        if blind:
            raise UserError(
                f"Worker {blind[0]} cannot see {path}. Every worker needs it under that same "
                "path, on a shared file system."
            )
