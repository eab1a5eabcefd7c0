"""Rain rates as CF NetCDF, written a frame at a time, and read back for pysteps."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from pyproj import CRS, Proj
from sqlalchemy import Connection

from db.radar.geography import projection
from db.radar.series import Series
from db.store.cleaning import Truths, frame_truths, without_phantoms
from db.store.frames import Frames, coverage, good_frames
from db.store.grids import read_packed, unpack
from db.store.masks import Mask, learn_mask, stored_mask
from db.store.series import find_series
from db.store.truth import PHANTOM
from db.support.errors import UserError
from db.support.files import whole
from db.support.progress import progress
from db.support.times import MINUTE, iso, to_seconds
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

VARIABLE = "rain_rate"
FRAMES_PER_JOB = 32
STATES = ("missing", "live", "archive", "composite")


@dataclass(frozen=True)
class Export:
    """`missing` times are all NaN. `cleaned` and `unresolved` count candidates."""

    file: str
    series: str
    first: str
    last: str
    frames: int
    missing: int
    cleaned: int
    unresolved: int
    unit: str


def export_netcdf(
    workspace: Workspace,
    out: str | Path,
    *,
    series: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> Export:
    """Write `rain_rate` (time, y, x): the lowest rate of each pixel's level, over the map area.

    Hidden pixels and missing frames are NaN. Echo at a candidate whose truth is phantom is 0;
    unresolved candidates keep their echo and are counted.
    """
    out = Path(out)
    if out.suffix.lower() not in (".nc", ".nc4", ".cdf") or out.is_dir():
        raise UserError(f"{out} cannot be the NetCDF file. Give a file name that ends in .nc.")
    with workspace.read() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
        frames, times = _timeline(connection, chosen, start, end)
        truths = frame_truths(connection, workspace.settings, chosen, frames)
        mask = _mask(connection, chosen)
        slots = np.searchsorted(times, frames.time)
        states = np.zeros(len(times), np.int8)
        states[slots] = np.where(frames.composite, 3, 1 + frames.archive)
        cleaned, unresolved = (
            sum(len(places.get(truth, ())) for places in truths.values())
            for truth in (PHANTOM, None)
        )
        counts = {"mask_version": mask.version, "cleaned": cleaned, "unresolved": unresolved}
        with whole(out) as draft, progress("Exporting", len(frames)) as advance:
            try:
                _write_layout(draft, chosen, times, states, counts)
                with h5py.File(draft, "r+", locking=False) as file:
                    rates = file[VARIABLE].id
                    pieces = _pieces(connection, chosen, frames, mask, truths)
                    for slot, piece in zip(slots.tolist(), pieces, strict=True):
                        rates.write_direct_chunk((slot, 0, 0), piece)
                        advance(1)
            except RuntimeError:  # All that the HDF5 library says of a failed write.
                raise UserError(f"{out} cannot be written. The disk may be full.") from None
    first, last, missing = iso(times[0]), iso(times[-1]), len(times) - len(frames)
    unit = chosen.scale.unit
    return Export(
        str(out), chosen.name, first, last, len(frames), missing, cleaned, unresolved, unit
    )


def read_for_pysteps(
    path: str | Path, *, start: datetime | None = None, end: datetime | None = None
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """The rates (time, y, x) of an exported file, and the metadata that pysteps asks for."""
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        times, x, y, variable = file["time"][:], file["x"][:], file["y"][:], file[VARIABLE]
        period = slice(
            int(np.searchsorted(times, to_seconds(start))) if start else None,
            int(np.searchsorted(times, to_seconds(end), "right")) if end else None,
        )
        pixel, steps = float(x[1] - x[0]), np.diff(times[period])
        return variable[period], {
            "projection": file["crs"].proj4 if "crs" in file.variables else None,
            "institution": file.attribution,
            "x1": x[0] - pixel / 2,
            "x2": x[-1] + pixel / 2,
            "y1": y[-1] - pixel / 2,
            "y2": y[0] + pixel / 2,
            "xpixelsize": pixel,
            "ypixelsize": pixel,
            "cartesian_unit": "m",
            "yorigin": "upper",
            "unit": variable.units,
            "transform": None,
            "accutime": float(np.median(steps)) / MINUTE if len(steps) else None,
            "zerovalue": 0.0,
            "threshold": float(np.min(variable.level_rates)),
            "timestamps": times[period].astype("datetime64[s]").astype(datetime),
        }


def _timeline(
    connection: Connection, series: Series, start: datetime | None, end: datetime | None
) -> tuple[Frames, NDArray[np.int64]]:
    """The good frames of the period, and their times with those of damaged and missing ones."""
    first, last = (to_seconds(time) if time else None for time in (start, end))
    frames = good_frames(connection, series, start=first, end=last)
    held = coverage(connection, series)
    if not len(frames):
        span = f"{iso(held.good[0])} to {iso(held.good[-1])}" if len(held.good) else "no time"
        raise UserError(f"{series.name} has no good frame in that period. Its frames cover {span}.")
    times = np.union1d(held.known, held.missing)
    return frames, times[(times >= (first or 0)) & (times <= (last or times[-1]))]


def _mask(connection: Connection, series: Series) -> Mask:
    """The mask that a dataset would take now. An export stores none."""
    if mask := stored_mask(connection, series):
        return mask
    learnt = learn_mask(connection, series)
    return Mask(0, series.picture.unobserved() | (False if learnt is None else learnt))


def _pieces(
    connection: Connection, series: Series, frames: Frames, mask: Mask, truths: Truths
) -> Iterator[bytes]:
    """Each frame as the stored bytes of its chunk, so that all cores share the compression."""
    rates = np.full(256, np.nan, "<f4")
    rates[: series.top_level + 1] = 0, *series.scale.rates
    # HDF5's shuffle filter stores all first bytes, then all second bytes, and so on.
    planes = [plane.tobytes() for plane in rates.view(np.uint8).reshape(256, 4).T]
    shape, area = series.picture.shape, series.picture.area.slices

    def piece(frame_id: int, packed: bytes) -> bytes:
        levels = without_phantoms(mask.apply(unpack(packed, shape)), truths.get(frame_id, {}))
        pixels = levels[area].tobytes()
        return isal_zlib.compress(b"".join(pixels.translate(plane) for plane in planes), 1)

    jobs = (
        list(zip(ids, read_packed(connection, ids), strict=True))
        for ids in chunks(frames.id.tolist(), FRAMES_PER_JOB)
    )
    for pieces in parallel_map(lambda job: [piece(*one) for one in job], jobs):
        yield from pieces


def _write_layout(
    path: Path,
    series: Series,
    times: NDArray[np.int64],
    states: NDArray[np.int8],
    counts: dict[str, int],
) -> None:
    """Everything but the rates, whose unwritten chunks read as NaN."""
    picture, scale = series.picture, series.scale
    rows, cols = (np.arange(part.start, part.stop, dtype="i4") for part in picture.area.slices)
    centre, metres = picture.centre or (rows.mean(), cols.mean()), 1000 * picture.km_per_pixel
    x, y = (cols - centre[1]) * metres, (centre[0] - rows) * metres
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(
            {
                "Conventions": "CF-1.9",
                "title": f"Precipitation rates of {series.name}",
                "source": "Weather-radar pictures",
                "history": f"Decoded by radar-curate {version('radar-curate')}",
                "attribution": series.profile.credit,
                "series": series.name,
                "mask_version": counts["mask_version"],
                "phantom_candidates_cleaned": counts["cleaned"],
                "unresolved_candidates_kept": counts["unresolved"],
            }
        )
        for name, values in (("time", times), ("y", y), ("x", x)):
            file.createDimension(name, len(values))
        since = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "standard"}
        _add(file, "time", ("time",), times, {"standard_name": "time", "axis": "T", **since})
        for name, values in (("y", y), ("x", x)):
            standard = {"standard_name": f"projection_{name}_coordinate", "axis": name.upper()}
            _add(file, name, (name,), values, {**standard, "units": "m"})
        _add(file, "row", ("y",), rows, {"long_name": "row in the whole picture"})
        _add(file, "col", ("x",), cols, {"long_name": "column in the whole picture"})
        flags = {"flag_values": np.arange(4, dtype="i1"), "flag_meanings": " ".join(STATES)}
        _add(file, "frame_state", ("time",), states, {"long_name": "kind of picture", **flags})
        variable = file.createVariable(
            VARIABLE,
            "<f4",
            ("time", "y", "x"),
            compression="zlib",
            complevel=1,
            shuffle=True,
            endian="little",
            chunksizes=(1, len(y), len(x)),
            fill_value=np.nan,
        )
        variable.setncatts(
            {
                **({"standard_name": "rainfall_rate"} if scale.unit == "mm/h" else {}),
                "long_name": "lowest precipitation rate of the pixel's level",
                "units": scale.unit,
                "level_rates": np.array(scale.rates, "f4"),
                "coordinates": "row col",
                "ancillary_variables": "frame_state",
                "comment": f"0 is dry; NaN is hidden or missing. {scale.note}".strip(),
            }
        )
        if crs := projection(series):
            _add_geography(file, crs, x, y)
            variable.setncatts({"coordinates": "lat lon row col", "grid_mapping": "crs"})


def _add_geography(file: netCDF4.Dataset, crs: CRS, x: NDArray[Any], y: NDArray[Any]) -> None:
    project = Proj(crs)
    east, north = np.meshgrid(x, y)
    lon, lat = np.array(project(east, north, inverse=True), "f4")
    _add(file, "lat", ("y", "x"), lat, {"standard_name": "latitude", "units": "degrees_north"})
    _add(file, "lon", ("y", "x"), lon, {"standard_name": "longitude", "units": "degrees_east"})
    _add(file, "crs", (), np.array(0, "i4"), {**crs.to_cf(), "proj4": project.srs})


def _add(
    file: netCDF4.Dataset,
    name: str,
    dimensions: tuple[str, ...],
    values: NDArray[Any],
    attributes: dict[str, Any],
) -> None:
    variable = file.createVariable(name, values.dtype, dimensions)
    variable.setncatts(attributes)
    variable[...] = values
