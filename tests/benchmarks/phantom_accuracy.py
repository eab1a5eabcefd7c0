"""Accuracy and training time of the default and the classic network, on real frames.

    python -m tests.benchmarks.phantom_accuracy FOLDER [texture] [autolabel] [classic] [timing]

Each is trained on the training sites with three seeds and scored on phantom-check.csv, whose
sites are others. Workspaces and models stay in FOLDER, and a model that is there is not retrained.
`timing` runs the default's whole command, and the classic's only as far as its best epoch.
"""

import json
import sys
from pathlib import Path

import numpy as np

import phantomnet
from phantomnet.data.cropper import Judge
from tests.benchmarks import phantom_data as data

SEEDS = (0, 1, 2)


def trained(folder, name, workspace, arch, seed):
    """The model's file, and what training it took."""
    file, record = folder / f"{name}-{seed}.keras", folder / f"{name}-{seed}.json"
    if not record.exists():
        options = ("--arch", arch, "--seed", seed, "--out", file)
        empty_models(workspace)
        record.write_text(json.dumps(data.timed_command("train", "-w", workspace.root, *options)))
    return file, json.loads(record.read_text())


def empty_models(workspace):
    """So that no run pays for a comparison with an earlier one."""
    with workspace.write() as connection:
        connection.exec_driver_sql("DELETE FROM models")


def timing(folder, workspace):
    best = [
        trained(folder, "classic", workspace, "classic", seed)[1]["best_epoch"] for seed in SEEDS
    ]
    runs = {"texture": [], "classic": []}
    for seed, epochs in zip(SEEDS, best, strict=True):
        for arch, limit in (("texture", ()), ("classic", ("--epochs", epochs))):
            empty_models(workspace)
            options = ("--arch", arch, "--seed", seed, *limit)
            runs[arch].append(data.timed_command("train", "-w", workspace.root, *options))
    for arch, found in runs.items():
        for clock in ("wall", "cpu"):
            data.show(f"{arch}: {clock} seconds", [run[clock] for run in found], "{:.1f}")


def mask_loss(file, plain, masked):
    """Accuracy lost under the mask, on the points that stay visible, and how many those are."""
    model, accuracy = phantomnet.load_model(file), []
    visible = Judge(masked, model).visible(data.points_of(masked))
    for workspace in (plain, masked):
        points = data.points_of(workspace)[visible]
        called = Judge(workspace, model).probability(points) >= model.threshold
        accuracy.append(np.mean(called == points.phantom))
    return accuracy[0] - accuracy[1], visible.sum()


def main(folder, names):
    train, check = (
        data.labelled(folder / "train", "train"),
        data.labelled(folder / "check", "check"),
    )
    masked = data.under_archive_mask(data.labelled(folder / "masked", "check"))
    for name in names:
        if name == "timing":
            timing(folder, train)
            continue
        workspace, arch = train, name
        if name == "autolabel":
            sites = np.unique(data.points_of(train).site)
            workspace, arch = data.autolabelled(folder / "autolabel", sites), "texture"
        files, runs = zip(*(trained(folder, name, workspace, arch, s) for s in SEEDS), strict=True)
        results = [phantomnet.evaluate(check, model=file) for file in files]
        losses, visible = zip(*(mask_loss(file, check, masked) for file in files), strict=True)

        print(
            f"{name}: {runs[0]['phantom_labels']} phantom and {runs[0]['rain_labels']} rain labels"
        )
        for key in ("accuracy", "rain_called_phantom", "phantom_called_rain"):
            data.show(key, [getattr(result, key) for result in results])
        data.show(f"errors of {results[0].count}", [result.errors for result in results], "{:.0f}")
        data.show("Heidke skill", [result.heidke_skill for result in results], "{:.3f}")
        data.show("calibration error", [result.calibration.error for result in results])
        data.show(f"lost under the mask, {visible[0]} points", losses, "{:.2%}")
        data.show("best epoch", [run["best_epoch"] for run in runs], "{:.0f}")
        data.show("cpu seconds, whole command", [run["cpu"] for run in runs], "{:.1f}")
        print(f"  seed 0: {results[0].confusion}, intervals {results[0].intervals}")
        for rule, scores in results[0].rules.items():
            data.show_scores(f"  rule: {rule}", scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["texture", "autolabel", "classic", "timing"])
