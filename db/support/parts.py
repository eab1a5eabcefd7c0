"""Naming one frame among several in a file, such as one time of a NetCDF file or a tar's member.

The name is the file's path, two slashes, and the part: `radar/may.nc//2026-05-01T00:06:00Z`. No
path that we record has two slashes in a row otherwise.
"""

import hashlib
from pathlib import Path

from db.support.atomic_writes import sha256_of

SEPARATOR = "//"


def join_part(path: str, part: str) -> str:
    return f"{path}{SEPARATOR}{part}" if part else path


def split_part(name: str) -> tuple[str, str]:
    """The file's path and the part, which is empty if the name is that of a whole file."""
    path, _, part = name.partition(SEPARATOR)
    return path, part


def part_sha256(file_sha256: bytes, part: str) -> bytes:
    """A hash that differs from part to part, and changes whenever the file does."""
    return hashlib.sha256(file_sha256 + part.encode()).digest() if part else file_sha256


def files_of(path: Path) -> list[Path]:
    """The file itself, or the files and links in a folder such as a Zarr store, in order."""
    if not path.is_dir():
        return [path]
    return sorted(one for one in path.rglob("*") if one.is_symlink() or one.is_file())


def content_sha256(path: Path) -> bytes:
    """The hash of a file's bytes. That of a folder covers its files, but follows no link."""
    if not path.is_dir():
        return sha256_of(path)
    digest = hashlib.sha256()
    for file in files_of(path):
        digest.update(bytes(file.relative_to(path)))
        digest.update(b"" if file.is_symlink() else content_sha256(file))
    return digest.digest()
