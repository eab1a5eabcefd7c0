"""Reading and writing raincheck's JSON and array files, and the hashes that name them."""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from db.support.atomic_writes import Supersedes, always, holds_all, sha256_of, whole
from raincheck.errors import DamagedFile


def write_bytes(path: Path, content: bytes, *, supersedes: Supersedes = holds_all) -> None:
    with whole(path, supersedes=supersedes) as draft:
        draft.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFile(f"{path} is not valid JSON ({error}). Make it again.") from error


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write arrays that can be computed again, so an earlier file is simply replaced."""
    with whole(path, supersedes=always) as draft:
        np.savez_compressed(draft, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as stored:
            return dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Delete it and run again.") from error


def digest(*parts: Any) -> str:
    """A short name for some settings, the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    return sha256_of(path).hex()[:16]


def stamp(path: Path) -> tuple[int, int]:
    """Size and time of last change: enough to notice that a source file was replaced."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns
