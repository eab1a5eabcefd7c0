"""Importing picture files where they lie."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sqlalchemy import select

from curate.pictures.decoding import Decoder
from curate.pictures.formats import UNKNOWN_LEGEND, WRONG_SIZE
from curate.pictures.names import Identity, NameReader, identify
from curate.profiles import profiles_to_try
from curate.workspace.registration import CheckedFile, Tally, check_file, read_ahead, register
from db import schema
from db.radar.places import Place
from db.radar.profile import Profile
from db.store.frames import GOOD
from db.store.targets import site_targets
from db.support.errors import UserError
from db.support.progress import progress
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

FILES_PER_JOB = 128
FILES_PER_COMMIT = 1024

Pending = tuple[str, Identity | None]


@dataclass
class ImportReport(Tally):
    """`unplaced` lists the files that were not recorded, each with the cause."""

    unplaced: list[dict[str, str]] = field(default_factory=list)

    def leave_out(self, path: str, cause: str) -> None:
        self.unplaced.append({"file": path.encode(errors="replace").decode(), "cause": cause})


def import_pictures(
    workspace: Workspace,
    paths: Iterable[str | Path],
    *,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
) -> ImportReport:
    """Check, decode and register the pictures at `paths`, files or folders, on all cores.

    Files that are known and unchanged are skipped, so an interrupted run resumes. `site` and
    `product` fill in what a file's name lacks. The files themselves are only read.
    """
    readers = name_readers(workspace, site=site, product=product, profile=profile)
    suffixes = {suffix for reader in readers for suffix in reader.suffixes}
    report = ImportReport()
    found = find_files(paths, suffixes, report)
    pending = _not_yet_known(workspace, found, readers, report, recheck=profile is not None)
    for index, files in pending.items():
        _import(workspace, readers[index].profile, files, report)
    return report


def name_readers(
    workspace: Workspace,
    *,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
) -> list[NameReader]:
    """A reader for each profile to try, with the workspace's settings as defaults."""
    readers, refusals = [], []
    for one in profiles_to_try(workspace, profile):
        try:
            if product:
                one.product_code(product)
        except UserError as refusal:
            refusals.append(refusal)
            continue
        usual_site = None if len(one.sites) == 1 else workspace.settings.site
        readers.append(NameReader(one, site or usual_site, product or workspace.settings.product))
    if not readers:
        raise refusals[0]
    return readers


def find_files(
    paths: Iterable[str | Path], suffixes: Collection[str], report: ImportReport
) -> Iterator[tuple[str, os.stat_result]]:
    """The files named, and those with one of `suffixes` below the folders named."""
    endings, visited = tuple(suffixes), set()

    def visit(path: str, wanted: bool) -> Iterator[tuple[str, os.stat_result]]:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of 250,000 files is slow)
            if stat.S_ISDIR(status.st_mode):
                if (status.st_dev, status.st_ino) not in visited:
                    visited.add((status.st_dev, status.st_ino))
                    for name in sorted(os.listdir(path)):  # noqa: PTH208
                        if not name.startswith("."):
                            yield from visit(path + os.sep + name, name.lower().endswith(endings))
            elif wanted and stat.S_ISREG(status.st_mode):
                path.encode()
                yield path, status
        except OSError as error:
            report.leave_out(path, f"it cannot be read ({error.strerror})")
        except UnicodeEncodeError:
            report.leave_out(path, "its path is not UTF-8 text; rename it")

    named = dict.fromkeys(map(absolute, paths))
    for path in named:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    for path in named:
        yield from visit(str(path), True)


def absolute(path: str | Path) -> Path:
    """Links to folders are resolved; a file keeps its own name, which says what it is."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _not_yet_known(
    workspace: Workspace,
    found: Iterator[tuple[str, os.stat_result]],
    readers: Sequence[NameReader],
    report: ImportReport,
    *,
    recheck: bool,
) -> dict[int, list[Pending]]:
    """The files to decode, by reader. `recheck` adds those that only failed to fit a profile."""
    files, series = schema.files, schema.series
    query = select(files.c.path, files.c.size, files.c.mtime_ns, series.c.site, series.c.product)
    query = query.outerjoin_from(files, series)
    if recheck:
        query = query.where(files.c.health.not_in([UNKNOWN_LEGEND, WRONG_SIZE]))
    pending = defaultdict(list)
    while some := list(islice(found, 5000)):
        stored = [workspace.stored_path(path) for path, _ in some]
        with workspace.read() as connection:
            rows = connection.execute(query.where(files.c.path.in_(stored))).all()
        known = {row[0]: row[1:] for row in rows}
        for (path, status), key in zip(some, stored, strict=True):
            index, identity = identify(path, readers)
            size, mtime_ns, site, product = known.get(key, (None,) * 4)
            if identity and site:
                given = identity.site or site, identity.product or product
                identity = Identity(*given, *identity[2:])
            unchanged = (size, mtime_ns) == (status.st_size, status.st_mtime_ns)
            if unchanged and (identity is None or identity[:2] == (site, product)):
                report.skipped += 1
            elif identity and not (identity.site and identity.product):
                lacking = [name for name in ("site", "product") if not getattr(identity, name)]
                flags = " and ".join(f"--{name}" for name in lacking)
                report.leave_out(path, f"its name has no {' or '.join(lacking)}; give {flags}")
            else:
                pending[index].append((path, identity))
    return pending


def _import(
    workspace: Workspace, profile: Profile, pending: list[Pending], report: ImportReport
) -> None:
    decoder = Decoder(profile)
    places: dict[str | None, list[Place]] = defaultdict(list)
    with workspace.read() as connection:
        for site in {identity.site for _, identity in pending if identity and identity.site}:
            built_in = profile.sites[site].targets.values() if site in profile.sites else ()
            known = [target.place for target in site_targets(connection, site)]
            places[site] = known or [Place(*pixel, 2) for pixel in built_in]

    def check(path: str, identity: Identity | None) -> CheckedFile | tuple[str, str]:
        try:
            file = check_file(path, identity, decoder, places[identity.site] if identity else ())
        except OSError as error:
            return path, f"it cannot be read ({error.strerror})"
        if file.health == GOOD and not identity:
            return path, f"its name gives no time; name it like {profile.names[0]}"
        return file

    def jobs() -> Iterator[Sequence[Pending]]:
        for job in chunks(pending, FILES_PER_JOB):
            read_ahead(path for path, _ in job)
            yield job

    batch: list[CheckedFile] = []
    with progress("Importing", len(pending)) as advance, workspace.kept_open():
        for results in parallel_map(lambda job: [check(*file) for file in job], jobs()):
            for result in results:
                if isinstance(result, CheckedFile):
                    batch.append(result)
                else:
                    report.leave_out(*result)
            if len(batch) >= FILES_PER_COMMIT:
                register(workspace, profile, batch, report)
                batch = []
            advance(len(results))
        register(workspace, profile, batch, report)
