"""Reading a Zarr store that was exported earlier, and checking it for damage.

Each frame has a checksum of its chunk in every field, and each other array has one of its values
in an attribute. Stores of release 0.2 have no checksums, so their chunks are only test-read.
"""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import zarr
import zstandard

from curate.exports.contents import RATE
from db.support.arrays import Array
from db.support.errors import UserError
from db.support.progress import progress
from db.support.workers import chunks, parallel_map
from rainsectors.dataset.manifest import Verification

# Readers find every array through this one file, so replacing it extends the store in one step.
METADATA = ".zmetadata"
KEY, CHECKSUM = "frame_key", "frame_crc32"
CHECKSUM_ATTRIBUTE = "crc32"
FRAMES_PER_JOB = 256

_READ_ERRORS = (OSError, ValueError, KeyError, RuntimeError)


def checksum(parts: Iterable[bytes]) -> int:
    """The CRC-32 of the parts, one after another."""
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return total


def chunk_name(field: str, frame: int) -> str:
    """The file, relative to the store, that holds one frame of a field."""
    return f"{field}/{frame}.0.0"


class ZarrStore:
    """An export at `path`. `fields` are the names of its (time, y, x) arrays, in sorted order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            group = zarr.open_consolidated(path, mode="r", zarr_format=2)
            self.arrays, self.attributes = dict(group.arrays()), dict(group.attrs)
            (self.frames,), self.shape = self.arrays[KEY].shape, self.arrays[RATE].shape[1:]
        except _READ_ERRORS:
            raise UserError(
                f"{path} exists, but is no export or has lost its {METADATA}. "
                "Export under another name."
            ) from None
        self.fields = sorted(name for name, array in self.arrays.items() if array.ndim == 3)

    def values(self, name: str) -> Array | None:
        """All of an array that is no field; None if it is absent or damaged."""
        try:
            array = self.arrays[name]
            values = np.asarray(array[...])
        except _READ_ERRORS:
            return None
        # Zarr reads a lost chunk as zeros.
        whole = all((self.path / file).exists() for file in self._chunk_names(name))
        expected = array.attrs.get(CHECKSUM_ATTRIBUTE)
        return values if whole and expected in (None, checksum([values.tobytes()])) else None

    def frame_chunks(self, frame: int) -> list[bytes]:
        """The compressed chunk of each field. OSError if one is lost."""
        return [(self.path / chunk_name(field, frame)).read_bytes() for field in self.fields]

    def files(self) -> set[str]:
        """Every file that belongs to the store, relative to it."""
        names = {METADATA, ".zgroup", ".zattrs"}
        for name in self.arrays:
            names.update([f"{name}/.zarray", f"{name}/.zattrs", *self._chunk_names(name)])
        return names

    def verify(self) -> Verification:
        expected = self.files()
        present = {
            file.relative_to(self.path).as_posix()
            for file in self.path.rglob("*")
            if not file.is_dir()
        }
        missing = expected - present
        changed = [
            name
            for name in self.arrays.keys() - self.fields
            if missing.isdisjoint(self._chunk_names(name)) and self.values(name) is None
        ]
        for frame in self._damaged_frames():
            names = [chunk_name(field, frame) for field in self.fields]
            if missing.isdisjoint(names):
                changed.append(" or ".join(names))
        findings = map(sorted, (changed, missing, present - expected))
        return Verification(str(self.path), not (changed or missing), len(expected), *findings)

    def _damaged_frames(self) -> list[int]:
        checksums, size = self.values(CHECKSUM), 4 * self.shape[0] * self.shape[1]

        def is_sound(frame: int) -> bool:
            try:
                parts = self.frame_chunks(frame)
                if checksums is None:
                    return all(len(zstandard.decompress(part)) == size for part in parts)
            except (OSError, zstandard.ZstdError):
                return False
            return bool(checksum(parts) == checksums[frame])

        def check(frames: Sequence[int]) -> tuple[int, list[int]]:
            return len(frames), [frame for frame in frames if not is_sound(frame)]

        damaged = []
        with progress(f"Checking {self.path.name}", self.frames) as advance:
            for count, found in parallel_map(check, chunks(range(self.frames), FRAMES_PER_JOB)):
                damaged += found
                advance(count)
        return damaged

    def _chunk_names(self, name: str) -> list[str]:
        array = self.arrays[name]
        counts = (
            -(-size // max(step, 1)) for size, step in zip(array.shape, array.chunks, strict=True)
        )
        return [f"{name}/{'.'.join(map(str, index)) or 0}" for index in np.ndindex(*counts)]


def verify_zarr(store: str | Path) -> Verification:
    """Check that an exported Zarr store has all its files, and that they match their checksums."""
    if not Path(store).is_dir():
        raise UserError(f"{store} is no Zarr store. Name a folder that `curate export` wrote.")
    return ZarrStore(Path(store)).verify()
