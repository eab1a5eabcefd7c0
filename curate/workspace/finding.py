"""Finding the radar files among the paths that a user gives."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from db.support.errors import UserError, listed
from db.support.grids.archives import is_archive
from db.support.grids.formats import HEAD_BYTES, formats_of, is_zarr

_UNPACK = "unpack it first, and import the folder"
_NUMBERS = "it holds numbers, not a picture; give it its usual ending, and `curate import` it"
# A file with one of these endings is taken for numeric radar even if it is empty or damaged.
_NUMERIC_SUFFIXES = (".h5", ".hdf", ".hdf5", ".nc", ".nc4", ".grib2", ".grb2", "-bin", "-hd5")
_OTHER_FORMATS = {
    b"PK\x03\x04": f"it is a zip archive; {_UNPACK}",
    b"\x1f\x8b": f"it is compressed with gzip; {_UNPACK}",
    b"\x89HDF\r\n\x1a\n": f"it is an HDF5 or NetCDF file; {_NUMBERS}",
    b"CDF": f"it is a NetCDF file; {_NUMBERS}",
    b"GRIB": f"it is a GRIB file; {_NUMBERS}",
    b"\xff\xd8\xff": "it is a JPEG, which blurs the legend's colours; get the GIF or PNG",
}

#: An absolute path, and what the file system says of it.
Found = tuple[str, os.stat_result]


class FileFinder:
    """Yields the files named, and those with one of `suffixes` below the folders named.

    With `numeric`, it also yields the files and Zarr stores there that may hold numeric radar.

    Afterwards `unreadable` holds paths with causes, and `ignored` counts other files by suffix.
    """

    def __init__(
        self,
        paths: str | Path | Iterable[str | Path],
        suffixes: Collection[str],
        *,
        numeric: bool = False,
    ) -> None:
        named: list[str | Path] = listed(paths)
        self.named = list(dict.fromkeys(map(absolute, named)))
        for path in self.named:
            if not path.exists():
                raise UserError(f"{path} does not exist. Check the path.")
        self.unreadable: list[tuple[str, str]] = []
        self.ignored: Counter[str] = Counter()
        self.first_ignored: str | None = None
        self._endings, self._numeric = tuple(suffixes), numeric
        self._visited: set[tuple[int, int]] = set()

    def __iter__(self) -> Iterator[Found]:
        for path in self.named:
            yield from self._visit(str(path), wanted=True)

    def _visit(self, path: str, *, wanted: bool) -> Iterator[Found]:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of 250,000 files is slow)
            if stat.S_ISDIR(status.st_mode) and self._numeric and is_zarr(Path(path)):
                yield path, status
            elif stat.S_ISDIR(status.st_mode):
                if (status.st_dev, status.st_ino) not in self._visited:
                    self._visited.add((status.st_dev, status.st_ino))
                    for name in sorted(os.listdir(path)):  # noqa: PTH208
                        if not name.startswith("."):
                            fits = name.lower().endswith(self._endings)
                            yield from self._visit(path + os.sep + name, wanted=fits)
            elif stat.S_ISREG(status.st_mode):
                path.encode()
                if wanted or (self._numeric and holds_numbers(path)):
                    yield path, status
                elif not Path(path).name.startswith("curate."):
                    self.ignored[Path(path).suffix.lower() or "no suffix"] += 1
                    self.first_ignored = self.first_ignored or path
        except OSError as error:
            self.unreadable.append((path, unreadable(error)))
        except UnicodeEncodeError:
            self.unreadable.append((path, "its path is not UTF-8 text; rename it"))


def absolute(path: str | Path) -> Path:
    """Links to folders are resolved; a file keeps its own name, which says what it is."""
    if path == "":  # It would stand for the current folder.
        raise UserError("One of the paths is empty. Name a file or folder.")
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def holds_numbers(path: str) -> bool:
    """Whether it is for the reader of numeric radar: a Zarr store, a known format or an archive."""
    if Path(path).is_dir() or path.lower().endswith(_NUMERIC_SUFFIXES):
        return True
    try:
        with Path(path).open("rb") as stream:
            head = stream.read(HEAD_BYTES)
    except OSError:
        return False
    return bool(formats_of(head)) or is_archive(head)


def unreadable(error: OSError) -> str:
    return f"it cannot be read ({error.strerror})"


def other_format(path: str) -> str | None:
    """Why a healthy file of another kind is no radar picture; None if it is of no known kind."""
    with Path(path).open("rb") as stream:
        start = stream.read(8)
    return next((why for mark, why in _OTHER_FORMATS.items() if start.startswith(mark)), None)
