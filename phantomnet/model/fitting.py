"""Finding a network's weights. Importing this module loads TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
from numpy.random import Generator

from db.support.errors import UserError
from db.support.progress import note
from phantomnet.data.crops import Bools, Floats, Ints
from phantomnet.model.classifier import Epoch
from phantomnet.model.design import Fitting
from phantomnet.model.networks import build, keras, make_repeatable

TEXTURE_BATCH, TEXTURE_STEPS = 128, 100
CLASSIC_BATCH = 32
# Rain gets over half of the weight, however few its labels, as erasing it is the costly mistake.
RAIN_WEIGHT = 0.6


@dataclass(frozen=True)
class Schedule:
    """Stop after `patience` epochs with no better held-out loss, counted from `warm_up`."""

    epochs: int
    warm_up: int
    patience: int
    without_held_out: int


SCHEDULES = {"texture": Schedule(40, 7, 3, 12), "classic": Schedule(100, 0, 15, 30)}


@dataclass(frozen=True)
class Fit:
    weights: list[Floats]
    history: list[Epoch]
    best_epoch: int


def fit_texture(
    figures: Floats, source: Ints, phantom: Bools, weight: Floats, folds: Ints, fitting: Fitting
) -> Fit:
    """Fit all members at once, each blind to one fold.

    `phantom`, `weight` and `folds` have one value a label. `figures` has the labels' own rows
    first, then those of altered copies; `source` is the label behind each row.
    """
    design = fitting.design
    make_repeatable(fitting.seed)
    blind = folds[:, None] == np.arange(design.members) % design.folds
    held_out = np.flatnonzero(blind.any(1))
    centre, spread = figures.mean(0), figures.std(0) + 0.05
    figures = (figures - centre) / spread
    targets = _balanced(phantom, weight[:, None] * ~blind)
    check = None
    if len(held_out):
        pooled = _balanced(phantom[held_out], weight[held_out, None])
        check = figures[held_out], (pooled * blind[held_out] * design.folds).astype(np.float32)

    # Each epoch is a whole number of runs of TEXTURE_STEPS, however few the labels.
    run = TEXTURE_BATCH * TEXTURE_STEPS
    rows = np.resize(np.arange(len(figures)), -(-len(figures) // run) * run)
    rate = keras.optimizers.schedules.ExponentialDecay(0.01, len(rows) // TEXTURE_BATCH, 0.75)
    network = build(design)
    network.compile(
        keras.optimizers.Adam(rate, beta_2=0.99),
        _bounded_loss,
        metrics=[keras.metrics.MeanMetricWrapper(_error_share, name="fit")],
        steps_per_execution=TEXTURE_STEPS,
    )
    data = {"x": figures[rows], "y": targets[source[rows]], "batch_size": TEXTURE_BATCH}
    fit = _run(network, data | {"validation_data": check, "validation_batch_size": 8192}, fitting)

    # With the standardisation folded in, the weights are all that a reader needs.
    kernel, bias, *rest = fit.weights
    kernel = kernel / spread[:, None, None]
    weights = [kernel, bias - np.tensordot(centre, kernel, 1), *rest]
    return Fit(weights, fit.history, fit.best_epoch)


def _balanced(phantom: Bools, weight: Floats) -> Floats:
    """Weights signed by class, scaled so that in each column rain has RAIN_WEIGHT of it all."""
    signed = np.zeros(weight.shape, np.float32)
    for side, sign in ((phantom, 1 - RAIN_WEIGHT), (~phantom, -RAIN_WEIGHT)):
        signed[side] = sign * len(weight) * weight[side] / np.maximum(weight[side].sum(0), 1e-9)
    return signed


def _error_share(targets: Any, scores: Any) -> Any:
    """The weighted chance of a wrong call, averaged over members.

    Unlike cross-entropy it is bounded, so a label that nothing in the picture explains (smoke
    that looks like a shower, a slip of the hand) cannot drag the boundary after it.
    """
    ops = keras.ops
    return ops.mean(ops.abs(targets) * ops.sigmoid(-ops.sign(targets) * scores), axis=-1)


def _bounded_loss(targets: Any, scores: Any) -> Any:
    return _error_share(targets, scores) * scores.shape[-1]


def fit_classic(
    inputs: Callable[[Ints], Floats], phantom: Bools, folds: Ints, fitting: Fitting
) -> Fit:
    """Fit by cross-entropy, with fold 0 held out. `inputs` gives the inputs of some labels."""
    make_repeatable(fitting.seed)
    rng = np.random.default_rng(fitting.seed)
    network = build(fitting.design)
    network.compile(
        keras.optimizers.Adam(),
        keras.losses.BinaryCrossentropy(from_logits=True),
        metrics=[keras.metrics.BinaryCrossentropy(from_logits=True, name="fit")],
    )
    learn, check = (_Batches(inputs, phantom, side, rng) for side in (folds != 0, folds == 0))
    data = {"x": learn, "shuffle": False, "validation_data": check if len(check) else None}
    return _run(network, data, fitting)


class _Batches(keras.utils.PyDataset):
    def __init__(
        self, inputs: Callable[[Ints], Floats], phantom: Bools, chosen: Bools, rng: Generator
    ) -> None:
        super().__init__()
        self.inputs, self.phantom, self.rng = inputs, phantom, rng
        self.order = rng.permutation(np.flatnonzero(chosen))

    def __len__(self) -> int:
        return -(-len(self.order) // CLASSIC_BATCH)

    def __getitem__(self, index: int) -> tuple[Floats, Floats]:
        some = self.order[index * CLASSIC_BATCH :][:CLASSIC_BATCH]
        return self.inputs(some), self.phantom[some, None].astype(np.float32)

    def on_epoch_end(self) -> None:
        self.order = self.rng.permutation(self.order)


def _run(network: keras.Model, data: dict[str, Any], fitting: Fitting) -> Fit:
    """Train until the held-out loss stops falling, and keep the best epoch's weights."""
    schedule, started = SCHEDULES[fitting.design.arch], monotonic()
    checked = data["validation_data"] is not None
    epochs = fitting.epochs or (schedule.epochs if checked else schedule.without_held_out)
    history: list[Epoch] = []

    def record(index: int, logs: dict[str, float]) -> None:
        if not np.isfinite([logs["fit"], logs.get("val_fit", 0)]).all():
            raise UserError("Training diverged, so no model was saved. Try another --seed.")
        seconds = round(monotonic() - started, 2)
        history.append(Epoch(loss=logs["fit"], held_out_loss=logs.get("val_fit"), seconds=seconds))
        if not fitting.quiet:
            held_out = f", held out {logs['val_fit']:.4f}" if checked else ""
            note(f"Epoch {index + 1} of at most {epochs}: loss {logs['fit']:.4f}{held_out}")

    stopper = keras.callbacks.EarlyStopping(
        "val_fit" if checked else "fit",
        mode="min",
        min_delta=1e-4,
        patience=schedule.patience,
        start_from_epoch=min(schedule.warm_up, epochs - 1),
        restore_best_weights=True,
    )
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=record), stopper]
    network.fit(**data, epochs=epochs, callbacks=callbacks, verbose=0)
    return Fit(network.get_weights(), history, stopper.best_epoch + 1)
