"""Retraining from a page. It runs in a process of its own, which is this module run as a script.

That keeps TensorFlow's memory and threads out of the server. The process prints each change of its
state as a line of JSON.
"""

import json
import os
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass

from fastapi import APIRouter, Request

from db.options import explain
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
        self.state = TrainingState()
        self.command = [sys.executable, "-P", "-m", __name__, str(workspace.root)]
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        with self._lock:
            if not self.state.running:
                self._process = subprocess.Popen(
                    self.command, stdout=subprocess.PIPE, text=True, start_new_session=True
                )
                self.state = TrainingState("Starting…", running=True)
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
                    self.state = state
                else:
                    outcome = state
        self.state = outcome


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
