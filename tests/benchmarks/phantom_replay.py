"""How many labels the queue's order and a random order each need for 95% accuracy.

    python -m tests.benchmarks.phantom_replay [SEEDS]

The pool is phantom-train.csv, whose labels stand in for a person's answers. After each ten, a
model is trained on the answers so far and scored on phantom-check.csv. Until there are enough
answers of both classes to train, the queue has no model to go by.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from curate.queue_order import queue_order
from phantomnet.data.cropper import Cropper, Judge
from phantomnet.learning import learn
from phantomnet.model.design import Design
from phantomnet.training import MIN_LABELS_PER_CLASS
from tests.benchmarks import phantom_data as data

GOAL, ROUND, GROWTH = 0.95, 10, 1.15


def labels_needed(train, check, *, by_queue, seed):
    """The labels given when the goal is first met; past 70, rounds grow by 15%."""
    pool, test = data.points_of(train), data.points_of(check)
    cropper, labelled = Cropper(train, Design()), np.zeros(len(pool), bool)
    shuffled, probability, threshold = np.random.default_rng(seed).permutation(len(pool)), None, 0.5
    episode = np.arange(len(pool))  # No two points are one place in consecutive frames.
    trail = []
    while not labelled.all():
        waiting = shuffled[~labelled[shuffled]]
        if by_queue:
            groups = (episode, pool.site_day, pool.time)
            answer = np.where(pool.phantom, 1, -1) * labelled
            waiting, _ = queue_order(
                probability, *groups, labelled, answer=answer, threshold=threshold, seed=seed
            )
        labelled[waiting[: max(ROUND, int((GROWTH - 1) * labelled.sum()))]] = True
        if np.bincount(pool.phantom[labelled], minlength=2).min() < MIN_LABELS_PER_CLASS:
            continue
        model, _ = learn(cropper, pool[labelled], seed=seed, quiet=True)
        probability, threshold = Judge(train, model).probability(pool), model.threshold
        accuracy = np.mean((Judge(check, model).probability(test) >= threshold) == test.phantom)
        trail.append(f"{labelled.sum()}: {accuracy:.1%}")
        if accuracy >= GOAL:
            break
    print(f"{'queue' if by_queue else 'random'}, seed {seed}: {', '.join(trail)}", flush=True)
    return labelled.sum() if accuracy >= GOAL else np.inf


def main(seeds):
    with tempfile.TemporaryDirectory() as folder:
        train, check = (data.labelled(Path(folder, name), name) for name in ("train", "check"))
        for title, by_queue in (("queue's order", True), ("random order", False)):
            needed = [labels_needed(train, check, by_queue=by_queue, seed=s) for s in range(seeds)]
            data.show(f"labels for {GOAL:.0%}, {title}", needed, "{:.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
