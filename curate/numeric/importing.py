"""Importing files of numeric radar. Each frame in a file has a record of its own."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from curate.numeric.description import SeriesDescription
from curate.numeric.frames import Job, Outcome, read_frames
from curate.numeric.meaning import check_units
from curate.numeric.options import NumericOptions
from curate.numeric.series import SeriesMatcher
from curate.pictures.formats import CORRUPT, TRUNCATED
from curate.workspace.finding import Found, unreadable
from curate.workspace.registration import CheckedFile, register
from curate.workspace.requests import ImportReport, ImportRequest
from db.radar.profile import Profile
from db.radar.series import Series
from db.store.files.forgotten import GONE, last_forget, record_forgotten_paths
from db.store.files.placement import record_files
from db.store.files.records import FileRecord, records_of_file
from db.store.frames import GOOD
from db.support.errors import UserError
from db.support.grids.archives import is_archive, unpack
from db.support.grids.errors import DamagedGrid, ForecastGrid, UnusableGrid
from db.support.grids.formats import HEAD_BYTES
from db.support.parts import content_sha256, files_of, join_part, split_part
from db.support.progress import progress
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

FRAMES_PER_COMMIT, BYTES_PER_COMMIT = 2048, 2 << 20


def import_files(request: ImportRequest, found: Sequence[Found], report: ImportReport) -> None:
    """Read and record these files on all cores. One that cannot be used keeps no other out."""
    options = request.options.checked()
    check_units(options.units)
    with TemporaryDirectory(prefix="radar-curate-") as scratch:
        _Import(replace(request, options=options), report, Path(scratch)).run(found)


def read_again(workspace: Workspace, series: Series, record: FileRecord) -> CheckedFile | None:
    """The frame of a record, from its file, read with the options that it was imported with."""
    path, (_, part) = workspace.full_path(record.path), split_part(record.path)
    job = Job(str(path), record.size, record.mtime_ns, NumericOptions.from_text(record.detail))
    with TemporaryDirectory(prefix="radar-curate-") as scratch:
        for first in _jobs_for(job, Path(scratch)):
            if part.startswith(first.member):
                index = read_frames(replace(first, frames=range(0))).parts.index(part)
                one = replace(first, frames=range(index, index + 1), sha256=record.sha256)
                return next(iter(read_frames(one).frames), None)
    return None


def _jobs_for(job: Job, scratch: Path) -> Iterator[Job]:
    """The first job for a file, or for each file in it if it is an archive."""
    path = Path(job.path)
    if not path.is_dir():
        with path.open("rb") as stream:
            packed = is_archive(stream.read(HEAD_BYTES))
        if packed:
            job, count = replace(job, sha256=content_sha256(path)), 0
            for member in unpack(path, scratch):
                count += 1
                yield replace(job, member=member.name, unpacked=member.path)
            if not count:
                raise UnusableGrid(
                    "it holds no numeric radar; if it holds pictures, unpack it first"
                )
            return
    yield job


@dataclass
class _File:
    """A file that is being imported. `earlier` are its records, and `parts` what it holds now."""

    job: Job
    earlier: dict[str, FileRecord]
    parts: set[str] = field(default_factory=set)
    failed: bool = False


class _Import:
    def __init__(self, request: ImportRequest, report: ImportReport, scratch: Path) -> None:
        self._request, self._workspace = request, request.workspace
        self._report, self._scratch = report, scratch
        self._matcher = SeriesMatcher(request.workspace, report)
        self._files: dict[str, _File] = {}
        self._later: list[Job] = []
        self._batch: dict[str, list[CheckedFile]] = defaultdict(list)
        self._profiles: dict[str, Profile] = {}
        self._batch_frames = self._batch_bytes = 0

    def run(self, found: Sequence[Found]) -> None:
        """A file's first job tells how many frames it has. Long files are then shared out."""
        self._files = {file.job.path: file for file in self._changed_files(found)}
        with progress("Importing", len(self._files)) as advance:
            self._do(self._first_jobs(advance), lambda _: None)
        with progress("Importing frames", sum(len(job.frames or ()) for job in self._later)) as add:
            self._do(self._later, lambda job: add(len(job.frames or ())))
        self._commit()
        self._take_out_gone_frames()

    def _changed_files(self, found: Sequence[Found]) -> Iterator[_File]:
        with self._workspace.read() as connection:
            for path, status in found:
                records = records_of_file(connection, self._workspace.stored_path(path))
                if self._request.only_new and records:
                    self._report.skipped += len(records)
                elif file := self._to_read(path, status, records):
                    yield file

    def _to_read(
        self, path: str, status: os.stat_result, records: list[FileRecord]
    ) -> _File | None:
        """None if it is a file of one frame that is on record as it stands."""
        given, returns = self._request.options, self._request.returns
        earlier = {
            split_part(record.path)[1]: record
            for record in records
            if NumericOptions.from_text(record.detail).bbox == given.bbox
        }
        live = [one.detail for one in earlier.values() if one.grid_sha256 and not one.forgotten]
        options = given.over(NumericOptions.from_text(live[-1] if live else ""))
        state, text, known = _size_and_date(path, status), options.to_text(), set()
        for part, record in earlier.items():
            as_recorded = (record.size, record.mtime_ns, record.detail) == (*state, text)
            if not record.forgotten and as_recorded and not record.stale:
                self._report.skipped += 1
            elif record.forgotten and not returns.brings_back(path, record):
                self._report.forgotten.append(path)
            else:
                continue
            known.add(part)
        job = Job(path, *state, options, frozenset(known))
        return None if job.part() in known else _File(job, earlier)

    def _first_jobs(self, advance: Callable[[int], None]) -> Iterator[Job]:
        for file in self._files.values():
            try:
                for job in _jobs_for(file.job, self._scratch):
                    if job.part() in job.known:
                        file.parts.add(job.part())
                        _discard_copy(job)
                    else:
                        yield job
            except (UnusableGrid, OSError) as error:
                self._refuse(file.job, error)
            advance(1)

    def _do(self, jobs: Iterable[Job], finished: Callable[[Job], None]) -> None:
        for job, outcome in parallel_map(_attempt, jobs):
            try:
                if isinstance(outcome, Exception):
                    raise outcome
                self._take(job, outcome)
            except (UserError, OSError) as error:
                self._refuse(job, error)
            if self._batch_frames >= FRAMES_PER_COMMIT or self._batch_bytes >= BYTES_PER_COMMIT:
                self._commit()
            if job.frames is None and not (isinstance(outcome, Outcome) and outcome.rest):
                _discard_copy(job)
            finished(job)

    def _take(self, job: Job, outcome: Outcome) -> None:
        file = self._files[job.path]
        if outcome.frames:
            self._queue(outcome.series, outcome.frames)
        elif len(outcome.unobserved) == len(outcome.parts) == 1:
            raise UnusableGrid("none of its cells holds data")
        self._report.unobserved += len(outcome.unobserved)
        if job.frames is None:
            file.parts.update(outcome.parts)
            self._later += outcome.rest
            self._continue_record(file, job, outcome)
        file.parts.difference_update(outcome.unobserved)

    def _queue(self, series: SeriesDescription, frames: list[CheckedFile]) -> None:
        self._profiles[series.name] = self._matcher.profile_for(series)
        self._batch[series.name] += frames
        self._batch_frames += len(frames)
        self._batch_bytes += sum(len(frame.packed) for frame in frames)

    def _commit(self) -> None:
        for name, frames in self._batch.items():
            profile, returns = self._profiles[name], self._request.returns
            register(self._workspace, profile, frames, self._report, returns=returns)
        self._batch.clear()
        self._batch_frames = self._batch_bytes = 0

    def _continue_record(self, file: _File, job: Job, outcome: Outcome) -> None:
        """A file that had one frame, or was damaged, may now have many. One takes its record."""
        whole = next((one for one in (job.part(), file.job.part()) if one in file.earlier), None)
        if whole is None or whole in outcome.parts:
            return
        old = file.earlier[whole]
        for frame in outcome.frames:
            part = split_part(frame.path)[1]
            if frame.identity and old.time in (None, frame.identity.time):
                if part not in file.earlier:
                    renamed = replace(old, path=self._workspace.stored_path(frame.path))
                    with self._workspace.write() as connection:
                        record_files(connection, [renamed])
                    del file.earlier[whole]
                return

    def _refuse(self, job: Job, error: Exception) -> None:
        """Report the cause once. A damaged file that has never given a frame goes on record."""
        file, name = self._files[job.path], join_part(job.path, job.member)
        if isinstance(error, ForecastGrid) and job.member:
            self._report.forecasts += 1
            return
        again, file.failed = file.failed and job.frames is not None, True
        if again:
            return
        if not isinstance(error, DamagedGrid):
            cause = unreadable(error) if isinstance(error, OSError) else str(error)
            self._report.leave_out(name, cause)
            return
        health = TRUNCATED if "truncated" in str(error) else CORRUPT
        damage = {"file": name, "health": health, "detail": str(error)}
        in_use = file.parts or any(one.grid_sha256 for one in file.earlier.values())
        if in_use or job.member or job.options.bbox:
            self._report.damaged += 1
            self._report.damage.append(damage)
        else:
            record = CheckedFile(name, None, job.size, b"", job.mtime_ns, health, str(error))
            register(self._workspace, None, [record], self._report, returns=self._request.returns)

    def _take_out_gone_frames(self) -> None:
        """Forget the frames that a changed file no longer holds, as one `forget` would."""
        gone = [
            replace(record, size=file.job.size, mtime_ns=file.job.mtime_ns, health=GONE)
            for file in self._files.values()
            for part, record in file.earlier.items()
            if not (file.failed or part in file.parts or part in file.job.known)
            if record.health == GOOD and not record.forgotten
        ]
        if gone:
            with self._workspace.write() as connection:
                number = last_forget(connection) + 1
                record_forgotten_paths(connection, number, [])
                for some in chunks(gone, FRAMES_PER_COMMIT):
                    record_files(connection, [replace(one, forgotten=number) for one in some])
            self._report.gone += len(gone)


def _attempt(job: Job) -> tuple[Job, Outcome | Exception]:
    try:
        return job, read_frames(job)
    except (UserError, OSError) as error:
        return job, error


def _discard_copy(job: Job) -> None:
    if job.unpacked:
        shutil.rmtree(job.unpacked.parent)


def _size_and_date(path: str, status: os.stat_result) -> tuple[int, int]:
    """Those of a Zarr store are the total size and the latest date of its files."""
    if not Path(path).is_dir():
        return status.st_size, status.st_mtime_ns
    every = [file.lstat() for file in files_of(Path(path))]
    return sum(one.st_size for one in every), max(one.st_mtime_ns for one in every)
