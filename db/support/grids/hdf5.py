"""Opening HDF5 files safely, and reading their arrays quickly. NetCDF-4 files are HDF5 too."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from db.support.arrays import Array
from db.support.grids.errors import UnusableGrid

LARGEST_CHUNK_BYTES = 1 << 30
_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """The file, unless anything in it points to another file."""
    with h5py.File(path, "r", locking=False) as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, about: links.append((name, about.type)), info=True)
        for name, kind in links:
            if kind != h5py.h5l.TYPE_SOFT:  # A soft link leads to another that is in this list.
                _check_object(file, name, kind)
        yield file


def _check_object(file: h5py.File, name: bytes, kind: int) -> None:
    outside = kind != h5py.h5l.TYPE_HARD
    if not outside and isinstance(found := h5py.h5o.open(file.id, name), h5py.h5d.DatasetID):
        layout = found.get_create_plist()
        outside = layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count() > 0
        chunk = layout.get_chunk() if layout.get_layout() == h5py.h5d.CHUNKED else ()
        if math.prod(chunk) * found.get_type().get_size() > LARGEST_CHUNK_BYTES:
            raise UnusableGrid(f"its header claims pieces of {chunk} cells, which is over 1 GB")
    if outside:
        raise UnusableGrid(
            f"its {name.decode(errors='replace')} is a link to another file, which is never "
            "followed; import the file that holds the data"
        )


def attribute(owner: h5py.HLObject, name: str) -> Any:
    """Text as str, and an array of one as its item. None if there is no such attribute."""
    value = owner.attrs.get(name)
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace").strip("\0 ") if isinstance(value, bytes) else value


class ArrayReader:
    """Reads blocks of a dataset. Deflated chunks go through ISA-L, which is faster than zlib."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._dtype, self._chunk = dataset, dataset.dtype, dataset.chunks
        layout = dataset.id.get_create_plist()
        filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
        self._deflated = filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
        self._shuffled = _SHUFFLE in filters and self._dtype.itemsize > 1

    def __getitem__(self, block: Sequence[slice]) -> Array:
        """`block` has a start and a stop on every axis."""
        if not self._deflated:
            return np.asarray(self._dataset[tuple(block)])
        values = np.empty([part.stop - part.start for part in block], self._dtype)
        overlaps = (_overlaps(part, size) for part, size in zip(block, self._chunk, strict=True))
        for piece in itertools.product(*overlaps):
            corner, in_chunk, in_block = zip(*piece, strict=True)
            if not self._inflate(corner, in_chunk, values[in_block]):
                return np.asarray(self._dataset[tuple(block)])
        return values

    def _inflate(self, corner: tuple[int, ...], part: tuple[slice, ...], out: Array) -> bool:
        """False if the chunk was never written or skipped a filter, which HDF5 itself handles."""
        try:
            skipped_filters, packed = self._dataset.id.read_direct_chunk(corner)
        except (OSError, RuntimeError, MemoryError):
            return False
        if skipped_filters:
            return False
        size = math.prod(self._chunk) * self._dtype.itemsize
        plain = isal_zlib.decompressobj().decompress(packed, size + 1)
        if self._shuffled:  # The first bytes of all numbers come first, then the second bytes.
            planes = np.frombuffer(plain, np.uint8).reshape(-1, *self._chunk)
            if self._dtype.itemsize == 2:  # The usual size, for which this is twice as fast.
                low, high = planes[:, *part]
                np.bitwise_or(high.astype("<u2") << 8, low, out=out.view("<u2"))
                return True
            target = out[..., None].view(np.uint8)
            for byte, plane in zip(range(self._dtype.itemsize), planes, strict=True):
                target[..., byte] = plane[part]
        else:
            out[...] = np.frombuffer(plain, self._dtype).reshape(self._chunk)[part]
        return True


def _overlaps(part: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    """For each chunk along an axis: where it starts, and the shared cells in it and in `part`."""
    for start in range(part.start - part.start % size, part.stop, size):
        low, high = max(start, part.start), min(start + size, part.stop)
        yield start, slice(low - start, high - start), slice(low - part.start, high - part.start)
