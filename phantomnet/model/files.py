"""What a phantom model's file holds."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from db.support.model_files import open_archive, write_archive
from phantomnet.model.classifier import FORMAT, Card, Model


def save_model(model: Model, path: Path) -> None:
    arrays: dict[str, NDArray[Any]] = {"trained_on": model.trained_on}
    arrays |= {f"weights/{index}": array for index, array in enumerate(model.weights)}
    arrays |= {f"masks/{name}": hidden for name, hidden in model.masks.items()}
    write_archive(path, "phantomnet", model.network, model.card, arrays)


def load_model(path: str | Path) -> Model:
    """The model in a file that `phantomnet train` wrote. No code from the file is run."""
    with open_archive(path, "phantomnet", newest_format=FORMAT) as entries:
        card = Card.model_validate(entries.card)
        shapes = card.design.weight_shapes
        weights = [entries.array(f"weights/{index}", np.float32) for index in range(len(shapes))]
        if [found.shape for found in weights] != shapes:
            raise ValueError("weights")
        masks = {name: entries.array(f"masks/{name}", bool, 2) for name in entries.names("masks")}
        return Model(card, weights, entries.array("trained_on", np.uint64, 1), masks)
