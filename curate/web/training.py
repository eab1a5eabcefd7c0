"""Retraining from a page. It runs in a process of its own, which is this module run as a script.

That keeps TensorFlow's memory and threads out of the server. The process prints each change of its
state as a line of JSON.
"""

import json
import os
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass, replace

from fastapi import APIRouter, Request

from db.options import explain
from db.store.models import current_model_id
from db.support.process import own_the_process
from db.workspace import Workspace

# Lower than the server's priority, so that the pages stay quick.
NICENESS = 10

router = APIRouter()


@dataclass(frozen=True)
class TrainingState:
    """`text` says what is being done, or how it ended. `share` of the work is done."""

    text: str = ""
    share: float = 0
    running: bool = False
    failed: bool = False


class Retraining:
    """At most one training at a time, shared by all open pages."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._state = TrainingState()
        self._current_at_end: int | None = None
        self.command = [sys.executable, "-P", "-m", __name__, str(workspace.root)]
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    @property
    def state(self) -> TrainingState:
        """An outcome says which model is current, so it is dropped when that changes."""
        with self._lock:
            ended = self._state.text and not self._state.running
            if ended and self._current_model() != self._current_at_end:
                self._state = TrainingState()
            return self._state

    def start(self) -> None:
        with self._lock:
            if not self._state.running:
                self._process = subprocess.Popen(
                    self.command, stdout=subprocess.PIPE, text=True, start_new_session=True
                )
                self._state = TrainingState("Starting…", running=True)
                threading.Thread(target=self._follow, args=[self._process], daemon=True).start()

    def close(self) -> None:
        if self._process:
            self._process.terminate()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        outcome = TrainingState(
            "Training stopped short. Run `phantomnet train` to see why.", failed=True
        )
        with process:
            for line in process.stdout or ():
                state = TrainingState(**json.loads(line))
                if state.running:
                    self._state = state
                else:
                    outcome = state
        with self._lock:
            self._state = replace(outcome, text=self._workspace.advice(outcome.text))
            self._current_at_end = self._current_model()

    def _current_model(self) -> int | None:
        with self._workspace.read() as connection:
            return current_model_id(connection)


@router.get("/api/training")
def state(request: Request) -> TrainingState:
    return request.app.state.training.state


@router.post("/api/training")
def start(request: Request) -> None:
    request.app.state.training.start()


def _train(folder: str) -> None:
    import phantomnet

    def report(state: TrainingState) -> None:
        print(json.dumps(asdict(state)), file=lines, flush=True)

    if sys.platform != "win32":
        os.nice(NICENESS)
    own_the_process()
    lines, sys.stdout = sys.stdout, sys.stderr
    try:
        result = phantomnet.train(
            Workspace(folder),
            quiet=True,
            on_progress=lambda share, text: report(TrainingState(text, share, running=True)),
        )
    except Exception as error:
        if not (message := explain(error)):
            raise
        report(TrainingState(message, failed=True))
    else:
        report(TrainingState(result.outcome, 1))


if __name__ == "__main__":
    _train(sys.argv[1])
