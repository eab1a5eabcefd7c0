"""The table of formats. A file's format is told by its first bytes, never by its name."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from db.support.grids.errors import DamagedGrid, reading

if TYPE_CHECKING:
    from db.support.grids.field import RainField

HEAD_BYTES = 512
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")


class Format(NamedTuple):
    """`signature` matches a file's first bytes, and an HDF5 file must also have the `groups`.

    The `opener` is named, as `module.function`, so that only the libraries in use are loaded.
    """

    signature: bytes
    opener: str
    groups: tuple[str, ...] = ()


# The first that fits is taken. A Zarr store is a folder, and has no first bytes.
FORMATS = {
    "ODIM HDF5": Format(HDF5_SIGNATURE, "odim.open_odim", ("what", "dataset1")),
    "KNMI HDF5": Format(HDF5_SIGNATURE, "knmi.open_knmi", ("overview", "geographic")),
    "NetCDF": Format(HDF5_SIGNATURE + rb"|CDF[\x01\x02\x05]", "cf_rain.open_cf_rain"),
    "RADOLAN": Format(rb"[A-Z%][A-Z0-9]\d{15}BY", "radolan.open_radolan"),
    "GeoTIFF": Format(rb"II[*+]\x00|MM\x00[*+]", "geotiff.open_geotiff"),
    "GRIB2": Format(rb"GRIB", "mrms.open_mrms"),
    "Zarr": Format(rb"(?!)", "cf_rain.open_cf_rain"),
}


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ZARR_METADATA)


def formats_of(head: bytes) -> list[str]:
    """The formats that a file which begins so may have."""
    return [name for name, one in FORMATS.items() if re.match(one.signature, head)]


def format_of(path: Path) -> str:
    if path.is_dir():
        return "Zarr"
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    names = formats_of(head)
    if not names:
        cause = f"is none of {', '.join(FORMATS)}" if head else "is empty"
        raise DamagedGrid(f"it {cause}")
    if len(names) == 1:
        return names[0]
    import h5py

    with reading("HDF5"), h5py.File(path, "r", locking=False) as file:
        held = set(file)
    return next(name for name in names if held.issuperset(FORMATS[name].groups))


@contextmanager
def open_rain(path: Path, variable: str | None = None) -> Iterator["RainField"]:
    """The rain in a file of any of the formats. Within the block, errors are UnusableGrid."""
    name = format_of(path)
    module, function = FORMATS[name].opener.split(".")
    opener: Callable[[Path, str | None], AbstractContextManager[RainField]]
    opener = vars(import_module(f"{__package__}.{module}"))[function]
    with reading(name), opener(path, variable) as field:
        yield field
