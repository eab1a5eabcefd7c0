"""Build a dataset in two passes: regrid and measure each time, then scale and store it.

Work in progress lies in `NAME.partial` beside the dataset, so a stopped build carries on.
"""

import hashlib
import io
import json
import shutil
from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from db.support.errors import UserError, argument
from db.support.grids import grib
from db.support.grids.formats import is_zarr
from db.support.splits import SPLITS, Ranges, parse_ranges
from db.support.workers import worker_count
from raincheck.data import grid_files, gridded, hrrr
from raincheck.data.dataset import FORMAT, MANIFEST, Dataset, create_store, write_samples
from raincheck.data.sources import BuildSettings, Feature, SampleSource, TileReader
from raincheck.data.splits import assign_splits
from raincheck.errors import Contradiction, DamagedFile
from raincheck.reports import terminal
from raincheck.results import Result
from raincheck.storage import digest, read_json, write_bytes, write_json
from raincheck.tasks import Workers, workers

Note = dict[str, Any]
#: Each thread may hold a whole MRMS grid and an hour's tiles, about 0.5 GB.
MOST_THREADS = 8


def build(
    source: Path | str,
    out: Path | str,
    settings: BuildSettings | None = None,
    *,
    scheduler: str | None = None,
) -> Result:
    """Make a dataset of scaled tiles at `out`, and return its manifest.

    `source` is a folder of HRRR and MRMS files, a NetCDF file or a folder of them, or a Zarr
    store. A damaged file or an incomplete time is counted and left out. With `scheduler`,
    Dask workers do the work.
    """
    source, out, settings = Path(source).resolve(), Path(out).resolve(), settings or BuildSettings()
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    out.parent.mkdir(parents=True, exist_ok=True)
    threads = min(worker_count(), MOST_THREADS)
    with workers(scheduler, threads=threads, shared=[source, out.parent]) as pool:
        opened = _open(source, settings, pool)
        like = Dataset(settings.scale_like) if settings.scale_like else None
        fingerprint = digest(FORMAT, settings, opened.stamp, like and like.id)
        if out.exists() and (out.is_file() or any(out.iterdir())):
            built = Dataset(out).manifest if (out / MANIFEST).is_file() else {}
            if (built.get("fingerprint"), built.get("units")) == (fingerprint, opened.units):
                if opened.period_minutes != built.get("period_minutes"):
                    built["period_minutes"] = opened.period_minutes
                    built["settings"]["period"] = settings.period
                    write_json(out / MANIFEST, built)
                return Result(built, terminal.built)
            raise UserError(
                f"{out} exists and was not built from these files and settings. "
                "Name a new folder, or delete that one if its models and results can go."
            )
        work = _work_folder(out, fingerprint)
        manifest = _build(opened, settings, like, work, pool) | {"fingerprint": fingerprint}
    write_json(work / "dataset" / MANIFEST, manifest)
    if out.exists():
        out.rmdir()
    (work / "dataset").rename(out)
    shutil.rmtree(work)
    return Result(manifest, terminal.built)


def _open(source: Path, settings: BuildSettings, pool: Workers) -> SampleSource:
    if source.name.lower().endswith(hrrr.SUFFIXES):
        grib.messages(source)
        raise UserError(f"{source.name} is one GRIB file. Give the folder of HRRR and MRMS.")
    is_folder = source.is_dir() and not is_zarr(source)
    gribs = _files_in(source, hrrr.SUFFIXES) if is_folder else []
    grids = _files_in(source, grid_files.SUFFIXES) if is_folder else [source]
    if not (gribs or grids):
        raise UserError(f"{source} holds no GRIB2 or NetCDF file. `raincheck fetch` brings some.")
    is_grib = bool(gribs)
    others = ("label", "rival", "history", "mean_over", "period") if is_grib else ("coverage",)
    for name in others:
        if getattr(settings, name) != getattr(BuildSettings(), name):
            kind = "a folder of GRIB files" if is_grib else "NetCDF or Zarr"
            raise UserError(f"{argument(name)} does not apply to {kind}.")
    if is_grib:
        return hrrr.open_source(gribs, settings, pool)
    return gridded.open_source(source, grids, settings, pool)


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.name.lower().endswith(suffixes))
    return sorted(path for path in found if "/." not in f"/{path.relative_to(folder).as_posix()}")


def _work_folder(out: Path, fingerprint: str) -> Path:
    work = out.with_name(f"{out.name}.partial")
    marker = work / "raincheck-build.json"
    if work.exists() and not marker.exists() and any(work.glob("[!.]*")):
        raise UserError(f"{work} is in the way, and raincheck did not make it. Move it.")
    if marker.exists() and read_json(marker) != fingerprint:
        shutil.rmtree(work)
    write_json(marker, fingerprint)
    return work


def _build(
    source: SampleSource, settings: BuildSettings, like: Dataset | None, work: Path, pool: Workers
) -> dict[str, Any]:
    if like and _named(like.features) != _named(source.features):
        raise UserError(f"{like.path} has other features: {', '.join(_named(like.features))}.")
    given = settings.train, settings.validation, settings.holdout
    ranges = parse_ranges(dict(zip(SPLITS, given, strict=True)))
    if ranges and "train" not in ranges and not like:
        raise UserError(f"Give {argument('train')} as well: features are scaled by that period.")
    times = np.array([job.time for job in source.jobs])
    splits = assign_splits(times, before=source.before, after=source.after, ranges=ranges)
    left_out = source.left_out + Counter({"in no split, or across two": int((splits < 0).sum())})
    jobs = [job for job, split in zip(source.jobs, splits, strict=True) if split >= 0]
    staged = pool.map(partial(_stage, work=work), jobs, doing="Regridding")
    notes: list[Note] = []
    damaged = list(source.damaged)
    for note, split in zip(staged, splits[splits >= 0], strict=True):
        if "damage" in note:
            damaged.append(note["damage"])
            left_out[note.get("reason", "a file is damaged")] += 1
        elif not note["corners"]:
            left_out["an input, or most of the rain, is missing"] += 1
        else:
            notes.append(note | {"split": int(split)})
    _refuse_empty(notes, ranges, like, left_out, damaged)
    features = like.features if like else _measured(source.features, notes)
    columns = _columns(notes, source)
    size = source.tiling.size
    arrays = create_store(
        work / "dataset", (size, size, len(features)), columns, source.units, source.credit
    )
    firsts = np.cumsum([0, *(len(note["corners"]) for note in notes)]).tolist()
    tasks = [(note["time"], first) for note, first in zip(notes, firsts, strict=False)]
    list(
        pool.map(
            partial(_store, work=work, arrays=arrays, features=features), tasks, doing="Scaling"
        )
    )
    grid = source.tiling.grid
    return {
        "format": FORMAT,
        "id": digest(features, [(n["time"], n["split"], n["corners"], n["hash"]) for n in notes]),
        "samples": {name: int((columns["split"] == i).sum()) for i, name in enumerate(SPLITS)},
        "times_left_out": dict(left_out),
        "damaged": list(dict.fromkeys(damaged)),
        "constant_features": [feature.name for feature in features if feature.low == feature.high],
        "tile": size,
        "spacing_km": grid.spacing_km,
        "tiling": source.tiling.coverage(),
        "label": source.label,
        "units": source.units,
        "period_minutes": source.period_minutes,
        "rival": source.rival,
        "credit": source.credit,
        "simulated": source.simulated,
        "grid": asdict(grid),
        "settings": json.loads(json.dumps(asdict(settings), default=str))
        | {"scale_like": like and like.id},
        "features": [asdict(feature) for feature in features],
    }


def _named(features: list[Feature]) -> list[str]:
    return [f"{feature.name} ({feature.units or 'no units'})" for feature in features]


def _refuse_empty(
    notes: list[Note],
    ranges: Ranges,
    like: Dataset | None,
    left_out: Counter[str],
    damaged: list[str],
) -> None:
    filled = {SPLITS[note["split"]] for note in notes}
    required = SPLITS if not ranges else () if like else ("train",)
    if empty := [name for name in required if name not in filled] or (
        [] if filled else list(ranges)
    ):
        reasons = "; ".join(f"{count}: {reason}" for reason, count in left_out.items())
        raise UserError(
            f"No sample is left for the split {' or '.join(empty)}. Left out: {reasons or 0}. "
            + (damaged[0] if damaged else "Check the ranges, and that the rain covers the grid.")
        )


def _stage(job: TileReader, *, work: Path) -> Note:
    """Regrid one time and keep its tiles unscaled; return what the second pass must know."""
    time = int(job.time.astype(np.int64))
    done = work / f"{time}.json"
    if done.exists():
        return read_json(done)
    try:
        tiles = job.read()
    except DamagedFile as error:
        # Kept like any other outcome: sample numbers must not shift between two runs.
        reason = "two files disagree" if isinstance(error, Contradiction) else "a file is damaged"
        write_json(done, refusal := {"damage": str(error), "reason": reason})
        return refusal
    note: Note = {"time": time, "corners": [list(corner) for corner in tiles.corners]}
    if tiles.corners:
        content = io.BytesIO()
        np.save(content, tiles.layers)
        write_bytes(work / f"{time}.zst", zstandard.compress(content.getbuffer(), 1))
        note["hash"] = hashlib.sha256(content.getbuffer()).hexdigest()[:16]
        note["statistics"] = [_statistics(values) for values in tiles.layers.swapaxes(0, 1)[:-2]]
    write_json(done, note)
    return note


def _statistics(values: np.ndarray) -> list[float]:
    known = values[np.isfinite(values)]
    if not known.size:
        return [0, 0, 0, 0]
    return [known.size, float(known.sum(dtype=float)), float(known.min()), float(known.max())]


def _measured(features: list[Feature], notes: list[Note]) -> list[Feature]:
    """The features with their range and mean over the training split."""
    training = np.array([note["statistics"] for note in notes if note["split"] == 0])
    measured = []
    for feature, rows in zip(features, training.swapaxes(0, 1), strict=True):
        count, total, lows, highs = rows[rows[:, 0] > 0].T if rows[:, 0].any() else np.eye(4, 1)
        low, high, mean = float(lows.min()), float(highs.max()), float(total.sum() / count.sum())
        measured.append(replace(feature, low=low, high=high, mean=mean))
    return measured


def _columns(notes: list[Note], source: SampleSource) -> dict[str, np.ndarray]:
    rows = [(note["time"], note["split"], *corner) for note in notes for corner in note["corners"]]
    columns = dict(zip(("time", "split", "row", "col"), np.array(rows).T, strict=True))
    grid, middle = source.tiling.grid, (source.tiling.size - 1) / 2
    if grid.placed:
        centres = grid.lat_lon(columns["row"] + middle, columns["col"] + middle)
        columns["latitude"], columns["longitude"] = centres
    return columns


def _store(
    task: tuple[int, int], *, work: Path, arrays: list[Any], features: list[Feature]
) -> None:
    time, first = task
    staged = work / f"{time}.zst"
    try:
        content = zstandard.decompress(staged.read_bytes())
    except FileNotFoundError:
        return  # It is deleted only once stored, here or in an earlier run.
    write_samples(arrays, first, np.load(io.BytesIO(content)), features)
    staged.unlink(missing_ok=True)
