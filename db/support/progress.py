"""Progress on stderr: a bar in a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from db.support.advice import completed

DRAW_EVERY_SECONDS, LOG_EVERY_SECONDS = 0.1, 5.0
Item = TypeVar("Item")


def note(text: str) -> None:
    """Tell the user something that is not part of the result."""
    print(completed(text), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of items just finished."""
    if not sys.stderr.isatty():
        yield _logger(title, total)
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,  # A thread to redraw the bar would make it unsafe to fork workers.
        speed_estimate_period=3600,  # Or slow items would never show the time left.
    ) as bar:
        task = bar.add_task(escape(title), total=total)
        drawn = 0.0

        def advance(count: int) -> None:
            nonlocal drawn
            bar.advance(task, count)
            if time.monotonic() - drawn >= DRAW_EVERY_SECONDS:
                drawn = time.monotonic()
                bar.refresh()

        yield advance


def tracked(items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    """Yields the `items`, of which there are `total`, and shows the progress through them."""
    with progress(title, total) as advance:
        for item in items:
            yield item
            advance(1)


def _logger(title: str, total: int) -> Callable[[int], None]:
    started = logged = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        now = time.monotonic()
        if done and now - logged >= LOG_EVERY_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            note(f"{title}: {done:,} of {total:,}, {left} left")

    return advance
