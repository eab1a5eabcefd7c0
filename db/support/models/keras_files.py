"""Model files: a Keras archive with a package's own card, arrays and exported graph added.

Opening one reads only JSON, plain arrays and the graph, so nothing in it, or named by it, is run.
"""

import io
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from db.support.arrays import Array
from db.support.atomic_writes import whole
from db.support.errors import UserError, argument

MAX_BYTES = 1 << 30
SUFFIX = ".keras"

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, AttributeError, EOFError, KeyError, MemoryError, RuntimeError,
    TypeError, ValueError,
)  # fmt: skip


def checked_output(out: str | Path) -> Path:
    """The path to save a model at. One that will not do is refused now, not after the training."""
    path = Path(out).expanduser()
    if path.is_dir() or path.suffix.lower() in (".db", ".toml"):
        raise UserError(
            f"{argument('out', str(path))} cannot hold a model. Name a file such as model{SUFFIX}."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    return path


def save_network(path: Path, network: Any, entries: Mapping[str, str | bytes]) -> None:
    """An ordinary `.keras` file with these entries added. An earlier file is kept beside it."""
    with whole(path) as draft:
        named_for_keras = draft.with_name(f"{draft.name}{SUFFIX}")
        network.save(named_for_keras)
        with zipfile.ZipFile(named_for_keras, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, content in entries.items():
                archive.writestr(name, content)
        named_for_keras.replace(draft)


def write_archive(
    path: Path,
    package: str,
    network: Any,
    card: BaseModel,
    arrays: Mapping[str, Array],
    *,
    graph: bytes | None = None,
) -> None:
    """Save a model for `open_archive` to read. `graph` is from `graphs.export_graph`."""
    entries: dict[str, str | bytes] = {"card.json": card.model_dump_json(indent=1)}
    for name, array in arrays.items():
        np.save(stream := io.BytesIO(), array, allow_pickle=False)
        entries[f"{name}.npy"] = stream.getvalue()
    if graph:
        entries["graph.onnx"] = graph
    save_network(path, network, {f"{package}/{name}": entries[name] for name in entries})


@contextmanager
def open_zip(
    path: str | Path, package: str, *, max_bytes: int = MAX_BYTES
) -> Iterator[zipfile.ZipFile]:
    """Open a model file. A ValueError or the like within the block is reported as damage."""
    if not Path(path).is_file():
        raise UserError(f"There is no model file {path}. Check the name, or run `{package} train`.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise UserError(
                    f"{path} unpacks to over {max_bytes >> 30} GB, the limit for a model."
                )
            yield archive
    except _DAMAGE:
        raise UserError(
            f"{path} is damaged, or is not a model from `{package} train`. "
            "Copy it again, or train a new one."
        ) from None


def read_card(archive: zipfile.ZipFile, name: str, *, newest_format: int) -> dict[str, Any]:
    """The JSON entry `name`, refused if its `format` is a later release's."""
    card = json.loads(archive.read(name))
    if card["format"] > newest_format:
        raise UserError(
            f"{archive.filename} is from a newer release. Upgrade radar-curate to use it."
        )
    return card


@dataclass(frozen=True)
class Entries:
    """Reads the card, arrays and graph that `package` stored in an open model file."""

    archive: zipfile.ZipFile
    package: str
    card: dict[str, Any]

    def names(self, folder: str) -> list[str]:
        """The arrays in a folder, sorted, without the folder's own name."""
        start = f"{self.package}/{folder}/"
        found = (name for name in self.archive.namelist() if name.startswith(start))
        return sorted(name.removeprefix(start).removesuffix(".npy") for name in found)

    def array(self, name: str, dtype: type, dimensions: int | None = None) -> Array:
        data = io.BytesIO(self.archive.read(f"{self.package}/{name}.npy"))
        found = np.lib.format.read_array(data, allow_pickle=False)
        fits = found.dtype == dtype and dimensions in (None, found.ndim)
        if not (fits and np.isfinite(found).all()):
            raise ValueError(name)
        return found

    def graph(self) -> bytes | None:
        """The exported graph, if there is one. It is refused if it may refer to other files."""
        name = f"{self.package}/graph.onnx"
        if name not in self.archive.namelist():
            return None
        graph = self.archive.read(name)
        # A tensor with external data names its file under this key, and the runtime would read
        # that file. Looking for the key finds it at any depth, without loading ONNX's parser.
        if b"location" in graph:
            raise UserError(
                f"{self.archive.filename} is refused: its ONNX graph has external data, which "
                f"would be read from your own files. No model from `{self.package} train` has that."
            )
        return graph


@contextmanager
def open_archive(path: str | Path, package: str, *, newest_format: int) -> Iterator[Entries]:
    """What `write_archive` wrote. Errors within the block are reported as by `open_zip`."""
    with open_zip(path, package) as archive:
        card = read_card(archive, f"{package}/card.json", newest_format=newest_format)
        yield Entries(archive, package, card)
