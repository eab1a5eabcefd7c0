"""Reading the frames of a numeric file as levels, some at a time. This is a worker's job."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from curate.numeric.description import SeriesDescription, describe
from curate.numeric.meaning import Meaning
from curate.numeric.options import NumericOptions
from curate.pictures.names import Identity
from curate.workspace.registration import CheckedFile
from db.radar.levels import HIDDEN, Levels, lit
from db.radar.rate_scale import RATES
from db.store.grids import pack
from db.support.arrays import Array
from db.support.errors import argument
from db.support.grids.errors import UnusableGrid
from db.support.grids.field import Encoding, RainField
from db.support.grids.formats import open_rain
from db.support.parts import content_sha256, join_part, part_sha256
from db.support.times import iso

CELLS_PER_JOB, MOST_FRAMES_PER_JOB = 1 << 25, 1024
# No weather fills this share of a map with the top level, which begins at 84 dBZ.
MOST_AT_TOP_LEVEL = 0.01


@dataclass(frozen=True)
class Job:
    """Frames to read of the user's file at `path`, or of one `member` of it if it is a tar.

    `unpacked` is a plain copy of what was compressed. `frames` is None in a file's first job, which
    finds how many there are. The parts that are `known` are passed over.
    """

    path: str
    size: int
    mtime_ns: int
    options: NumericOptions
    known: frozenset[str] = frozenset()
    sha256: bytes | None = None
    member: str = ""
    unpacked: Path | None = None
    frames: range | None = None

    def part(self, time: int | None = None) -> str:
        """The name of a frame within the file. Only one among several has its time in it."""
        steps = [self.member, "" if time is None else iso(time)]
        return "/".join(filter(None, steps)) + self.options.region


@dataclass
class Outcome:
    """`parts` names every frame that the file holds, and `rest` are the jobs still to do for it.

    `unobserved` names the frames that were left out because no cell of them holds data.
    """

    series: SeriesDescription
    parts: list[str]
    frames: list[CheckedFile] = field(default_factory=list)
    rest: list[Job] = field(default_factory=list)
    unobserved: list[str] = field(default_factory=list)


def read_frames(job: Job) -> Outcome:
    """Raises UnusableGrid with the cause, or OSError."""
    with open_rain(job.unpacked or Path(job.path), job.options.variable) as rain:
        meaning, whole = Meaning(rain, job.options), rain.grid.in_metres()
        window = whole.window(job.options.bbox) if job.options.bbox else whole.whole
        series = describe(rain, meaning, whole.cut(window), job.options)
        times, conversion = meaning.times, meaning.conversion
        outcome, frames = Outcome(series, []), job.frames
        if not frames:
            outcome.parts = _parts(job, rain, range(len(times)))
        if frames is None:
            _refuse_repeated_times(rain)
            shares = list(_shares(job, rain, outcome.parts, series))
            if not shares:
                return outcome
            job = replace(job, sha256=job.sha256 or content_sha256(Path(job.path)))
            frames, outcome.rest = shares[0], [_job_for(job, one, outcome) for one in shares[1:]]
        named = zip(frames, _parts(job, rain, frames), rain.read(frames, window), strict=True)
        for index, part, stored in named:
            if part in job.known:
                continue
            levels = conversion.levels(stored)
            if levels.flat[0] == HIDDEN and levels.min() == HIDDEN:
                outcome.unobserved.append(part)
                continue
            if not rain.fixed_by_format:
                _refuse_undeclared_codes(stored, levels, conversion.encoding)
            identity = Identity(series.site, series.product, times[index], False)
            outcome.frames.append(_checked(job, part, identity, levels))
    return outcome


def _job_for(first: Job, frames: range, outcome: Outcome) -> Job:
    known = first.known.intersection(outcome.parts[frames.start : frames.stop])
    return replace(first, frames=frames, known=known)


def _parts(job: Job, rain: RainField, frames: range) -> list[str]:
    return [job.part(rain.times[index] if len(rain.times) > 1 else None) for index in frames]


def _shares(
    job: Job, rain: RainField, parts: list[str], series: SeriesDescription
) -> Iterator[range]:
    """The frames of each job that has any to read. Frames that share a chunk stay together."""
    count = min(CELLS_PER_JOB // (series.grid.rows * series.grid.cols), MOST_FRAMES_PER_JOB)
    count = max(count - count % rain.frames_a_chunk or count, 1)
    for first in range(0, len(parts), count):
        if not job.known.issuperset(parts[first : first + count]):
            yield range(first, min(first + count, len(parts)))


def _refuse_repeated_times(rain: RainField) -> None:
    time, count = Counter(rain.times).most_common(1)[0]
    if count > 1:
        raise UnusableGrid(f"it holds {count} frames for {iso(time)}; keep one for each time")


def _refuse_undeclared_codes(stored: Array, levels: Levels, encoding: Encoding) -> None:
    """In a file that names no number for no data, it is often the largest that the type holds."""
    suspect = levels[::4, ::4] == len(RATES)
    if stored.dtype.kind in "iu" and np.isnan(encoding.missing).all():
        suspect |= (stored[::4, ::4] == np.iinfo(stored.dtype).max) & lit(levels[::4, ::4])
    if suspect.mean() > MOST_AT_TOP_LEVEL:
        raise UnusableGrid(
            f"much of it holds numbers such as {stored[::4, ::4][suspect][0]:g}, too high for "
            f"rain; give its number for no data with {argument('nodata')}, or how its numbers are "
            f"scaled with {argument('gain')} and {argument('offset')}"
        )


def _checked(job: Job, part: str, identity: Identity, levels: Levels) -> CheckedFile:
    assert job.sha256
    packed = pack(levels)
    return CheckedFile(
        join_part(job.path, part),
        identity,
        job.size,
        part_sha256(job.sha256, part),
        job.mtime_ns,
        detail=job.options.to_text(),
        packed=packed,
        grid_sha256=hashlib.sha256(packed).digest(),
    )
