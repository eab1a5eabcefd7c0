"""What a nowcaster's file holds, and where a workspace keeps such files."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from db.support.errors import UserError
from db.support.model_files import SUFFIX, open_archive, write_archive
from db.workspace import Workspace
from rainsectors.model.nowcaster import FORMAT, Model, NowcasterCard

_open = partial(open_archive, package="rainsectors", newest_format=FORMAT)


def save_model(model: Model, path: Path) -> None:
    weights = {f"weights/{index:04}": one for index, one in enumerate(model.weights)}
    write_archive(path, "rainsectors", model.network, model.card, {"mask": model.hidden, **weights})


def load_model(path: str | Path) -> Model:
    """The model in a file that `rainsectors train` wrote. No code from the file is run."""
    with _open(path) as entries:
        card, hidden = NowcasterCard.model_validate(entries.card), entries.array("mask", bool)
        if hidden.shape != (card.kind["height"], card.kind["width"]):
            raise ValueError("mask")
        weights = [entries.array(f"weights/{one}", np.float32) for one in entries.names("weights")]
        return Model(card, weights, hidden, str(path))


def models_folder(workspace: Workspace) -> Path:
    return workspace.root / "models" / "nowcast"


def model_files(workspace: Workspace) -> list[Path]:
    return sorted(path for path in models_folder(workspace).glob("[!.]*") if path.is_file())


def beside(dataset: str | Path) -> Path:
    """Where a dataset's model goes when there is no workspace to keep it."""
    folder = Path(dataset).resolve()
    return folder.with_name(folder.name + SUFFIX)


def kept_models(workspace: Workspace) -> dict[Path, NowcasterCard]:
    """The readable files in the workspace's `models/nowcast`, the latest trained first."""
    cards = {}
    for path in model_files(workspace):
        with suppress(UserError, OSError), _open(path) as entries:
            cards[path] = NowcasterCard.model_validate(entries.card)
    return dict(sorted(cards.items(), key=lambda item: -item[1].trained.timestamp()))
