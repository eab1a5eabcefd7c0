"""Time and memory of autolabel, train and audit with about 10,000 and 100,000 labels.

    python -m tests.benchmarks.phantom_scale FOLDER

The labels come from the real Maritimes frames, sampled far more densely than usual. The
workspaces stay in FOLDER, where they also serve phantom_speed, with many candidates a frame.
"""

import sys
import time
from pathlib import Path
from unittest import mock

from curate.labels import derived as autolabelling
from curate.workspace.importing import import_pictures
from db.workspace import Workspace
from tests.benchmarks.phantom_data import timed_command
from tests.shared import RADAR


def main(folder):
    for name, per_day in (("small", 1_000), ("large", 15_000)):
        workspace = Workspace(folder / name, create=True)
        import_pictures(workspace, [RADAR / "maritimes-2024"])
        started = time.monotonic()
        with mock.patch.object(autolabelling, "PIXEL_SHARE", 0.5):
            found = autolabelling.autolabel(workspace, per_day=per_day)
        seconds, labels = time.monotonic() - started, found.phantom + found.rain
        print(f"autolabel: {labels:,} labels from {found.pairs} pairs in {seconds:.1f} s")
        for command in ("train", "audit"):
            run = timed_command(command, "-w", workspace.root)
            print(f"  {command}: {run['wall']:.1f} s, {run['peak_mb']:.0f} MB", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
