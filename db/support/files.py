"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_PREFIX = ".partial-"


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yields a scratch path of the same name, to write a file or folder at.

    It takes the place of `path` if the block ends without error. A folder at `path` is replaced
    only by a folder, and the caller must have checked that it may go.
    """
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=path.parent))
    draft = scratch / path.name
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        elif path.is_dir():
            path.rename(scratch / f"{path.name}.old")
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
