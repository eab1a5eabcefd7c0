"""Importing a label file."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection

from curate.labels.files import (
    HEADER_WITHIN_LINES,
    MAX_LABEL_FILE_BYTES,
    LabelRow,
    Rejection,
    parse_labels,
    region_mask,
)
from curate.labels.locating import Locator, Mention, Pictured
from curate.labels.merging import SOURCE, Earlier, Merger, at_its_time
from curate.labels.studio.exports import is_export, parse_export
from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.store.candidates import Scope
from db.store.grids import read_grids
from db.store.labels import REVIEW, Label, Region, add_labels, add_regions, standing_regions
from db.store.labels.history import IMPORT, PULL, Batch, Names, name_key, new_batch, read_batches
from db.store.labels.points import read_labels
from db.store.labels.regions import pack_mask
from db.store.pictures import candidates_in_files
from db.support.errors import UserError
from db.support.files import sha256_of
from db.support.progress import progress
from db.workspace import Workspace

ROWS_PER_COMMIT, PICTURES_PER_COMMIT = 20_000, 500
# The first release gave this name to all rows that named no one.
RELEASED_ANNOTATOR = "imported"

Lot = list[tuple[Pictured, LabelRow]]
# What each voter has said of one place, oldest first. Derived labels have one voice, under None.
Past = dict[str | None, list[Earlier]]


class _Claim(NamedTuple):
    """A row, what it is about (as the arguments of its label), and what has been said of that."""

    row: LabelRow
    place: Hashable
    about: dict[str, Any]
    past: Past


@dataclass(frozen=True)
class LabelImport:
    """Counts of rows: `imported` gave a new answer, and `known` had nothing new to say.

    Of the known ones, `outdated` were answered otherwise since. `annotator` is the name given to
    rows that have none, and `frames` counts the pictures that came in with the file.
    """

    imported: int
    known: int
    rejected: int
    outdated: int
    annotator: str | None
    frames: int
    problems: list[Rejection] = field(repr=False)


def import_labels(
    workspace: Workspace,
    path: str | Path,
    *,
    target: str | None = None,
    annotator: str | None = None,
    derived: bool = False,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
) -> LabelImport:
    """Add the labels of a file, importing the pictures it names if they are new.

    The options fill in what a row leaves out; with no `annotator`, the file's name stands in. Bad
    rows are reported and the rest go in. Importing a file again adds nothing, and does not undo an
    answer that was changed since. `undo_labels` takes an import back.
    """
    path = Path(path).expanduser().resolve()
    mentioned: dict[Mention, list[LabelRow]] = defaultdict(list)
    problems, total = [], 0
    for row in _read(path):
        total += 1
        if isinstance(row, Rejection):
            problems.append(row)
        else:
            mentioned[Mention(row.file, row.series, row.time)].append(row)
    if not total:
        raise UserError(
            f"{path} holds no labels. Give a CSV with the columns file,row,col,label, "
            "lines of `PATH y` and `PATH n`, or a Label Studio export with annotations."
        )

    locator = Locator(
        workspace,
        path.parent,
        mentioned,
        target=target,
        site=site,
        product=product,
        profile=profile,
    )
    by_frame: dict[int, list[tuple[Pictured, list[LabelRow]]]] = defaultdict(list)
    for mention, rows in mentioned.items():
        try:
            picture = locator.picture(mention)
            by_frame[picture.frame_id].append((picture, rows))
        except UserError as fault:
            cause = str(fault)
            problems += [Rejection(row.line, cause) for row in rows]

    asked = {"target": target, "derived": derived, "site": site, "product": product}
    run = _Import(workspace, path, locator, (annotator or "").strip(), asked)
    with progress("Importing labels", total - len(problems)) as advance, workspace.kept_open():
        for lot in _lots(by_frame):
            with workspace.write() as connection:
                run.add(connection, lot)
            advance(len(lot))
    problems = sorted(problems + run.problems, key=lambda problem: problem.line)
    unnamed = any(not row.annotator for rows in mentioned.values() for row in rows)
    return LabelImport(
        imported=run.counts["new"],
        known=total - run.counts["new"] - len(problems),
        rejected=len(problems),
        outdated=run.counts["outdated"],
        annotator=run.annotator if unnamed else None,
        frames=locator.imported,
        problems=problems,
    )


def _read(path: Path) -> Iterator[LabelRow | Rejection]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_LABEL_FILE_BYTES >> 20} MB. Split it into parts.")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            head = list(islice(stream, HEADER_WITHIN_LINES))
            yield from (parse_export if is_export(head) else parse_labels)(chain(head, stream))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _lots(
    by_frame: dict[int, list[tuple[Pictured, list[LabelRow]]]],
) -> Iterator[Lot]:
    """The rows in lots to commit. Those of a frame stay together, so that the last one can win."""
    lot: Lot = []
    for count, mentions in enumerate(by_frame.values(), 1):
        its = [(picture, row) for picture, rows in mentions for row in rows]
        lot += its if len(mentions) == 1 else sorted(its, key=lambda one: one[1].line)
        if len(lot) >= ROWS_PER_COMMIT or not count % PICTURES_PER_COMMIT or count == len(by_frame):
            yield lot
            lot = []


class _Import:
    """One file on its way in. Its batch is made when the first label needs it."""

    def __init__(
        self,
        workspace: Workspace,
        path: Path,
        locator: Locator,
        annotator: str,
        asked: dict[str, Any],
    ) -> None:
        self.locator, self.derived, self.counts = locator, asked["derived"], Counter[str]()
        stored, sha256 = workspace.stored_path(path), sha256_of(path).hex()
        with workspace.read() as connection:
            self.names = Names(connection)
            earlier = [one for one in read_batches(connection, [IMPORT, PULL]) if not one.undone]
        self.unnamed = not annotator
        self.annotator = annotator or self._name_after(path, stored, sha256, earlier)
        same = {"sha256": sha256, "annotator": annotator, **asked}
        copies = [
            one.id
            for one in earlier
            if same.items() <= one.details.items()
            if annotator or self.names.now(one.details["as"], one.id) == self.annotator
        ]
        self.first_import = copies[0] if copies else None
        self.merger = Merger({one.id: one.created_at for one in earlier}, again=bool(copies))
        self.details = same | {"file": stored, "as": self.annotator, "frames": locator.imported}
        self.batch: int | None = None
        self.problems: list[Rejection] = []

    def _name_after(self, path: Path, stored: str, sha256: str, earlier: Sequence[Batch]) -> str:
        """A file keeps the name that it had, edited or moved. Another file gets another name."""
        imports = [one for one in earlier if one.kind == IMPORT]
        moved = [one for one in imports if one.details["sha256"] == sha256]
        edited = [one for one in imports if one.details["file"] == stored]
        if same := moved + [one for one in edited if one in moved or not one.details["annotator"]]:
            return self.names.now(same[-1].details["as"], same[-1].id)
        taken = {name_key(one.details["as"]) for one in imports}
        names = ("/".join(path.parts[-depth:]) for depth in range(1, len(path.parts)))
        return next((name for name in names if name_key(name) not in taken), str(path))

    def add(self, connection: Connection, lot: Lot) -> None:
        """Store what these rows add."""
        points = self._points(connection, [one for one in lot if not one[1].region])
        if labels := [Label(**fields) for fields in self._additions(points)]:
            add_labels(connection, labels, self._batch(connection))
        # A frame at a time, since each mask is as large as the picture.
        drawn = (one for one in lot if one[1].region)
        for _, rows in groupby(drawn, lambda one: one[0].frame_id):
            for fields in self._additions(self._regions(connection, list(rows))):
                add_regions(connection, [Region(**fields)], self._batch(connection))

    def _batch(self, connection: Connection) -> int:
        self.batch = self.batch or new_batch(connection, IMPORT, self.details)
        return self.batch

    def _points(self, connection: Connection, lot: Lot) -> Iterator[_Claim]:
        placed, series, wanted = [], {}, defaultdict(list)
        for picture, row in lot:
            try:
                key = picture.file_id, self.locator.place(connection, row, picture.series)
            except UserError as fault:
                self.problems.append(Rejection(row.line, str(fault)))
                continue
            placed.append((key, row))
            series[picture.series.id] = picture.series
            wanted[picture.series.id].append(key)
        found: dict[tuple[int, Place], tuple[int, bytes]] = {}
        for series_id, keys in wanted.items():
            found |= candidates_in_files(connection, series[series_id], keys)

        labels = read_labels(connection, Scope(ids=[one for one, _ in found.values()]))
        pasts: dict[int, Past] = defaultdict(dict)
        names = ("candidate_id", "annotator", "derived", *Earlier._fields)
        for one, name, derived, *label in labels.rows(*names):
            pasts[one].setdefault(_voter(name, derived), []).append(Earlier(*label))
        for key, row in placed:
            if key in found:
                one, pixels = found[key]
                about = {"candidate_id": one, "file_id": key[0], "pixels": pixels}
                yield _Claim(row, one, about, pasts[one])
            else:
                cause = f"{row.file} has no visible echo at pixel {key[1].row},{key[1].col}"
                self.problems.append(Rejection(row.line, cause))

    def _regions(self, connection: Connection, lot: Lot) -> Iterator[_Claim]:
        series, frame_id, _ = lot[0][0]
        (levels,) = read_grids(connection, [frame_id], series.picture.shape)
        stored = [(region, region.mask) for region in standing_regions(connection, [frame_id])]
        for picture, row in lot:
            try:
                mask = region_mask(row.region, levels.shape) & (levels > 0) & (levels != HIDDEN)
                if not mask.any():
                    raise UserError(f"{row.file} has no visible echo in that region")
            except UserError as fault:
                self.problems.append(Rejection(row.line, str(fault)))
                continue
            past: Past = {}
            for one, covered in stored:
                if covered[mask].all():
                    earlier = Earlier(one.answer, one.given_at, one.source, one.batch_id)
                    past.setdefault(_voter(one.annotator, one.derived), []).append(earlier)
            about = {"frame_id": frame_id, "file_id": picture.file_id, "mask": mask}
            yield _Claim(row, (pack_mask(mask), row.reviewed), about, past)

    def _additions(self, claims: Iterable[_Claim]) -> Iterator[dict[str, Any]]:
        """The arguments of each label to store. The last row for a place and voter wins."""
        last: dict[tuple[Hashable, str | None], tuple[_Claim, str]] = {}
        for claim in claims:
            name = self._annotator(claim)
            key = claim.place, _voter(self.names.now(name), self.derived or claim.row.derived)
            last.pop(key, None)
            last[key] = claim, name
        for (_, voter), ((row, _, about, pasts), name) in last.items():
            past = pasts.get(voter, [])
            try:
                decision = self.merger.decide(row, past)
            except UserError as fault:
                self.problems.append(Rejection(row.line, str(fault)))
                continue
            self.counts[decision.news] += 1
            if not decision.store:
                continue
            fields = about | {
                "annotator": name,
                "derived": voter is None,
                "given_at": decision.given_at,
                "in_run": row.in_run,
                "sampled": row.sampled,
            }
            if row.reviewed and row.first_label and not past:
                yield fields | {"answer": row.first_label, "source": SOURCE}
            yield fields | {
                "answer": row.answer,
                "source": REVIEW if row.reviewed else decision.source,
            }

    def _annotator(self, claim: _Claim) -> str:
        """A row that is on record under a name since changed must not become a second vote."""
        row, name = claim.row, claim.row.annotator or self.annotator
        if self.first_import:
            return self.names.now(name, self.first_import)
        if not claim.past:
            return name
        renamed = self.names.now(name, 0)
        if renamed != name and at_its_time(row, claim.past.get(name_key(renamed), [])):
            return renamed
        released = (
            claim.past.get(RELEASED_ANNOTATOR, []) if self.unnamed and not row.annotator else []
        )
        if any(one.answer == row.answer and not one.batch_id for one in released):
            return RELEASED_ANNOTATOR
        return name


def _voter(name: str, derived: bool) -> str | None:
    return None if derived else name_key(name)
