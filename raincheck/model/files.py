"""Model files that run no code when opened, and a model paired with the dataset it is tried on."""

import hashlib
import json
import re
import threading
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from raincheck.data.dataset import Dataset
from raincheck.errors import DamagedFile, RaincheckError, refuse_newer
from raincheck.files import digest, file_digest, replacing

FORMAT = 1
CARD = "raincheck.json"
DEFAULT_MODEL = "unet.keras"
LARGEST_MODEL_BYTES = 4_000_000_000
_KERAS_OWN = re.compile(
    r"keras(\.(layers|models|activations|initializers|regularizers|constraints|dtype_policies"
    r"|src\.(models|layers|ops)\.[\w.]+))?"
)
_RUNS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
_loading = threading.Lock()


def save_model(model: Any, path: Path, dataset: Dataset, training: dict[str, Any]) -> None:
    """An ordinary `.keras` file, with a card inside that says what the model was trained on.

    A model that was there, and may have taken days, is kept as NAME.previous.keras.
    """
    times = dataset.time[dataset.split("train")]
    card = {
        "format": FORMAT,
        "dataset": dataset.id,
        "features": dataset.manifest["features"],
        "trained_from": str(times[0]),
        "trained_to": str(times[-1]),
        "training": training,
    }
    with replacing(path) as scratch:
        model.save(scratch)
        with zipfile.ZipFile(scratch, "a") as archive:
            archive.writestr(CARD, json.dumps(card))
        if path.exists():
            path.replace(path.with_suffix(".previous.keras"))


def read_card(path: Path) -> dict[str, Any] | None:
    """Check that a model file is safe to load; return its card, if raincheck trained it."""
    if not path.is_file():
        raise RaincheckError(f"There is no model {path}. Run `raincheck train`, or give --model.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_MODEL_BYTES:
                raise RaincheckError(f"{path} unpacks to over 4 GB, the limit for a model.")
            config = json.loads(archive.read("config.json"))
            card = json.loads(archive.read(CARD)) if CARD in archive.namelist() else None
            archive.getinfo("model.weights.h5")
        config.pop("compile_config", None)
        foreign = next(_foreign_parts(config), None)
        found = card and card["format"]
    except RaincheckError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, AttributeError) as error:
        raise DamagedFile(
            f"{path} is not a whole Keras 3 model ({error}). Save it with model.save('NAME.keras')."
        ) from error
    if foreign:
        raise RaincheckError(
            f"{path} uses {foreign}, which is not one of Keras's own layers and could run code. "
            "If you trust it, load it yourself and pass the model to raincheck in Python."
        )
    if card is not None:
        refuse_newer(found, known=FORMAT, what=str(path))
    return card


def _foreign_parts(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        name, module = str(node.get("class_name")), str(node.get("module") or "keras")
        function = name == "function" and module != "keras.activations"
        builtin = module == "builtins" and str(node.get("config")).isidentifier()
        if name in _RUNS_CODE or (not builtin and (function or not _KERAS_OWN.fullmatch(module))):
            yield f"{module}.{name}"
        elif builtin and not _is_activation(node["config"]):
            yield f"the function {node['config']}"
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _foreign_parts(child)


def _is_activation(name: str) -> bool:
    import keras

    return callable(getattr(keras.activations, name, None))


def load_model(path: Path | str) -> Any:
    """A `.keras` file made of Keras's own layers. Anything that could run code is refused."""
    read_card(Path(path))
    import keras

    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise DamagedFile(f"Keras cannot load {path}: {str(error).splitlines()[0]}") from error


@lru_cache(maxsize=4)
def _loaded(path: Path, key: str) -> Any:
    if file_digest(path) != key:
        raise RaincheckError(f"{path} changed while it was in use. Run the command again.")
    return load_model(path)


@lru_cache(maxsize=4)
def _compiled(model: Any) -> Any:
    import tensorflow as tf

    return tf.function(lambda x: model(x, training=False), autograph=False, reduce_retracing=True)


@dataclass(frozen=True)
class Subject:
    """A model on trial, the dataset it is tried on, and the folder for what is found.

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
    ) -> "Subject":
        """`model` is a file or a Keras model, by default the dataset's own `unet.keras`."""
        data = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        if model is None or isinstance(model, Path | str):
            model = Path(model or data.path / DEFAULT_MODEL).resolve()
            _check_card(read_card(model), model, data)
            name, key = model.stem, file_digest(model)
        else:
            name, key = model.name, _key_of(model, data)
        parent = Path(results).resolve() if results else data.path / "results"
        return cls(data, name, key, model, parent / f"{name}-{digest(key, data.id)[:8]}")

    @property
    def model(self) -> Any:
        from raincheck.gradients.objectives import check_input_shape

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
            raise RaincheckError("Workers read the model from a file. Save it and give its path.")
        self.results.mkdir(parents=True, exist_ok=True)
        return [self.dataset.path, self.source, self.results]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(batch, rows, cols, features) -> (batch, rows, cols)."""
        from raincheck.gradients.network import as_rain

        rain = as_rain(_compiled(self.model)(x))
        if rain.shape[1:] != self.dataset.shape[:2] or not np.isfinite(rain).all():
            raise RaincheckError(
                f"{self.name} must give finite rain on the tile's {self.dataset.shape[:2]} cells; "
                f"it gave {rain.shape[1:]}, of which {np.isfinite(rain).mean():.0%} is finite."
            )
        return rain


def _key_of(model: Any, dataset: Dataset) -> str:
    """From the weights, and from one output, since the same weights can be wired otherwise."""
    from raincheck.gradients.objectives import check_input_shape

    check_input_shape(model, dataset.shape)
    arrays = [np.asarray(model(dataset.sample(0).x[None], training=False)), *model.get_weights()]
    return digest([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])


def _check_card(card: dict[str, Any] | None, path: Path, dataset: Dataset) -> None:
    if card is None or card.get("dataset") == dataset.id:
        return
    if card.get("features") != dataset.manifest["features"]:
        raise RaincheckError(
            f"{path.name} was trained on other features, or on another scale, than {dataset.path} "
            "has. Build with the same --fields and with --scale-like ITS_DATASET."
        )
    tested = dataset.time[~dataset.in_split("train")].astype(str)
    if ((tested >= card["trained_from"]) & (tested <= card["trained_to"])).any():
        raise RaincheckError(
            f"{path.name} was trained on {card['trained_from']} to {card['trained_to']}, and "
            f"{dataset.path} would test it within that period. Build with other ranges."
        )
