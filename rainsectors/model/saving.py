"""Saving a nowcaster to its file, and loading it."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from db.support.arrays import Array
from db.support.models.graphs import Graph, export_graph
from db.support.models.keras_files import SUFFIX, open_archive, write_archive
from db.support.models.versions import BUILT_IN
from rainsectors.dataset.arrays import mask_name
from rainsectors.model.nowcaster import FORMAT, Model, NowcasterCard
from rainsectors.release_0_1.models import OldModel, upgrade_card

BUILT_IN_FILE = Path(__file__).with_name(f"{BUILT_IN}{SUFFIX}")


def save_model(model: Model, path: Path) -> None:
    """With the network as a graph too, so that forecasts need no TensorFlow."""
    arrays: dict[str, Array] = {
        f"weights/{index:04}": one for index, one in enumerate(model.weights)
    }
    for index, source in enumerate(model.card.sources):
        if source.series in model.masks:
            arrays[mask_name(index)] = model.masks[source.series]
    graph = model.graph.data if model.graph else export_graph(model.network)
    write_archive(path, "rainsectors", model.network, model.card, arrays, graph=graph)


def load_model(path: str | Path) -> Model:
    """The model in a file that `rainsectors train` wrote, or `built-in`.

    No code from the file is run.
    """
    with open_archive(_file(path), "rainsectors", newest_format=FORMAT) as entries:
        model_type, stored = Model, entries.card
        if stored["format"] == 1:
            model_type, stored = OldModel, upgrade_card(stored)
        card, masks = NowcasterCard.model_validate(stored), {}
        for index, source in enumerate(card.sources if card.keeps_masks else ()):
            masks[source.series] = entries.array(mask_name(index), bool)
            if masks[source.series].shape != (source.kind["height"], source.kind["width"]):
                raise ValueError("mask")
        weights = [entries.array(f"weights/{one}", np.float32) for one in entries.names("weights")]
        graph = entries.graph()
        return model_type(card, weights, masks, str(path), Graph(graph) if graph else None)


def shared_model(path: str | Path) -> Model:
    """As `load_model`, but the same object while the file is unchanged, so it is loaded once."""
    state = _file(path).stat() if _file(path).is_file() else None
    return _cached(path, state and (state.st_ino, state.st_mtime_ns, state.st_size))


def beside(dataset: str | Path) -> Path:
    """Where a dataset's model goes when there is no workspace to keep it."""
    folder = Path(dataset).resolve()
    return folder.with_name(folder.name + SUFFIX)


@lru_cache(16)
def _cached(path: str | Path, _state: object) -> Model:
    return load_model(path)


def _file(path: str | Path) -> Path:
    return BUILT_IN_FILE if path == BUILT_IN else Path(path)
