"""How well the nowcaster travels between radars and products, and the making of the built-in one.

    python -m tests.benchmarks.nowcast_built_in ../shared/data/radar FOLDER [--write]

Each model is trained with the default settings at 40 borrowed places of each of its series, and
scored on all the windows of others. Extrapolation is calibrated on the model's training windows.
Skill is against how often it rained in the scored windows. `--write` makes the built-in model.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import rainsectors
from curate.workspace.importing import import_pictures
from db.support.cli import table
from db.workspace import Workspace
from rainsectors.model.saving import BUILT_IN_FILE, save_model
from rainsectors.verify import baselines

SERIES = {
    "Slovenia": ["SIRAD"],
    "Maritimes": ["CASGO/DPQPE", "CASCM/DPQPE"],
    "Gore CAPPI": ["CASGO/CAPPI"],
    "Gore DPQPE": ["CASGO/DPQPE"],
    "Chipman DPQPE": ["CASCM/DPQPE"],
    "built-in": ["SIRAD", "CASGO/DPQPE", "CASCM/CAPPI"],
}
JOURNEYS = [
    ("Slovenia", "Maritimes"),
    ("Maritimes", "Slovenia"),
    ("Gore CAPPI", "Chipman DPQPE"),
    ("Gore DPQPE", "Chipman DPQPE"),
]


def dataset(workspace, name):
    folder = workspace.root / name
    if not folder.exists():
        rainsectors.build_dataset(
            workspace, folder, series=SERIES[name], recipe="nowcast", borrow=40, train="2024..2026"
        )
    return folder


def trained(workspace, name):
    return rainsectors.load_model(rainsectors.train(dataset(workspace, name)).model)


def journey(workspace, home, away):
    folders = [dataset(workspace, name) for name in (home, away)]
    learnt, scored = windows = [rainsectors.load(one, partial=True) for one in folders]
    known, coming = (
        baselines.extrapolated(one, dataset=folder, workspace=None)
        for one, folder in zip(windows, folders, strict=True)
    )
    forecasts = {
        "the model": trained(workspace, home).predict(scored),
        "extrapolation": baselines.calibrated(known, learnt.y, learnt.weight, coming),
    }
    rows = []
    for name, probability in forecasts.items():
        skill = 1 - np.nanmean((probability - scored.y) ** 2, axis=0) / np.nanvar(scored.y, axis=0)
        figures = *skill[::2], skill[::2].mean(), skill[1::2].mean()
        rows.append([name, *(f"{one:.3f}" for one in figures)])
    title = f"From {home} to {away}, {len(scored):,} windows"
    print(table([title, *(f"{h} h" for h in range(1, 6)), "mean", "heavy"], rows), flush=True)


def write_built_in(workspace):
    model = trained(workspace, "built-in")
    card = model.card.model_copy(update={"keeps_masks": False})
    BUILT_IN_FILE.unlink(missing_ok=True)
    save_model(replace(model, card=card, masks={}), BUILT_IN_FILE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path, help="It holds slovenia-2026 and maritimes-2024.")
    parser.add_argument("folder", type=Path, help="Where to work. It needs about 1 GB.")
    parser.add_argument("--write", action="store_true", help="Make the built-in model instead.")
    given = parser.parse_args()
    workspace = Workspace(given.folder, create=True)
    for name in ("slovenia-2026", "maritimes-2024"):
        import_pictures(workspace, [given.pictures / name])
    if given.write:
        write_built_in(workspace)
    else:
        for home, away in JOURNEYS:
            journey(workspace, home, away)
