"""Writing outputs so that they appear whole or not at all, and never destroy an earlier file."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from db.support.errors import UserError
from db.support.progress import note

SCRATCH_PREFIX = ".partial-"

Supersedes = Callable[[Path, Path], bool]


def sha256_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def always(old: Path, new: Path) -> bool:
    """A `supersedes` for `whole` that keeps no old copy. It suits caches and the like."""
    return True


def holds_all(old: Path, new: Path) -> bool:
    """Whether `new` has the same bytes as `old`, or for folders, a copy of every file in `old`."""
    if old.is_dir():
        return new.is_dir() and all(holds_all(part, new / part.name) for part in old.iterdir())
    if not (old.is_file() and new.is_file() and old.stat().st_size == new.stat().st_size):
        return False
    return sha256_of(old) == sha256_of(new)


@contextmanager
def whole(path: Path, *, supersedes: Supersedes = holds_all) -> Iterator[Path]:
    """Yields a scratch path of the same name, to write a file or folder at.

    It takes the place of `path` if the block ends without error. What was there is kept beside it,
    as `NAME.old-1.SUFFIX`, unless `supersedes(old, new)` says that nothing in it would be lost.
    """
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} is not a file or folder. Choose another name for the output.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as scratch:
        draft = scratch / path.name
        try:
            yield draft
        except PermissionError as error:
            # The NetCDF library says "Permission denied" whenever it cannot create a file. We have
            # only just made this folder, so the cause is a lack of room.
            if error.filename and Path(os.fsdecode(error.filename)).is_relative_to(scratch):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
            raise
        sync(draft)
        if not path.exists():
            draft.rename(path)
        elif path.is_dir() != draft.is_dir():
            kind = "folder" if path.is_dir() else "file"
            raise UserError(f"{path} is a {kind} already. Choose another name for the output.")
        elif not supersedes(path, draft):
            note(f"The earlier {path.name} is kept as {_swap(draft, path)}.")
        elif path.is_dir():
            _swap(draft, path).rename(draft)
        else:
            draft.replace(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed after the block, as are those left by killed commands."""
    if not os.access(parent, os.W_OK):  # Checked here so that the error names `parent`.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(parent))
    for name in {left.stem for left in parent.glob(f"{SCRATCH_PREFIX}*")}:
        with suppress(OSError):  # It is in use, or has just gone.
            # The first release could leave the only copy of a dataset in one, as `NAME.old`.
            if not any((parent / name).glob("*.old")):
                with _owning(parent / name, wait=False):
                    pass
    with _owning(parent / f"{SCRATCH_PREFIX}{secrets.token_hex(6)}", wait=True) as scratch:
        scratch.mkdir()
        yield scratch


@contextmanager
def one_writer(path: Path) -> Iterator[None]:
    """Waits until no other command is changing `path`, and keeps others waiting during the block.

    The hidden lock file beside it stays. If it were removed, two writers could each hold their own.
    """
    from filelock import FileLock

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        note(f"Waiting for another command to finish with {path}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _owning(scratch: Path, *, wait: bool) -> Iterator[Path]:
    """Lock `scratch`, and remove it at the end. Without `wait`, OSError if it is in use."""
    from filelock import FileLock  # It is slow to load, and commands that only read don't need it.

    lock = scratch.with_suffix(".lock")
    with FileLock(lock, blocking=wait):
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):  # Windows removes it on release.
                lock.unlink()


def _swap(draft: Path, path: Path) -> Path:
    """Puts `draft` at `path`, and returns the name beside it that the old content now has."""
    names = (path.with_name(f"{path.stem}.old-{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    try:
        try:
            kept.hardlink_to(path)  # So that `path` is there at every moment.
        except OSError:  # A folder, or a disk that has no links.
            path.rename(kept)
        draft.replace(path)
    except BaseException:
        if not path.exists():
            kept.rename(path)
        elif draft.exists():
            kept.unlink(missing_ok=True)
        raise
    return kept


def sync(draft: Path) -> None:
    """Flush a file, or all files in a folder, to the disk."""
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
