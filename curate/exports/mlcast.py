"""Writing Zarr to MLCast's specification for radar precipitation, and extending it."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import zarr
import zstandard
from numcodecs import Zstd

from curate.exports.contents import (
    RATE,
    TIME,
    Attributes,
    Contents,
    Export,
    Variable,
    time_variables,
)
from db.radar.cadence import Times, cadences, missing_times
from db.support.arrays import Ints
from db.support.errors import UserError, argument
from db.support.files import scratch_folder, sync, whole
from db.support.progress import note
from db.support.times import When, iso
from db.workspace import Workspace

SUFFIX = ".zarr"
SPECIFICATION, VALIDATOR = "0.3.0", "0.4.0"
UNKNOWN_CREATOR = "Unknown <unknown@example.invalid>"
IDENTIFIER = "{country_code}-{entity}-{physical_variable}-{common_name}"
KEY, MISSING = "frame_key", "missing_times"
ZSTD_LEVEL = 3
TIMES_PER_CHUNK = 1 << 14
# Readers find every array through this one file, so replacing it extends the store in one step.
METADATA = ".zmetadata"
# Frames from stores that differ in any of these do not belong together.
SAME_THROUGHOUT = ("series", "mask_sha256", "phantom_model_sha256")


@dataclass(frozen=True)
class _Frames:
    """The frames of a store. A `key` changes with the picture, the model or the labels."""

    NAMES: ClassVar = ("time", KEY, "frame_state", "cleaned_pixels", "unresolved_pixels")

    time: Times
    key: Ints
    state: Ints
    counts: Ints

    def then(self, later: Self) -> Self:
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))


def export_zarr(
    workspace: Workspace,
    out: str | Path,
    *,
    series: str | None = None,
    start: When | None = None,
    end: When | None = None,
    created_by: str | None = None,
    created_with: str | None = None,
) -> Export:
    """Write the variables of `export_netcdf` as a Zarr store for the MLCast collection.

    Missing frames are listed in `missing_times`. If `out` is an earlier export that these frames
    continue, only the later ones are written. `created_by` is `Name <email>`; `created_with` is
    the address of the repository that MLCast keeps for your dataset.
    """
    out = Path(out)
    if out.suffix.lower() != SUFFIX or out.is_file():
        raise UserError(f"{out} cannot be the Zarr store. Give a folder name that ends in .zarr.")
    if created_by and not re.fullmatch(r"[^<>]+ <[^<>\s]+@[^<>\s]+>", created_by.strip()):
        raise UserError(f"Give {argument('created_by')} as a name and address: 'Name <email>'.")
    given = {"mlcast_created_by": created_by, "mlcast_created_with": created_with}
    given = {name: value.strip() for name, value in given.items() if value}

    with workspace.read() as connection:
        contents = Contents(workspace, connection, series, start, end)
        if earlier := _continued(out, contents):
            old, attributes = earlier
            with scratch_folder(out.resolve().parent) as draft:
                new = _write_chunks(draft, contents, after=old)
                frames = old.then(new)
                times = _write_metadata(draft, contents, frames, attributes | given)
                _move_in(draft, out)
        else:
            with whole(out) as draft:
                frames = new = _write_chunks(draft, contents, after=None)
                times = _write_metadata(draft, contents, frames, given)
    return contents.result(
        out, times, frames.counts, frames=len(frames.time), written=len(new.time)
    )


def _continued(out: Path, contents: Contents) -> tuple[_Frames, Attributes] | None:
    """The frames and attributes of the store at `out`, if `contents` only add later frames."""
    if not out.is_dir() or not any(out.iterdir()):
        return None
    try:
        store = zarr.open_consolidated(out, mode="r", zarr_format=2)
        arrays, attributes = dict(store.arrays()), dict(store.attrs)
        time, key, state, *counts = (np.asarray(arrays[name]) for name in _Frames.NAMES)
    except (OSError, ValueError, KeyError, RuntimeError):
        raise UserError(f"{out} exists and is not a whole export. Choose another name.") from None

    ours, times = contents.attributes(), contents.frames.time
    shared, again = time >= (contents.period[0] or 0), times <= time[-1]
    names = {*contents.fields, *contents.map_variables(), *_Frames.NAMES, MISSING}
    if arrays.keys() != names or any(attributes.get(n) != ours.get(n) for n in SAME_THROUGHOUT):
        cause = "it has another series, mask or phantom model, or other variables"
    elif not np.array_equal(time[shared], times[again]) or (again.all() and not shared.all()):
        cause = "it holds other frames of these days"
    elif not np.array_equal(key[shared], _keys(contents)[again]):
        cause = "some of its frames have been repaired or labelled since"
    else:
        return _Frames(time, key, state, np.stack(counts, axis=1)), attributes
    note(f"{out} is written anew, not extended: {cause}.")
    return None


def _keys(contents: Contents) -> Ints:
    return np.ascontiguousarray(contents.cleaning.keys()[:, :8]).view("<i8").ravel()


def _write_chunks(folder: Path, contents: Contents, *, after: _Frames | None) -> _Frames:
    """Write the frames that are later than those `after`, and return them."""
    held, last = (len(after.time), after.time[-1]) if after else (0, -1)
    which = slice(int(np.searchsorted(contents.frames.time, last, "right")), None)
    times = contents.frames.time[which]
    counts = np.zeros((len(times), 2), int)
    for name in contents.fields:
        (folder / name).mkdir(parents=True)
    encoded = contents.encoded(lambda values: zstandard.compress(values.data, ZSTD_LEVEL), which)
    for number, (chunks, counted) in enumerate(encoded):
        counts[number] = counted
        for name, chunk in zip(contents.fields, chunks, strict=True):
            (folder / name / f"{held + number}.0.0").write_bytes(chunk)
    return _Frames(times, _keys(contents)[which], contents.states()[which], counts)


def _write_metadata(folder: Path, contents: Contents, frames: _Frames, kept: Attributes) -> Times:
    """Write all but the fields' chunks. Returns every time, those of missing frames too."""
    cadence = cadences(frames.time, usual_minutes=contents.series.profile.cadence_minutes)
    missing = missing_times(frames.time, cadence, longest_gap=int(np.ptp(frames.time)))
    times = np.union1d(frames.time, missing)
    variables = contents.map_variables() | time_variables(frames.time, frames.state, frames.counts)
    variables[KEY] = Variable(("time",), frames.key, {"long_name": "hash of the cleaned frame"})
    variables[MISSING] = Variable((MISSING,), missing, {"long_name": "times with no frame", **TIME})

    attributes = _mlcast_attributes(contents) | kept | contents.attributes()
    attributes |= {
        # The specification allows no data variable but rates under a few names.
        "coordinates": " ".join(sorted({*variables, *contents.fields} - {RATE})),
        "consistent_timestep_start": iso(_regular_from(times)).removesuffix("Z"),
        # The clock would make equal exports differ.
        "mlcast_created_on": iso(times[-1]),
    }
    store = zarr.open_group(folder, mode="a", zarr_format=2, attributes=attributes)
    for name, (dimensions, values, described) in variables.items():
        chunks = (TIMES_PER_CHUNK,) if dimensions in (("time",), (MISSING,)) else values.shape
        layout = {"shape": values.shape, "chunks": chunks, "dtype": values.dtype}
        _create(store, name, dimensions, described, fill_value=None, **layout)[...] = values
    layout = {"shape": (len(frames.time), *contents.shape), "chunks": (1, *contents.shape)}
    for name, field in contents.fields.items():
        described = field.attributes
        if "standard_name" in described:  # The specification's name for a rate in mm/h.
            described = described | {"standard_name": "rainfall_flux"}
        _create(
            store, name, ("time", "y", "x"), described, fill_value=np.nan, dtype="<f4", **layout
        )
    zarr.consolidate_metadata(folder, zarr_format=2)
    return times


def _mlcast_attributes(contents: Contents) -> Attributes:
    profile, name = contents.series.profile, contents.series.name
    attributes = {
        "mlcast_created_by": UNKNOWN_CREATOR,
        "mlcast_created_with": f"radar-curate {version('radar-curate')}",
        "mlcast_dataset_version": SPECIFICATION,
        "mlcast_dataset_validator_version": VALIDATOR,
    }
    if profile.country and profile.agency:
        parts = (profile.country, profile.agency, RATE, name)
        words = ("_".join(re.findall(r"[^\W_]+", part)) for part in parts)
        attributes["mlcast_dataset_identifier"] = "-".join(words)
        attributes["mlcast_dataset_identifier_format"] = IDENTIFIER
    return attributes


def _regular_from(times: Times) -> int:
    """The first time from which all steps are the same."""
    changes = np.flatnonzero(np.diff(times, 2))
    return int(times[changes[-1] + 1 if len(changes) else 0])


def _create(
    store: zarr.Group, name: str, dimensions: tuple[str, ...], described: Attributes, **layout: Any
) -> Any:
    attributes = {key: np.asarray(value).tolist() for key, value in described.items()}
    return store.create_array(
        name,
        compressors=Zstd(ZSTD_LEVEL),
        attributes=attributes | {"_ARRAY_DIMENSIONS": list(dimensions)},
        config={"write_empty_chunks": True},
        **layout,
    )


def _move_in(draft: Path, out: Path) -> None:
    """Until the last file is in, readers see the store as it was."""
    sync(draft)
    files = [path for path in draft.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: (path.name == METADATA, path.name.startswith("."))):
        path.replace(out / path.relative_to(draft))
