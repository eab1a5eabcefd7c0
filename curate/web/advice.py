"""The next step, for the foot of every page."""

import threading
import time

from curate.workspace.advice import Step, next_step
from db.workspace import Workspace

QUICK_SECONDS = 0.1


class Adviser:
    """Gives the next step. If that is slow to work out, it gives the last one meanwhile."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last: Step | None = None
        self._cost = 0.0
        self._renewing = threading.Thread()

    def fresh(self) -> Step:
        started = time.thread_time()
        self._last = step = next_step(self._workspace)
        self._cost = time.thread_time() - started
        return step

    def recent(self) -> Step:
        if not self._last or self._cost < QUICK_SECONDS:
            return self.fresh()
        if not self._renewing.is_alive():
            self._renewing = thread = threading.Thread(target=self.fresh, daemon=True)
            thread.start()
        return self._last
