"""How well the pixel network cleans real frames of sites that it did not learn from.

    python -m tests.benchmarks.phantom_accuracy FOLDER [check] [folds] [labels] [classic]

`check` trains as for the built-in model, without the sites of phantom-check.csv, and scores their
whole frames and that file's points, with three seeds. `folds` cross-validates over the other sites,
which is how designs are to be chosen. `labels` and `classic` learn from phantom-train.csv alone.
Workspaces and models stay in FOLDER, and a model that is there is not trained again.
"""

import sys
from pathlib import Path

import phantomnet
from phantomnet.model.saving import save_model
from tests.benchmarks import phantom_data as data

SEEDS = (0, 1, 2)
PERIODS = {"2025 nights": "2025", "2024 flood": "2024"}
# Gore's flood is the only widespread rain of these sites, so every fold learns from it.
FOLDS = (
    ("CASBV", "CASCL", "CASHP", "CASLA", "CASSR"),
    ("CASSF", "CASRF", "CASFM", "CASMM", "CASHR"),
    ("CASET", "CASMR", "CASPG", "CASCV", "CASSS"),
)


def trained(file, workspace, exclude, seed=0):
    if not file.exists():
        save_model(data.like_built_in(workspace, exclude=exclude, seed=seed), file)
    return file


def show_frames(title, results):
    print(f"{title}: {results[0].frames} frames, {results[0].pixels}")
    for key in ("removed", "erased", "near_rain_erased"):
        data.show(key, [getattr(result, key).value or 0 for result in results], "{:.2%}")
    strong = [result.by_level["3 and up"].erased.value or 0 for result in results]
    data.show("erased from level 3 up", strong, "{:.4%}")
    for name, scores in (results[0].by_site | results[0].rules).items():
        shares = (scores.removed, scores.erased, scores.near_rain_erased)
        print(f"    {name:16}", *(f"{one.value or 0:8.2%}" for one in shares), scores.pixels)


def show_points(title, folder, files):
    check = data.labelled(folder / "check", "check")
    results = [phantomnet.evaluate(check, model=file) for file in files]
    print(f"{title}: the {results[0].count} points of phantom-check.csv")
    for key in ("accuracy", "rain_called_phantom", "phantom_called_rain"):
        data.show(key, [getattr(result, key) for result in results])
    data.show("errors", [result.errors for result in results], "{:.0f}")
    data.show("calibration error", [result.calibration.error for result in results])
    for rule, scores in results[0].rules.items():
        data.show_scores(f"    rule: {rule}", scores)


def on_check_sites(folder):
    twins = data.twinned(folder / "twins")
    files = [trained(folder / f"check-{s}.keras", twins, data.CHECK_SITES, s) for s in SEEDS]
    for title, year in PERIODS.items():
        options = {"series": data.CHECK_SITES, "start": year, "end": year}
        show_frames(title, [phantomnet.evaluate_frames(twins, model=f, **options) for f in files])
    show_points("From twins", folder, files)


def cross_validate(folder):
    twins = data.twinned(folder / "twins")
    for index, sites in enumerate(FOLDS):
        file = trained(folder / f"fold-{index}.keras", twins, (*data.CHECK_SITES, *sites))
        show_frames(f"Fold {index}", [phantomnet.evaluate_frames(twins, model=file, series=sites)])


def from_labels(folder, arch):
    train = data.labelled(folder / "train", "train")
    files = [folder / f"labels-{arch}-{seed}.keras" for seed in SEEDS]
    for seed, file in zip(SEEDS, files, strict=True):
        if not file.exists():
            phantomnet.train(train, arch=arch, start_from=None, seed=seed, out=file, quiet=True)
    show_points(f"{arch} from phantom-train.csv", folder, files)


RUNS = {
    "check": on_check_sites,
    "folds": cross_validate,
    "labels": lambda folder: from_labels(folder, "pixel"),
    "classic": lambda folder: from_labels(folder, "classic"),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or RUNS:
        RUNS[name](Path(sys.argv[1]))
