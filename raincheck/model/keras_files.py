"""Model files that run no code when opened."""

import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from db.support.atomic_writes import always, whole
from db.support.errors import UserError
from db.support.models.keras_files import open_zip, read_card, save_network
from db.support.process import loading_tensorflow
from raincheck.data.dataset import Dataset
from raincheck.errors import DamagedFile

FORMAT = 1
CARD = "raincheck.json"
DEFAULT_MODEL = "unet.keras"
LARGEST_MODEL_BYTES = 4 << 30
_KERAS_OWN = re.compile(
    r"keras(\.(layers|models|activations|initializers|regularizers|constraints|dtype_policies"
    r"|src\.(models|layers|ops)\.[\w.]+))?"
)
_RUNS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}


def save_model(model: Any, path: Path, dataset: Dataset, training: dict[str, Any]) -> None:
    """An ordinary `.keras` file, with a card inside that says what the model was trained on.

    A model that was there, and may have taken days, is kept as NAME.previous.keras, and
    earlier ones beside that.
    """
    times = dataset.time[dataset.split("train")]
    card = {
        "format": FORMAT,
        "dataset": dataset.id,
        "features": dataset.manifest["features"],
        "trained_from": str(times[0]),
        "trained_to": str(times[-1]),
        "training": training,
        "credit": dataset.credit,
    }
    with whole(path, supersedes=always) as draft:
        save_network(draft, model, {CARD: json.dumps(card)})
        if path.exists():
            with whole(path.with_suffix(".previous.keras")) as previous:
                shutil.copy2(path, previous)


def checked_card(path: Path) -> dict[str, Any] | None:
    """Check that a model file is safe to load; return its card, if raincheck trained it."""
    with open_zip(path, "raincheck", max_bytes=LARGEST_MODEL_BYTES) as archive:
        archive.getinfo("model.weights.h5")
        config = json.loads(archive.read("config.json"))
        config.pop("compile_config", None)
        foreign = next(_foreign_parts(config), None)
        ours = CARD in archive.namelist()
        card = read_card(archive, CARD, newest_format=FORMAT) if ours else None
    if foreign:
        raise UserError(
            f"{path} uses {foreign}, which is not one of Keras's own layers and could run code. "
            "If you trust it, load it yourself and pass the model to raincheck in Python."
        )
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
    with loading_tensorflow():
        import keras

    return callable(getattr(keras.activations, name, None))


def load_model(path: Path | str) -> Any:
    """A `.keras` file made of Keras's own layers. Anything that could run code is refused."""
    checked_card(Path(path))
    with loading_tensorflow():
        import keras

    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise DamagedFile(f"Keras cannot load {path}: {str(error).splitlines()[0]}") from error
