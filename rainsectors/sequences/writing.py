"""Writing the frames and crops of image sequences. Memory does not grow with the archive."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.store.cleaning import CleanedFrame, Cleaning
from db.store.masks import often_hidden
from db.support.arrays import Array, Floats, Ints
from db.support.progress import tracked
from db.support.splits import SPLITS, Ranges, assign
from db.support.times import MINUTE
from db.workspace import Workspace
from rainsectors.sequences import layout
from rainsectors.sequences.runs import Runs, SequenceOptions
from rainsectors.sequences.sampling import CropTiling, RainSampler

CROPS_AT_A_TIME = 1 << 14
PIXELS = ("visible", "rain", "heavy", "cleaned", "unresolved")
TRAIN = SPLITS.index("train")


class TileSums:
    """Each frame's rain in each tile. It is kept in a file, as five years can fill gigabytes."""

    def __init__(self, file: IO[bytes], tiles: int) -> None:
        self._file, self._tiles = file, tiles

    def append(self, sums: Ints) -> None:
        self._file.write(sums.astype(np.int64).tobytes())

    def of_sequences(self, starts: Ints, length: int) -> Floats:
        """(sequences, tiles): the mean of `length` frames from each of the sorted `starts`."""
        first, row_bytes = int(starts[0]), 8 * self._tiles
        self._file.seek(first * row_bytes)
        stored = self._file.read((int(starts[-1]) + length - first) * row_bytes)
        rows = np.frombuffer(bytes(row_bytes) + stored, np.int64).reshape(-1, self._tiles)
        before = rows.cumsum(axis=0)
        return np.asarray((before[starts - first + length] - before[starts - first]) / length)


def write_sequences(
    folder: Path,
    workspace: Workspace,
    connection: Connection,
    every: Sequence[Runs],
    *,
    settings: SequenceOptions,
    shape: tuple[int, int],
    ranges: Ranges,
) -> dict[str, Any]:
    """Write all files but the manifest and the card. Returns the manifest's sources and counts."""
    with ExitStack() as stack:
        writer = _Writer(folder, stack, settings, shape, ranges)
        sources = []
        for number, runs in enumerate(every):
            series = runs.source.series
            hidden = runs.source.mask.hidden | often_hidden(connection, series, runs.frames)
            background = hidden[series.picture.area.slices] * np.uint8(HIDDEN)
            cleaning = Cleaning(workspace, connection, series, runs.frames)
            writer.add(number, runs, cleaning, background)
            sources.append(_describe(runs, cleaning, background.shape))
    pixels = (dict(zip(PIXELS, counts, strict=True)) for counts in writer.pixels.tolist())
    return {
        "sources": sources,
        "sequences": dict(zip(SPLITS, writer.sequences.tolist(), strict=True)),
        "crops": dict(zip(SPLITS, writer.crops.tolist(), strict=True)),
        "pixels": dict(zip(SPLITS, pixels, strict=True)),
    }


class _Writer:
    """Adds one series after another to the open files, and counts by split what it has added."""

    def __init__(
        self,
        folder: Path,
        stack: ExitStack,
        settings: SequenceOptions,
        shape: tuple[int, int],
        ranges: Ranges,
    ) -> None:
        self._folder, self._settings, self._shape, self._ranges = folder, settings, shape, ranges
        self._random = np.random.default_rng(settings.seed)
        self._grids = stack.enter_context((folder / layout.GRIDS).open("wb"))
        self._frames = stack.enter_context(layout.growing_npy(folder / layout.FRAMES, layout.FRAME))
        self._splits = [
            stack.enter_context(layout.growing_npy(folder / f"{split}.npy", layout.CROP))
            for split in SPLITS
        ]
        self._stored = 0
        self.sequences, self.crops = np.zeros((2, len(SPLITS)), int)
        self.pixels = np.zeros((len(SPLITS), len(PIXELS)), int)

    def add(self, number: int, runs: Runs, cleaning: Cleaning, background: Levels) -> None:
        (self._folder / layout.background_name(number)).write_bytes(layout.compress(background))
        area = runs.source.series.picture.area
        tiling = CropTiling.of(runs.source.mask.hidden[area.slices], self._shape)
        corners = np.add(tiling.corners, (area.rows[0], area.cols[0]))
        with tempfile.TemporaryFile(dir=self._folder) as scratch:
            sums, rain = TileSums(scratch, len(corners)), []
            for split, frame_sums in self._store(number, runs, cleaning, background, tiling):
                sums.append(frame_sums)
                if split == TRAIN:
                    rain.append(frame_sums.mean())
            sampler = RainSampler(
                len(corners),
                average=float(np.mean(rain or 0)),
                keep_dry=self._settings.keep_dry,
                random=self._random,
            )
            self._draw_crops(runs, corners, sums, sampler)
        self._stored += len(runs.frames)

    def _store(
        self, number: int, runs: Runs, cleaning: Cleaning, background: Levels, tiling: CropTiling
    ) -> Iterator[tuple[int, Ints]]:
        """Writes each frame, and yields its split and its rain by tile."""
        series, mask, times = runs.source.series, runs.source.mask, runs.frames.time
        area, heavy, visible = series.picture.area.slices, series.heavy_level, ~mask.hidden

        def work(frame: CleanedFrame) -> tuple[bytes, Ints, list[int]]:
            levels = mask.apply(frame.levels)[area]
            hidden = np.count_nonzero(levels == HIDDEN)
            reaching = [
                np.count_nonzero(levels >= level) - hidden
                for level in (0, series.rain_level, heavy)
            ]
            counts = [*map(int, reaching), *frame.counts(visible)]
            return layout.compress(levels ^ background), tiling.sums(levels), counts

        splits = assign(times, times, self._ranges)
        results = tracked(cleaning.map(work), f"Storing {series.name}", len(times))
        for time, split, (packed, sums, counts) in zip(times, splits, results, strict=True):
            record = (time, number, self._grids.tell(), len(packed))
            self._frames.write(np.array(record, layout.FRAME).tobytes())
            self._grids.write(packed)
            self.pixels[split] += counts
            yield split, sums

    def _draw_crops(self, runs: Runs, corners: Ints, sums: TileSums, sampler: RainSampler) -> None:
        splits, step = assign(*runs.periods, self._ranges), max(CROPS_AT_A_TIME // len(corners), 1)
        for split, stream in enumerate(self._splits):
            own = runs.starts[splits == split]
            self.sequences[split] += len(own)
            for starts in (
                np.split(own, np.flatnonzero(np.diff(own // step)) + 1) if len(own) else ()
            ):
                weights: Floats = np.ones((len(starts), len(corners)))
                if split == TRAIN:
                    weights = sampler.weights(sums.of_sequences(starts, runs.length))
                crops = _crops(starts + self._stored, corners, weights)
                stream.write(crops.tobytes())
                self.crops[split] += len(crops)


def _crops(starts: Ints, corners: Ints, weights: Floats) -> Array:
    """The records of those whose `weights`, (starts, corners), are not 0."""
    sequence, tile = kept = np.nonzero(weights)
    crops = np.zeros(len(tile), layout.CROP)
    crops["first"], crops["weight"] = starts[sequence], weights[kept]
    crops["row"], crops["col"] = corners[tile].T
    return crops


def _describe(runs: Runs, cleaning: Cleaning, map_shape: tuple[int, ...]) -> dict[str, Any]:
    series, frames = runs.source.series, runs.frames
    area, content = series.picture.area, frames.time.tobytes() + frames.sha256.tobytes()
    return {
        "series": series.name,
        "credit": series.profile.credit,
        "licence": series.profile.licence,
        "rates": list(series.scale.rates),
        "km_per_pixel": series.picture.km_per_pixel,
        "map_corner": [area.rows[0], area.cols[0]],
        "map_shape": list(map_shape),
        "step_minutes": np.unique(runs.steps // MINUTE).tolist(),
        "mask": runs.source.mask.sha256,
        "model": None if series.filtered else cleaning.model.sha256,
        "not_judged": cleaning.objections(),
        "frames": {"count": len(frames), "sha256": hashlib.sha256(content).hexdigest()},
    }
