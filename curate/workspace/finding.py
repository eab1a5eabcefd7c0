"""Finding the picture files among the paths that a user gives."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from db.support.errors import UserError, listed

_UNPACK = "unpack it first, and import the folder"
_NUMBERS = "it holds numbers, and only pictures (GIF, PNG or WebP) can be imported"
_OTHER_FORMATS = {
    b"PK\x03\x04": f"it is a zip archive; {_UNPACK}",
    b"\x1f\x8b": f"it is compressed with gzip; {_UNPACK}",
    b"\x89HDF\r\n\x1a\n": f"it is an HDF5 or NetCDF file; {_NUMBERS}",
    b"CDF": f"it is a NetCDF file; {_NUMBERS}",
    b"GRIB": f"it is a GRIB file; {_NUMBERS}",
    b"\xff\xd8\xff": "it is a JPEG, which blurs the legend's colours; get the GIF or PNG",
}


class FileFinder:
    """Yields the files named, and those with one of `suffixes` below the folders named.

    Afterwards `unreadable` holds paths with causes, and `ignored` counts other files by suffix.
    """

    def __init__(self, paths: str | Path | Iterable[str | Path], suffixes: Collection[str]) -> None:
        named: list[str | Path] = listed(paths)
        self.named = list(dict.fromkeys(map(absolute, named)))
        for path in self.named:
            if not path.exists():
                raise UserError(f"{path} does not exist. Check the path.")
        self.unreadable: list[tuple[str, str]] = []
        self.ignored: Counter[str] = Counter()
        self.first_ignored: str | None = None
        self._endings = tuple(suffixes)
        self._visited: set[tuple[int, int]] = set()

    def __iter__(self) -> Iterator[tuple[str, os.stat_result]]:
        for path in self.named:
            yield from self._visit(str(path), wanted=True)

    def _visit(self, path: str, *, wanted: bool) -> Iterator[tuple[str, os.stat_result]]:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of 250,000 files is slow)
            if stat.S_ISDIR(status.st_mode):
                if (status.st_dev, status.st_ino) not in self._visited:
                    self._visited.add((status.st_dev, status.st_ino))
                    for name in sorted(os.listdir(path)):  # noqa: PTH208
                        if not name.startswith("."):
                            fits = name.lower().endswith(self._endings)
                            yield from self._visit(path + os.sep + name, wanted=fits)
            elif stat.S_ISREG(status.st_mode):
                path.encode()
                if wanted:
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


def unreadable(error: OSError) -> str:
    return f"it cannot be read ({error.strerror})"


def other_format(path: str) -> str | None:
    """Why a healthy file of another kind is no radar picture; None if it is of no known kind."""
    with Path(path).open("rb") as stream:
        start = stream.read(8)
    return next((why for mark, why in _OTHER_FORMATS.items() if start.startswith(mark)), None)
