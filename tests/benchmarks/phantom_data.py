"""Workspaces of the real sample data, for the phantomnet benchmarks."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from curate.labels.importing import import_labels
from curate.workspace.importing import import_pictures
from db.store.masks import current_mask, save_mask
from db.store.series import all_series, find_series
from db.workspace import Workspace
from phantomnet.data.points import Selection, labelled_points
from phantomnet.model.design import Design
from phantomnet.training.options import TrainingOptions
from phantomnet.training.pixel import train_network
from tests.shared import RADAR

BUILT_IN_EPOCHS = 30
CHECK_SITES = ("CASCM", "CASDR", "CASFT", "CASMA", "CASWL")


def labelled(folder, name):
    """A workspace with phantom-`name`.csv and its frames."""
    workspace = Workspace(folder, create=True)
    import_labels(workspace, RADAR / f"phantom-{name}.csv", derived=True)
    return workspace


def points_of(workspace):
    with workspace.read() as connection:
        return labelled_points(connection, workspace.settings)


def twinned(folder):
    """A workspace with both products of every site, and no labels."""
    workspace = Workspace(folder, create=True)
    import_pictures(workspace, [RADAR / "canada-2025", RADAR / "maritimes-2024"])
    return workspace


def like_built_in(workspace, *, exclude=(), seed=0, epochs=BUILT_IN_EPOCHS):
    """A model trained as the built-in one is. It is not kept in the workspace."""
    selection = Selection(exclude=exclude)
    options = TrainingOptions(Design(), selection, seed, epochs)
    return train_network(workspace, options).model


def under_archive_mask(workspace):
    """Give every series the mask learnt from Franktown's archive frames."""
    import_pictures(workspace, [RADAR / "archive-style"])
    with workspace.read() as connection:
        franktown = find_series(connection, "CASFT/DPQPE_RAIN")
    hidden = current_mask(workspace, franktown).hidden
    with workspace.write() as connection:
        for series in all_series(connection):
            save_mask(connection, series, hidden, origin="Franktown's archive")
    return workspace


def timed_command(*arguments):
    """Run `phantomnet ... --json`. Returns its object, with `wall`, `cpu` and `peak_mb` added."""
    command = [Path(sys.executable).with_name("phantomnet"), *map(str, arguments), "--json"]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return result | {
        "wall": time.monotonic() - started,
        "cpu": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1024,
    }


def show(title, runs, form="{:.1%}"):
    """Print the median of the runs, and each."""
    each = ", ".join(form.format(value) for value in runs)
    print(f"  {title:38} {form.format(np.median(runs)):>8}   ({each})", flush=True)


def show_scores(title, scores):
    print(
        f"{title:36} accuracy {scores.accuracy:.1%}, rain called phantom "
        f"{scores.rain_called_phantom:.1%}, phantom called rain {scores.phantom_called_rain:.1%}, "
        f"{scores.errors} errors of {scores.count}",
        flush=True,
    )
