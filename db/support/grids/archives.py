"""Taking files out of gzip, bzip2 and tar archives, one at a time."""

import bz2
import lzma
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from isal import igzip

from db.support.grids.errors import UnusableGrid, reading
from db.support.grids.formats import HEAD_BYTES, formats_of

LARGEST_MEMBER_BYTES = 8 << 30
# DWD's months are a tar of days, each a compressed tar of compressed frames.
MOST_LAYERS = 5
_BLOCK_BYTES = 1 << 20
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class Member(NamedTuple):
    """A file that was unpacked to `path`. `name` is its path in a tar, and empty outside one."""

    name: str
    path: Path


def is_archive(head: bytes) -> bool:
    return head.startswith(tuple(_COMPRESSIONS)) or _is_tar(head)


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def unpack(path: Path, scratch: Path) -> Iterator[Member]:
    """The files of a known format in an archive, each in a new folder of its own under `scratch`.

    The caller deletes each when it is done. Links in a tar, and files of other formats, are passed
    over. If the archive is damaged, the files before the damage come first, and then the error.
    """
    with reading("compressed or tar"), path.open("rb") as stream:
        yield from _members(stream, "", path.name, scratch, MOST_LAYERS)


def _members(
    stream: IO[bytes], name: str, file_name: str, scratch: Path, layers: int
) -> Iterator[Member]:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if formats_of(head):
        yield Member(name, _copy(stream, Path(tempfile.mkdtemp(dir=scratch), file_name)))
    elif not is_archive(head):
        return
    elif not layers:
        raise UnusableGrid(f"it is packed over {MOST_LAYERS} times; unpack it first")
    elif _is_tar(head):
        yield from _tar_members(stream, name, scratch, layers - 1)
    else:
        decompress = next(one for start, one in _COMPRESSIONS.items() if head.startswith(start))
        with decompress(stream) as plain:
            yield from _members(plain, name, file_name, scratch, layers - 1)


def _tar_members(stream: IO[bytes], name: str, scratch: Path, layers: int) -> Iterator[Member]:
    """A folder whose name ends in `.zarr` is gathered whole, and comes last."""
    stores: dict[str, Path] = {}
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        for entry in tar:
            if not (entry.isfile() and (content := tar.extractfile(entry))):
                continue
            inner = PurePosixPath(entry.name.encode(errors="replace").decode())
            whole_name = f"{name}/{inner}".strip("/")
            store, _, within = whole_name.partition(".zarr/")
            if not within:
                yield from _members(content, whole_name, inner.name, scratch, layers)
            elif not re.search(r"\.\.|[\\:]|^/", within):  # Nothing may lead out of the store.
                if store not in stores:
                    stores[store] = Path(tempfile.mkdtemp(dir=scratch), "store.zarr")
                (stores[store] / within).parent.mkdir(parents=True, exist_ok=True)
                _copy(content, stores[store] / within)
        _check_end(tar, stream)
    yield from (Member(f"{store}.zarr", path) for store, path in stores.items())


def _check_end(tar: tarfile.TarFile, stream: IO[bytes]) -> None:
    """`tarfile` stops quietly where a tar is cut between two files. A whole one ends in zeros."""
    if stream.tell() < tar.offset + tarfile.BLOCKSIZE:
        raise EOFError


def _copy(stream: IO[bytes], path: Path) -> Path:
    """The name loses `.gz`, so that the copy is not taken to be compressed."""
    path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    with path.open("wb") as copy:
        while block := stream.read(_BLOCK_BYTES):
            if copy.write(block) and copy.tell() > LARGEST_MEMBER_BYTES:
                raise UnusableGrid(f"it unpacks to over {LARGEST_MEMBER_BYTES >> 30} GB")
    return path
