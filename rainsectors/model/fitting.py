"""The training loop: arrays in, the best checkpoint and the training curves out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from db.support.arrays import Array, Floats, Ints
from db.support.errors import UserError, argument
from db.support.progress import progress
from rainsectors.model import networks
from rainsectors.model.architectures import OUTPUT_WEIGHTS, EpochRecord, EpochScores, NetworkDesign

SCORED_WINDOWS = 20_000

# A later checkpoint has had more to learn from, so an earlier one must beat its Brier score by
# this much. Otherwise a few dry validation days would choose a network that has learnt nothing.
CLEARLY_BETTER = 0.001


@dataclass(frozen=True)
class WindowExamples:
    """Windows to learn from. `inputs(indices)` gives those windows' x as the network takes it."""

    inputs: Callable[[Ints], Floats]
    season: Floats
    y: Floats
    weight: Floats
    day: Array


def fit(
    design: NetworkDesign,
    train: WindowExamples,
    validation: WindowExamples,
    *,
    epochs: int,
    seed: int,
) -> tuple[list[Floats], list[EpochRecord], int]:
    """The weights of the best epoch, the scores of each, and the best one's number, from 1."""
    how, random = design.architecture, np.random.default_rng(seed)
    network, learner = networks.build(design, seed=seed)
    steps = -(-min(len(train.y), how.epoch_windows) // how.batch)
    networks.compile_learner(learner, design, steps=steps * epochs)
    batches = _batches(len(train.y), min(how.batch, len(train.y)), random)
    seen = random.permutation(len(train.y))[: SCORED_WINDOWS // 4]
    unseen = random.permutation(len(validation.y))[:SCORED_WINDOWS]
    networks.set_trust(network, design, train.inputs(seen), train.day[seen])

    history, checkpoints = [], []
    with progress("Training", steps * epochs) as advance:
        for _ in range(epochs):
            for _ in range(steps):
                which = next(batches)
                y = np.repeat(train.y[which, None], learner.output.shape[1], axis=1)
                inputs = [train.inputs(which), train.season[which]]
                if not np.isfinite(learner.train_on_batch(inputs, y, train.weight[which, None])):
                    raise UserError(
                        "Training diverged: the loss is not finite, so no model was saved. "
                        f"Try {argument('batch_norm', True)}, smaller layers or another seed."
                    )
                advance(1)
            checked = _scores(network, validation, unseen) if len(unseen) else None
            history.append(EpochRecord(train=_scores(network, train, seen), validation=checked))
            checkpoints.append(network.get_weights())
    best = best_epoch(history, monitor=how.monitor)
    return checkpoints[best - 1], history, best


def best_epoch(history: list[EpochRecord], *, monitor: str) -> int:
    """By validation `accuracy` or `brier`; the later among equals, the last with no validation."""
    scores = [epoch.validation for epoch in history if epoch.validation]
    if not scores:
        return len(history)
    if monitor == "accuracy":
        good = [one.accuracy == max(s.accuracy for s in scores) for one in scores]
    else:
        good = [one.brier <= min(s.brier for s in scores) + CLEARLY_BETTER for one in scores]
    return int(np.flatnonzero(good)[-1]) + 1


def _batches(count: int, size: int, random: np.random.Generator) -> Iterator[Ints]:
    while True:
        yield from random.permutation(count)[: count // size * size].reshape(-1, size)


def _scores(network: Any, examples: WindowExamples, which: Ints) -> EpochScores:
    parts = np.array_split(which, -(-len(which) // 1024))
    found = [networks.run(network, examples.inputs(p), examples.season[p]) for p in parts]
    p, y = np.concatenate(found).astype(float).clip(1e-7, 1 - 1e-7), examples.y[which]

    weights = ~np.isnan(y) * examples.weight[which, None]
    y = np.nan_to_num(y)

    def mean(values: Array) -> float:
        return float(np.average(values, weights=weights))

    return EpochScores(
        loss=mean(-np.log(np.where(y, p, 1 - p)) * OUTPUT_WEIGHTS),
        brier=mean((p - y) ** 2),
        accuracy=mean((p > 0.5) == y),
    )
