"""Do default runs, which stop early, give the verdicts of full ones?

    python -m tests.benchmarks.raincheck_stopping DATASET

The dataset needs its model. Finished samples are kept, so the runs after the full ones only replay
the rules. "As at HRRR's size" has the steps and the limits that samples of 256x256x56 would get.
"""

import sys
from unittest.mock import patch

import raincheck
from raincheck.analysis import attribution, sensitivity

SEEDS = range(3)


def shapes(found):
    return [(row["shape"], row["baseline"]) for row in found["models"][0]["features"]]


def verdicts(found):
    effects = [row["effect"] for row in found["features"]]
    return effects, found["by_prediction"][:5], found["by_error"][:5]


def compare(dataset):
    rows, cols, features = raincheck.Dataset(dataset).shape
    full = raincheck.sensitivity(dataset, samples=1000)
    limits = {
        "default": sensitivity.MOST_PIXELS,
        "as at HRRR's size": 64 * 11 * rows * cols * features,
    }
    for name, limit in limits.items():
        for seed in SEEDS:
            with patch.object(sensitivity, "MOST_PIXELS", limit):
                found = raincheck.sensitivity(dataset, seed=seed)
            taken = [row["samples"] for row in found["models"][0]["features"]]
            print(
                f"sensitivity, {name}, seed {seed}: {taken} of {full['models'][0]['samples']}; "
                f"same shapes and baselines: {shapes(found) == shapes(full)}"
            )

    raincheck.sensitivity(dataset, samples=1000)
    plans = {"default": (rows, cols, features), "as at HRRR's size": (256, 256, 56)}
    for seed in SEEDS:
        full = raincheck.attribute_samples(dataset, samples=200, exact=True, seed=seed)
        for name, shape in plans.items():
            with patch.object(
                attribution, "affordable", return_value=attribution.affordable(shape)
            ):
                found = raincheck.attribute_samples(dataset, seed=seed)
            same = [
                ours == theirs for ours, theirs in zip(verdicts(found), verdicts(full), strict=True)
            ]
            print(
                f"attribute, {name}, seed {seed}: {found['samples']} of {full['samples']}; same "
                f"effects, five leading by prediction, and by error: {same}"
            )


if __name__ == "__main__":
    compare(sys.argv[1])
