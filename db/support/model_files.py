"""Model files: a Keras archive with a package's own card and arrays added.

Only those entries are ever read: JSON and plain arrays. The Keras part is there for other tools,
and nothing in it, or named by it, is run.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from db.support.errors import UserError
from db.support.files import whole

MAX_BYTES = 1 << 30
SUFFIX = ".keras"


def write_archive(
    path: Path, package: str, network: Any, card: BaseModel, arrays: Mapping[str, NDArray[Any]]
) -> None:
    with whole(path) as draft:
        named_for_keras = draft.with_name(f"{draft.name}{SUFFIX}")
        network.save(named_for_keras)
        with zipfile.ZipFile(named_for_keras, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{package}/card.json", card.model_dump_json(indent=1))
            for name, array in arrays.items():
                with archive.open(f"{package}/{name}.npy", "w") as entry:
                    np.save(entry, array, allow_pickle=False)
        named_for_keras.replace(draft)


@dataclass(frozen=True)
class Entries:
    """What `package` added to an open archive."""

    archive: zipfile.ZipFile
    package: str
    card: dict[str, Any]

    def names(self, folder: str) -> list[str]:
        """The arrays in a folder, sorted, without the folder's own name."""
        start = f"{self.package}/{folder}/"
        found = (name for name in self.archive.namelist() if name.startswith(start))
        return sorted(name.removeprefix(start).removesuffix(".npy") for name in found)

    def array(self, name: str, dtype: type, dimensions: int | None = None) -> NDArray[Any]:
        data = io.BytesIO(self.archive.read(f"{self.package}/{name}.npy"))
        found = np.lib.format.read_array(data, allow_pickle=False)
        fits = found.dtype == dtype and dimensions in (None, found.ndim)
        if not (fits and np.isfinite(found).all()):
            raise ValueError(name)
        return found


@contextmanager
def open_archive(path: str | Path, package: str, *, newest_format: int) -> Iterator[Entries]:
    """A ValueError or KeyError within the block, too, is reported as damage to the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise UserError(
                    f"{path} unpacks to over {MAX_BYTES >> 30} GB, which no model does."
                )
            card = json.loads(archive.read(f"{package}/card.json"))
            if card["format"] > newest_format:
                raise UserError(f"{path} is from a newer release. Upgrade radar-curate to use it.")
            yield Entries(archive, package, card)
    except (
        zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, RuntimeError, TypeError,
        ValueError,
    ):  # fmt: skip
        raise UserError(
            f"{path} is damaged, or is not a model from `{package} train`. "
            "Copy it again, or train a new one."
        ) from None
