"""Check and read GRIB2 files, plain or gzipped. Only reading needs ecCodes."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from PIL.PngImagePlugin import PngImageFile
from pyproj import Proj

from db.support.errors import import_extra
from db.support.grids.errors import MOST_CELLS, DamagedGrid
from db.support.grids.field import Encoding
from db.support.grids.geometry import LAT_LON, Grid

MRMS_DISCIPLINE = "209."
LARGEST_UNZIPPED_BYTES = 500_000_000
HEADER_BYTES = 2048
_SECTION_HEADER_BYTES = 5
MISSING = 2.0**100
INSTANT = "instant"
_MINUTE = np.timedelta64(60, "s")
_STATISTICS = {0: "ave", 1: "acc", 2: "max", 3: "min"}


@dataclass(frozen=True, slots=True)
class Message:
    """Where one field lies in a file, and what its header says.

    A file's name is never trusted for the time. `period` is zero for a field of one instant, and
    `kind` is INSTANT, or the statistic of a field that is taken over an hour, or else None.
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
        stored, encoding = self.stored()
        if stored.dtype.kind == "u":
            values = encoding.decode(np.arange(1 << 16)).astype(np.float32)[stored]
        else:
            values = np.where(stored == MISSING, np.nan, stored)
        if self.code.startswith(MRMS_DISCIPLINE):
            values[values < 0] = np.nan
        return values

    def stored(self) -> tuple[np.ndarray, Encoding]:
        """(rows, cols) of numbers, north up, and how they stand for values."""
        with open_grib(self.path) as file:
            file.seek(self.start)
            content = file.read(self.length)
        eccodes = library()
        with _handle(content, self.path, header_only=False) as handle:
            get = partial(eccodes.codes_get, handle)
            northward, is_png = get("jScansPositively"), get("packingType") == "grid_png"
            if is_png and get("bitsPerValue") in (8, 16) and not get("bitmapPresent"):
                # ecCodes would turn MRMS's 24 million small integers into 200 MB of doubles.
                stored = self._png(content[get("offsetSection7") + _SECTION_HEADER_BYTES :])
                unit = 10.0 ** -get("decimalScaleFactor")
                gain = 2.0 ** get("binaryScaleFactor") * unit
                encoding = Encoding(gain, get("referenceValue") * unit)
            else:
                # Missing values would come as 9999, which is also a believable height or pressure.
                eccodes.codes_set(handle, "missingValue", MISSING)
                stored = eccodes.codes_get_values(handle).astype(np.float32)
                encoding = Encoding(missing=(MISSING,))
        if stored.size != self.grid.rows * self.grid.cols:
            raise DamagedGrid(f"{self.path.name} has a message whose values do not fill its grid.")
        return stored.reshape(self.grid.rows, self.grid.cols)[:: -1 if northward else 1], encoding

    def _png(self, content: bytes) -> np.ndarray:
        """Empty if the picture has another size than the grid, so that it is never decoded."""
        try:
            image = PngImageFile(io.BytesIO(content))
            fits = image.width * image.height == self.grid.rows * self.grid.cols
            return np.asarray(image) if fits else np.empty(0)
        except (OSError, SyntaxError, ValueError) as error:
            raise DamagedGrid(f"{self.path.name} cannot be decoded: {error}.") from error


def library() -> ModuleType:
    return import_extra("eccodes", extra="numeric", purpose="Reading GRIB")


def open_grib(path: Path) -> BinaryIO:
    if path.suffix.lower() == ".gz":
        return io.BytesIO(unzip(path.read_bytes(), name=path.name))
    return path.open("rb")


def unzip(content: bytes, *, name: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as file:
            plain = file.read(LARGEST_UNZIPPED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DamagedGrid(f"{name} is not a whole gzip file ({error}).") from error
    if len(plain) > LARGEST_UNZIPPED_BYTES:
        raise DamagedGrid(f"{name} unpacks to over 500 MB, which no MRMS file does.")
    return plain


def spans(file: BinaryIO, *, name: str) -> list[tuple[int, int]]:
    """The start and length of each message, if the file is whole messages and nothing else."""
    size, start = file.seek(0, io.SEEK_END), 0
    found: list[tuple[int, int]] = []
    if not size:
        raise DamagedGrid(f"{name} is empty.")
    while start < size:
        file.seek(start)
        head = file.read(16)
        if found and (head == b"G" or head.startswith(b"GGRIB")):
            start += 1  # Subsets cut with an inclusive byte range keep the next message's "G".
            continue
        length = int.from_bytes(head[8:])
        if not b"GRIB".startswith(head[:4]) or head[7:8] not in (b"", b"\2"):
            raise DamagedGrid(f"{name} is not GRIB2 at byte {start}.")
        if len(head) < 16 or start + length > size:
            raise DamagedGrid(f"{name} is truncated: it ends inside message {len(found) + 1}.")
        file.seek(start + max(length, 20) - 4)
        if length < 20 or file.read(4) != b"7777":
            raise DamagedGrid(f"{name} is damaged: message {len(found) + 1} has no end mark.")
        found.append((start, length))
        start += length
    return found


def messages(path: Path) -> list[Message]:
    """The headers of a file's messages. A file that is damaged anywhere is refused whole."""
    found = []
    with open_grib(path) as file:
        for start, length in spans(file, name=path.name):
            file.seek(start)
            with _handle(file.read(min(length, HEADER_BYTES)), path, header_only=True) as handle:
                found.append(_message(handle, path, start, length))
    return found


@contextmanager
def _handle(content: bytes, path: Path, *, header_only: bool) -> Iterator[Any]:
    eccodes = library()
    try:
        handle = eccodes.codes_new_from_message(content, partial=header_only)
        try:
            yield handle
        finally:
            eccodes.codes_release(handle)
    except eccodes.CodesInternalError as error:
        raise DamagedGrid(f"{path.name} cannot be decoded: {error}.") from error


def _message(handle: Any, path: Path, start: int, length: int) -> Message:
    eccodes = library()

    def number(key: str) -> int:
        return 0 if eccodes.codes_is_missing(handle, key) else eccodes.codes_get(handle, key, int)

    def moment(prefix: str) -> np.datetime64:
        digits = f"{number(prefix + 'Date'):08}{number(prefix + 'Time'):04}"
        try:
            return np.datetime64("{}{}{}{}-{}{}-{}{}T{}{}:{}{}".format(*digits), "s")
        except ValueError as error:
            raise DamagedGrid(f"{path.name} has the impossible time {digits}.") from error

    keys = ("discipline", "parameterCategory", "parameterNumber")
    code = ".".join(str(eccodes.codes_get(handle, key, int)) for key in keys)
    level = number("scaledValueOfFirstFixedSurface") / 10 ** number(
        "scaleFactorOfFirstFixedSurface"
    )
    surface = (number("typeOfFirstFixedSurface"), level)
    period = 0 * _MINUTE
    kind: str | None = INSTANT
    if eccodes.codes_is_defined(handle, "lengthOfTimeRange"):
        unit = {0: 1, 1: 60, 2: 1440}.get(number("indicatorOfUnitForTimeRange"), 1)
        period = number("lengthOfTimeRange") * unit * _MINUTE
        statistic = _STATISTICS.get(number("typeOfStatisticalProcessing"))
        kind = statistic if period == 60 * _MINUTE else None
    times = moment("data"), moment("validity"), period
    return Message(path, start, length, code, surface, *times, kind, _grid(handle, path))


def _grid(handle: Any, path: Path) -> Grid:
    def get(key: str) -> Any:
        return library().codes_get(handle, key)

    kind, rows, cols = get("gridType"), get("Nj"), get("Ni")
    if kind not in ("lambert", "regular_ll") or get("scanningMode") not in (0, 64):
        raise DamagedGrid(f"{path.name} is on a {kind} grid laid out unlike HRRR's or MRMS's.")
    if rows * cols > MOST_CELLS:
        raise DamagedGrid(f"{path.name} has {rows}x{cols} cells; the limit is 100 million.")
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
