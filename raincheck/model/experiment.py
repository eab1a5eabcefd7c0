"""A model paired with the dataset that it is tried on."""

import hashlib
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError, argument
from raincheck.data.dataset import Dataset
from raincheck.model.keras_files import DEFAULT_MODEL, checked_card, load_model
from raincheck.storage import digest, file_digest

_loading = threading.Lock()


@lru_cache(maxsize=4)
def _loaded(path: Path, key: str) -> Any:
    if file_digest(path) != key:
        raise UserError(f"{path} changed while it was in use. Run the command again.")
    return load_model(path)


@lru_cache(maxsize=4)
def _compiled(model: Any) -> Any:
    import tensorflow as tf

    return tf.function(lambda x: model(x, training=False), autograph=False, reduce_retracing=True)


@dataclass(frozen=True)
class Experiment:
    """A model, the dataset it is tried on, and the folder for what is found.

    `source` is the model's file, or the model itself; `key` changes with its weights.
    """

    dataset: Dataset
    name: str
    key: str
    source: Any
    results: Path

    @classmethod
    def of(
        cls, dataset: Dataset | Path | str, model: Any = None, results: Path | str | None = None
    ) -> "Experiment":
        """`model` is a file or a Keras model, by default the dataset's own `unet.keras`."""
        data = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        if model is None or isinstance(model, Path | str):
            model = Path(model or data.path / DEFAULT_MODEL).resolve()
            _check_card(checked_card(model), model, data)
            name, key = model.stem, file_digest(model)
        else:
            name, key = model.name, _key_of(model, data)
        parent = Path(results).resolve() if results else data.path / "results"
        return cls(data, name, key, model, parent / f"{name}-{digest(key, data.id)[:8]}")

    @property
    def model(self) -> Any:
        from raincheck.gradients import check_input_shape

        with _loading:
            model = _loaded(self.source, self.key) if self.on_disk else self.source
        check_input_shape(model, self.dataset.shape)
        return model

    @property
    def on_disk(self) -> bool:
        return isinstance(self.source, Path)

    def shared_paths(self, scheduler: str | None) -> list[Path]:
        """What a cluster's workers must be able to see."""
        if scheduler and not self.on_disk:
            raise UserError("Workers read the model from a file. Save it and give its path.")
        self.results.mkdir(parents=True, exist_ok=True)
        return [self.dataset.path, self.source, self.results]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(batch, rows, cols, features) -> (batch, rows, cols)."""
        from raincheck.gradients import as_rain

        rain = as_rain(_compiled(self.model)(x))
        if rain.shape[1:] != self.dataset.shape[:2] or not np.isfinite(rain).all():
            raise UserError(
                f"{self.name} must give finite rain on the tile's {self.dataset.shape[:2]} cells; "
                f"it gave {rain.shape[1:]}, of which {np.isfinite(rain).mean():.0%} is finite."
            )
        return rain


def _key_of(model: Any, dataset: Dataset) -> str:
    """A hash of the weights and of one output, as equal weights may be wired differently."""
    from raincheck.gradients import check_input_shape

    check_input_shape(model, dataset.shape)
    arrays = [np.asarray(model(dataset.sample(0).x[None], training=False)), *model.get_weights()]
    return digest([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])


def _check_card(card: dict[str, Any] | None, path: Path, dataset: Dataset) -> None:
    if card is None or card.get("dataset") == dataset.id:
        return
    if card.get("features") != dataset.manifest["features"]:
        raise UserError(
            f"{path.name} was trained on other features, or on another scale, than {dataset.path} "
            f"has. Build with the same fields and with {argument('scale_like', 'ITS_DATASET')}."
        )
    tested = dataset.time[~dataset.in_split("train")].astype(str)
    if ((tested >= card["trained_from"]) & (tested <= card["trained_to"])).any():
        raise UserError(
            f"{path.name} was trained on {card['trained_from']} to {card['trained_to']}, and "
            f"{dataset.path} would test it within that period. Build with other ranges."
        )
