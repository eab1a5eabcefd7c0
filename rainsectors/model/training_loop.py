"""The training loop: windows in, the best checkpoint and the training curves out."""

from collections.abc import Iterator

import numpy as np

from db.support.arrays import Array, Floats, Ints
from db.support.errors import UserError, argument
from db.support.progress import progress
from rainsectors.dataset.arrays import Split
from rainsectors.model import networks
from rainsectors.model.architectures import OUTPUT_WEIGHTS, EpochRecord, EpochScores, NetworkDesign
from rainsectors.model.nowcaster import feeder

SCORED_WINDOWS = 20_000

# An earlier checkpoint is preferred to a later one only if its Brier score is better by
# this much. Otherwise a few dry validation days would choose a network that has learnt nothing.
CLEARLY_BETTER = 0.001


def fit(
    design: NetworkDesign,
    train: Split,
    validation: Split,
    *,
    epochs: int,
    seed: int,
) -> tuple[list[Floats], list[EpochRecord], int]:
    """The weights of the best epoch, the scores of each, and the best one's number, from 1."""
    km = train.manifest["kind"]["km_per_pixel"]
    feed = feeder(design, train.manifest["recipe"], train.places, km_per_pixel=km)

    def inputs(windows: Split) -> list[Floats]:
        return [feed(windows.inputs(slice(None)), windows.target), windows.season]

    def scores(windows: Split) -> EpochScores:
        parts = np.array_split(np.arange(len(windows)), -(-len(windows) // 1024))
        found = [network(inputs(windows[part]), training=False) for part in parts]
        return _scores(np.concatenate(found), windows)

    how, random = design.architecture, np.random.default_rng(seed)
    network, learner = networks.build(design, seed=seed)
    steps = -(-min(len(train), how.epoch_windows) // how.batch)
    networks.compile_learner(learner, design, steps=steps * epochs)
    batches = _batches(len(train), min(how.batch, len(train)), random)
    seen = train[random.permutation(len(train))[: SCORED_WINDOWS // 4]]
    unseen = validation[random.permutation(len(validation))[:SCORED_WINDOWS]]
    networks.set_trust(network, design, inputs(seen)[0], seen.time.astype("datetime64[D]"))

    history, checkpoints = [], []
    with progress("Training", steps * epochs) as advance:
        for _ in range(epochs):
            for _ in range(steps):
                batch = train[next(batches)]
                y = np.repeat(batch.y[:, None], learner.output.shape[1], axis=1)
                if not np.isfinite(learner.train_on_batch(inputs(batch), y, batch.weight[:, None])):
                    raise UserError(
                        "Training diverged: the loss is not finite, so no model was saved. "
                        f"Try {argument('batch_norm', True)}, smaller layers or another seed."
                    )
                advance(1)
            checked = scores(unseen) if len(unseen) else None
            history.append(EpochRecord(train=scores(seen), validation=checked))
            checkpoints.append(network.get_weights())
    best = best_epoch(history, monitor=how.monitor)
    return checkpoints[best - 1], history, best


def best_epoch(history: list[EpochRecord], *, monitor: str) -> int:
    """The epoch to keep, from 1, by validation `accuracy` or `brier`.

    Among equals it is the later one, and with no validation it is the last.
    """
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


def _scores(probability: Floats, windows: Split) -> EpochScores:
    p, y = probability.astype(float).clip(1e-7, 1 - 1e-7), np.nan_to_num(windows.y)
    weights = ~np.isnan(windows.y) * windows.weight[:, None]

    def mean(values: Array) -> float:
        return float(np.average(values, weights=weights))

    return EpochScores(
        loss=mean(-np.log(np.where(y, p, 1 - p)) * OUTPUT_WEIGHTS),
        brier=mean((p - y) ** 2),
        accuracy=mean((p > 0.5) == y),
    )
