"""Check and read GRIB2 files, plain or gzipped. Only reading needs ecCodes."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from pyproj import Proj

from raincheck.data.fields import INSTANT, Entry, parse_index
from raincheck.data.grids import LAT_LON, Grid
from raincheck.data.periods import HOUR, MINUTE
from raincheck.errors import DamagedFile, import_extra

MRMS_DISCIPLINE = "209."
LARGEST_UNZIPPED_BYTES = 500_000_000
MOST_CELLS = 100_000_000
HEADER_BYTES = 2048
MISSING = 2.0**100
_STATISTICS = {0: "ave", 1: "acc", 2: "max", 3: "min"}


@dataclass(frozen=True, slots=True)
class Message:
    """Where one field lies in a file, and what its header says.

    A file's name is never trusted for the time. `period` is zero for a field of one instant, and
    `kind` is as an index entry's.
    """

    path: Path
    start: int
    length: int
    code: str
    surface: tuple[int, float]
    run: np.datetime64
    valid: np.datetime64
    period: np.timedelta64
    kind: str | None
    grid: Grid

    def read(self) -> np.ndarray:
        """(rows, cols) of float32, north up; NaN where missing or, in MRMS, without coverage."""
        with open_grib(self.path) as file:
            file.seek(self.start)
            content = file.read(self.length)
        eccodes = library()
        with _handle(content, self.path, partial=False) as handle:
            # Missing values would come as 9999, which is also a believable height or pressure.
            eccodes.codes_set(handle, "missingValue", MISSING)
            values = eccodes.codes_get_values(handle).astype(np.float32)
            northward = eccodes.codes_get(handle, "jScansPositively")
        if values.size != self.grid.rows * self.grid.cols:
            raise DamagedFile(f"{self.path.name} has a message whose values do not fill its grid.")
        values[values == MISSING] = np.nan
        if self.code.startswith(MRMS_DISCIPLINE):
            values[values < 0] = np.nan
        return values.reshape(self.grid.rows, self.grid.cols)[:: -1 if northward else 1]


def library() -> ModuleType:
    return import_extra("eccodes", extra="hrrr", purpose="Reading GRIB")


def open_grib(path: Path) -> BinaryIO:
    if path.suffix.lower() == ".gz":
        return io.BytesIO(unzip(path.read_bytes(), name=path.name))
    return path.open("rb")


def unzip(content: bytes, *, name: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as file:
            plain = file.read(LARGEST_UNZIPPED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DamagedFile(f"{name} is not a whole gzip file ({error}).") from error
    if len(plain) > LARGEST_UNZIPPED_BYTES:
        raise DamagedFile(f"{name} unpacks to over 500 MB, which no MRMS file does.")
    return plain


def spans(file: BinaryIO, *, name: str) -> list[tuple[int, int]]:
    """The start and length of each message, if the file is whole messages and nothing else."""
    size, start = file.seek(0, io.SEEK_END), 0
    found: list[tuple[int, int]] = []
    if not size:
        raise DamagedFile(f"{name} is empty.")
    while start < size:
        file.seek(start)
        head = file.read(16)
        if found and (head == b"G" or head.startswith(b"GGRIB")):
            start += 1  # Subsets cut with an inclusive byte range keep the next message's "G".
            continue
        length = int.from_bytes(head[8:])
        if not b"GRIB".startswith(head[:4]) or head[7:8] not in (b"", b"\2"):
            raise DamagedFile(f"{name} is not GRIB2 at byte {start}.")
        if len(head) < 16 or start + length > size:
            raise DamagedFile(f"{name} is truncated: it ends inside message {len(found) + 1}.")
        file.seek(start + max(length, 20) - 4)
        if length < 20 or file.read(4) != b"7777":
            raise DamagedFile(f"{name} is damaged: message {len(found) + 1} has no end mark.")
        found.append((start, length))
        start += length
    return found


def whole_index(path: Path) -> list[Entry]:
    """The entries of the `.idx` beside a file, if it lists just that file's messages; else none."""
    try:
        entries = parse_index(Path(f"{path}.idx").read_bytes(), name=path.name)
        with open_grib(path) as file:
            starts = [start for start, _ in spans(file, name=path.name)]
    except (FileNotFoundError, DamagedFile):
        return []
    return entries if starts == [entry.start for entry in entries] else []


def messages(path: Path) -> list[Message]:
    """The headers of a file's messages. A file that is damaged anywhere is refused whole."""
    found = []
    with open_grib(path) as file:
        for start, length in spans(file, name=path.name):
            file.seek(start)
            with _handle(file.read(min(length, HEADER_BYTES)), path, partial=True) as handle:
                found.append(_message(handle, path, start, length))
    return found


@contextmanager
def _handle(content: bytes, path: Path, *, partial: bool) -> Iterator[Any]:
    eccodes = library()
    try:
        handle = eccodes.codes_new_from_message(content, partial=partial)
        try:
            yield handle
        finally:
            eccodes.codes_release(handle)
    except eccodes.CodesInternalError as error:
        raise DamagedFile(f"{path.name} cannot be decoded: {error}.") from error


def _message(handle: Any, path: Path, start: int, length: int) -> Message:
    eccodes = library()

    def number(key: str) -> int:
        return 0 if eccodes.codes_is_missing(handle, key) else eccodes.codes_get(handle, key, int)

    def moment(prefix: str) -> np.datetime64:
        digits = f"{number(prefix + 'Date'):08}{number(prefix + 'Time'):04}"
        try:
            return np.datetime64("{}{}{}{}-{}{}-{}{}T{}{}:{}{}".format(*digits), "s")
        except ValueError as error:
            raise DamagedFile(f"{path.name} has the impossible time {digits}.") from error

    keys = ("discipline", "parameterCategory", "parameterNumber")
    code = ".".join(str(eccodes.codes_get(handle, key, int)) for key in keys)
    level = number("scaledValueOfFirstFixedSurface") / 10 ** number(
        "scaleFactorOfFirstFixedSurface"
    )
    surface = (number("typeOfFirstFixedSurface"), level)
    period = 0 * MINUTE
    kind: str | None = INSTANT
    if eccodes.codes_is_defined(handle, "lengthOfTimeRange"):
        unit = {0: 1, 1: 60, 2: 1440}.get(number("indicatorOfUnitForTimeRange"), 1)
        period = number("lengthOfTimeRange") * unit * MINUTE
        kind = _STATISTICS.get(number("typeOfStatisticalProcessing")) if period == HOUR else None
    times = moment("data"), moment("validity"), period
    return Message(path, start, length, code, surface, *times, kind, _grid(handle, path))


def _grid(handle: Any, path: Path) -> Grid:
    def get(key: str) -> Any:
        return library().codes_get(handle, key)

    kind, rows, cols = get("gridType"), get("Nj"), get("Ni")
    if kind not in ("lambert", "regular_ll") or get("scanningMode") not in (0, 64):
        raise DamagedFile(f"{path.name} is on a {kind} grid laid out unlike HRRR's or MRMS's.")
    if rows * cols > MOST_CELLS:
        raise DamagedFile(f"{path.name} has {rows}x{cols} cells; the limit is 100 million.")
    x, y = get("longitudeOfFirstGridPointInDegrees"), get("latitudeOfFirstGridPointInDegrees")
    if kind == "lambert":
        projection, width, height = get("projString"), get("DxInMetres"), get("DyInMetres")
    else:
        projection = LAT_LON
        width, height = get("iDirectionIncrementInDegrees"), get("jDirectionIncrementInDegrees")
    return _placed(projection, x, y, width, height, rows, cols, bool(get("jScansPositively")))


@lru_cache(maxsize=64)
def _placed(
    projection: str,
    lon: float,
    lat: float,
    width: float,
    height: float,
    rows: int,
    cols: int,
    northward: bool,
) -> Grid:
    x, y = (lon, lat) if projection == LAT_LON else Proj(projection)(lon, lat)
    north = y + height * (rows - 0.5 if northward else 0.5)
    return Grid(projection, x - width / 2, north, width, height, rows, cols)
