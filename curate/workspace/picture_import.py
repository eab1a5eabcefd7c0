"""Importing picture files where they lie."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from curate.pictures.decoding import Decoder
from curate.pictures.formats import NOT_AN_IMAGE, SUFFIXES, UNKNOWN_LEGEND, WRONG_SIZE
from curate.pictures.names import Identity, NameReader, identify
from curate.profiles import load_profile
from curate.workspace.finding import Found, other_format, unreadable
from curate.workspace.importing import name_readers
from curate.workspace.registration import CheckedFile, check_file, read_ahead, register
from curate.workspace.remarks import (
    always_lit_pixels,
    colours_in_no_legend,
    repeated_pictures,
)
from curate.workspace.requests import ImportReport, ImportRequest
from db.radar.places import Place
from db.radar.profile import BUILT_IN_PROFILES, Profile
from db.radar.series import Series
from db.store.files.forgotten import ReturnRule
from db.store.files.integrity import misplaced_frames
from db.store.files.placement import record_files
from db.store.files.records import FileRecord, files_by_path, frame_files, stale_files
from db.store.frames import GOOD
from db.store.series import all_series, ensure_series, series_by_id
from db.store.targets import site_targets
from db.support.errors import UserError, argument
from db.support.progress import progress
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

FILES_PER_JOB = 128
FILES_PER_COMMIT = 1024
MISFITS = (WRONG_SIZE, UNKNOWN_LEGEND)
_NEEDS_PROFILE = "Make a profile for it with `curate profile draft FOLDER --out FILE.toml`"

Pending = tuple[str, Identity]


def import_files(request: ImportRequest, found: Sequence[Found], report: ImportReport) -> None:
    """Check, decode and record these pictures on all cores."""
    workspace, returns = request.workspace, request.returns
    plan = _Plan(request, report)
    for some in chunks(found, 5000):
        plan.consider(some, returns)
    plan.adopt_profiles()
    hidden = [
        (chosen, counts)
        for chosen, pending in plan.by_profile()
        for counts in _import(workspace, chosen, pending, report, returns)
    ]
    register(workspace, None, plan.nameless, report, returns=returns)
    decode_stale(workspace, report)
    if times := [identity.time for some in plan.pending.values() for _, identity in some]:
        report.repeats = repeated_pictures(workspace, (min(times), max(times)))
    if report.good and not request.only_new:
        report.unknown_colours = colours_in_no_legend(hidden)
        report.always_lit = always_lit_pixels(workspace, plan.pending)


def read_again(workspace: Workspace, series: Series, record: FileRecord) -> CheckedFile:
    """The frame of a record, from its file."""
    identity = Identity(series.site, series.product, record.time or 0, record.composite)
    return check_file(str(workspace.full_path(record.path)), identity, _decoder_of(series))


@lru_cache(maxsize=1)
def _decoder_of(series: Series) -> Decoder:
    return Decoder(series.profile)


def decode_stale(workspace: Workspace, report: ImportReport, *, always: bool = False) -> None:
    """Decode the files that have yet to be decoded by their series' profile, where they exist.

    If there were any, or `always`, frames that do not follow from the files are then put right.
    """
    with workspace.read() as connection:
        stale, known = stale_files(connection), series_by_id(connection)
    pending = defaultdict(list)
    for record in stale:
        assert record.slot
        series, path = known[record.slot[0]], workspace.full_path(record.path)
        if not series.profile.numbers and os.access(path, os.R_OK):
            identity = Identity(series.site, series.product, record.slot[1], record.composite)
            if not record.grid_sha256 and (named := NameReader(series.profile).read(str(path))):
                identity = identity._replace(composite=named.composite)
            pending[series].append((str(path), identity))
    skipped = report.skipped
    for series, files in pending.items():
        _import(workspace, series.profile, files, report, ReturnRule())
    report.skipped = skipped
    if pending or always:
        with workspace.write() as connection:
            for slots in chunks(misplaced_frames(connection), FILES_PER_COMMIT):
                record_files(connection, [], also=slots)
            stale = stale_files(connection)
    report.stale = sum(bool(record.grid_sha256) for record in stale)


class _Plan:
    """Sorts files into those known already, those to decode, and those of no series or time."""

    def __init__(self, request: ImportRequest, report: ImportReport) -> None:
        workspace, profile = request.workspace, request.profile
        site, product = request.options.site, request.options.product
        self.workspace, self.report, self.only_new = workspace, report, request.only_new
        self.usual = name_readers(workspace, site=site, product=product, profile=profile)
        # The settings give a site and product to new files only. Only an option moves a known one.
        self._given = name_readers(
            workspace, site=site, product=product, profile=profile, settings=False
        )
        self._own_profile = profile is not None
        with workspace.read() as connection:
            self._by_id = series_by_id(connection)
            self._series = {(one.site, one.product): one for one in all_series(connection)}
        self.profiles: dict[tuple[str, str], Profile] = {}
        self.pending: dict[tuple[str, str], list[Pending]] = defaultdict(list)
        self.nameless: list[CheckedFile] = []
        self._redecoded: set[tuple[str, str]] = set()
        self._causes: dict[tuple[str, int], str] = {}

    def consider(self, found: Sequence[Found], returns: ReturnRule) -> None:
        stored = {self.workspace.stored_path(path): (path, status) for path, status in found}
        with self.workspace.read() as connection:
            records = files_by_path(connection, stored)
        for key, (path, status) in stored.items():
            record = records.get(key)
            if record and record.forgotten and not returns.brings_back(path, record):
                self.report.forgotten.append(path)
            else:
                self._consider(path, status, None if record and record.forgotten else record)

    def _consider(self, path: str, status: os.stat_result, record: FileRecord | None) -> None:
        known = None
        if record and record.slot and (series := self._by_id.get(record.slot[0])):
            known = Identity(series.site, series.product, record.slot[1], record.composite)
        unchanged = (
            record and record.size == status.st_size and record.mtime_ns == status.st_mtime_ns
        )
        readers = self._given if known else self.usual
        index, identity = (0, None) if known and self.only_new else identify(path, readers)
        if known and identity:
            given = identity.site or known.site, identity.product or known.product
            fits = given[1] in readers[index].profile.products
            identity = Identity(*given, *identity[2:]) if fits else identity
        elif known and (self.only_new or not self._own_profile):
            identity = known
        if identity and identity.site and identity.product:
            key = identity.site, identity.product
            if key not in self.profiles:
                self._choose_profile(key, readers[index].profile)
            stale = key in self._redecoded or (record and record.stale)
            if unchanged and known and identity[:3] == known[:3] and not stale:
                self.report.skipped += 1
            else:
                self.pending[key].append((path, identity))
        elif unchanged and not identity and (known or not self._own_profile):
            self.report.skipped += 1
        else:
            self._explain(path, identity)

    def _choose_profile(self, key: tuple[str, str], reading: Profile) -> None:
        """A series keeps its profile unless another is given. A built-in one is kept up to date."""
        chosen = reading
        if key in self._series and (self.only_new or not self._own_profile):
            chosen = self._series[key].profile
            chosen = load_profile(chosen.name) if chosen.name in BUILT_IN_PROFILES else chosen
        self.profiles[key] = chosen
        if key in self._series and self._series[key].profile.decoding != chosen.decoding:
            self._redecoded.add(key)

    def by_profile(self) -> list[tuple[Profile, list[Pending]]]:
        groups: dict[int, tuple[Profile, list[Pending]]] = {}
        for key, files in self.pending.items():
            profile = self.profiles[key]
            groups.setdefault(id(profile), (profile, []))[1].extend(files)
        return list(groups.values())

    def adopt_profiles(self) -> None:
        """Store the profile chosen for each series among the files, where it has changed."""
        for key, profile in self.profiles.items():
            series = self._series.get(key)
            if series and series.profile != profile:
                _require_pictures(self.workspace, series, Series(series.id, *key, profile))
                with self.workspace.write() as connection:
                    ensure_series(connection, profile, *key, any_scale=True)

    @cached_property
    def _decoders(self) -> list[Decoder]:
        return [Decoder(reader.profile) for reader in self.usual]

    def _explain(self, path: str, identity: Identity | None) -> None:
        """Report why a file gets no series or time. If it is damaged, it is recorded instead."""
        # Finding the cause is slow, so it is reused for names of the same length in one folder.
        kind = path.rpartition(os.sep)[0], len(path)
        try:
            cause = (identity and self._causes.get(kind)) or self._cause(path, identity)
        except OSError as error:
            self.report.leave_out(path, unreadable(error))
            return
        if cause:
            self._causes |= {kind: cause} if identity else {}
            self.report.leave_out(path, cause)

    def _cause(self, path: str, identity: Identity | None) -> str | None:
        if cause := other_format(path):
            return cause
        for decoder in self._decoders:
            file = check_file(path, None, decoder)
            if file.health not in MISFITS:
                break
        else:
            if self._own_profile:
                return f"it does not fit the profile '{decoder.profile.name}': {file.detail}"
            return f"no profile fits it. {_NEEDS_PROFILE}"
        if identity:
            lacking = [name for name in ("site", "product") if not getattr(identity, name)]
            flags = " and ".join(map(argument, lacking))
            return f"its name has no {' or '.join(lacking)}; give {flags}"
        if file.health == GOOD:
            return self.usual[self._decoders.index(decoder)].why_unread(path)
        if file.health == NOT_AN_IMAGE and Path(path).suffix.lower() not in SUFFIXES:
            return file.detail
        self.nameless.append(file)
        return None


def _require_pictures(workspace: Workspace, stored: Series, offered: Series) -> None:
    """Refuse a profile that numbers the levels anew, if any picture cannot be decoded again."""
    if stored.top_level != offered.top_level:
        with workspace.read() as connection:
            paths = [record.path for record in frame_files(connection, stored, range(1 << 62))]
        if gone := [path for path in paths if not workspace.full_path(path).exists()]:
            raise UserError(
                f"The profile gives {stored.name} another number of levels, so all its pictures "
                f"must be decoded again, but {len(gone):,} are gone, such as {gone[0]}. Import "
                "them from where they lie now, by the old profile, or `curate forget` them."
            )


def _import(
    workspace: Workspace,
    profile: Profile,
    pending: list[Pending],
    report: ImportReport,
    returns: ReturnRule,
) -> list[dict[str, int]]:
    """Decode and record files. Returns each one's hidden pixels, by series and archive or live."""
    decoder, places = Decoder(profile), {}
    with workspace.read() as connection:
        for site in {identity.site for _, identity in pending if identity.site}:
            built_in = profile.sites[site].targets.values() if site in profile.sites else ()
            known = [target.place for target in site_targets(connection, site)]
            places[site] = known or [Place(*pixel, 2) for pixel in built_in]

    def check(path: str, identity: Identity) -> CheckedFile | str:
        try:
            return check_file(path, identity, decoder, places[identity.site or ""])
        except OSError as error:
            return unreadable(error)

    def jobs() -> Iterator[Sequence[Pending]]:
        for job in chunks(pending, FILES_PER_JOB):
            read_ahead(path for path, _ in job)
            yield job

    def record(files: list[CheckedFile]) -> None:
        for some in chunks(files, FILES_PER_COMMIT):
            register(workspace, profile, some, report, returns=returns)

    results = chain.from_iterable(parallel_map(lambda job: [check(*one) for one in job], jobs()))
    batch, misfits = [], []
    hidden: dict[tuple[object, ...], dict[str, int]] = defaultdict(dict)
    with progress("Importing", len(pending)) as advance:
        for (path, identity), file in zip(pending, results, strict=True):
            if isinstance(file, str):
                report.leave_out(path, file)
            elif file.health in MISFITS:
                misfits.append((identity, file))
            else:
                batch.append(file)
                if file.health == GOOD and not identity.composite:
                    hidden[identity[:2], file.archive][path] = file.hidden
            if len(batch) == FILES_PER_COMMIT:
                record(batch)
                batch = []
            advance(1)
    record(batch)

    # A whole picture that does not fit is damaged only if its series exists without it. Otherwise
    # the profile is the likelier fault.
    with workspace.read() as connection:
        held = {(one.site, one.product) for one in all_series(connection)}
    advice = _NEEDS_PROFILE if profile.name in BUILT_IN_PROFILES else "Correct the profile"
    for file in (file for identity, file in misfits if identity[:2] not in held):
        cause = f"it does not fit the profile '{profile.name}': {file.detail}. {advice}"
        report.leave_out(file.path, cause)
    record([file for identity, file in misfits if identity[:2] in held])
    return list(hidden.values())
