"""Importing files where they lie, each by the reader of its kind."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from curate.numeric.options import NumericOptions
from curate.pictures.names import NameReader
from curate.profiles import check_site, profiles_to_try
from curate.workspace.finding import FileFinder, Found, holds_numbers, other_format
from curate.workspace.registration import CheckedFile
from curate.workspace.requests import ImportReport, ImportRequest
from db.radar.series import Series
from db.store.files.forgotten import ReturnRule
from db.store.files.records import FileRecord
from db.store.series import all_series
from db.support.errors import UserError
from db.workspace import Workspace


def _reader(*, numeric: bool) -> ModuleType:
    """The module that reads such files. Each has the functions `import_files` and `read_again`."""
    if numeric:  # Imported only now, since its libraries are slow to load.
        from curate.numeric import importing

        return importing
    from curate.workspace import picture_import

    return picture_import


def read_again(workspace: Workspace, series: Series, record: FileRecord) -> CheckedFile | None:
    """The frame of a record, read from its file once more."""
    return _reader(numeric=bool(series.profile.numbers)).read_again(workspace, series, record)


def import_pictures(
    workspace: Workspace,
    paths: str | Path | Iterable[str | Path],
    *,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
    only_new: bool = False,
    variable: str | None = None,
    units: str | None = None,
    stamp: str | None = None,
    gain: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    bbox: tuple[float, float, float, float] | None = None,
    filtered: bool | None = None,
) -> ImportReport:
    """Check, decode and register the pictures and numeric radar at `paths`, on all cores.

    Files that are known and unchanged are skipped, so an interrupted run resumes. `site` and
    `product` fill in what a picture's name lacks, and move a file that is on record elsewhere. A
    changed `profile` has its series decoded again. A forgotten picture comes back only if the path
    that was forgotten is named, not a folder above it. With `only_new`, nothing on record is moved
    and nothing forgotten comes back. The files themselves are only read.

    The other options are for numeric radar, and supply what a file does not say: which `variable`
    is the rain; its `units`; whether a time `stamp` is the `"start"` or `"end"` of its period; and
    the `gain`, `offset` and `nodata` of its stored numbers. `bbox` cuts out a region, by its west,
    south, east and north edges in degrees. `filtered` says that the product needs no cleaning.
    """
    workspace.require_writable()
    names = [NameReader(one) for one in profiles_to_try(workspace, profile)]
    suffixes = tuple({end for reader in names for end in reader.suffixes})
    finder = FileFinder(paths, suffixes, numeric=True)
    by_kind: dict[bool, list[Found]] = defaultdict(list)
    for path, status in finder:
        by_kind[not path.lower().endswith(suffixes) and holds_numbers(path)].append((path, status))

    report = ImportReport()
    for path, cause in finder.unreadable:
        report.leave_out(path, cause)
    report.ignored = [{"suffix": end, "files": n} for end, n in finder.ignored.most_common()]
    other = None if by_kind else finder.first_ignored
    if other and (why := other_format(other)):
        report.leave_out(other, why)

    with workspace.read() as connection:
        named = [] if only_new else [str(path) for path in finder.named]
        returns = ReturnRule.for_import(connection, str(workspace.root), named)
    options = NumericOptions(
        site, product, variable, units, stamp, gain, offset, nodata, bbox, filtered
    )
    request = ImportRequest(workspace, options, profile, only_new, returns)
    with workspace.kept_open():
        for numeric in sorted(by_kind) or [False]:
            _reader(numeric=numeric).import_files(request, by_kind[numeric], report)
    return report


def name_readers(
    workspace: Workspace,
    *,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
    settings: bool = True,
) -> list[NameReader]:
    """A reader for each profile to try, with the workspace's `settings` as defaults."""
    readers, refusals, profiles = [], [], profiles_to_try(workspace, profile)
    if site:
        with workspace.read() as connection:
            check_site(profiles, site, {series.site for series in all_series(connection)})
    for one in profiles:
        usual_site = workspace.settings.site if settings and len(one.sites) != 1 else None
        usual_product = workspace.settings.product if settings else None
        try:
            if product:
                one.product_code(product)
        except UserError as refusal:
            refusals.append(refusal)
            continue
        readers.append(NameReader(one, site or usual_site, product or usual_product))
    if not readers:
        raise refusals[0]
    return readers
