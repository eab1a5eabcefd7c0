"""Importing the rows of a label file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from sqlalchemy import Connection, select

from curate.labels.files import LabelRow, Rejection, parse_labels, read_label_text
from curate.labels.studio.exports import parse_export
from curate.pictures.names import NameReader, identify
from curate.workspace.importing import absolute, import_pictures, name_readers
from db import schema
from db.radar.places import Place, Target
from db.radar.series import Series
from db.store.candidates import ensure_candidates
from db.store.frames import GOOD
from db.store.labels import Label, add_labels
from db.store.series import all_series
from db.store.targets import find_targets
from db.support.errors import UserError
from db.support.workers import chunks
from db.workspace import Workspace

SOURCE = "file"
DEFAULT_ANNOTATOR = "imported"
FRAMES_PER_COMMIT = 500


@dataclass(frozen=True)
class LabelImport:
    """Counts of rows: `imported` added a label, `known` had nothing new to say."""

    imported: int
    known: int
    rejected: int
    problems: list[Rejection]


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

    The options fill in what a row leaves out. Bad rows are reported and the rest go in.
    Importing a file again adds nothing, and does not undo an answer that was changed since.
    """
    path = Path(path)
    text = read_label_text(path)
    export = parse_export(text)
    parsed = list(parse_labels(text)) if export is None else export
    if not parsed:
        raise UserError(
            f"{path} holds no labels. Give a CSV with the columns file,row,col,label, "
            "lines of `PATH y` and `PATH n`, or a Label Studio export with annotations."
        )
    rows = [row for row in parsed if isinstance(row, LabelRow)]
    problems = [row for row in parsed if isinstance(row, Rejection)]
    on_disk = _import_named_pictures(workspace, path.parent, rows, site, product, profile)

    wanted: dict[Series, dict[int, list[tuple[Place, LabelRow]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    with workspace.read() as connection:
        readers = name_readers(workspace, site=site, product=product, profile=profile)
        finder = _Finder(workspace, connection, readers, on_disk)
        for row in rows:
            try:
                series, frame_id = finder.frame(row)
                wanted[series][frame_id].append((finder.place(row, series, target), row))
            except UserError as fault:
                problems.append(Rejection(row.line, str(fault)))

    imported = 0
    for series, by_frame in wanted.items():
        for frame_ids in chunks(list(by_frame), FRAMES_PER_COMMIT):
            asked = [(frame, place, row) for frame in frame_ids for place, row in by_frame[frame]]
            with workspace.write() as connection:
                ids = ensure_candidates(connection, series, (one[:2] for one in asked))
                labels = []
                for frame_id, place, row in asked:
                    if candidate_id := ids.get((frame_id, place)):
                        labels.append(_label(candidate_id, row, annotator, derived))
                    else:
                        cause = f"{row.file} has no visible echo at pixel {place.row},{place.col}"
                        problems.append(Rejection(row.line, cause))
                imported += add_labels(connection, _news(connection, labels))
    problems.sort(key=lambda problem: problem.line)
    return LabelImport(imported, len(parsed) - imported - len(problems), len(problems), problems)


def _label(candidate_id: int, row: LabelRow, annotator: str | None, derived: bool) -> Label:
    return Label(
        candidate_id,
        row.answer,
        row.annotator or annotator or DEFAULT_ANNOTATOR,
        SOURCE,
        derived=derived or row.derived,
        given_at=row.given_at,
        in_run=row.in_run,
        sampled=row.sampled,
    )


def _import_named_pictures(
    workspace: Workspace,
    folder: Path,
    rows: Sequence[LabelRow],
    site: str | None,
    product: str | None,
    profile: str | Path | None,
) -> dict[str, Path]:
    """Returns where each named file that exists lies."""
    on_disk: dict[str, Path] = {}
    by_series = defaultdict(list)
    for name, series in dict.fromkeys((row.file, row.series) for row in rows):
        spelt = folder / name.replace("\\", "/")
        # A list that has moved with its pictures may still carry their old folder.
        for path in (spelt, folder / spelt.name):
            if os.path.isfile(path):  # noqa: PTH113 (unlike Path's, this takes any text)
                on_disk[name] = absolute(path)
                by_series[series if series and "/" in series else None].append(on_disk[name])
                break
    for series, paths in by_series.items():
        its_site, its_product = series.split("/", 1) if series else (site, product)
        import_pictures(workspace, paths, site=its_site, product=its_product, profile=profile)
    return on_disk


class _Finder:
    """Finds the frame and place that a row means, or raises the cause."""

    def __init__(
        self,
        workspace: Workspace,
        connection: Connection,
        readers: Sequence[NameReader],
        on_disk: dict[str, Path],
    ) -> None:
        self.workspace, self.connection = workspace, connection
        self.readers, self.on_disk = readers, on_disk
        self.series = {series.id: series for series in all_series(connection)}
        self.frames: dict[int, dict[int, tuple[int, str]]] = defaultdict(dict)
        frames = schema.frames
        for time, series_id, *frame in connection.execute(
            select(frames.c.time, frames.c.series_id, frames.c.id, frames.c.path)
        ):
            self.frames[time][series_id] = tuple(frame)
        self.found: dict[tuple[str, str | None, int | None], tuple[Series, int]] = {}
        self.targets: dict[tuple[str, str | None], Target] = {}

    def frame(self, row: LabelRow) -> tuple[Series, int]:
        key = row.file, row.series, row.time
        if key not in self.found:
            self.found[key] = self._by_time(row) or self._by_path(row) or self._by_name(row)
        return self.found[key]

    def _by_time(self, row: LabelRow) -> tuple[Series, int] | None:
        for series_id, (frame_id, _) in self.frames.get(row.time or -1, {}).items():
            if self.series[series_id].name == row.series:
                return self.series[series_id], frame_id
        return None

    def _by_path(self, row: LabelRow) -> tuple[Series, int] | None:
        if row.file not in self.on_disk:
            return None
        stored = self.workspace.stored_path(self.on_disk[row.file])
        query = select(schema.files).where(schema.files.c.path == stored)
        file = self.connection.execute(query).first()
        if file and file.series_id in self.frames[file.time]:
            return self.series[file.series_id], self.frames[file.time][file.series_id][0]
        if file and file.health != GOOD:
            raise UserError(f"{row.file} is damaged ({file.health}); repair it and import again")
        return None

    def _by_name(self, row: LabelRow) -> tuple[Series, int]:
        _, identity = identify(str(self.on_disk.get(row.file, row.file)), self.readers)
        if identity is None:
            raise UserError(f"{row.file} is not the name of a radar picture with its time")
        site, product = identity.site, identity.product
        if row.series and "/" in row.series:
            site, product = row.series.split("/", 1)
        name = PureWindowsPath(row.file).name.lower()
        found = [
            (self.series[series_id], frame_id)
            for series_id, (frame_id, path) in self.frames[identity.time].items()
            if self.series[series_id].matches(site, product)
            and ((site and product) or PureWindowsPath(path).name.lower() == name)
        ]
        if len(found) == 1:
            return found[0]
        if found or (row.file in self.on_disk and not (site and product)):
            raise UserError(f"{row.file} does not say its series; give --site and --product")
        raise UserError(f"{row.file} is not beside the label file, nor among the imported frames")

    def place(self, row: LabelRow, series: Series, target: str | None) -> Place:
        if row.pixel is None:
            name = row.target or target
            key = series.site, name
            if key not in self.targets:
                names = [name] if name else []
                (self.targets[key],) = find_targets(self.connection, series.site, names)
            return self.targets[key].place
        place = Place(*row.pixel, 1 if row.size is None else row.size)
        if not place.fits(series.picture.shape) or place.size > 64:
            raise UserError(
                f"pixel {place.row},{place.col} of size {place.size} is off the picture"
            )
        return place


def _news(connection: Connection, labels: Iterable[Label]) -> list[Label]:
    """The last label of each annotator and candidate, if it says something new.

    It does not if it repeats their standing answer, repeats what a file last said for them, or is
    older than their standing answer.
    """
    last = {(label.candidate_id, label.derived, label.annotator): label for label in labels}
    table = schema.labels
    standing, from_file = {}, {}
    for some in chunks(sorted({key[0] for key in last}), 10_000):
        query = select(table).where(table.c.candidate_id.in_(some)).order_by(table.c.id)
        for row in connection.execute(query):
            key = row.candidate_id, row.derived, row.annotator
            standing[key] = row
            if row.source == SOURCE:
                from_file[key] = row.answer
    return [
        label
        for key, label in last.items()
        if key not in standing
        or (
            label.answer not in (standing[key].answer, from_file.get(key))
            and (label.given_at is None or label.given_at >= int(standing[key].given_at))
        )
    ]
