"""Train the U-Net on a dataset, with the error taken over known rain only."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError, argument, unknown_choice
from db.support.models.keras_files import checked_output
from db.support.process import loading_tensorflow
from db.support.progress import note
from raincheck.data.dataset import Dataset
from raincheck.errors import FailedRun
from raincheck.model.keras_files import DEFAULT_MODEL, save_model
from raincheck.reports import terminal
from raincheck.results import Result

#: Channels at full resolution and after each halving.
SIZES = {
    "tiny": (8, 16, 16),
    "small": (16, 16, 32, 48, 64),
    "full": (32, 64, 128, 256, 256, 512, 512, 512),
}
KEPT_IN_MEMORY_BYTES = 1_500_000_000
#: Labels are normalised by their standard deviation over this many training samples.
SAMPLES_FOR_STATISTICS = 1000


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The options of `raincheck train`, under the same names."""

    size: str = "small"
    l2: float = 1e-5
    normalise_labels: bool = False
    epochs: int = 20
    batch_size: int = 8
    learning_rate: float = 2e-3
    seed: int = 0


def train(
    dataset: Path | str, out: Path | str | None = None, settings: TrainSettings | None = None
) -> Result:
    """Train, and save the epoch with the least validation error at `out`; return the history.

    The saved model gives rain in the dataset's units, whether or not labels were normalised.
    A loss that is not finite, or a final ReLU that is off everywhere, raises FailedRun and
    saves nothing.
    """
    data, settings = Dataset(dataset), settings or TrainSettings()
    path = Path(out or data.path / DEFAULT_MODEL)
    if path.suffix != ".keras":
        raise UserError(f"{path} cannot hold a model: the file's name must end in .keras.")
    if settings.size not in SIZES:
        raise unknown_choice("size", settings.size, SIZES)
    training, validation = data.split("train"), data.split("validation")
    mean, deviation = _rain_statistics(data)
    checked_output(path)

    with loading_tensorflow():
        import keras

    from raincheck.model.unet import unet

    unit = deviation if settings.normalise_labels else 1.0
    with _seeded(settings.seed):
        widths = SIZES[settings.size]
        model = unet(data.shape, widths=widths, l2=settings.l2, first_guess=mean / unit)
    run = _Run(model, data, settings, unit, len(training))
    rng = np.random.default_rng(settings.seed)
    history: list[dict[str, float]] = []
    best, weights, rate = None, None, argument("learning_rate")
    for epoch in range(1, settings.epochs + 1):
        scores = {"epoch": epoch, "train_mse": run.epoch(rng.permutation(training))}
        scores["validation_mse"], alive = run.validate(validation)
        history.append(scores)
        note("Epoch {epoch}: MSE {train_mse:.4g}, validation {validation_mse:.4g}".format(**scores))
        if not np.isfinite(list(scores.values())).all():
            raise FailedRun(f"The loss is not finite in epoch {epoch}. Lower {rate}.")
        if not run.alive:
            best = None
            break
        if alive and (best is None or scores["validation_mse"] < best["validation_mse"]):
            best, weights = scores, model.get_weights()
    if best is None:
        raise FailedRun(
            "The final ReLU is dead: the model predicts no rain anywhere, and nothing was saved. "
            f"Lower {rate}, or try {argument('normalise_labels', True)} or another seed."
        )
    model.set_weights(weights)
    if settings.normalise_labels:
        rain = keras.layers.Rescaling(unit)(model.outputs[0])
        model = keras.Model(model.inputs[0], rain, name=model.name)
    summary = {"settings": asdict(settings), "weights": model.count_params(), "best": best}
    save_model(model, path, data, summary)
    return Result({"model": str(path), **summary, "history": history}, terminal.trained)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras seeds each new layer from Python's generator, which is left as it was found."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def _rain_statistics(data: Dataset) -> tuple[float, float]:
    rains = map(data.rain, data.split("train", at_most=SAMPLES_FOR_STATISTICS))
    mean, square = np.mean([(np.nanmean(rain), np.nanmean(rain**2)) for rain in rains], 0, float)
    if not mean:
        raise FailedRun("No rain falls in the training split. Build from a period that has some.")
    return float(mean), float(np.sqrt(max(square - mean**2, 0)) or mean)


class _Run:
    """The state of one training run. Errors are returned in the dataset's units, squared."""

    def __init__(
        self, model: Any, data: Dataset, settings: TrainSettings, unit: float, samples: int
    ) -> None:
        import keras
        import tensorflow as tf

        self.data, self.batch_size, self.unit = data, settings.batch_size, unit
        self.kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.alive = True
        steps = settings.epochs * -(-samples // settings.batch_size)
        rate = keras.optimizers.schedules.CosineDecay(settings.learning_rate, steps, alpha=0.02)
        # Gradients are clipped, since a cloudburst's can be a thousand times the usual, and
        # would switch the final ReLU off for good.
        optimiser = keras.optimizers.Adam(rate, global_clipnorm=1.0)
        optimiser.build(model.trainable_variables)

        def errors(x: Any, rain: Any, training: bool) -> Any:
            """The sum of squared errors, the count of known pixels, and the most rain predicted."""
            predicted, known = model(x, training=training)[..., 0], tf.math.is_finite(rain)
            squares = tf.where(known, predicted - tf.where(known, rain, 0.0), 0.0) ** 2
            count = tf.reduce_sum(tf.cast(known, tf.float32))
            return tf.stack([tf.reduce_sum(squares), count, tf.reduce_max(predicted)])

        def step(x: Any, rain: Any) -> Any:
            with tf.GradientTape() as tape:
                found = errors(x, rain, True)
                loss = found[0] / found[1] + sum(model.losses)
            optimiser.apply(tape.gradient(loss, model.trainable_variables))
            return found

        signature = [tf.TensorSpec((None, *data.shape)), tf.TensorSpec((None, *data.shape[:2]))]
        self._step, self._test = (
            tf.function(function, input_signature=signature, autograph=False)
            for function in (step, lambda x, rain: errors(x, rain, False))
        )

    def epoch(self, order: np.ndarray) -> float:
        error, self.alive = self._over(order, self._step)
        return error

    def validate(self, numbers: np.ndarray) -> tuple[float, bool]:
        """The mean squared error, and whether any rain was predicted."""
        return self._over(numbers, self._test)

    def _over(self, numbers: np.ndarray, function: Any) -> tuple[float, bool]:
        found = np.array([function(*batch) for batch in self._batches(numbers)], float)
        return float(found[:, 0].sum() / found[:, 1].sum() * self.unit**2), bool(found[:, 2].any())

    def _batches(self, numbers: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Each batch is read while the one before is in use."""
        groups = np.split(numbers, range(self.batch_size, len(numbers), self.batch_size))
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._batch, groups[0])
            for group in groups[1:]:
                ready, coming = coming.result(), reader.submit(self._batch, group)
                yield ready
            yield coming.result()

    def _batch(self, numbers: np.ndarray) -> list[np.ndarray]:
        return [np.stack(parts) for parts in zip(*map(self._pair, numbers), strict=True)]

    def _pair(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        if number in self.kept:
            return self.kept[number]
        sample = self.data.sample(number)
        pair = sample.x, sample.rain / np.float32(self.unit)
        if len(self.kept) * (sample.x.nbytes + sample.rain.nbytes) < KEPT_IN_MEMORY_BYTES:
            self.kept[number] = pair
        return pair
