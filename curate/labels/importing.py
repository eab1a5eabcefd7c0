"""Importing a label file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from curate.labels.cells import region_checksum, region_mask
from curate.labels.locating import Locator, Mention, Pictured
from curate.labels.merging import Claim, Merger
from curate.labels.parsing import MAX_LABEL_FILE_BYTES, LabelRow, parse_labels
from curate.labels.studio_exports import is_export, parse_export
from db.radar.levels import Levels, highest_level, lit
from db.store.candidates import pixels_at
from db.store.files.records import files_by_id
from db.store.grids import file_grid, read_grids, unpack
from db.store.labels import Label, StoredLabel, add_labels, read_labels
from db.store.labels.history import IMPORT, Batch, Names, name_key, new_batch, read_batches
from db.store.labels.queries import labels_set_aside
from db.support.atomic_writes import sha256_of
from db.support.errors import UserError
from db.support.progress import progress
from db.support.tables import HEADER_WITHIN_LINES, Rejection
from db.workspace import Workspace

# A region is as large as a picture while it is in memory, so it counts as many rows.
ROWS_PER_COMMIT, PICTURES_PER_COMMIT, ROWS_PER_REGION = 20_000, 500, 200

# The rows of one frame in the file's order, each with the picture that it names.
FrameRows = list[tuple[Pictured, LabelRow]]


@dataclass(frozen=True)
class LabelImport:
    """Counts of rows: `imported` gave a new answer, and `known` had nothing new to say.

    Of the known ones, `outdated` were answered otherwise or undone since. `annotator` is the name
    given to rows that have none, and `frames` counts the pictures that came in with the file.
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

    options = {"annotator": (annotator or "").strip(), "target": target, "derived": derived}
    options |= {"site": site, "product": product, "sha256": sha256_of(path).hex()}
    stored, batch = workspace.stored_path(path), None
    with workspace.read() as connection:
        merger = _merger(connection, path, stored, options)
    details = options | {"file": stored, "as": merger.annotator, "frames": locator.imported}
    with progress("Importing labels", total - len(problems)) as advance, workspace.kept_open():
        for frames in _commits(by_frame):
            with workspace.write() as connection:
                record, labels = defaultdict(list), list[Label]()
                for label in read_labels(connection, frame_ids=list(frames), with_undone=True):
                    record[label.frame_id].append(label)
                for frame_id, its in frames.items():
                    claims = _claims(connection, locator, its, record[frame_id], problems)
                    labels += merger.merge(frame_id, claims, record[frame_id])
                if labels:
                    batch = batch or new_batch(connection, IMPORT, details)
                    add_labels(connection, labels, batch)
            advance(sum(map(len, frames.values())))
    problems = sorted(problems + merger.problems, key=lambda problem: problem.line)
    unnamed = any(not row.annotator for rows in mentioned.values() for row in rows)
    return LabelImport(
        imported=merger.counts["new"],
        known=total - merger.counts["new"] - len(problems),
        rejected=len(problems),
        outdated=merger.counts["outdated"],
        annotator=merger.annotator if unnamed else None,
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


def _commits(
    by_frame: dict[int, list[tuple[Pictured, list[LabelRow]]]],
) -> Iterator[dict[int, FrameRows]]:
    """The rows to store in each transaction, by frame. A frame's rows always stay together."""
    frames, count = {}, 0
    for frame_id, mentions in by_frame.items():
        its = [(picture, row) for picture, rows in mentions for row in rows]
        frames[frame_id] = sorted(its, key=lambda one: one[1].line) if len(mentions) > 1 else its
        count += sum(ROWS_PER_REGION if row.region else 1 for _, row in its)
        if count >= ROWS_PER_COMMIT or len(frames) == PICTURES_PER_COMMIT:
            yield frames
            frames, count = {}, 0
    yield frames


def _merger(connection: Connection, path: Path, stored: str, options: dict[str, Any]) -> Merger:
    """Set the file against the imports so far. `stored` is its path as the workspace keeps it."""
    names, imports = Names(connection), read_batches(connection, [IMPORT])
    this_file = [
        one
        for one in imports
        if one.details["sha256"] == options["sha256"] or one.details["file"] == stored
    ]
    live = [one for one in this_file if not one.undone]
    annotator = options["annotator"] or _name_after(path, stored, options["sha256"], imports, names)
    repeats = [
        one
        for one in live
        if options.items() <= one.details.items()
        if options["annotator"] or names.now(one.details["as"], one.id) == annotator
    ]
    return Merger(
        annotator,
        named=bool(options["annotator"]),
        derived=options["derived"],
        names=names,
        imports={one.id for one in imports},
        this_file={one.id for one in this_file},
        repeat_of=repeats[0].id if repeats else None,
        unchanged=bool(live) and live[-1].details["sha256"] == options["sha256"],
        set_aside=set(labels_set_aside(connection)),
    )


def _name_after(
    path: Path, stored: str, sha256: str, imports: Sequence[Batch], names: Names
) -> str:
    """The annotator of a file that names none. An edited or moved file keeps the one it had."""
    live = [one for one in imports if not one.undone]
    moved = [one for one in live if one.details["sha256"] == sha256]
    edited = [one for one in live if one.details["file"] == stored]
    if same := moved + [one for one in edited if one in moved or not one.details["annotator"]]:
        return names.now(same[-1].details["as"], same[-1].id)
    taken = {name_key(one.details["as"]) for one in live}
    ends = ("/".join(path.parts[-depth:]) for depth in range(1, len(path.parts)))
    return next((name for name in ends if name_key(name) not in taken), str(path))


def _claims(
    connection: Connection,
    locator: Locator,
    rows: FrameRows,
    record: Sequence[StoredLabel],
    problems: list[Rejection],
) -> list[Claim]:
    """The pixels of each row of a frame that has these labels. Bad rows go to `problems`."""
    series, frame_id, _ = rows[0][0]
    (levels,) = read_grids(connection, [frame_id], series.picture.shape)
    # A row may name a picture that a better one has replaced as the frame of its time.
    shown: dict[int, Levels] = {}
    for file in files_by_id(connection, {picture.file_id for picture, _ in rows}).values():
        packed = file_grid(connection, series.id, file.time, file.grid_sha256)
        shown[file.id] = unpack(packed, levels.shape) if packed else levels
    has_echo, labelled = lit(levels), {one.place for one in record}
    claims = []
    for (_, _, file_id), row in rows:
        try:
            if row.region:
                mask = region_mask(row.region, has_echo)
                if not (mask & has_echo).any():
                    raise UserError(f"{row.file} has no visible echo in that region")
                redrawn = row.id is not None and row.id.region != region_checksum(mask)
                claims.append(Claim(row, mask & has_echo, file_id, redrawn=redrawn))
                continue
            place = locator.place(connection, row, series)
            if row.id and row.id.region is not None:
                raise UserError("it was exported as a region; put its `region` cell back")
            # Without its id, an exported region looks like a point on the region's first pixel.
            unclear = row.exported_as and row.region is None and not row.id and place.size == 1
            if unclear and place not in labelled:
                raise UserError("it may be a region; put the export's `region` column back")
            echo = pixels_at(shown[file_id], place)
            if not (highest_level(echo) or place in labelled or has_echo[place.slices].any()):
                raise UserError(f"{row.file} has no visible echo at pixel {place.row},{place.col}")
            claims.append(Claim(row, place, file_id, echo))
        except UserError as fault:
            problems.append(Rejection(row.line, str(fault)))
    return claims
