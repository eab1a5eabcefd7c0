"""Fetch the HRRR fields and MRMS rain for a period, from NOAA's archives or a mirror."""

import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from db.support.atomic_writes import always
from db.support.errors import UserError, argument
from db.support.grids import grib
from db.support.http import Client, Fault, NotFound, Span
from db.support.times import When
from raincheck.data.fields import (
    Entry,
    Field,
    FieldChoice,
    format_index,
    hour_advice,
    load_fields,
    parse_index,
    whole_index,
)
from raincheck.data.periods import HOUR, SECOND, on_marks, parse_duration, parse_period
from raincheck.errors import DamagedFile
from raincheck.reports import terminal
from raincheck.results import Result
from raincheck.storage import write_bytes
from raincheck.tasks import workers

HRRR_URL = "https://noaa-hrrr-bdp-pds.s3.amazonaws.com"
PASS2_URL = "https://noaa-mrms-pds.s3.amazonaws.com"
GAUGECORR_URL = "https://mtarchive.geol.iastate.edu"
FIRST_PASS2 = np.datetime64("2020-10-14T20:00:00")
#: Some of the last hours of the GaugeCorr product. One is fetched because it marks where no radar
#: sees, which the later Pass2 product does not.
COVERAGE_HOURS = np.array(["2020-10-01T12", "2020-09-15T12", "2020-09-01T12"], "datetime64[s]")

FIRST_RUN = np.datetime64("2014-07-30")
#: Before this date, an HRRR run forecast only 15 hours ahead.
FIRST_LONG_RUN = np.datetime64("2016-08-23")

LARGEST_REPLY_BYTES = 300 << 20
MOST_HOURS = 20 * 8784
GIVE_UP_AFTER = 12
MB_A_FIELD, MB_OF_RAIN = 1.1, 1.5


Read = TypeVar("Read")


class Archive:
    """Files by key, under a URL or a local folder laid out the same way."""

    def __init__(self, root: str, client: Client) -> None:
        self.root, self.client = root.rstrip("/"), client
        self.remote = root.lower().startswith(("http://", "https://"))
        if not (self.remote or Path(root).is_dir()):
            raise UserError(f"{root} is neither an http(s) URL nor a folder.")

    def get(self, key: str, read: Callable[[bytes], Read], span: Span | None = None) -> Read:
        """`read` of a file, or of its bytes from span[0] up to span[1] or the end.

        Raises NotFound, or a Fault once a damaged reply has been asked for several times.
        """

        def checked(content: bytes) -> Read:
            try:
                return read(content)
            except DamagedFile as error:
                raise Fault(str(error).rstrip(".")) from error

        if self.remote:
            return self.client.get(f"{self.root}/{key}", checked, span=span)
        if not (path := Path(self.root, key)).is_file():
            raise NotFound
        start, end = span or (0, None)
        with path.open("rb") as file:
            file.seek(start)
            return checked(file.read(-1 if end is None else end - start))


@dataclass
class _HrrrFile:
    """What is wanted of one forecast hour of one run."""

    run: datetime
    hour: int
    fields: list[Field] = field(default_factory=list)
    with_rain: bool = False

    def __str__(self) -> str:
        return f"HRRR {self.run:%Y-%m-%dT%H} f{self.hour:02}"

    @property
    def key(self) -> str:
        return f"hrrr.{self.run:%Y%m%d}/conus/hrrr.t{self.run:%H}z.wrfsfcf{self.hour:02}.grib2"

    def path(self, folder: Path) -> Path:
        return folder / self.key.replace("/conus", "").replace(".grib2", ".subset.grib2")

    def index(self, archive: Archive) -> list[Entry]:
        return archive.get(f"{self.key}.idx", partial(parse_index, name=f"{self.key}.idx"))

    def fetch(self, archive: Archive, folder: Path) -> tuple[int, list[str]]:
        """The bytes downloaded, and the wanted fields that this run does not have."""
        held = whole_index(path := self.path(folder))
        if not self._lacking(held):
            return 0, []
        index = self.index(archive)
        chosen = chain(held, *self._wanted(index).values())
        kept = {(entry.variable, entry.level, entry.period) for entry in chosen}
        entries = [entry for entry in index if (entry.variable, entry.level, entry.period) in kept]
        if len(entries) == len(held):
            return 0, self._lacking(entries)
        parts = [_read_messages(archive, self.key, run) for run in _adjoining(entries)]
        content = b"".join(part for part, _ in parts)
        write_bytes(path, content, supersedes=always)  # It includes the earlier messages.
        lengths = [length for _, some in parts for length in some]
        write_bytes(Path(f"{path}.idx"), format_index(entries, lengths), supersedes=always)
        return len(content), self._lacking(entries)

    def refuse_lacking_fields(self, archive: Archive, folder: Path) -> None:
        """Check the file's index for the fields. If it cannot be read, the download says so."""
        held = whole_index(self.path(folder))
        if all(wanted.entries_in(held) for wanted in self.fields):
            return
        with suppress(NotFound, Fault):
            index = self.index(archive)
            lacking = [wanted for wanted in self.fields if not wanted.entries_in(index)]
            if empty := [f.name for f in lacking if not self.hour and any(map(f.names, index))]:
                raise UserError(hour_advice(empty))
            if lacking:
                raise _lacks(f"{self} has no {', '.join(f.name for f in lacking)}")

    def _wanted(self, index: list[Entry]) -> dict[str, list[Entry]]:
        found = {wanted.name: wanted.entries_in(index) for wanted in self.fields}
        rain = [entry for entry in index if entry.is_hour_of_rain(self.hour)]
        return found | ({"forecast rain": rain} if self.with_rain else {})

    def _lacking(self, index: list[Entry]) -> list[str]:
        return [name for name, entries in self._wanted(index).items() if not entries]


def _lacks(cause: str) -> UserError:
    return UserError(
        f"{cause}, so nothing was downloaded. Choose another period, or name the fields that you "
        f"want with {argument('fields')}."
    )


def _adjoining(entries: list[Entry]) -> list[list[Entry]]:
    """Group the entries that lie next to each other in the file, as one request can bring them."""
    runs: list[list[Entry]] = []
    for entry in entries:
        if not runs or runs[-1][-1].end != entry.start:
            runs.append([])
        runs[-1].append(entry)
    return runs


def _read_messages(archive: Archive, key: str, entries: list[Entry]) -> tuple[bytes, list[int]]:
    first = entries[0].start

    def with_lengths(content: bytes) -> tuple[bytes, list[int]]:
        found = grib.spans(io.BytesIO(content), name=f"What came of {key}")
        if [first + start for start, _ in found] != [entry.start for entry in entries]:
            raise DamagedFile(f"{key} does not hold the messages that its index lists.")
        return content, [length for _, length in found]

    return archive.get(key, with_lengths, (first, entries[-1].end))


def mrms_key(time: np.datetime64) -> str:
    """Where the archives keep the gauge-corrected rain of the hour that ends at `time`."""
    at = time.item()
    if time >= FIRST_PASS2:
        product = "MultiSensor_QPE_01H_Pass2_00.00"
        return f"CONUS/{product}/{at:%Y%m%d}/MRMS_{product}_{at:%Y%m%d-%H}0000.grib2.gz"
    product = "GaugeCorr_QPE_01H"
    return f"{at:%Y/%m/%d}/mrms/ncep/{product}/{product}_00.00_{at:%Y%m%d-%H}0000.grib2.gz"


def _fetch_mrms(times: np.ndarray, archive: Archive, folder: Path) -> tuple[int, list[str]]:
    """The first of `times` that the archive has."""

    def checked(content: bytes, name: str) -> bytes:
        grib.spans(io.BytesIO(grib.unzip(content, name=name)), name=name)
        return content

    for time in times:
        key = mrms_key(time)
        path = folder / f"mrms.{time.item():%Y%m%d}" / Path(key).name
        with suppress(FileNotFoundError, DamagedFile):
            checked(path.read_bytes(), key)
            return 0, []
        with suppress(NotFound):
            content = archive.get(key, partial(checked, name=key))
            write_bytes(path, content, supersedes=always)
            return len(content), []
    raise NotFound


def _hrrr_files(times: np.ndarray, fields: tuple[Field, ...], lead: int) -> list[_HrrrFile]:
    files: dict[tuple[datetime, int], _HrrrFile] = {}

    def file_of(run: datetime, hour: int) -> _HrrrFile:
        return files.setdefault((run, hour), _HrrrFile(run, hour))

    for time in times.tolist():
        for wanted in fields:
            hour = wanted.forecast_hour
            file_of(time - timedelta(hours=hour), hour).fields.append(wanted)
        file_of(time, lead).with_rain = True
    return list(files.values())


def fetch(
    folder: Path | str,
    *,
    first: When,
    last: When,
    every: str = "1h",
    lead: str = "3h",
    fields: FieldChoice = None,
    hrrr_url: str | None = None,
    mrms_url: str | None = None,
    connections: int = 8,
    dry_run: bool = False,
) -> Result:
    """Download what `build` needs for samples from `first` to `last`, and is not there yet.

    For each time that is the `fields`, by byte range; MRMS rain of the hour ending `lead` later;
    and HRRR's own forecast of that hour. Either URL may be a mirror or a local folder. Returns
    counts of files; one that fails is listed with the reason and leaves nothing behind. A period
    whose first or last time lacks a field is refused before the download.
    """
    table, times, ahead = load_fields(fields), _hours(first, last, every), parse_duration(lead)
    if ahead % HOUR or not HOUR <= ahead <= 18 * HOUR:
        raise UserError(f"{argument('lead', lead)} is not among HRRR's whole hours, 1h to 18h.")
    _refuse_early(times[0], table, ahead)
    megabytes = round(len(times) * (len(table) * MB_A_FIELD + MB_OF_RAIN))
    if dry_run:
        return Result({"times": len(times), "estimated_mb": megabytes}, terminal.fetched)
    with Client(
        connections=connections, timeout_seconds=60, max_reply_bytes=LARGEST_REPLY_BYTES
    ) as client:
        hrrr, pass2, gaugecorr = (
            Archive(url, client)
            for url in (hrrr_url or HRRR_URL, mrms_url or PASS2_URL, mrms_url or GAUGECORR_URL)
        )
        for file in _hrrr_files(np.unique(times[[0, -1]]), table, int(ahead / HOUR)):
            file.refuse_lacking_fields(hrrr, Path(folder))
        jobs: dict[str, Callable[[Path], tuple[int, list[str]]]] = {
            str(file): partial(file.fetch, hrrr)
            for file in _hrrr_files(times, table, int(ahead / HOUR))
        }
        for time in times + ahead:
            archive = pass2 if time >= FIRST_PASS2 else gaugecorr
            jobs[f"MRMS {time}"] = partial(_fetch_mrms, np.array([time]), archive)
        if times[-1] + ahead >= FIRST_PASS2:
            jobs["MRMS coverage"] = partial(_fetch_mrms, COVERAGE_HOURS, gaugecorr)
        counts = _run(jobs, Path(folder), connections)
    return Result({"times": len(times), **counts}, terminal.fetched)


def _refuse_early(first: np.datetime64, fields: tuple[Field, ...], ahead: np.timedelta64) -> None:
    if first < FIRST_RUN:
        raise UserError(f"HRRR's archive begins on {FIRST_RUN}. Choose a later period.")
    if ahead > 15 * HOUR and first < FIRST_LONG_RUN:
        raise UserError(
            f"Before {FIRST_LONG_RUN}, HRRR ran only 15 hours. "
            "Choose a shorter lead or a later period."
        )
    if late := [
        f"{f.name} before {f.since}" for f in fields if f.since and first < np.datetime64(f.since)
    ]:
        raise _lacks(f"HRRR has no {' and no '.join(late)}")


def _hours(first: When, last: When, every: str) -> np.ndarray:
    start, end = parse_period(first, last)
    if (end - start) / HOUR > MOST_HOURS:
        raise UserError("That is over 20 years, and HRRR began in 2014. Check the dates.")
    hours = np.arange(start.astype("datetime64[h]").astype("datetime64[s]"), end + SECOND, HOUR)
    times = hours[(hours >= start) & on_marks(hours, every)]
    if not len(times):
        raise UserError(f"No whole hour from {start} to {end} is on a mark of {every}.")
    return times


def _run(
    jobs: dict[str, Callable[[Path], tuple[int, list[str]]]], folder: Path, connections: int
) -> dict[str, Any]:
    def attempt(name: str) -> tuple[int, list[str]] | Exception:
        try:
            return jobs[name](folder)
        except (NotFound, Fault) as error:
            return error

    sizes, unavailable, failed, in_a_row = [], [], {}, 0
    lacking: Counter[str] = Counter()
    with workers(None, threads=connections) as pool:
        for name, result in zip(jobs, pool.map(attempt, list(jobs), doing="Fetching"), strict=True):
            in_a_row = in_a_row + 1 if isinstance(result, Fault) else 0
            if in_a_row == GIVE_UP_AFTER:
                raise UserError(f"{in_a_row} files in a row failed: {result}. Run it again later.")
            if isinstance(result, NotFound):
                unavailable.append(name)
            elif isinstance(result, Exception):
                failed[name] = str(result)
            else:
                sizes.append(result[0])
                lacking.update(result[1])
    if not sizes and not failed:
        raise UserError(
            "The archives have none of these files. Check the dates (HRRR and MRMS begin in late "
            f"2014); if they are right, the files have moved: give {argument('hrrr_url')} and "
            f"{argument('mrms_url')}."
        )
    return {
        "downloaded": len(sizes) - sizes.count(0),
        "skipped": sizes.count(0),
        "bytes": sum(sizes),
        "unavailable": unavailable,
        "failed": failed,
        "fields_not_in_index": dict(lacking),
    }
